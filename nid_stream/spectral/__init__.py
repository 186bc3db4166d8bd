"""Running moments, whitening and the tensor power iteration. Arrays only."""

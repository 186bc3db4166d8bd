"""Format detection, and one reader for each input format."""

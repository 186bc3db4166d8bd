"""Convert strings to tokens: markup removal, Unicode normalization and the scanner."""

"""The stop lists, and language detection to select among them for each document."""

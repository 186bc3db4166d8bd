"""Script-specific preprocessing for the scanner: word segmentation and spelling normalization.

Each step rewrites a string. A segmenter puts spaces between the characters of a function word, so
that the scanner finds no word there while duplicate detection still sees the characters.
"""

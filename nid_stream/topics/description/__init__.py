"""Describe topics for a snapshot: their words, headlines, trends and events."""

"""Fitting the NID prior to the stream, and inference under it."""

"""Filters that run before counting: boilerplate and duplicates."""

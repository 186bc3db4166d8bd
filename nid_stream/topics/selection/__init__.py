"""Candidate topics from the moments, and the choice among them on held-out documents."""

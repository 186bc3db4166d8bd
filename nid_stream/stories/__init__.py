"""Cluster articles into stories as they arrive, detect breaking stories, and describe them."""

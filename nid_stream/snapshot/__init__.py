"""Immutable result types: snapshots, and the topics, stories and events in them."""

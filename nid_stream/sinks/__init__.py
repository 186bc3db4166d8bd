"""Kafka and file sinks for snapshots, events and per-document topic shares."""

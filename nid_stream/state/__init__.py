"""The state directory: checkpoints, published snapshots and the outbox."""

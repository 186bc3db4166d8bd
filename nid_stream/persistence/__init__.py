"""The saved format: its zip files, checkpoints, migrations and validation."""

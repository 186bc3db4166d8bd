"""Train on historical data with many workers, producing a state that `run` can resume."""

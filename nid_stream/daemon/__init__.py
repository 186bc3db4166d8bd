"""The loop that connects sources, the model and sinks, and keeps them consistent on a crash."""

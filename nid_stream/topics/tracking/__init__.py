"""Topics over time: their ids and their trends."""

"""Field mapping from any input to records, and the input limits that all readers share."""

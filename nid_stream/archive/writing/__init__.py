"""Write model results to the archive, and keep it consistent with the checkpoints."""

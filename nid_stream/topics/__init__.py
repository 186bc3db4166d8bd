"""Topic refinement, inference, id tracking and scores. Operates on arrays and priors only."""

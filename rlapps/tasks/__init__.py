"""A problem: an environment with its guards, its scoring and its presentation."""

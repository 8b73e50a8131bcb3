"""Training runs, and what happens to their policies afterwards."""

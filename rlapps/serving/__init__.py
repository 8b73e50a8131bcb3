"""The HTTP server, and the adapter for MLflow's own."""

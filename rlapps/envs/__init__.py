"""Environments, known models and games."""

"""Scoring policies beside their baselines."""

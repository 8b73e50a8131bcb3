"""Hooks, descriptors and discovery. Nothing here imports a heavy library."""

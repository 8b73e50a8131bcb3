"""Alembic migrations for the rlapps_ tables."""

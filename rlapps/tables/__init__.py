"""The one reader for users' tables."""

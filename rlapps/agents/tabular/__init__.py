"""Tabular and linear learning: one loop, with rule, exploration, features and planning as parts."""

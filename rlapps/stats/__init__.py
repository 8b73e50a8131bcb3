"""Intervals, confidence sequences and other statistics. It knows no policy and no task."""

"""Planning on a known model."""

"""What agents learn from: spaces, environments and known models."""

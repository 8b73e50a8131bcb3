"""Models that were trained elsewhere, as policies. No file is unpickled, and none runs code."""

"""Neural networks and their optimiser: fused kernels for small ones on a CPU, and torch."""

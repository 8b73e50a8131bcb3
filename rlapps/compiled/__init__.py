"""Compiling kernels with numba, and the random numbers that they draw."""

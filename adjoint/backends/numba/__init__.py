"""Renders kernels for Numba, compiles and caches them, and launches them."""

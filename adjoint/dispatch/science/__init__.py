"""Adapters for SciPy's solvers, interpolators and sparse matrices, and for pandas."""

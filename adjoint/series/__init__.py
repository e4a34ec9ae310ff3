"""Arithmetic on truncated series in a small ε > 0, which finds the limit of a derivative at a tie."""

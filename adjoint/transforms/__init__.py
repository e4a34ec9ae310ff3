"""Differentiation, as IR to IR."""

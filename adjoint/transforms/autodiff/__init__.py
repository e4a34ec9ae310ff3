"""Differentiation, as IR to IR. Begin with `differentiate`."""

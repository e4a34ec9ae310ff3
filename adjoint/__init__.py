"""Source-to-source automatic differentiation for ordinary NumPy code."""

from adjoint.api.operators import grad, jvp, value_and_grad, vjp
from adjoint.errors import AdjointError

__all__ = ["AdjointError", "grad", "jvp", "value_and_grad", "vjp"]

"""Source-to-source automatic differentiation for ordinary NumPy code."""

from adjoint.api.checking import check_grads
from adjoint.api.checkpoints import checkpoint, checkpointed
from adjoint.api.curvature import hvp
from adjoint.api.custom import (
    custom_jvp,
    custom_vjp,
    hook,
    nondifferentiable,
    register_jvp,
    register_vjp,
    stop_gradient,
)
from adjoint.api.debugging import debug_nans
from adjoint.api.explanation import explain
from adjoint.api.fixed import fixed_point
from adjoint.api.flatten import flatten
from adjoint.api.gradients import grad, value_and_grad
from adjoint.api.inspection import source
from adjoint.api.jacobians import hessian, jacfwd, jacobian, jacrev
from adjoint.api.mapping import vmap
from adjoint.api.notebook import load_ipython_extension  # noqa: F401 (IPython looks for it here)
from adjoint.api.pickling import _restore  # noqa: F401 (pickles call it)
from adjoint.api.products import jvp, vjp
from adjoint.errors import AdjointError

__all__ = [
    "AdjointError",
    "check_grads",
    "checkpoint",
    "checkpointed",
    "custom_jvp",
    "custom_vjp",
    "debug_nans",
    "explain",
    "fixed_point",
    "flatten",
    "grad",
    "hessian",
    "hook",
    "hvp",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jvp",
    "nondifferentiable",
    "register_jvp",
    "register_vjp",
    "source",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]

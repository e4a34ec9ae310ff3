"""All that `adjoint` offers. Importing it also registers how each is treated inside a derivative."""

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
from adjoint.api.implicit import implicit
from adjoint.api.inspection import source
from adjoint.api.jacobians import hessian, jacfwd, jacobian, jacrev, sparsity
from adjoint.api.mapping import vmap
from adjoint.api.notebook import load_ipython_extension
from adjoint.api.pickling import _restore
from adjoint.api.products import jvp, vjp

__all__ = [  # type checkers see only these
    "_restore",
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
    "implicit",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jvp",
    "load_ipython_extension",
    "nondifferentiable",
    "register_jvp",
    "register_vjp",
    "source",
    "sparsity",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]

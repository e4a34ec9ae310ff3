"""Source-to-source automatic differentiation for ordinary NumPy code."""

import importlib
from typing import TYPE_CHECKING, Any

from adjoint.errors import AdjointError

if TYPE_CHECKING:
    from adjoint.api.public import *  # noqa: F403
    from adjoint.bridges import *  # noqa: F403

__version__ = "0.1.0"

# ruff: noqa: F405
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
    "implicit",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jvp",
    "nondifferentiable",
    "register_jvp",
    "register_vjp",
    "source",
    "sparsity",
    "stop_gradient",
    "to_jax",
    "to_pytensor",
    "to_torch",
    "value_and_grad",
    "vjp",
    "vmap",
]
_HOOKS = ["load_ipython_extension", "_restore"]  # IPython and pickles look for these here


def __getattr__(name: str) -> Any:
    """The compiler is loaded on first use, so that importing the package costs next to nothing."""
    if name not in __all__ and name not in _HOOKS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from adjoint.runtime.locks import collector_paused, spare_young_objects

    home = "api.gradients" if name in ("grad", "value_and_grad") else "api.public"  # many need no more
    home = "bridges" if name.startswith("to_") else home
    with collector_paused():
        public = vars(importlib.import_module(f"adjoint.{home}"))
        spare_young_objects()
    globals().update((key, public[key]) for key in __all__ + _HOOKS if key in public)
    return public[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

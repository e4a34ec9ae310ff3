"""f as a differentiable function of another framework's arrays.

`forms` takes arguments and results apart, and `routines` computes f and its derivatives on the flat arrays.
Each other file tells one framework about routines, and is imported only when it is asked for.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import types
from collections.abc import Callable
from typing import Any

from adjoint.bridges.routines import Options
from adjoint.diagnostics.tracebacks import in_users_terms
from adjoint.diagnostics.wrapping import take_name_from
from adjoint.driver.arguments import settings_for
from adjoint.errors import MissingBackend
from adjoint.frontend.callees import name_of

__all__ = ["to_jax", "to_pytensor", "to_torch"]


class Bridge:
    """It has f's name and signature, binds like a method, and pickles."""

    def __init__(self, framework: str, f: Callable[..., Any], options: Options) -> None:
        settings_for(f, options.backend, options.parallel, options.memory)
        if importlib.util.find_spec(framework) is None:
            raise MissingBackend(f"to_{framework} needs {framework}: run `pip install {framework}`")
        take_name_from(f, self)
        self.framework, self.__wrapped__, self.options = framework, f, options
        self._call = importlib.import_module(f"adjoint.bridges.for_{framework}").call

    @in_users_terms
    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self._call(self.__wrapped__, self.options, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<to_{self.framework} of {name_of(self.__wrapped__)}>"

    def __reduce__(self) -> Any:
        given = {name: value for name, value in self.options._asdict().items() if value is not None}
        return functools.partial(globals()[f"to_{self.framework}"], **given), (self.__wrapped__,)


def to_torch(
    f: Callable[..., Any],
    *,
    backend: str | None = None,
    parallel: bool | None = None,
    memory: float | None = None,
) -> Callable[..., Any]:
    """f as a function of PyTorch's tensors, for autograd and `torch.func`. f itself gets NumPy arrays."""
    return Bridge("torch", f, Options(backend, parallel, memory))


def to_jax(
    f: Callable[..., Any],
    *,
    result_shape: object = None,
    backend: str | None = None,
    parallel: bool | None = None,
    memory: float | None = None,
) -> Callable[..., Any]:
    """f as a function of JAX's arrays, for `jit`, `vmap` and derivatives. f itself gets NumPy arrays.

    `jit` needs the result's shapes before there are any values, so f is run once on made-up ones. To avoid
    that, give `result_shape`: an example of the result, or a function of the arguments that returns one.
    """
    return Bridge("jax", f, Options(backend, parallel, memory, result_shape))


def to_pytensor(
    f: Callable[..., Any],
    *,
    result_shape: object = None,
    backend: str | None = None,
    parallel: bool | None = None,
    memory: float | None = None,
) -> Callable[..., Any]:
    """f as a function of PyTensor's variables, such as those of a PyMC model. f itself gets NumPy arrays.

    `result_shape` is as for `to_jax`.
    """
    return Bridge("pytensor", f, Options(backend, parallel, memory, result_shape))


to_jax.__module__ = to_pytensor.__module__ = to_torch.__module__ = "adjoint"  # what a pickle refers to

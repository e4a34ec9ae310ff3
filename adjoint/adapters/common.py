"""What the adapters share."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from adjoint import errors
from adjoint.adapters.protocols import Args, Function, Kwargs, Numeric
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.ties.limits import Limit
from adjoint.frontend.scopes import bind_arguments, parameter_names
from adjoint.ops.flags import is_default
from adjoint.runtime.nesting import levels

signature_of = lru_cache(maxsize=512)(inspect.signature)
Operation = Callable[..., Any]


class Operations(dict[str, Operation]):
    """What an adapter does for each function or method of its library, by name."""

    def defines(self, *names: str) -> Callable[[Operation], Operation]:
        """A decorator. Each string may hold several names."""

        def decorate(operation: Operation) -> Operation:
            self.update(dict.fromkeys(" ".join(names).split(), operation))
            return operation

        return decorate

    def run(self, calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
        """Calls `operation(calls, f, *args, **kwargs)`. Arguments that only the library takes are refused."""
        operation = self[f.__name__]
        if not _takes(operation, (calls, f, *args), kwargs):
            bind(f, args, kwargs)  # what the library would not take either is the user's own error
            defaults = {p.name: p.default for p in signature_of(f).parameters.values()}
            kwargs = {
                key: x for key, x in kwargs.items() if not (key in defaults and is_default(x, defaults[key]))
            }
            if not _takes(operation, (calls, f, *args), kwargs):
                calls.refuse(
                    f"the rule for `{f.__name__}` does not take these arguments",
                    "pass the first ones by position, and the options by name.",
                )
        return operation(calls, f, *args, **kwargs)


def _takes(f: Function, args: Args, kwargs: Kwargs) -> bool:
    try:
        bind(f, args, kwargs)
    except TypeError:
        return False
    return True


def orders(calls: Calls) -> int:
    """How many orders of a derivative are being taken at once. A limit at a tie takes several."""
    return sum(level.order if isinstance(level, Limit) else 1 for level in levels(calls))


def refuse_series(calls: Calls, name: str, *values: object) -> None:
    """For a solver whose derivative is one linear map, which would leave out the higher terms of a limit."""
    if any(isinstance(level, Limit) and level.store.reaches(*values) for level in levels(calls)):
        calls.refuse(
            f"the limit at a tie cannot be taken through `{name}`", "move the input a little off the tie."
        )


def varies(calls: Calls | None, *values: object) -> bool:
    return any(level.store.reaches(*values) for level in levels(calls))


def bind(f: Function, args: Args, kwargs: Kwargs) -> inspect.BoundArguments:
    return signature_of(f).bind(*args, **kwargs)


def named(f: Function, args: Args, kwargs: Kwargs) -> dict[str, Any]:
    """The arguments of a call by name, defaults included."""
    if type(f) is FunctionType and vars(f).keys().isdisjoint(("__wrapped__", "__signature__")):
        if (
            not (code := f.__code__).co_flags & inspect.CO_VARARGS
        ):  # then Python binds them, in the same order
            values = bind_arguments(code, f.__defaults__, f.__kwdefaults__, args, kwargs)
            return dict(zip(parameter_names(code), values))
    bound = bind(f, args, kwargs)
    bound.apply_defaults()
    return bound.arguments


def take(calls: Calls, x: object, index: object) -> Any:
    return calls.apply(operator.getitem, x, index)


def constant_copy(calls: Calls, x: object) -> Any:
    """A copy of `x` that is a constant to this derivative, though not to those around it."""
    return calls.run(np.array, x)


def change(calls: Calls, x: object) -> Any:
    """Zeros that have the derivative of `x`."""
    return calls.apply(np.subtract, x, constant_copy(calls, x))


def change_of(calls: Calls, x: np.ndarray) -> Any:
    """Zeros that have the derivatives of `x`, of every order."""
    return calls.apply(np.subtract, x, x.copy())


def with_derivative(calls: Calls, value: np.ndarray, source: np.ndarray) -> Any:
    """SciPy's own value, with the derivatives of another computation of it."""
    total = calls.apply(np.add, value, calls.apply(np.reshape, change_of(calls, source), value.shape))
    return calls.apply(np.asarray, total, value.dtype)


def refuse_if_used(calls: Calls, values: list[Any], cause: str, way_out: str) -> None:
    """Refuses the derivative if one of these floats or float arrays comes to matter."""
    if values:
        calls.underivable(values, errors.Refusal(cause, way_out, errors.current_chain()))


def fail(calls: Calls, values: list[Any], cause: str, way_out: str) -> None:
    """Withholds a solver's main result. The program may yet test for success, and do something else."""
    if isinstance(calls, Forward):
        calls.unknown = None  # it reports one cause, and this is likelier than that of any by-product
    refuse_if_used(calls, values, cause, way_out)


def plain(x: Any) -> Any:
    """A copy that a library may do as it likes with: even a sparse product may sort its operand in place."""
    if type(x) in (list, tuple):
        return type(x)(map(plain, x))
    return x.copy() if isinstance(x, np.ndarray) or hasattr(x, "tocoo") else x


def checked_against(calls: Calls, values: Numeric, real: Numeric, name: str, scale: Numeric = 1.0) -> Any:
    """`values` with the type of the library's own result, which they must equal: it may have done something else.

    `scale` is the size of the numbers that the result was made from, which may have cancelled.
    """
    dtype = np.result_type(real, 0.0)
    with np.errstate(all="ignore"):
        is_same = np.array_equal(values, real)
        if not is_same and np.shape(values) == np.shape(real):
            size = np.max(np.abs(real), initial=0, where=np.isfinite(real))
            is_same = np.allclose(values, real, 0, np.finfo(dtype).eps ** 0.4 * (scale + size), True)
    if not is_same:
        calls.refuse(
            f"the rule for `{name}` does not cover this call", "write this step with NumPy functions."
        )
    array = calls.apply(np.asarray, values, dtype)
    return array if isinstance(real, np.ndarray) else take(calls, array, ())

"""What NumPy does with an array of another class when that overrides nothing: it computes on the plain numbers,
and gives the result the class.

A subclass is a view of a buffer, so its derivative is found as any array's is. Rules see only plain arrays.
"""

from __future__ import annotations

import operator
import sys
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.dynamic.calls import Calls, describe, handles
from adjoint.dynamic.foreign import foreign_among, replaced
from adjoint.dynamic.stand_ins import StandIn, Trial, tried
from adjoint.errors import a_kind_of
from adjoint.frontend.callees import ABSENT, Callee, Kwargs, class_attribute, python_method
from adjoint.ops.registry import available
from adjoint.runtime.subclasses import permutation, plain, transposed, unfinalised

PLAIN_NUMBERS = "take its plain numbers first, as `np.asarray(x)` does."
WEAK = (int, float, complex)
TO_SCALAR = {"__float__": float, "__complex__": complex}


def view_as(calls: Calls, array: np.ndarray, cls: type[np.ndarray], parent: object) -> np.ndarray:
    view = unfinalised(plain(array), cls)
    if (finalise := class_attribute(cls, "__array_finalize__")) is not np.ndarray.__array_finalize__:
        calls.apply(finalise, view, parent)
    return view


def turned_view(calls: Calls, array: np.ndarray, cls: type[np.ndarray], parent: object) -> np.ndarray:
    """NumPy finalises a transposed view while that still has its parent's shape."""
    finalise = python_method(cls, "__array_finalize__")
    if finalise is None or (axes := permutation(plain(parent), array)) is None:
        return view_as(calls, array, cls, parent)
    return transposed(plain(parent), axes, cls, lambda view: calls.apply(finalise, view, parent))


def as_built_in(calls: Calls, x: Any) -> Any:
    """The number in an instance of a subclass of `float` or `complex`. Anything else stays as it is."""
    if type(x) in WEAK or not isinstance(x, (float, complex)) or isinstance(x, np.generic):
        return x
    return calls.apply(np.ndarray.item, calls.apply(np.asarray, x))


def as_array(calls: Calls, x: Any) -> Any:
    """What NumPy's compiled code takes from an object that is foreign."""
    if issubclass(type(x), np.ndarray):
        return plain(x)
    if not calls.varies(x):
        return np.asarray(x)
    if (method := python_method(type(x), "__array__")) is None or hasattr(x, "__array_interface__"):
        cause = (
            f"NumPy is given {a_kind_of(x)} that holds differentiated values, and has no `__array__` for them"
        )
        calls.refuse(cause, "pass the array that it holds.")
    return plain(calls.apply(method, x))


def wrap(calls: Calls, owner: object, result: object, *rest: object) -> Any:
    """`owner.__array_wrap__`, whose older forms take fewer arguments."""
    method = class_attribute(type(owner), "__array_wrap__")
    if type(method) is types.FunctionType and not method.__code__.co_flags & 4:
        rest = rest[: method.__code__.co_argcount - 2]
    array = result if isinstance(result, np.ndarray) else calls.apply(np.asarray, result)
    return calls.apply(method, owner, array, *rest)


def wrapper_among(inputs: Sequence[object]) -> Any:
    """The one whose `__array_wrap__` makes a ufunc's result, or None for a plain array."""
    candidates = [
        x
        for x in inputs
        if class_attribute(type(x), "__array_wrap__") is not ABSENT and not isinstance(x, np.generic)
    ]
    best = max(
        candidates,
        key=lambda x: (getattr(x, "__array_priority__", 0), type(x) is not np.ndarray),
        default=None,
    )
    return foreign_among([best])


def on_plain_arrays(
    calls: Calls,
    f: Callee,
    args: Sequence[object],
    kwargs: Kwargs,
    implementation: Callee | None = None,
    source: Callee | None = None,
) -> Any:
    """Calls f, which has no effects but on its arguments, as it is called once no argument has overridden it.

    `implementation` is f without its dispatch. If that needs the arguments' own code, `source` is called instead.
    """
    arrays: dict[int, np.ndarray] = {}

    def converted(x: object) -> np.ndarray:
        if id(x) not in arrays:
            arrays[id(x)] = as_array(calls, x)
        return arrays[id(x)]

    trial = tried(implementation or f, args, kwargs, converted)
    if trial.asked and source is not None:
        return source(*args, **kwargs)
    if trial.asked and trial.asked[0] in TO_SCALAR:
        return calls.apply(f, *as_scalars(calls, trial, args), **as_scalars(calls, trial, kwargs))
    if any(trial.asked):
        owner = a_kind_of(foreign_among([*args, *kwargs.values()]))
        cause = f"{describe(implementation or f)} is compiled, and runs the `{trial.asked[0]}` of {owner}"
        calls.refuse(cause, PLAIN_NUMBERS)
    result = calls.apply(f, *replaced(converted, args), **replaced(converted, kwargs))
    return out if isinstance(out := kwargs.get("out"), np.ndarray) else in_form(calls, trial.result, result)


def as_scalars(calls: Calls, trial: Trial, values: Any) -> Any:
    """Compiled code that wants one number asks its class for it."""
    name = trial.asked[0]

    def scalar(x: Any) -> Any:
        is_asked = python_method(type(x), name) is not None and not getattr(x, "ndim", 0)
        return calls.apply(TO_SCALAR[name], x) if is_asked else as_array(calls, x)

    return replaced(scalar, values)


def in_form(calls: Calls, form: Any, result: Any) -> Any:
    """A result of plain arrays, with the classes that the stand-ins have shown."""
    if isinstance(form, (tuple, list)) and foreign_among(form) is not None:
        parts = [in_form(calls, *pair) for pair in zip(form, result, strict=True)]
        return tuple.__new__(type(form), parts) if isinstance(form, tuple) else parts
    if type(form) is np.ndarray and type(result) is np.ndarray and form.shape != result.shape:
        return calls.apply(np.reshape, result, form.shape)  # a matrix has left it another axis
    if not issubclass(type(form), StandIn):
        return result
    if form._is_given:
        return form._original
    if form._wrapping is not None:
        return wrap(calls, form._original, result, *form._wrapping)
    array = result if isinstance(result, np.ndarray) else calls.apply(np.asarray, result)
    if array.shape != form.shape:
        array = calls.apply(np.reshape, array, form.shape)
    before = array.tobytes() if python_method(form._class, "__array_finalize__") else None
    view = (view_as if form._first_shape == form.shape else turned_view)(
        calls, array, form._class, form._original
    )
    if before is not None and before != array.tobytes():  # NumPy may call it before there are any numbers
        cause = f"the `__array_finalize__` of {a_kind_of(view)} changes its numbers"
        calls.refuse(cause, "change them in `__new__` or `__array_ufunc__`.")
    return view


class Converter:
    """NumPy's private `_array_converter`, with which `linspace`, `delete` and others keep a subclass."""

    def __init__(self, compiled: Callee, inputs: Sequence[Any]) -> None:
        self.inputs, self.arrays = inputs, [np.asanyarray(x) for x in inputs]
        blanks = [type(x)() if type(x) in WEAK else np.zeros(0, a.dtype) for x, a in zip(inputs, self.arrays)]
        self.result_type = compiled(*blanks).result_type
        self.scalar_input = tuple([np.isscalar(x) for x in inputs])

    def __getitem__(self, k: int) -> np.ndarray:
        return self.arrays[k]

    def as_arrays(self, subok: bool = True, pyscalars: str = "convert_if_no_array") -> tuple[Any, ...]:
        are_weak = [type(x) in WEAK for x in self.inputs]
        keeps = pyscalars == "preserve" or (pyscalars != "convert" and not all(are_weak))
        arrays = self.arrays if subok else [np.asarray(a) for a in self.arrays]
        return tuple([x if keeps and weak else a for x, a, weak in zip(self.inputs, arrays, are_weak)])

    def wrap(self, array: Any, /, to_scalar: bool | None = None) -> Any:
        owner, array = wrapper_among(self.inputs), np.asanyarray(array)
        is_scalar = not array.ndim and (all(self.scalar_input) if to_scalar is None else to_scalar)
        if owner is None:
            return np.asarray(array)[()] if is_scalar else np.asarray(array)
        if type(array) is type(owner) and not is_scalar:
            return array
        return owner.__array_wrap__(array, None, is_scalar)


@handles(*available(sys.modules.get("numpy._core._multiarray_umath"), "_array_converter"))
def convert(calls: Calls, compiled: Callee, *inputs: object) -> Any:
    return calls.apply(Converter, compiled, inputs) if calls.varies(*inputs) else compiled(*inputs)


def as_assigned(calls: Calls, array: np.ndarray, index: object, value: object) -> Any:
    """The plain numbers that `array[index] = value` stores."""
    trial = tried(operator.setitem, (np.empty_like(array), index, value), {}, lambda x: as_array(calls, x))
    if trial.asked and trial.asked[0] in TO_SCALAR:
        return as_scalars(calls, trial, value)
    return replaced(lambda x: as_array(calls, x), value)

"""Numba's `vectorize`, `guvectorize` and `stencil`. Each is a loop, written out here, around a jitted kernel."""

from __future__ import annotations

import functools
import operator
import re
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from adjoint.adapters.common import checked_against, take, varies
from adjoint.adapters.numba_threads import serial_twin
from adjoint.adapters.protocols import Args, Function, Kwargs, Shape
from adjoint.dynamic.calls import NOT_SPECIALISED, Calls
from adjoint.dynamic.object_arrays import by_items
from adjoint.dynamic.overrides import normalised
from adjoint.jitted import frozen
from adjoint.jitted.calls import body_of, type_of
from adjoint.ops.hooks import DECLINED
from adjoint.runtime import ties, trees
from adjoint.runtime.modules import defining_module

AS_ARGUMENT = "pass it as an argument, rather than in a global or a closure."
FOLDS = ("reduce", "accumulate", "reduceat")
_dtypes: weakref.WeakKeyDictionary[Any, dict[tuple[Any, ...], np.dtype]] = weakref.WeakKeyDictionary()
"""Of each stencil's results, by the types of its arguments. Numba compiles a stencil at every call."""


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    return compiled(calls, args[0], args[1:], kwargs) if f.__name__ == "__call__" else DECLINED


def compiled(calls: Calls, f: Any, args: Args, kwargs: Kwargs) -> Any:
    f, method = (f.__self__, f.__name__) if hasattr(f, "__self__") else (f, "__call__")
    is_stencil = hasattr(f, "kernel_ir")
    if type(f) is np.ufunc:
        return _in_threads(calls, f, method, args, kwargs)
    if not (is_stencil or hasattr(f, "_dispatcher")):
        return DECLINED
    kernel = f.kernel_ir.func_id.func if is_stencil else f._dispatcher.py_func
    if varies(calls, frozen.data_read_by(kernel)):
        calls.refuse(
            f"Numba compiles a differentiated value into `{kernel.__name__}` as a constant", AS_ARGUMENT
        )
    if kwargs.keys() - ({"out", "axis", "keepdims", "initial"} if method in FOLDS else {"out"}):
        calls.refuse(f"`{kernel.__name__}` is given options that have no rule", "pass only its operands.")
    if frozen.differs_from(kernel, f.kernel_ir.blocks) if is_stencil else frozen.is_stale(f._dispatcher):
        calls.refuse(
            f"a value that `{kernel.__name__}` reads has changed since Numba took it in", AS_ARGUMENT
        )
    if method in FOLDS:
        return _fold(calls, f, kernel, method, args, kwargs)
    if method == "outer":
        a, b = (calls.apply(np.asarray, x) for x in args)
        args = take(calls, a, (..., *[None] * b.ndim)), b
    elif method != "__call__":
        return DECLINED
    return (_stencil if is_stencil else _ufunc)(calls, f, kernel, args, kwargs.get("out"))


def _in_threads(calls: Calls, ufunc: np.ufunc, method: str, args: Args, kwargs: Kwargs) -> Any:
    name, twin = ufunc.__name__, serial_twin(ufunc)
    if twin is None:
        cause = f'Numba has not kept the source of `{name}`, which has `target="parallel"`'
        calls.refuse(cause, "define it at the top level of a file, or leave out `target`.")

    def nearby(x: Any) -> Any:
        """Two functions may agree at one point, such as 0."""
        return x + 1e-3 * ties.direction(x, 0) if trees.is_inexact(x) else np.array(x) if np.ndim(x) else x

    with np.errstate(all="ignore"):
        options = {key: x for key, x in kwargs.items() if key != "out"}
        theirs, ours = (
            trees.leaves(getattr(f, method)(*map(nearby, args), **options)) for f in (ufunc, twin)
        )
        if not all(
            np.allclose(a, b, np.finfo(np.result_type(a, 0.0)).eps ** 0.7, 0, True)
            for a, b in zip(theirs, ours)
        ):
            cause = f"`{name}` does not compute what its source would now: its file or a global has changed"
            calls.refuse(cause, "restart, and pass what may change as an argument.")
    return compiled(calls, twin if method == "__call__" else getattr(twin, method), args, kwargs)


def _run(calls: Calls, loop: Function, *args: object) -> None:
    """As a partial, the loop is specialised at once. A plain function would wait for the profile of a first call."""
    if calls.run_specialised(functools.partial(loop), args, {}) is NOT_SPECIALISED:
        calls.apply(loop, *args)


# Universal functions


def each_element(kernel: Function, inputs: tuple[np.ndarray, ...], out: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] = kernel(*[x[k] for x in inputs])


def each_core(kernel: Function, operands: tuple[np.ndarray, ...]) -> None:
    for k in range(len(operands[0])):
        kernel(*[x[k] for x in operands])


def _body(f: Any, kernel: FunctionType) -> Function:
    is_python = f._dispatcher.targetoptions.get("forceobj")
    return kernel if is_python else body_of(kernel, {"error_model": "numpy"}, f._dispatcher.locals)


def _fold(calls: Calls, f: Any, kernel: FunctionType, method: str, args: Args, kwargs: Kwargs) -> Any:
    """NumPy's loop over objects makes the same calls, in the same order."""
    (array, *rest), options = normalised(getattr(np.add, method), args, dict(kwargs))
    (out,) = options.pop("out", (None,))
    real = getattr(f, method)(np.array(array), *rest, **options)
    if not trees.is_inexact(real):
        return getattr(f, method)(*args, **kwargs)
    if method == "reduce" and f.identity is not None:
        options.setdefault("initial", float(f.identity))  # for objects, NumPy would leave it out
    inputs = calls.apply(np.asarray, array, real.dtype), *rest
    items = by_items(calls, getattr(f.ufunc, method), inputs, options | {"dtype": None}, _body(f, kernel))
    values = checked_against(calls, calls.apply(np.array, items, real.dtype), real, kernel.__name__, 0.0)
    if out is not None:
        calls.apply(operator.setitem, out, ..., values)
    return values if out is None else out


def _ufunc(calls: Calls, f: Any, kernel: FunctionType, args: Args, out: object) -> Any:
    """Numba's own call compiles the loop, and gives the types and shapes, and a check of the values."""
    given = (*args, *(() if out is None else out if isinstance(out, tuple) else (out,)))
    if not all(
        isinstance(x, (list, tuple)) or defining_module(type(x)) in ("builtins", "numpy") for x in given
    ):
        calls.refuse(
            f"`{kernel.__name__}` is given an object other than an array", "pass it `np.asarray(x)`."
        )
    copies = [np.array(x) if isinstance(x, (np.ndarray, list, tuple)) else x for x in given]
    real = f(*copies)
    ufunc, count = f.ufunc, f.ufunc.nin
    if not all(np.array_equal(x, copy, equal_nan=True) for x, copy in zip(given[:count], copies)):
        calls.refuse(f"`{kernel.__name__}` writes to an input", "have it write only to its outputs.")
    reals = real if isinstance(real, tuple) else (real,)
    weak = (type(x) if type(x) in (int, float, complex) else np.asarray(x).dtype for x in copies[:count])
    dtypes = ufunc.resolve_dtypes((*weak, *[None] * ufunc.nout))
    inputs = [calls.apply(np.asarray, x, dtype) for x, dtype in zip(given[:count], dtypes)]
    outputs = [np.zeros(np.shape(x), dtype) for x, dtype in zip(reals, dtypes[count:])]
    body = _body(f, kernel)
    if ufunc.signature is None:
        flat = tuple(_stacked(calls, x, outputs[0].shape, 0) for x in inputs)
        _run(calls, each_element, body, flat, outputs[0].reshape(-1))
    else:
        for output, target in zip(outputs, given[count:]):  # the kernel may read what is there
            calls.apply(operator.setitem, output, ..., target)
        _run(calls, each_core, body, _cores(calls, f, inputs, outputs, dtypes))
    results = []
    for output, value, target in zip(outputs, reals, [*given[count:], *[None] * len(reals)]):
        if trees.is_inexact(value):
            value = checked_against(calls, output, value, kernel.__name__, 0.0)
        if target is not None:
            calls.apply(operator.setitem, target, ..., value)
        results.append(value if target is None else target)
    return tuple(results) if isinstance(real, tuple) else results[0]


def _stacked(calls: Calls, x: np.ndarray, loop: Shape, rank: int) -> Any:
    """With one first axis for the whole loop, before the last `rank` axes."""
    core = x.shape[x.ndim - rank :]
    x = x if x.shape == loop + core else calls.apply(np.broadcast_to, x, loop + core)
    return calls.apply(np.reshape, x, (int(np.prod(loop)), *core))


def _cores(calls: Calls, f: Any, inputs: list[Any], outputs: list[Any], dtypes: tuple[np.dtype, ...]) -> Args:
    """A scalar output is an array of one element, and so is a scalar input that is declared as an array."""
    ranks = [len(re.findall(r"\w+", core)) for core in re.findall(r"\(.*?\)", f.ufunc.signature)]
    loop = outputs[0].shape[: outputs[0].ndim - ranks[len(inputs)]]
    declared = next(
        version.signature.args
        for version in f._dispatcher.overloads.values()
        if [np.dtype(str(getattr(t, "dtype", t))) for t in version.signature.args] == [*dtypes]
    )
    stacks = (_stacked(calls, x, loop, rank) for x, rank in zip(inputs + outputs, ranks))
    return tuple(
        take(calls, x, (..., None)) if getattr(typ, "ndim", 0) > rank else x
        for x, typ, rank in zip(stacks, declared, ranks)
    )


# Stencils


@dataclass
class Window:
    """An array whose indices count from a centre."""

    array: np.ndarray
    centre: Shape

    def __getattr__(self, name: str) -> Any:
        return getattr(self.array, name)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.array)

    def __getitem__(self, key: Any) -> Any:
        parts = zip(key if isinstance(key, tuple) else (key,), self.centre)
        index = [slice(k.start + c, k.stop + c) if isinstance(k, slice) else k + c for k, c in parts]
        return self.array[tuple(index)]


def each_window(
    kernel: Function, relative: tuple[bool, ...], operands: Args, out: np.ndarray, ends: Args, centre: Shape
) -> None:
    if len(centre) == len(ends):
        out[centre] = kernel(*[Window(x, centre) if shifts else x for x, shifts in zip(operands, relative)])
    else:
        start, stop = ends[len(centre)]
        for k in range(start, stop):
            each_window(kernel, relative, operands, out, ends, (*centre, k))


def _stencil(calls: Calls, f: Any, kernel: FunctionType, args: Args, out: Any) -> Any:
    known, types = _dtypes.setdefault(f, {}), tuple(map(type_of, args))
    if types not in known:
        known[types] = f(*args).dtype  # this finds its neighbourhood too
    fixed = f.options.get("standard_indexing", ())
    names = kernel.__code__.co_varnames
    relative = tuple(isinstance(x, np.ndarray) and name not in fixed for name, x in zip(names, args))
    ends = tuple((max(-low, 0), n - max(high, 0)) for (low, high), n in zip(f.neighborhood, args[0].shape))
    if out is None:
        out = np.full(args[0].shape, f.options.get("cval", 0), known[types])
    elif "cval" in f.options:
        calls.apply(operator.setitem, out, ..., f.options["cval"])
    if varies(calls, f.options):
        calls.refuse(f"Numba compiles a differentiated `cval` into `{kernel.__name__}`", "add it afterwards.")
    _run(calls, each_window, body_of(kernel, {}), relative, args, out, ends, ())
    return out

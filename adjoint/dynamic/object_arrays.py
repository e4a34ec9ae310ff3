"""Arrays of objects. They hold references, as a list does, so what they hold keeps its derivative.

A ufunc calls Python's operators on the items, so `frompyfunc` runs the same loop with each call followed. Other
compiled code makes new floats where it unpacks an array of numbers, or computes. That is checked for afterwards.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adjoint.dynamic.calls import Calls, describe, handles
from adjoint.dynamic.containers import Callback
from adjoint.dynamic.store import function_of
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module
from adjoint.runtime.subclasses import plain

AS_FLOATS = "convert it with `astype(float)`, or take its items one at a time."
TESTS: dict[np.ufunc, Callee] = {
    np.less: operator.lt, np.less_equal: operator.le, np.greater: operator.gt, np.greater_equal: operator.ge,
    np.equal: operator.eq, np.not_equal: operator.ne,
}  # fmt: skip
LOOPS: dict[np.ufunc, Callee] = TESTS | {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul, np.true_divide: operator.truediv,
    np.floor_divide: operator.floordiv, np.remainder: operator.mod, np.power: operator.pow,
    np.negative: operator.neg, np.positive: operator.pos, np.absolute: abs,
    np.square: lambda a: a * a, np.reciprocal: lambda a: 1 / a,
    np.maximum: lambda a, b: a if a >= b else b, np.minimum: lambda a, b: a if a <= b else b,
    np.fmax: lambda a, b: a if a >= b else b, np.fmin: lambda a, b: a if a <= b else b,
}  # fmt: skip
"""What NumPy does with each item. For most other ufuncs it calls the item's method of that name."""
ARRAY_LIKE = ("__array__", "__array_interface__", "__array_struct__")
STEPS = {"sign", "floor", "ceil", "trunc", "isnan", "isinf", "isfinite"}


def _clipped(a: Any, low: Any, high: Any) -> Any:
    a = a if a >= low else low
    return a if a <= high else high


def _product(a: np.ndarray, b: np.ndarray) -> Any:
    return np.add.reduce(a[..., None] * b, -2) if b.ndim == 2 else np.add.reduce(a * b, -1)


def has_objects(x: object) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "O"


def is_object(x: Any) -> bool:
    """Whether NumPy makes an array of objects of this operand."""
    if isinstance(x, (list, tuple)):
        return not trees.REALS.issuperset(map(type, x)) and any(map(is_object, x))
    if isinstance(x, trees.NUMBERS) or x is None:
        return has_objects(x)
    own = getattr(x, "__dict__", ())
    if any(hasattr(type(x), name) or name in own for name in ARRAY_LIKE):
        return False
    is_sparse = defining_module(type(x)).startswith("scipy.sparse")  # it has items, but its `__len__` raises
    return isinstance(x, dict) or is_sparse or not hasattr(type(x), "__getitem__")


def _items(x: Any, seen: set[int]) -> Iterator[object]:
    """It, and all that NumPy could find by unpacking it."""
    if id(x) not in seen:
        seen.add(id(x))
        yield x
        for item in plain(x).flat if has_objects(x) else x if isinstance(x, (list, tuple)) else ():
            yield from _items(item, seen)


def _keeps_references(result: object, source: object) -> bool:
    known = {*map(id, _items(source, set()))}
    made = [x for x in _items(result, known) if not (has_objects(x) and x is result)]
    return all(isinstance(x, (int, str, bytes, type(None))) for x in made)


def _unpacked(calls: Calls, x: Any) -> Any:
    """With lists of Python's numbers for its arrays, which is what NumPy would make of them."""
    if isinstance(x, (list, tuple)):
        return [_unpacked(calls, item) for item in x]
    is_numbers = isinstance(x, (np.ndarray, np.generic)) and (trees.is_inexact(x) or x.dtype.names)
    return calls.apply(plain(x).tolist) if is_numbers else x


def _moved(calls: Calls, store: Callable[[Any], Any], source: object) -> Any:
    """`store(source)` gives the references that a function has moved. `NotImplemented` if it has computed."""
    if _keeps_references(result := store(source), source):
        return result
    is_kept = _keeps_references(result := store(source := _unpacked(calls, source)), source)
    return result if is_kept else NotImplemented


def _refuse(calls: Calls, f: Callee) -> Any:
    calls.refuse(f"{describe(f)} computes with differentiated values in an array of objects", AS_FLOATS)


def set_item(calls: Calls, f: Callee, x: np.ndarray, index: Any, value: object) -> None:
    def store(value: object) -> object:
        x[index] = value
        return x[index]

    if _moved(calls, store, value) is NotImplemented:
        _refuse(calls, f)


def as_numbers(calls: Calls, x: Any, dtype: np.dtype) -> Any:
    """Nested lists, with each object asked for its number."""
    if has_objects(x):
        return as_numbers(calls, plain(x).tolist(), dtype)
    if isinstance(x, (list, tuple)):
        return [as_numbers(calls, item, dtype) for item in x]
    return calls.apply(complex if dtype.kind == "c" else float, x) if is_object(x) else x


def convert(calls: Calls, f: Callee, args: Sequence[Any], kwargs: Kwargs, dtype: np.dtype | None) -> Any:
    """`np.array` and the like, from objects or to them."""
    if dtype is not None and dtype.kind != "O":
        return calls.apply(f, as_numbers(calls, args[0], dtype), *args[1:], **kwargs)
    result = _moved(calls, lambda source: f(source, *args[1:], **kwargs), args[0])
    return _refuse(calls, f) if result is NotImplemented else result


def as_objects(calls: Calls, x: object) -> Any:
    return x if has_objects(x) else convert(calls, np.asarray, (x, object), {}, None)


@handles(np.frompyfunc)
def make_ufunc(calls: Calls, f: Callee, *args: object, **kwargs: object) -> Any:
    return f(*args, **kwargs)


def by_items(
    calls: Calls, f: Any, inputs: Sequence[Any], named: dict[str, Any], function: Callee | None = None
) -> Any:
    """A ufunc or a method of one, which applies `function` to the items; by default, the one that NumPy would."""
    ufunc, method = (f, "__call__") if type(f) is np.ufunc else (f.__self__, f.__name__)
    name, operands, outs = ufunc.__name__, [*inputs], named.get("out", ())
    function = function or function_of(ufunc) or (_clipped if name == "clip" else LOOPS.get(ufunc))
    if function is None and (name in STEPS or name.startswith("logical")):
        return f(*inputs, **named)
    if ufunc.signature or named.get("dtype") not in (None, object):
        return by_compiled_code(calls, f, inputs, named)
    if not all(map(has_objects, [*outs, *inputs[: method == "at"]])) and ufunc not in TESTS:
        _refuse(calls, ufunc)
    for k, x in enumerate(inputs):
        operands[k] = x if k == 1 and method in ("at", "reduceat") else as_objects(calls, x)
    for x in (*outs, *inputs[: method == "at"]):
        calls.changing(x)
    function = function or (lambda a, *others: getattr(a, name)(*others))
    loop = np.frompyfunc(Callback(calls, function), ufunc.nin, ufunc.nout, identity=ufunc.identity)
    if ufunc not in TESTS:
        return getattr(loop, method)(*operands, **named)
    getattr(loop, method)(*operands)  # for its ties
    return f(*inputs, **named)


def by_compiled_code(calls: Calls, f: Callee, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """If it does more than move the items, they must be numbers, and it is taken to do what it does for floats."""
    if any(x is not None for x in trees.leaves(kwargs.get("out"))):
        _refuse(calls, f)
    if f in (np.dot, np.matmul) and len(args) == 2 and not any(kwargs.values()):
        a, b = (as_objects(calls, x) for x in args)
        if a.ndim and b.ndim in (1, 2) and a.shape[-1] == len(b):
            return calls.apply(_product, a, b)
    count, real = len(args), f(*args, **kwargs)
    if f is np.where and count == 3:
        return f(args[0], as_objects(calls, args[1]), as_objects(calls, args[2]))
    if _keeps_references(real, args) or (
        isinstance(real, trees.NUMBERS) and np.asarray(real).dtype.kind in "biu"
    ):
        return real
    if f is np.concatenate:
        return f([as_objects(calls, x) for x in args[0]], *args[1:], **kwargs)

    def floats(x: Any) -> Any:
        if not is_object(x) or not isinstance(x, (np.ndarray, list, tuple)):
            return x
        items = as_objects(calls, x)
        if not all(isinstance(item, (float, int, complex, np.number)) for item in items.flat):
            _refuse(calls, f)
        return calls.apply(np.array, items.tolist())

    operands = [*map(floats, args)]
    if all(map(operator.is_, operands, args)) or not isinstance(real, trees.NUMBERS):
        _refuse(calls, f)
    values = calls.apply(f, *operands, **kwargs)
    if has_objects(real):
        return as_objects(calls, values)
    return calls.apply(type(real), values) if type(real) in (float, complex) else values

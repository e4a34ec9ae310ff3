"""The type of an operation's result, with its lengths where they can be related to those of its operands."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.analysis.examples import Outcome, Several, by_example
from adjoint.ir.nodes import NONE, Atom, Const, Pack, Var, is_static, static_value
from adjoint.ir.polynomials import Symbol
from adjoint.ir.types import INT, Dim, Dims, Number, Seq, Shape, Type, broadcast, join_numbers, shortened
from adjoint.ops.registry import Primitive, rule_for
from adjoint.runtime import arrays, products, surgery
from adjoint.runtime.modules import defining_module

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
OTHER_ELEMENTWISE = (*COMPARISONS, operator.floordiv, operator.and_, operator.or_, operator.invert)


def shape_of(atom: Atom) -> Dims | None:
    typ = atom.type
    if isinstance(atom, Pack) and atom.cls in (tuple, list):
        inner = broadcast(*map(shape_of, atom.items))
        return None if inner is None else (len(atom.items), *inner)
    if isinstance(typ, Seq):
        return None if typ.item is None or typ.item.shape is None else (None, *typ.item.shape)
    return typ.shape if isinstance(typ, Number) else None


def dims_given(atom: Atom) -> Dims | None:
    """The lengths that a `shape` argument asks for."""
    typ = atom.type
    if isinstance(atom, Pack):
        return tuple(getattr(item.type, "size", None) for item in atom.items)
    if isinstance(typ, Shape):
        return typ.dims
    return (typ.size,) if isinstance(typ, Number) and typ.shape == () else None


def element_types(typ: Number) -> frozenset[type]:
    return frozenset(dtype.type for dtype in typ.dtypes)


def axes_of(axis: Atom, rank: int) -> list[int] | None:
    if not is_static(axis) or not rank:
        return None
    value = static_value(axis)
    return list(range(rank)) if value is None else [k % rank for k in np.atleast_1d(value)]


# Lengths, by function. Each gets the call's atoms, and returns None if it cannot tell.


def _same(a: Atom, *args: Atom, **kwargs: Atom) -> Dims | None:
    return shape_of(a)


def _first_is_shape(shape: Atom, *args: Atom, **kwargs: Atom) -> Dims | None:
    return dims_given(shape)


def _second_is_shape(a: Atom, shape: Atom, *args: Atom, **kwargs: Atom) -> Dims | None:
    return dims_given(shape)


def _reshaped(a: Atom, shape: Atom, order: Atom = Const("C")) -> Dims | None:  # noqa: B008
    if getattr(order, "value", None) not in ("C", "F"):
        raise TypeError("what it does depends on the layout in memory, which a derivative need not share")
    dims = dims_given(shape)
    if dims is None or isinstance(shape.type, Shape):
        return dims
    return tuple(d if isinstance(d, int) else None for d in dims)  # an integer variable may hold -1


def _reduced(a: Atom, axis: Atom = NONE, *args: Atom, keepdims: Atom = NONE, **kwargs: Atom) -> Dims | None:
    shape = shape_of(a)
    if isinstance(axis, Const) and axis.value is None and is_static(keepdims) and not static_value(keepdims):
        return None if args else ()
    if not shape or args or not is_static(keepdims) or (axes := axes_of(axis, len(shape))) is None:
        return None
    return tuple(
        1 if k in axes else d for k, d in enumerate(shape) if k not in axes or static_value(keepdims)
    )


def _product(a: Atom, b: Atom) -> Dims | None:
    left, right = shape_of(a), shape_of(b)
    if not left or not right:
        return None
    stack = broadcast(left[:-2], right[:-2]) or ()
    return (*stack, *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


def _transposed(a: Atom, axes: Atom = NONE) -> Dims | None:
    shape = shape_of(a)
    if shape is None or not is_static(axes):
        return None
    order = static_value(axes)
    return shape[::-1] if order is None else tuple(shape[k] for k in order)


def _swapped(a: Atom, axis1: Atom, axis2: Atom) -> Dims | None:
    if not (shape := list(shape_of(a) or ())) or not (is_static(axis1) and is_static(axis2)):
        return None
    i, j = static_value(axis1), static_value(axis2)
    shape[i], shape[j] = shape[j], shape[i]
    return tuple(shape)


def _stacked(arrays: Atom, axis: Atom = Const(0), **kwargs: Atom) -> Dims | None:  # noqa: B008
    if not isinstance(arrays, Pack) or not is_static(axis) or (shape := shape_of(arrays.items[0])) is None:
        return None
    k = static_value(axis) % (len(shape) + 1)
    return (*shape[:k], len(arrays.items), *shape[k:])


def _broadcast(*args: Atom) -> Dims | None:
    return broadcast(*map(shape_of, args))


def _like(a: Atom, *args: Atom, **kwargs: Atom) -> Dims | None:
    return None if "shape" in kwargs or "ndmin" in kwargs or len(args) > 2 else shape_of(a)


LENGTHS: dict[Any, Callable[..., Dims | None]] = {
    **dict.fromkeys([np.zeros, np.ones, np.empty, np.full], _first_is_shape),
    **dict.fromkeys([np.zeros_like, np.ones_like, np.empty_like, np.array, np.asarray], _like),
    **dict.fromkeys([np.copy, np.ndarray.copy, np.flip, np.roll, np.tril, np.triu, np.round], _same),
    **dict.fromkeys([arrays.own, arrays.cast, arrays.zeros_for], _same),
    **dict.fromkeys([np.sum, np.mean, np.max, np.min, np.amax, np.amin, np.prod, np.std, np.var], _reduced),
    **dict.fromkeys([np.matmul, operator.matmul, products.matrix_times], _product),
    np.dot: lambda a, b: _product(a, b) if len(shape_of(b) or ()) <= 2 else None,
    np.eye: lambda n, m=None, **kwargs: dims_given(Pack(tuple, (n, m or kwargs.get("M", n)))),
    np.transpose: _transposed,
    np.swapaxes: _swapped,
    np.stack: _stacked,
    np.vdot: lambda a, b: (),
}
# These take a shape, which no small example would fit, and keep their operand's element type.
RESHAPERS: dict[Any, Callable[..., Dims | None]] = {
    np.reshape: _reshaped,
    arrays.scatter: lambda values, index, shape: dims_given(shape),
    **dict.fromkeys([np.broadcast_to, arrays.unbroadcast, arrays.expand, arrays.unreduce], _second_is_shape),
}
REAL_OR_COMPLEX = (np.linalg.eig, np.linalg.eigvals)
MAKERS = (np.zeros, np.ones, np.empty, np.full)


def is_elementwise(function: Any) -> bool:
    if type(function) is np.ufunc:
        return function.signature is None and function.nout == 1
    rule = rule_for(function)
    return (isinstance(rule, Primitive) and bool(rule.partials)) or function in OTHER_ELEMENTWISE


def infer(function: Any, args: list[Atom], kwargs: dict[str, Atom]) -> Outcome | None:
    if function in RESHAPERS and args and isinstance(first := args[0].type, Number):
        try:
            shape = RESHAPERS[function](*args, **kwargs)
        except TypeError:
            return None
        is_array = True if shape or function in (np.broadcast_to, arrays.scatter) else None
        if shape == () and (function is arrays.unbroadcast or first.array is False) and is_array is None:
            is_array = False if first.shape != () or first.array is False else first.array
        types = first.scalars if shape == () == first.shape else element_types(first)
        return Outcome(Number(types, shape, is_array), function is not arrays.scatter)
    if function is surgery.checked:
        return Outcome(args[0].type, True)
    if function is arrays.last_writes:
        return Outcome(Number(frozenset({np.bool_}), None, None), False)
    rule = rule_for(function)
    if function in REAL_OR_COMPLEX:
        return _or_complex(by_example(function, args, kwargs))
    if not getattr(rule, "predictable", True) or _may_turn_complex(function):
        return None
    small = [Const((1,)), *args[1:]] if function in MAKERS and args else args
    outcome = by_example(function, [*map(_stand_in, small)] if is_elementwise(function) else small, kwargs)
    if function is np.ix_ and outcome is not None and isinstance(outcome.type, Several):
        return replace(outcome, type=_open_mesh(outcome.type))
    if outcome is None or not isinstance(typ := outcome.type, Number):
        return outcome
    lengths = (
        _broadcast
        if (is_elementwise(function) or function is np.where) and not kwargs
        else LENGTHS.get(function)
    )
    try:
        shape = lengths(*args, **kwargs) if lengths else None
    except (TypeError, IndexError):
        shape = None
    if lengths is _same and getattr(args[0].type, "array", False) and function is not np.round:
        typ = replace(typ, array=typ.array if typ.shape == () else True)
    if function in MAKERS:
        typ = replace(typ, shape=shape)
    elif shape is not None and (typ.shape is None or len(shape) == len(typ.shape)):
        is_scalar = shape == () and lengths in (_reduced, LENGTHS[np.vdot])
        typ = replace(typ, shape=shape, array=False if is_scalar else typ.array)
    if (
        function in (operator.pow, pow, products.power)
        and typ.scalars <= {int, float}
        and _may_be_float_power(args)
    ):
        typ = replace(typ, scalars=typ.scalars | {float})
    may_be_view = isinstance(rule, Primitive) and rule.view and not (function is np.diag and typ.rank == 2)
    return Outcome(typ, outcome.may_be_view or may_be_view)


def _open_mesh(parts: Any) -> Several:
    """Each result of `np.ix_` lies along its own axis."""
    axes = range(len(parts.items))
    shapes = [tuple(None if j == k else 1 for j in axes) for k in axes]
    return Several(tuple, tuple(replace(typ, shape=shape) for typ, shape in zip(parts.items, shapes)))


def _or_complex(outcome: Outcome | None) -> Outcome | None:
    def widened(typ: Any) -> Any:
        if isinstance(typ, Several):
            return Several(typ.cls, tuple(map(widened, typ.items)))
        return replace(typ, scalars=typ.scalars | {np.result_type(cls, 1j).type for cls in typ.scalars})

    return outcome and replace(outcome, type=widened(outcome.type))


def _may_turn_complex(function: Any) -> bool:
    """Whether it is the values of real arguments that decide if the result is complex."""
    name, module = getattr(function, "__name__", ""), defining_module(function)
    return (
        name in ("eig", "eigvals", "roots", "poly", "real_if_close", "sqrtm", "logm") or "scimath" in module
    )


def _may_be_float_power(args: list[Atom]) -> bool:
    return not (isinstance(args[1], Const) and args[1].value >= 0)


def _stand_in(atom: Atom) -> Atom:
    """Elementwise results depend on the type of a float, not on its value, and so share one trial."""
    return Var(atom.type) if isinstance(atom, Const) and type(atom.value) is float else atom


# Subscripts


def parts_of(index: Atom) -> tuple[Atom, ...]:
    return index.items if isinstance(index, Pack) and index.cls is tuple else (index,)


def is_integer(atom: Atom) -> bool:
    typ = atom.type
    return isinstance(typ, Number) and typ.array is False and {d.kind for d in typ.dtypes} <= {"i", "u"}


def _is_marker(atom: Atom) -> bool:
    return isinstance(atom, Const) and (atom.value is None or atom.value is ...)


def is_slice(atom: Atom) -> bool:
    return isinstance(atom, Pack) and atom.cls is slice


def is_basic(index: Atom) -> bool:
    return all(is_integer(part) or _is_marker(part) or is_slice(part) for part in parts_of(index))


def _sliced(dim: Dim, part: Atom) -> Dim:
    if not is_static(part):
        return None
    bounds = static_value(part)
    if isinstance(dim, int):
        return len(range(dim)[bounds])
    if bounds.start is None and bounds.stop is None and bounds.step in (None, 1, -1):
        return dim
    start, stop = bounds.start or 0, bounds.stop
    if isinstance(dim, Symbol) and bounds.step is None and start >= 0 and (stop is None or stop < 0):
        return shortened(dim, start - (stop or 0))
    return None


def _index_array(part: Atom) -> tuple[int, int] | None:
    """How many axes an advanced index consumes, and how many it gives."""
    shape, items = shape_of(part), [part]
    while isinstance(items[0], Pack) and items[0].items:
        items = list(items[0].items)
    whole = items[0].type
    typ = whole.item if isinstance(whole, Seq) else whole
    if shape is None or not isinstance(typ, Number) or len({d.kind == "b" for d in typ.dtypes}) > 1:
        return None
    if typ.category == "b":
        return len(shape), 1
    is_whole = typ.category == "i" or (typ.array and np.int64 in typ.scalars)  # floats would raise
    return (1, len(shape)) if is_whole and typ.array is not None else None


def _gathered(shape: Dims, parts: tuple[Atom, ...]) -> Dims | None:
    """The shape of what integers, and arrays of them, pick along the first axes."""
    if any(getattr(part.type, "category", None) != "i" for part in parts):
        return None
    picked = broadcast(*map(shape_of, parts))
    return None if picked is None else (*picked, *shape[len(parts) :])


def subscript(typ: Number, index: Atom) -> Number | None:
    """The type of `array[index]`."""
    types, parts = element_types(typ), parts_of(index)
    advanced = [_index_array(p) for p in parts if not (is_integer(p) or _is_marker(p) or is_slice(p))]
    if None in advanced:
        return None
    ellipses = sum(isinstance(p, Const) and p.value is ... for p in parts)
    if typ.shape is None:
        return Number(
            types, None, True if advanced or not all(map(is_integer, parts)) else None, typ.maybe_active
        )
    consumed = sum(is_integer(p) or is_slice(p) for p in parts) + sum(a[0] for a in advanced if a)
    spare = len(typ.shape) - consumed
    if spare < 0 or ellipses > 1:
        return None
    if advanced:
        kept = sum(is_slice(p) or (isinstance(p, Const) and p.value is None) for p in parts)
        rank = spare + kept + max(a[1] for a in advanced if a)
        return Number(types, _gathered(typ.shape, parts) or (None,) * rank, rank > 0, typ.maybe_active)
    shape: list[Dim] = []
    axes = list(typ.shape)
    for part in parts:
        if is_slice(part):
            shape.append(_sliced(axes.pop(0), part))
        elif is_integer(part):
            axes.pop(0)
        elif isinstance(part, Const) and part.value is None:
            shape.append(1)
        else:
            shape, axes = shape + axes[:spare], axes[spare:]
    return Number(types, (*shape, *axes), bool(shape or axes or ellipses), typ.maybe_active)


def length(dim: Dim) -> Type:
    return replace(INT, size=dim)


def size_of(shape: Dims | None) -> int | None:
    if shape is None or not all(isinstance(d, int) for d in shape):
        return None
    return math.prod(shape)  # type: ignore[arg-type]


def item_type(atoms: list[Atom], start: Number | None = None) -> Number | None:
    """What covers each of these numbers."""
    for atom in atoms:
        assert isinstance(atom.type, Number)
        start = atom.type if start is None else join_numbers(start, atom.type)
    return start


def is_doubles(atom: Atom) -> bool:
    """Whether it is an array of float64 with at least one axis."""
    return isinstance(typ := atom.type, Number) and bool(typ.shape) and typ.scalars == {np.float64}

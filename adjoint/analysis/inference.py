"""The type of an operation's result, with its lengths where they can be related to those of its operands."""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from typing import TypeGuard

import numpy as np

from adjoint.analysis.examples import by_example
from adjoint.ir.nodes import Atom, Const, Pack, Var, is_static, static_value
from adjoint.ir.polynomials import Symbol, is_nonnegative, poly
from adjoint.ir.shapes import element_types, shape_of
from adjoint.ir.types import INT, Dim, Dims, Number, Seq, Type, broadcast, join_numbers, shortened
from adjoint.ops import type_rules
from adjoint.ops.registry import Constant, Primitive, Record, record_of
from adjoint.ops.traits import Trait
from adjoint.ops.type_rules import Outcome
from adjoint.runtime import products
from adjoint.runtime.modules import defining_module

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def is_elementwise(function: object) -> bool:
    if type(function) is np.ufunc:
        return function.signature is None and function.nout == 1
    record = record_of(function)
    return (
        bool(isinstance(record.rule, Primitive) and record.rule.partials)
        or Trait.ELEMENTWISE in record.traits
    )


def infer(function: object, args: list[Atom], kwargs: dict[str, Atom]) -> Outcome | None:
    record, each = record_of(function), is_elementwise(function)

    def trial(args: list[Atom]) -> Outcome | None:
        return by_example(function, [*map(_stand_in, args)] if each else args, kwargs)

    if record.type is not None:
        outcome = record.type(trial, args, kwargs)
    elif _has_static_type(function, record):
        outcome = type_rules.broadcasting(trial, args, kwargs) if each else trial(args)
    else:
        return None
    if outcome is None:
        return None
    if isinstance(typ := outcome.type, Number):
        if function in (operator.pow, pow, products.power) and _may_be_float_power(typ, args[1]):
            typ = replace(typ, scalars=typ.scalars | {float})
        if function is np.diag and typ.rank == 2:  # only the diagonal of a matrix is a view
            return outcome
    may_share = isinstance(record.rule, Primitive) and Trait.FRESH not in record.traits
    return Outcome(typ, outcome.may_be_view or may_share)


def _has_static_type(function: object, record: Record) -> bool:
    if isinstance(record.rule, (Primitive, Constant)):
        return Trait.STATIC_TYPE in record.traits
    return not _may_turn_complex(function)  # it is run as it is, on operands that are not differentiated


def _may_turn_complex(function: object) -> bool:
    """Whether it is the values of real arguments that decide if the result is complex."""
    name, module = getattr(function, "__name__", ""), defining_module(function)
    return name in ("eig", "eigvals", "poly", "logm") or "scimath" in module


def _may_be_float_power(typ: Number, exponent: Atom) -> bool:
    """Python's integers have fractions for their negative powers."""
    return typ.scalars <= {int, float} and not (isinstance(exponent, Const) and exponent.value >= 0)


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


def is_slice(atom: Atom) -> TypeGuard[Pack]:
    return isinstance(atom, Pack) and atom.cls is slice


def is_basic(index: Atom) -> bool:
    return all(is_integer(part) or _is_marker(part) or is_slice(part) for part in parts_of(index))


def reach_of(bounds: slice) -> int | None:
    """The length of an axis from which on a slice always has the same length, as 6 for `3:6`."""
    start, stop = bounds.start or 0, bounds.stop
    if not all(type(x) is int for x in (start, stop or 0)) or bounds.step not in (None, 1):
        return None
    if start < 0:
        return -start if stop is None or stop < 0 else None
    return stop if stop is not None and stop >= 0 else None


def _sliced(dim: Dim, part: Atom) -> Dim:
    if not is_static(part):
        return None
    bounds = static_value(part)
    if isinstance(dim, int):
        return len(range(dim)[bounds])
    if bounds.start is None and bounds.stop is None and bounds.step in (None, 1, -1):
        return dim
    if dim is not None and (reach := reach_of(bounds)) and is_nonnegative(poly(dim) - reach):
        return len(range(reach)[bounds])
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

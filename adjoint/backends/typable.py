"""Decides whether Numba can run a loop nest and give it NumPy's meaning."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from typing import Any

import numpy as np

from adjoint.analysis.activity import joins, reachable
from adjoint.analysis.aliasing import has_memory
from adjoint.analysis.inference import COMPARISONS, is_basic, shape_of
from adjoint.ir import ops
from adjoint.ir.kinds import Kind, Number, Other, Seq, Shape
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Loop,
    Op,
    Pack,
    Var,
    definitions,
    free_variables,
    is_static,
    operands_of,
    variables,
    walk,
)
from adjoint.rules.registry import available
from adjoint.runtime import arrays, language, products, special

DTYPES = {np.dtype(t) for t in (bool, np.int64, np.float64, np.complex128)}
INDEX_DTYPES = DTYPES | {np.dtype(np.int32)}
ARITHMETIC = {
    *available(operator, "add sub mul truediv floordiv mod pow neg pos iadd isub imul itruediv"),
    *(products.times, products.over, products.divide, products.power, products.real_power),
}
ELEMENTWISE = {
    *COMPARISONS,
    *available(operator, "and_ or_"),
    *available(
        np, "add subtract multiply divide negative square sqrt absolute fabs sign hypot maximum minimum"
    ),
    *available(
        np, "exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh"
    ),
    *available(
        np, "arcsinh arccosh arctanh floor ceil rint trunc floor_divide conjugate isnan isinf isfinite"
    ),
    *available(np, "copysign logaddexp deg2rad rad2deg radians degrees logical_and logical_or logical_not"),
    special.real_sign,
}
ON_SCALARS = {
    *(abs, float, int, bool, min, max, operator.not_, np.float64, np.real, np.imag),
    *available(math, "exp expm1 log log2 log10 log1p sqrt sin cos tan asin acos atan atan2 sinh cosh tanh"),
    *available(math, "fabs floor ceil copysign erf erfc gamma lgamma isnan isinf isfinite radians degrees"),
}
ON_ARRAYS = {
    np.ndarray.copy,
    np.copy,
    np.transpose,
    np.zeros_like,
    np.ones_like,
    np.empty_like,
    np.size,
    np.shape,
}
ON_ARRAYS |= {arrays.snapshot, arrays.own, np.sum, np.mean, np.max, np.min, np.prod}
PRODUCTS = (operator.matmul, np.matmul, np.dot, products.matrix_times, np.vdot)
SUBSCRIPTS = (operator.getitem, ops.set_item, ops.add_item, ops.sub_item)


def has_native_kind(kind: Kind) -> bool:
    if isinstance(kind, Shape):
        return bool(kind.dims)
    if not isinstance(kind, Number) or kind.array is None or kind.shape is None:
        return False
    if kind.array:
        return bool(kind.shape) and len(kind.dtypes) == 1 and kind.dtypes <= INDEX_DTYPES
    return kind.dtypes <= INDEX_DTYPES


def _rank(atom: Atom) -> int:
    return len(shape_of(atom) or ())


def _category(atom: Atom) -> str:
    return getattr(atom.kind, "category", "")


def _is_supported(op: Op, flat_tapes: set[Var]) -> bool:
    fn, args = op.fn, op.args
    if fn in (ops.append, ops.pop):
        return args[0] in flat_tapes
    if fn is ops.raise_ or (isinstance(fn, type) and issubclass(fn, Exception)):
        return len(args) <= 1 and (fn is ops.raise_ or (all(map(is_static, args)) and not op.kwargs))
    if op.kwargs:
        return False
    if fn in (language.check_length, language.check_bound, len, ops.bind):
        return True
    if fn in SUBSCRIPTS:
        fits = fn is operator.getitem or (
            _rank(args[2]) <= _rank(args[0])
            and "bifc".index(_category(args[2])) <= "bifc".index(_category(args[0]))
        )
        return is_basic(args[1]) and fits and not isinstance(args[0], Pack)
    if fn in (np.zeros, np.ones, np.empty):
        return len(args) == 1 or (
            len(args) == 2 and getattr(args[1], "value", None) in (np.float64, np.complex128)
        )
    if fn is arrays.cast:
        return getattr(args[1], "value", None) in (np.float64, np.complex128)
    if fn is np.array:
        return len(args) == 1 and isinstance(args[0], Pack) and _is_flat_display(args[0])
    if fn in (arrays.expand, arrays.unbroadcast):
        before, after = _rank(args[0]), _rank(op.results[0])
        return after > 0 and (before <= after if fn is arrays.expand else before >= after)
    if not all(isinstance(arg.kind, Number) for arg in args):
        return False
    if fn in PRODUCTS:
        ranks = sorted(map(_rank, args))
        return ranks in ([1, 1], [1, 2]) and (
            fn is not np.vdot or (ranks == [1, 1] and _category(args[0]) != "c")
        )
    if fn in ARITHMETIC:
        return not all(_category(arg) == "b" for arg in args)  # NumPy adds booleans with `or`
    if fn in ON_SCALARS:
        return not any(map(has_memory, args)) and (fn is not math.log or len(args) == 1)
    return (
        fn in ELEMENTWISE
        or (fn is np.where and _rank(args[0]) > 0)
        or (fn in ON_ARRAYS and len(args) == 1 and has_memory(args[0]))
    )


def _is_flat_display(display: Pack) -> bool:
    items: Any = display.items
    if items and all(isinstance(item, Pack) and item.cls is list for item in items):
        items = [leaf for item in items for leaf in item.items]
    return display.cls is list and all(isinstance(i.kind, Number) and not has_memory(i) for i in items)


def may_overflow(nest: Block) -> bool:
    """Python's integers never wrap. Products and sums of carried ones, as in a factorial, soon would."""
    edges: dict[Var, list[Var]] = defaultdict(list)
    carried, growing = [], []
    for stmt in walk(nest):
        if isinstance(stmt, Loop):
            carried += [param for param in stmt.params if int in getattr(param.kind, "types", ())]
        pairs = [(a, r) for a in stmt.args for r in stmt.results] if isinstance(stmt, Op) else joins(stmt)
        for source, target in pairs:
            if isinstance(source, Var) and int in getattr(target.kind, "types", ()):
                edges[source].append(target)
        if isinstance(stmt, Op) and stmt.results and int in getattr(stmt.results[0].kind, "types", ()):
            if stmt.fn is operator.pow and not (
                isinstance(stmt.args[1], Const) and 0 <= stmt.args[1].value <= 3
            ):
                return True
            growing.append(stmt)
    tainted = reachable(carried, edges)
    for op in growing:
        count = sum(arg in tainted for arg in op.args)
        multiplies = op.fn in (operator.mul, operator.pow) and count
        if multiplies or (op.fn in (operator.add, operator.sub) and count == 2):
            if not reachable(op.results, edges).isdisjoint(carried):
                return True
    return False


def _returns_a_view(loop: Loop) -> bool:
    """Numba would return a view as a new array, and its tie to the original would be lost."""
    nest = Block([loop])
    edges: dict[Any, list[Var]] = defaultdict(list)
    for stmt in walk(nest):
        for source, target in joins(stmt):
            edges[source].append(target)
    views = [
        result
        for op in walk(nest)
        if isinstance(op, Op)
        and (op.effect is Effect.VIEW or op.fn is ops.pop)
        and op.fn not in (arrays.expand, arrays.unbroadcast)
        for result in op.results
        if has_memory(result) and isinstance(result.kind, Number)
    ]
    return not reachable(views, edges).isdisjoint(loop.results)


def obstacle(loop: Loop, flat_tapes: set[Var]) -> str | None:
    """What keeps a loop nest out of native code, if anything does."""
    nest = Block([loop])
    if may_overflow(nest):
        return "an integer may outgrow 64 bits"
    for stmt in walk(nest):
        if isinstance(stmt, Op) and not _is_supported(stmt, flat_tapes):
            name = getattr(stmt.fn, "__name__", None) or getattr(stmt.fn, "name", "a call")
            return f"`{name}` is not compiled in this form"
        constants = [arg.kind for arg in operands_of(stmt) if isinstance(arg, Const)]
        if any(isinstance(kind, Number) and not has_native_kind(kind) for kind in constants):
            return "it holds a constant of another precision"
    errors = {
        var for op in walk(nest) if isinstance(op, Op) and op.fn is ops.raise_ for var in variables(op.args)
    }
    for var in (*definitions(nest), *free_variables(nest)):
        is_tape = isinstance(var.kind, Seq) and var in flat_tapes
        if not (has_native_kind(var.kind) or is_tape or (isinstance(var.kind, Other) and var in errors)):
            return f"`{var.name or 'a value'}` is not a 64-bit number or array of known rank"
    return "a view of an array outlives the loop" if _returns_a_view(loop) else None

"""Specialises products and solves with a sparse matrix that exists before the call.

Its values are an array like any other.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from adjoint.adapters.sparse.matrix_type import SHAPE
from adjoint.ir import guards
from adjoint.ir.guards import Apply, Constant, Equal, Holds, Same
from adjoint.ir.nodes import Atom, Const, Effect, Var
from adjoint.ir.types import Number, Other, Type, with_sizes
from adjoint.runtime.modules import defining_module
from adjoint.runtime.sparse import (
    IN_ORDER,
    PADDED,
    STORAGE,
    DirectSolver,
    Pattern,
    copy_pattern,
    copy_solver,
    slots_of,
    sparse_solve,
    sparse_times,
)
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import External, Value
from adjoint.specialize.data.operands import as_atom
from adjoint.specialize.data.queries import number_type
from adjoint.specialize.data.subscripts import get_item
from adjoint.specialize.interpreter.calls import call_known

SLOTS = Number(frozenset({np.int64}), (None,), True)


def is_sparse(x: Value) -> TypeGuard[External]:
    return isinstance(x, External) and defining_module(type(x.value)).startswith("scipy.sparse._")


def attribute(s: Specialiser, x: External, name: str) -> None:
    if name in STORAGE:
        s.guard.require(Same(Apply(hasattr, x.source, Constant(PADDED)), hasattr(x.value, PADDED)))
        if hasattr(x.value, PADDED):
            s.give_up("a sparse matrix stores zeros that SciPy would have dropped")


def method(s: Specialiser, name: str, a: Value, *args: Value) -> Value:
    if is_sparse(a) and name == "dot" and len(args) == 1:
        return _product(s, operator.matmul, a, args[0])
    if is_sparse(a) and not args:
        if name in (SHAPE.__name__, "get_shape"):
            return s.externals.part(a, "shape", True)
        if name in ("T", "transpose") and a.value.format in IN_ORDER:
            return s.externals.part(a, "T", True)
    s.give_up(f"`{name}` of scipy.sparse is followed only at run time")


def binary(s: Specialiser, op: Callable[..., object], left: Value, right: Value) -> Value | None:
    return _product(s, op, left, right) if is_sparse(left) or is_sparse(right) else None


def function(
    s: Specialiser, f: Callable[..., object], args: list[Value], kwargs: dict[str, Value]
) -> Value | None:
    """`spsolve`. The matrix is factorised once in a call, however many solves there are."""
    if f.__name__ != "spsolve" or len(args) != 2 or kwargs or not is_sparse(a := args[0]):
        return None
    typ, matrix = number_type(s, args[1]), a.value
    if matrix.format not in ("csr", "csc") or not (typ and typ.array and typ.rank == 1):
        return None
    values = s.externals.part(a, "data", True)
    if typ.scalars != {np.float64} or matrix.dtype != np.float64:
        return None
    if not any(leaf.box is values and leaf.contents is leaf.var for leaf in s.externals.leaves):
        s.give_up("a sparse matrix is written to before it is solved with")
    s.guard.require(Holds(guards.attribute(a.source, "has_canonical_format"), matrix.has_canonical_format))
    if not matrix.has_canonical_format:
        s.give_up("`spsolve` sorts the entries of its matrix")
    pattern = _once(s, a, copy_pattern, a.var(), Other(Pattern))
    solver = _once(s, a, copy_solver, a.var(), Other(DirectSolver))
    operands = [as_atom(s, values), as_atom(s, args[1]), pattern, solver, Const(False)]
    is_active = any(x.type.maybe_active for x in operands)
    return s.wrap(s.emit(sparse_solve, operands, Number(typ.scalars, typ.shape, True, is_active)))


def _once(s: Specialiser, a: External, function: Callable[..., object], operand: Atom, typ: Type) -> Atom:
    """Something that is computed from the matrix as the call begins."""
    if function not in a.parts:
        var = Var(with_sizes(typ), function.__name__.removeprefix("copy_").removesuffix("_of"))
        a.parts[function] = s.externals.on_entry(var, function, operand, effect=Effect.VIEW)
    return as_atom(s, a.parts[function])


def _product(s: Specialiser, op: Callable[..., object], left: Value, right: Value) -> Value:
    is_reflected = not is_sparse(left)
    a, x = (right, left) if is_reflected else (left, right)
    assert isinstance(a, External)
    typ, matrix = number_type(s, x), a.value
    is_product = op is operator.matmul or (op is operator.mul and type(matrix).__name__.endswith("matrix"))
    if not (is_product and typ and typ.array and typ.rank in (1, 2)):
        s.give_up("a sparse matrix is used for more than its product with an array")
    s.guard.require(Equal(guards.attribute(a.source, "ndim"), matrix.ndim))
    if matrix.ndim != 2 or matrix.format in ("lil", "dok"):
        s.give_up("a sparse matrix is in a format for building it")

    pattern, values = _once(s, a, copy_pattern, a.var(), Other(Pattern)), s.externals.part(a, "data", True)
    if matrix.format not in IN_ORDER:
        values = get_item(s, call_known(s, np.ravel, [values], {}), _once(s, a, slots_of, pattern, SLOTS))
    x = call_known(s, np.transpose, [x], {}) if is_reflected and typ.rank == 2 else x
    product = call_known(s, sparse_times, [values, x, pattern, Const(is_reflected)], {})
    return call_known(s, np.transpose, [product], {}) if is_reflected and typ.rank == 2 else product

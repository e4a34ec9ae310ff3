"""Specialises products with a sparse matrix that exists before the call. Its values are an array like any other."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from adjoint.ir import guards
from adjoint.ir.guards import Apply, Constant, Equal, Same
from adjoint.ir.nodes import Atom, Const, Effect, Var
from adjoint.ir.types import Number, Other, Type, with_sizes
from adjoint.runtime.modules import defining_module
from adjoint.runtime.sparse import IN_ORDER, PADDED, STORAGE, Pattern, copy_pattern, slots_of, sparse_times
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
        if name in ("shape", "get_shape") or (name in ("T", "transpose") and a.value.format in IN_ORDER):
            return s.externals.part(a, "shape" if "shape" in name else "T", True)
    s.give_up(f"`{name}` of scipy.sparse is followed only at run time")


def binary(s: Specialiser, op: Callable[..., object], left: Value, right: Value) -> Value | None:
    return _product(s, op, left, right) if is_sparse(left) or is_sparse(right) else None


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

    def once(function: Callable[..., object], operand: Atom, typ: Type) -> Atom:
        if function not in a.parts:
            var = Var(with_sizes(typ), function.__name__.removeprefix("copy_").removesuffix("_of"))
            a.parts[function] = s.externals.on_entry(var, function, operand, effect=Effect.VIEW)
        return as_atom(s, a.parts[function])

    pattern, values = once(copy_pattern, a.var(), Other(Pattern)), s.externals.part(a, "data", True)
    if matrix.format not in IN_ORDER:
        values = get_item(s, call_known(s, np.ravel, [values], {}), once(slots_of, pattern, SLOTS))
    x = call_known(s, np.transpose, [x], {}) if is_reflected and typ.rank == 2 else x
    product = call_known(s, sparse_times, [values, x, pattern, Const(is_reflected)], {})
    return call_known(s, np.transpose, [product], {}) if is_reflected and typ.rank == 2 else product

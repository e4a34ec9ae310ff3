"""Whether arrays would compute what a nest's numbers do."""

from __future__ import annotations

import operator
from collections.abc import Iterator

import numpy as np

from adjoint.analysis.batches import controls, has_effect, keeps_its_shape
from adjoint.analysis.raising import tells_bools_apart
from adjoint.analysis.sizes import MOST_BITS, MOST_LANES, Sizes
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    Loop,
    Op,
    Stmt,
    Var,
    bound_inside,
    operands_of,
    variables,
    walk,
)
from adjoint.ir.polynomials import ZERO
from adjoint.ir.types import PYTHON_NUMBERS
from adjoint.runtime.lanes import check_like_python
from adjoint.transforms.vectorise.independence import LoopNest, term_of

NARROW = {np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.complex64)}
MIXABLE = {*PYTHON_NUMBERS, np.bool_, np.int64, np.float64, np.complex128}
"""One array can stand for numbers of several of these types."""


def can_batch(nest: LoopNest, batched: set[Var], sizes: Sizes) -> bool:
    root = next(iter(nest))
    lengths = (sizes.iterations(root) or ZERO).leaves
    lists = {var for var, length in sizes.given.items() if isinstance(var, Var) and length in lengths}
    if not all(getattr(bound.type, "dtypes", None) == {np.dtype(int)} for bound in root.over.items):  # type: ignore[union-attr]
        return False
    totals = {version for chains in nest.values() for chain in chains for version in chain.versions}
    for stmt in walk(Block([root])):
        values = [*variables(operands_of(stmt)), *stmt.results]
        if any(not NARROW.isdisjoint(getattr(var.type, "dtypes", ())) for var in values):
            return False  # a Python float among them would be rounded, or would widen them
        if any(
            len(types := getattr(var.type, "scalars", {int})) > 1 and not types <= MIXABLE for var in values
        ):
            return False
        if isinstance(stmt, Op):
            if not _has_array_form(stmt, batched, lists):
                return False
        elif isinstance(stmt, Loop) and stmt not in nest and not batched.isdisjoint(controls(stmt)):
            return False
        if not all(sizes.bits(x) <= most for x, most in _integers(stmt, batched, totals)):
            return False
    return True


def _has_array_form(op: Op, batched: set[Var], lists: set[Var]) -> bool:
    """`lists` are those that the loop goes all through, which are worth turning into arrays."""
    if op.fn is check_like_python:
        return True
    if (
        op.effect is Effect.OPAQUE
    ):  # only a check, or a `raise`, that is the same in all iterations that reach it
        is_check = op.fn is ops.raise_ or not (isinstance(op.fn, ops.Intrinsic) or has_effect(op))
        return is_check and batched.isdisjoint(variables(operands_of(op)))
    if op.fn in ops.RULE_OPERATIONS:
        return False
    if batched.isdisjoint(op.results):
        return True
    if op.fn is operator.getitem and op.args[0] in lists:
        return getattr(op.results[0].type, "dtypes", None) == {np.dtype(float)}
    return keeps_its_shape(op, batched) and not tells_bools_apart(op)


def _integers(stmt: Stmt, batched: set[Var], totals: set[Var]) -> Iterator[tuple[Atom, int]]:
    """Those of Python's integers that a statement would put in an array, and how many bits each may have."""
    is_operation = isinstance(stmt, Op) and stmt.fn not in ops.SUBSCRIPTS
    if is_operation and not totals.isdisjoint(stmt.results) and _is_whole(stmt.results[0]):
        yield term_of(stmt, totals), MOST_BITS - MOST_LANES.bit_length()  # type: ignore[arg-type]
    from_integers = is_operation and all(map(_is_whole, operands_of(stmt)))
    for var in batched.intersection([*stmt.results, *bound_inside(stmt)]) - totals:
        if int in getattr(var.type, "scalars", ()) and (from_integers or _is_whole(var)):
            yield var, MOST_BITS


def _is_whole(atom: Atom) -> bool:
    return getattr(atom.type, "category", None) in ("b", "i")

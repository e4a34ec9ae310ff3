"""Whether arrays would compute what a nest's numbers do."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from adjoint.analysis.batches import controls, keeps_its_shape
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
from adjoint.transforms.vectorise.independence import Nest, term_of
from adjoint.transforms.vectorise.sizes import (
    MOST_BITS,
    MOST_LANES,
    Sizes,
)

NARROW = {np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.complex64)}


def can_batch(nest: Nest, batched: set[Var], sizes: Sizes) -> bool:
    root = next(iter(nest))
    if not all(getattr(bound.kind, "dtypes", None) == {np.dtype(int)} for bound in root.over.items):  # type: ignore[union-attr]
        return False
    totals = {version for chains in nest.values() for chain in chains for version in chain.versions}
    for stmt in walk(Block([root])):
        values = [*variables(operands_of(stmt)), *stmt.results]
        if any(not NARROW.isdisjoint(getattr(var.kind, "dtypes", ())) for var in values):
            return False  # a Python float among them would be rounded, or would widen them
        if isinstance(stmt, Op):
            if stmt.effect is Effect.OPAQUE or stmt.fn in ops.RULE_MARKS:
                return False
            if not batched.isdisjoint(stmt.results) and not keeps_its_shape(stmt, batched):
                return False
        elif isinstance(stmt, Loop) and stmt not in nest and not batched.isdisjoint(controls(stmt)):
            return False
        if not all(sizes.bits(x) <= most for x, most in _integers(stmt, batched, totals)):
            return False
    return True


def _integers(stmt: Stmt, batched: set[Var], totals: set[Var]) -> Iterator[tuple[Atom, int]]:
    """Those of Python's integers that a statement would put in an array, and how many bits each may have."""
    is_operation = isinstance(stmt, Op) and stmt.fn not in ops.SUBSCRIPTS
    if is_operation and not totals.isdisjoint(stmt.results) and _is_whole(stmt.results[0]):
        yield term_of(stmt, totals), MOST_BITS - MOST_LANES.bit_length()  # type: ignore[arg-type]
    from_integers = is_operation and all(map(_is_whole, operands_of(stmt)))
    for var in batched.intersection([*stmt.results, *bound_inside(stmt)]) - totals:
        if int in getattr(var.kind, "types", ()) and (from_integers or _is_whole(var)):
            yield var, MOST_BITS


def _is_whole(atom: Atom) -> bool:
    return getattr(atom.kind, "category", None) in ("b", "i")

"""Keeps Python's integers as Python has them, where a kernel's own numbers would differ.

A small step is not checked for overflow, since a counter never gets that far.
An argument, or `sys.maxsize`, may start there.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import product

from adjoint.analysis.activity import joins, reachable
from adjoint.analysis.raising import POWERS
from adjoint.backends.kernel.loop_ir.operations import Opcode
from adjoint.backends.kernel.lowering.state import State
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, Op, Var, walk
from adjoint.ir.polynomials import Poly
from adjoint.ir.types import is_inexact

LARGEST = 2**62


def _is_int(atom: Atom) -> bool:
    return int in getattr(atom.type, "scalars", ()) and not getattr(atom.type, "array", True)


def may_be_huge(block: Block, params: list[Var]) -> set[Var]:
    """The variables that may hold such an integer unchanged."""
    start, edges = [*filter(_is_int, params)], defaultdict[Var, list[Var]](list)
    for stmt in walk(block):
        moves = [*joins(stmt)]
        if isinstance(stmt, Op) and stmt.fn in (ops.bind, min, max):
            moves = [(x, stmt.results[0]) for x in stmt.args]
        for source, target in moves:
            if isinstance(source, Var):
                edges[source].append(target)
            elif isinstance(source, Const) and type(source.value) is int and abs(source.value) > LARGEST:
                start.append(target)
    return reachable(start, edges)


def check_headroom(s: State, op: Op) -> None:
    if op.fn not in ops.SUMS or op.generated or not all(map(_is_int, op.args)):
        return
    for value in [s.value(x) for x in op.args if x in s.huge]:
        if isinstance(value, Poly) and value.name is not None and value.name.low is None:
            with s.b.inside(value.name.scope if value.name.is_bounded else s.b.scope):
                s.b.require(value + LARGEST, Opcode.CHECK_SIZE)
                s.b.require(-value + LARGEST, Opcode.CHECK_SIZE)


def powers_of_integers(block: Block) -> set[Var]:
    """The variables that are floats only because `2 ** k` may be. A kernel would hand them back as floats."""
    start, edges = [], defaultdict[Var, list[Var]](list)
    for stmt in walk(block):
        if isinstance(stmt, Op) and stmt.fn in POWERS and all(map(_is_int, stmt.args)):
            start += [
                x for x in stmt.results if _is_int(x) and is_inexact(x.type) and not x.type.maybe_active
            ]
        pairs = product(stmt.args, stmt.results) if isinstance(stmt, Op) else joins(stmt)
        for source, target in pairs:
            if (
                isinstance(source, Var)
                and _is_int(target)
                and is_inexact(target.type)
                and not target.type.maybe_active
            ):
                edges[source].append(target)
    return reachable(start, edges)

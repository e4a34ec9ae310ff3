"""Makes a kernel give up where a small step could take a Python integer past 64 bits.

Such a step is not checked, since a counter never gets that far. An argument, or `sys.maxsize`, may start there.
"""

from __future__ import annotations

from collections import defaultdict

from adjoint.analysis.activity import joins, reachable
from adjoint.backends.kernel.loop_ir.operations import Opcode
from adjoint.backends.kernel.lowering.state import State
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, Op, Var, walk
from adjoint.ir.polynomials import Poly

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

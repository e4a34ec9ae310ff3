"""Finds the quotients that may be products with a reciprocal, for which the numerator need not be known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set

from adjoint.analysis.activity import reachable
from adjoint.backends.kernel.loop_ir.nodes import (
    Assign,
    Let,
    Memory,
    Name,
    Statement,
)
from adjoint.backends.kernel.loop_ir.operations import EXACT_QUOTIENT, FLOAT, Opcode, X, Y, Z
from adjoint.backends.kernel.loop_ir.traversal import Footprint, bodies, names_in, walk

WITH_RECIPROCAL = {
    X / Y: Opcode.SERIAL_QUOTIENT(X, Y, Z, False),
    EXACT_QUOTIENT: Opcode.SERIAL_QUOTIENT(X, Y, Z, True),
}


def mark_loose_quotients(stmts: list[Statement], derivatives: Set[Name | Memory]) -> None:
    """Those whose numerator follows from a derivative. What a pullback recomputes must round as it did in f."""
    every = [*walk(stmts)]
    quotients = [s for s in every if isinstance(s, Let) and s.formula in WITH_RECIPROCAL]
    if not quotients:
        return
    flows: dict[Name | Memory, list[Name | Memory]] = defaultdict(list)
    for stmt in every:
        if isinstance(stmt, Assign):
            for target, value in zip(stmt.targets, stmt.values):
                for source in names_in([value]):
                    flows[source].append(target)
        elif not bodies(stmt):
            found = Footprint.of([stmt])
            popped = stmt.writes if isinstance(stmt, Let) else ()
            for read in (*found.read, *popped):
                flows[read] += found.written
    derived = reachable(derivatives, flows)
    for stmt in quotients:
        stmt.is_loose = stmt.args[0] in derived and all(x.dtype == FLOAT for x in stmt.args)

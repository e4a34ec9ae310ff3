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
    Scalar,
    Statement,
    literal,
)
from adjoint.backends.kernel.loop_ir.operations import EXACT_QUOTIENT, FLOAT, Opcode, W, X, Y, Z
from adjoint.backends.kernel.loop_ir.traversal import Footprint, bodies, names_in, walk

AS_PRODUCTS = {X / Y: X * Y * Z, EXACT_QUOTIENT: Opcode.SELECT(X.eq(0), W, X * Y * Z)}
TINY, BOOST = 2.0**-1000, 2.0**100


def mark_loose_quotients(stmts: list[Statement], derivatives: Set[Name | Memory]) -> None:
    """Those whose numerator follows from a derivative. What a pullback recomputes must round as it did in f."""
    every = [*walk(stmts)]
    quotients = [s for s in every if isinstance(s, Let) and s.formula in AS_PRODUCTS]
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


def reciprocal(divisor: Scalar, like: Name) -> list[Let]:
    """They give two factors, since the reciprocal of a subnormal number would overflow."""
    scale, inverse = (Name(FLOAT, like.scope, hint) for hint in ("scale", "inverse"))
    return [
        Let.of(scale, Opcode.SELECT(abs(X) < TINY, BOOST, 1.0), divisor),
        Let.of(inverse, X / (Y * Z), literal(1, FLOAT), divisor, scale),
    ]


def as_product(quotient: Let, factors: list[Name]) -> Let:
    return Let.of(
        quotient.result, AS_PRODUCTS[quotient.formula], quotient.args[0], *factors, *quotient.args[2:]
    )

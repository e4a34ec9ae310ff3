"""Calls. An operation whose `fn` is a `Function` calls that function, and has a result for each value that it returns.

A callee reads nothing but its parameters, changes none of them, and has no effect other than raising. So a call is
`PURE` if each result has memory of its own, and otherwise a `VIEW` of all its operands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeGuard

from adjoint.ir.nodes import Atom, Block, Function, Op, Pack, Stmt, pack, walk
from adjoint.ir.polynomials import Symbol, poly, substitute
from adjoint.ir.types import Dim, Type, map_lengths


def is_call(stmt: Stmt | None) -> TypeGuard[Op]:
    return type(stmt) is Op and type(stmt.fn) is Function


def calls_in(block: Block) -> list[Op]:
    return [stmt for stmt in walk(block) if is_call(stmt)]


def callees_of(blocks: Iterable[Block]) -> list[Function]:
    """All that these call, directly or not. Each comes after its own callees, unless they call it too."""
    seen: set[Function] = set()
    found: list[Function] = []

    def visit(block: Block) -> None:
        for op in calls_in(block):
            if op.fn not in seen:
                seen.add(op.fn)
                visit(op.fn.body)
                found.append(op.fn)

    for block in blocks:
        visit(block)
    return found


def is_recursive(function: Function) -> bool:
    return function in callees_of([function.body])


def operations_under(function: Function) -> list[Op]:
    """Those that a call of it may run."""
    reached = dict.fromkeys([function, *callees_of([function.body])])
    return [op for each in reached for op in walk(each.body) if type(op) is Op]


def returning(values: list[Atom]) -> list[Atom]:
    """The outs of a callee's body."""
    return values if len(values) == 1 else [pack(*values)]


def returned_by(function: Function) -> list[Atom]:
    (out,) = function.body.outs
    return list(out.items) if isinstance(out, Pack) else [out]


def with_lengths(typ: Type, meaning: Callable[[Symbol], Dim]) -> Type:
    """A type as another call sees it. `meaning` gives the length that each symbol stands for there, if any."""

    def leaf(symbol: Symbol) -> Any:
        return None if (found := meaning(symbol)) is None else poly(found)

    def length(dim: Dim) -> Dim:
        if not isinstance(dim, Symbol):
            return dim
        try:
            found = substitute(poly(dim), leaf)
        except ZeroDivisionError:
            return None
        return None if found is None else found.name if found.constant is None else found.constant

    return map_lengths(typ, length)

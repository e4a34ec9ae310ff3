"""Finds which variables are one list at different times, and which of those lists are tapes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from adjoint.analysis.activity import joins, reachable
from adjoint.backends.kernel.unsupported import VARYING_RANK, Unsupported
from adjoint.ir import ops
from adjoint.ir.nodes import Block, Effect, Function, Loop, Op, Var, definitions, operands_of, variables, walk
from adjoint.ir.types import Number, Seq, Shape, Type, join


@dataclass(eq=False)
class ListGroup:
    """The variables that are one list at different times."""

    members: set[Var]
    types: list[Type] = field(default_factory=list)
    is_tape: bool = False
    """It starts empty in one place, and is only pushed to and popped from."""
    is_refilled: bool = False
    """It may be pushed to while an item that was popped is still in use."""

    @property
    def item(self) -> Number | Shape:
        typ: Type | None = self.types[0] if self.types else Number(frozenset({float}))
        for other in self.types:
            typ = typ and join(typ, other)
        if not isinstance(typ, (Number, Shape)):
            raise Unsupported("a list holds items that are neither numbers nor arrays")
        if (typ.dims if isinstance(typ, Shape) else typ.shape) is None:
            raise Unsupported(VARYING_RANK)
        return typ


def group_lists(functions: list[Function]) -> dict[Var, ListGroup]:
    links: dict[Var, list[Var]] = defaultdict(list)
    stmts = [stmt for function in functions for stmt in walk(function.body)]
    for stmt in stmts:
        passed = joins(stmt)
        if isinstance(stmt, Op) and stmt.effect is Effect.WRITE:
            passed = iter([(stmt.args[0], stmt.results[0])])
        for a, b in passed:
            if isinstance(a, Var) and isinstance(b.type, Seq):
                links[a].append(b)
                links[b].append(a)
    groups: dict[Var, ListGroup] = {}
    for var in (var for function in functions for var in (*function.params, *definitions(function.body))):
        if isinstance(var.type, Seq):
            if var not in groups:
                group = ListGroup(reachable([var], links))
                groups.update(dict.fromkeys(group.members, group))
            groups[var].types += [var.type.item] if var.type.item else []
    starts: dict[ListGroup, int] = defaultdict(int)
    spoilt, popped = set[ListGroup | None](), set[ListGroup | None]()
    for stmt in stmts:
        if isinstance(stmt, Loop):
            both = _subjects(stmt, ops.pop, groups) & _subjects(stmt, ops.append, groups)
            popped |= both - _subjects(stmt, ops.bind, groups)  # one that it makes anew has no items in use
        elif not isinstance(stmt, Op):
            continue
        elif stmt.fn in (ops.append, ops.pop) and stmt.results[0] in groups:
            group = groups[stmt.results[0]]
            group.types.append((stmt.args if stmt.fn is ops.append else stmt.results)[1].type)
            group.is_refilled |= stmt.fn is ops.append and group in popped
            popped |= {group} if stmt.fn is ops.pop else set()
        elif stmt.fn is ops.bind and getattr(stmt.results[0].type, "is_tape", False):
            starts[groups[stmt.results[0]]] += 1
        else:
            made = [] if stmt.fn is ops.project else stmt.results
            spoilt.update(groups.get(var) for var in (*variables(operands_of(stmt)), *made))
    for group, count in starts.items():
        group.is_tape = count == 1 and group not in spoilt
    return groups


def _subjects(loop: Loop, fn: Hashable, groups: dict[Var, ListGroup]) -> set[ListGroup | None]:
    return {groups.get(op.results[0]) for op in walk(Block([loop])) if getattr(op, "fn", None) is fn}

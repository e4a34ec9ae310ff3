"""Finds the loops of a function that could run as functions of their own, and their variables."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from adjoint.errors import Position
from adjoint.frontend.lower import Lowered
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, If, Loop, Op, Stmt, Try, blocks_of, operands_of, variables, walk
from adjoint.ir.ops import Local

ACCESSES = {*map(id, (getattr, len, operator.getitem, operator.setitem))}
"""The functions that give their first argument no other name."""


class Unset:
    """Stands for the value of a variable that has none, or that an outlined loop has left as it was."""


@dataclass(eq=False)
class OutlinedLoop:
    """One statement of the source that has a loop in it."""

    body: Block
    function: Block
    """The body of the function that it is part of."""
    code: CodeType
    scope: dict[str, Any]
    where: Position
    inputs: list[Local] = field(default_factory=list)
    """What it may read before assigning it."""
    unsure: list[Local] = field(default_factory=list)
    """The inputs that may have no value."""
    outputs: list[Local] = field(default_factory=list)
    """What it may assign that is an input too, or that may be read afterwards."""
    is_tried: bool = False
    """Whether it is inside a `try`, which may go on to read its variables after an exception."""

    @property
    def __name__(self) -> str:
        return f"{self.code.co_name.strip('<>')}_line_{self.where.line}"

    def is_private(self, local: Local) -> bool:
        """Whether an input holds a list or a dict that the function has made, and has so far kept to itself."""
        displays: set[Atom] = set()
        loaded: set[Atom] = set()
        is_assigned = False
        for op in itertools.takewhile(lambda stmt: stmt is not self.body.stmts[0], walk(self.function)):
            if not isinstance(op, Op) or not op.args:
                continue
            subject = getattr(op.args[0], "value", None)
            if not loaded.isdisjoint(variables(operands_of(op)[2 if id(subject) in ACCESSES else 0 :])):
                return False
            if op.fn is ops.bind and getattr(op.args[0], "cls", None) in (list, dict):
                displays.update(op.results)
            elif op.fn is ops.load and subject is local:
                loaded.update(op.results)
            elif op.fn is ops.store and subject is local:
                if not (is_assigned := op.args[1] in displays):
                    return False
        return is_assigned


def _slots(stmts: list[Stmt], *functions: object) -> list[Local]:
    found = (op for op in walk(Block(stmts)) if isinstance(op, Op) and op.fn in functions)
    return list(dict.fromkeys(op.args[0].value for op in found))  # type: ignore[union-attr]


class Finder:
    def __init__(self, lowered: Lowered, scope: dict[str, Any]) -> None:
        self.found: dict[Stmt, OutlinedLoop] = {}
        self.exposures: dict[Stmt, set[Local]] = {}
        self.lowered, self.scope = lowered, scope
        tries = [stmt for stmt in walk(lowered.body) if isinstance(stmt, Try)]
        self.tried = set(walk(Block(list(tries))))
        self.deleted = set(_slots(lowered.body.stmts, ops.delete))

    def exposed(self, stmts: Iterable[Stmt], live: Iterable[Local] = ()) -> set[Local]:
        """What is live before these statements."""
        live = set(live)
        for stmt in reversed(list(stmts)):
            live -= self.assigned(stmt)
            if stmt not in self.exposures:
                reads = _slots([stmt], ops.load, ops.delete) if isinstance(stmt, Op) else ()
                self.exposures[stmt] = set(reads).union(*(self.exposed(b.stmts) for b in blocks_of(stmt)))
            live |= self.exposures[stmt]
        return live

    def assigned(self, stmt: Stmt) -> set[Local]:
        """What has a new value whenever this statement ends."""
        if isinstance(stmt, If):
            then, orelse = (set().union(*map(self.assigned, block.stmts)) for block in blocks_of(stmt))
            return then & orelse
        return set(_slots([stmt], ops.store)) if isinstance(stmt, Op) else set()

    def search(self, block: Block, bound: set[Local], later: set[Local], always: set[Local]) -> None:
        """`later` is live after the block. `always` is live throughout, since an exception may be caught."""
        stmts, bound = block.stmts, set(bound)
        live = [later]
        for stmt in reversed(stmts):
            live.append(self.exposed([stmt], live[-1]))
        live.reverse()
        for k, stmt in enumerate(stmts):
            if stmt in self.lowered.loops:
                end = k + self.lowered.loops[stmt][0]
                self.add(stmts[k:end], bound, live[end] | always)
            after = live[k + 1] if isinstance(stmt, If) else live[k + 1] | live[k]
            for inner in blocks_of(stmt):
                self.search(inner, bound, after, always if isinstance(stmt, (If, Loop)) else always | after)
            bound |= self.assigned(stmt) - self.deleted

    def add(self, stmts: list[Stmt], bound: set[Local], live: set[Local]) -> None:
        if any(getattr(stmt, "fn", None) in (ops.yield_, ops.delete) for stmt in walk(Block(stmts))):
            return
        lowered = self.lowered
        loop = OutlinedLoop(Block(stmts), lowered.body, lowered.code, self.scope, lowered.loops[stmts[0]][1])
        exposed = self.exposed(stmts)
        loop.inputs = [local for local in _slots(stmts, ops.load) if local in exposed]
        loop.unsure = [local for local in loop.inputs if local not in bound]
        loop.outputs = [local for local in _slots(stmts, ops.store) if local in live or local in exposed]
        loop.is_tried = stmts[0] in self.tried
        self.found[stmts[0]] = loop


def outline_loops(lowered: Lowered, scope: dict[str, Any]) -> dict[Stmt, OutlinedLoop]:
    """By their first statements, outermost first."""
    finder = Finder(lowered, scope)
    if lowered.loops:
        finder.search(lowered.body, set(), set(), set())
    return finder.found

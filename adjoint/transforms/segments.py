"""Cuts callees into segments at each call, and finds what passes from one segment to another."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

from adjoint.analysis.activity import joins, reachable
from adjoint.ir.builder import Builder
from adjoint.ir.calls import callees_of, calls_in, returned_by
from adjoint.ir.cloning import Cloner
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    free_variables,
    pack_items,
    uses,
    walk,
)
from adjoint.ir.types import BOOL, INT, with_sizes
from adjoint.runtime import arrays


@dataclass(eq=False)
class Label:
    """Where a segment starts."""

    params: list[Var]
    stacks: list[Hashable]
    """The keys of the stacks from which those are popped."""
    segment: Segment = field(init=False)
    live: dict[Var, None] = field(default_factory=dict)
    """The variables of earlier segments that this one, or a later one, reads."""


@dataclass
class Jump:
    target: Label
    values: list[Atom]
    resume: Label | None = None
    """For a call, where it returns to."""


@dataclass
class Return:
    function: Function
    values: list[Atom]


@dataclass
class Fork:
    cond: Atom
    then: Segment
    orelse: Segment


End = Jump | Return | Fork


@dataclass
class Segment:
    stmts: list[Stmt]
    end: End


class Segments:
    """All that one call may run."""

    def __init__(self, call: Op, handed: Iterable[int] = ()) -> None:
        """`handed` are the positions of the operands that it may overwrite."""
        self.call, self.functions = call, callees_of([Block([call])])
        found = (_workspace(call.fn, k) for k in handed)
        self.workspaces = [workspace for workspace in found if workspace is not None]
        self.invariants = _invariants(call, self.functions)
        self.labels: list[Label] = []
        self.entries = {f: self.label(self.varying(f, f.params)) for f in self.functions}
        for f in self.functions:
            self.entries[f].segment = self.split(f.body.stmts, Return(f, returned_by(f)))
        is_settled = False
        while not is_settled:
            is_settled = True
            for label in self.labels:
                read = self.read_by(label.segment)
                live = {x: None for x in read if x not in label.params and x not in self.invariants}
                is_settled &= live.keys() <= label.live.keys()
                label.live |= live

    def varying(self, function: Function, values: list[Var] | list[Atom]) -> list:
        return [x for param, x in zip(function.params, values) if param not in self.invariants]

    def label(self, params: list[Var], stacks: list[Hashable] | None = None) -> Label:
        self.labels.append(Label(params, [*params] if stacks is None else stacks))
        return self.labels[-1]

    def split(self, stmts: list[Stmt], end: End) -> Segment:
        k = next((k for k, stmt in enumerate(stmts) if calls_in(Block([stmt]))), None)
        if k is None:
            return Segment(stmts, end)
        before, stmt, rest = stmts[:k], stmts[k], stmts[k + 1 :]
        if isinstance(stmt, If) and not rest and not isinstance(end, Fork):  # each arm goes straight on
            then, orelse = (
                self.split(arm.stmts, _given(end, stmt.results, arm.outs)) for arm in blocks_of(stmt)
            )
            return Segment(before, Fork(stmt.cond, then, orelse))
        stacks: list[Hashable] | None = None
        if isinstance(stmt, Op):
            stacks = [(stmt.fn, j) for j in range(len(stmt.results))]
        after = self.label(stmt.results, stacks)
        after.segment = self.split(rest, end)
        if isinstance(stmt, Op):
            return Segment(before, Jump(self.entries[stmt.fn], self.varying(stmt.fn, stmt.args), after))
        if isinstance(stmt, If):
            then, orelse = (self.split(arm.stmts, Jump(after, arm.outs)) for arm in blocks_of(stmt))
            return Segment(before, Fork(stmt.cond, then, orelse))
        assert isinstance(stmt, Loop)
        return self.split_loop(before, stmt, after)

    def split_loop(self, before: list[Stmt], loop: Loop, after: Label) -> Segment:
        params, inits, outs, b = list(loop.params), list(loop.inits), list(loop.body.outs), Builder()
        b.where, b.generated, test = loop.where, True, loop.test or Block([], [Const(True)])
        body, before = list(loop.body.stmts), list(before)
        if loop.over is not None and loop.item is not None:
            bounds = pack_items(loop.over)
            start, step = bounds[0] if bounds[1:] else Const(0), bounds[2] if bounds[2:] else Const(1)
            with b.block(Block(before)):
                count = b.emit(len, [loop.over], INT)
            done = Var(with_sizes(INT), "done")
            with b.block() as test:
                test.outs = [b.emit(operator.lt, [done, count], BOOL)]
            with b.block() as counting:
                following = b.emit(operator.add, [done, Const(1)], INT)
                position = b.emit(operator.sub, [count, following], INT) if loop.backwards else done
                b.emit(operator.add, [start, b.emit(operator.mul, [position, step], INT)], INT)
            counting.stmts[-1].results = [loop.item]
            body, params, inits, outs = (
                counting.stmts + body,
                [*params, done],
                [*inits, Const(0)],
                [*outs, following],
            )
        head = self.label(params)
        again: End = Jump(head, outs)
        if loop.stop is not None:
            again = Fork(loop.stop, Segment([], Jump(after, loop.body.outs)), Segment([], again))
        leave = Segment([], Jump(after, [*loop.params]))
        head.segment = self.split(test.stmts, Fork(test.outs[0], self.split(body, again), leave))
        return Segment(before, Jump(head, inits))

    def read_by(self, segment: Segment) -> list[Var]:
        end = segment.end
        if isinstance(end, Fork):
            later: list[Atom] = [end.cond, *self.read_by(end.then), *self.read_by(end.orelse)]
        else:
            later = [*end.values, *((end.resume or end.target).live if isinstance(end, Jump) else ())]
        return free_variables(Block(segment.stmts, later))


@dataclass
class Workspace:
    """An array or a list that is handed to a recursion, and is one and the same in all of its calls."""

    operand: int
    result: int
    copy: Op
    """The callee's first statement about it, which is then not needed."""
    versions: set[Var]


def _workspace(function: Function, k: int) -> Workspace | None:
    """For an operand that the outermost call is handed. None if each call must keep a copy of its own."""
    param, stmts = function.params[k], list(walk(function.body))
    copy = next((op for op in function.body.stmts if isinstance(op, Op) and op.args == [param]), None)
    if copy is None or copy.fn not in (arrays.snapshot, list) or uses(function.body).count(param) > 1:
        return None
    pairs = [pair for stmt in stmts for pair in joins(stmt)]
    pairs += [(op.args[0], op.results[0]) for op in stmts if isinstance(op, Op) and op.effect is Effect.WRITE]
    own = [op for op in calls_in(function.body) if op.fn is function]
    if any(function in callees_of([f.body]) for f in callees_of([function.body]) if f is not function):
        return None
    for j, returned in enumerate(returned_by(function)):
        edges = [*pairs, *((op.args[k], op.results[j]) for op in own)]
        later: dict[Var, list[Var]] = defaultdict(list)
        for source, target in edges:
            if isinstance(source, Var):
                later[source].append(target)
        versions = reachable(copy.results, later)
        if returned in versions and all(op.args[k] in versions for op in own):
            if all(source in versions for source, target in edges if target in versions):
                return Workspace(k, j, copy, {param, *versions})
    return None


def _given(end: Jump | Return, results: list[Var], outs: list[Atom]) -> End:
    return replace(end, values=[*map(Cloner(dict(zip(results, outs))).atom, end.values)])


def _invariants(call: Op, functions: list[Function]) -> dict[Var, Atom]:
    """The parameters that are one of the outermost call's operands at every depth."""
    found: dict[Var, Atom | None] = dict(zip(call.fn.params, call.args))
    params = {param for f in functions for param in f.params}
    pairs = [pair for f in functions for op in calls_in(f.body) for pair in zip(op.fn.params, op.args)]
    is_settled = False
    while not is_settled:
        is_settled = True
        for param, x in pairs:
            if x in found or x not in params:
                value = found.get(x) if isinstance(x, Var) else None
                if param not in found or found[param] not in (value, None):
                    found[param], is_settled = None if param in found else value, False
    return {param: x for param, x in found.items() if x is not None}

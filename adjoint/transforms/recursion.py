"""Turns a call into a loop with explicit stacks, which kernels, batches and higher derivatives can all handle.

The callees are cut into segments at each call, and an iteration runs one segment. Whatever passes from one segment
to another does so on a stack of its own. Each stack starts empty, and ends empty, as a tape does.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from adjoint.analysis.aliasing import Aliasing, has_memory
from adjoint.ir import ops
from adjoint.ir.builder import Builder, placeholder
from adjoint.ir.calls import callees_of, calls_in, is_call, returned_by, with_lengths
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
    Pack,
    Stmt,
    Var,
    blocks_of,
    definitions,
    free_variables,
    is_tape,
    pack_items,
    variables,
    walk,
)
from adjoint.ir.polynomials import Symbol
from adjoint.ir.types import BOOL, INT, Number, Other, Seq, Type, forget_sizes, with_sizes
from adjoint.runtime import arrays
from adjoint.transforms.autodiff.reverse.saving import thread

DEEPEST_NATIVE = 10_000_000
"""For code under `numba.njit`, which Python's limit does not bind."""
FINISHED = -1
NEXT, RETURNS = "segment", "return_to"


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


def replace_calls_by_loops(block: Block, deepest: Atom) -> None:
    """Each raises `RecursionError` if more than `deepest` calls are open."""
    stmts, block.stmts = block.stmts, []
    for stmt in stmts:
        for inner in blocks_of(stmt):
            replace_calls_by_loops(inner, deepest)
        if is_call(stmt):
            block.stmts += Machine(Segments(stmt), deepest).statements()
        else:
            block.stmts.append(stmt)


def is_machine(stmt: Stmt) -> bool:
    """Whether it is one of those loops."""
    return (
        isinstance(stmt, Loop)
        and bool(stmt.test)
        and any(map(is_tape, stmt.params))
        and stmt.params[0].name == NEXT
    )


def needs_only_numbers_stacked(call: Op) -> bool:
    """A list that is in use across a call would go on a stack, where it has no derivative and no native form."""
    labels = Segments(call).labels
    return not any(isinstance(x.type, Seq) for label in labels for x in (*label.params, *label.live))


class Segments:
    """All that one call may run."""

    def __init__(self, call: Op) -> None:
        self.call, self.functions = call, callees_of([Block([call])])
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


def _unsized(like: Var) -> Var:
    return Var(with_sizes(forget_sizes(like.type)), like.name)


class Machine:
    """Writes the loop. A segment's outs are the number of the next, and how many calls are open."""

    def __init__(self, segments: Segments, deepest: Atom) -> None:
        self.segments, self.deepest, self.b = segments, deepest, Builder()
        self.b.generated = True
        self.numbers = {label: Const(k) for k, label in enumerate(segments.labels)}
        self.stacks: dict[Hashable, Var] = {}
        self.next, self.depth = Var(with_sizes(INT), NEXT), Var(with_sizes(INT), "depth")
        self.consumed = {x for f in segments.functions for x in Aliasing(f, set(), set()).consumed}
        call = segments.call
        self.declare(RETURNS, INT, RETURNS)
        for k, result in enumerate(call.results):
            self.declare((call.fn, k), result.type, "result")
        for label in segments.labels:
            for key, var in zip([*label.stacks, *label.live], [*label.params, *label.live]):
                self.declare(key, var.type, var.name)

    def declare(self, key: Hashable, typ: Type, name: str | None) -> None:
        item = forget_sizes(typ)
        stack = Var(Seq(item if isinstance(item, Number) else None, is_tape=True), name and f"{name}_stack")
        self.stacks.setdefault(key, stack)

    def statements(self) -> list[Stmt]:
        """Every push and pop is inside the loop, so that a stack has a derivative at all times or at none."""
        b, call, state = self.b, self.segments.call, [self.next, self.depth]
        first, last = len(self.numbers), len(self.numbers) + 1
        b.where = where = call.where or next((stmt.where for stmt in walk(call.fn.body) if stmt.where), None)
        inits = [placeholder(b, forget_sizes(x.type)) for x in call.results]
        b.where = None
        found, merged = ([_unsized(x) for x in call.results] for _ in range(2))
        with b.block() as test:
            test.outs = [b.emit(operator.ne, [self.next, Const(FINISHED)], BOOL)]
        with b.block() as start:
            self.push(RETURNS, Const(last))
            entry = self.segments.entries[call.fn]
            start.outs = [self.jump(entry, self.segments.varying(call.fn, call.args)), Const(1)]
        with b.block() as finish:
            values = [_unsized(x) for x in call.results]
            for k, value in enumerate(values):
                self.pop((call.fn, k), value, is_copied=True)
            finish.outs = [Const(FINISHED), self.depth, *values]
        others = self.choice([*map(self.arrival, self.segments.labels), start], 0)
        others.outs += found
        with b.block() as body:
            is_last = b.emit(operator.eq, [self.next, Const(last)], BOOL)
            body.outs = [*map(_unsized, state), *merged]
            b.stmts.append(If(variables(body.outs), is_last, finish, others))
        results = [*map(_unsized, state), *call.results]
        loop = Loop(results, [*state, *found], [Const(first), Const(0), *inits], body, test=test, where=where)
        starts = {stack: b.emit(ops.bind, [Pack(list, ())], stack.type) for stack in self.stacks.values()}
        for stack, empty in starts.items():
            empty.name = stack.name
        thread(Block([loop]), starts)
        return [*b.stmts, loop]

    def choice(self, blocks: list[Block], first: int) -> Block:
        """Runs the one whose number is next. They are numbered from `first`."""
        if len(blocks) == 1:
            return blocks[0]
        half = len(blocks) // 2
        with self.b.block() as block:
            is_low = self.b.emit(operator.lt, [self.next, Const(first + half)], BOOL)
            block.outs = self.branch(
                is_low, self.choice(blocks[:half], first), self.choice(blocks[half:], first + half)
            )
        return block

    def branch(self, cond: Atom, then: Block, orelse: Block) -> list[Atom]:
        results = [_unsized(self.next), _unsized(self.depth)]
        self.b.stmts.append(If(results, cond, then, orelse))
        return [*results]

    def arrival(self, label: Label) -> Block:
        cloner = Cloner(self.segments.invariants)
        with self.b.block() as block:
            originals = [*label.params, *label.live]
            for key, var, copy in zip([*label.stacks, *label.live], originals, cloner.fresh(originals)):
                self.pop(key, copy, var in self.consumed)
            block.outs = self.run(label.segment, cloner)
        lengths: dict[Symbol, Symbol] = defaultdict(Symbol)  # the next iteration may belong to another call
        for var in definitions(block):
            var.type = with_sizes(with_lengths(var.type, lengths.__getitem__))
        return block

    def run(self, segment: Segment, cloner: Cloner) -> list[Atom]:
        b, end = self.b, segment.end
        b.stmts += map(cloner.statement, segment.stmts)
        if isinstance(end, Fork):
            arms = []
            for arm in (end.then, end.orelse):
                with b.block() as block:
                    block.outs = self.run(arm, Cloner(cloner.renamed))
                arms.append(block)
            return self.branch(cloner.atom(end.cond), *arms)
        values = [*map(cloner.atom, end.values)]
        if isinstance(end, Return):
            for k, value in enumerate(values):
                self.push((end.function, k), value)
            self.pop(RETURNS, resume := Var(with_sizes(INT)), False)
            return [resume, b.emit(operator.sub, [self.depth, Const(1)], INT)]
        for var in (end.resume or end.target).live:
            self.push(var, cloner.atom(var))
        if end.resume is None:
            return [self.jump(end.target, values), self.depth]
        self.push(RETURNS, self.numbers[end.resume])
        self.check_depth()
        return [self.jump(end.target, values), b.emit(operator.add, [self.depth, Const(1)], INT)]

    def jump(self, target: Label, values: list[Atom]) -> Atom:
        for key, value in zip(target.stacks, values):
            self.push(key, value)
        return self.numbers[target]

    def check_depth(self) -> None:
        b = self.b
        is_too_deep = b.emit(operator.gt, [self.depth, self.deepest], BOOL)
        with b.block() as raising:
            message = Const("maximum recursion depth exceeded")
            b.do(ops.raise_, b.emit(RecursionError, [message], Other(RecursionError), Effect.OPAQUE))
        b.stmts.append(If([], is_too_deep, raising, Block()))

    def push(self, key: Hashable, value: Atom) -> None:
        if variables([value]) and has_memory(value):  # alias analysis cannot follow it through the stack
            value = self.b.emit(ops.keep, [value], value.type, Effect.VIEW)
        self.b.emit(ops.append, [self.stacks[key], value], self.stacks[key].type, Effect.WRITE)

    def pop(self, key: Hashable, var: Var, is_copied: bool) -> None:
        """What is written to afterwards must be a copy."""
        item = replace(var) if is_copied and has_memory(var) else var
        self.b.stmts.append(Op([Var(), item], ops.pop, [self.stacks[key]], {}, Effect.WRITE, None, True))
        if item is not var:
            self.b.stmts.append(Op([var], arrays.snapshot, [item], generated=True))

"""Turns a call into a loop with explicit stacks, which kernels, batches and higher derivatives can all handle.

An iteration runs one segment of a callee, and those that it jumps to while they are short. Whatever passes from one
iteration to another does so on a stack of its own. Each stack starts empty, and ends empty, as a tape does. An array
that the calls write to needs none: the loop carries it.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from adjoint.analysis.aliasing import Aliasing, has_memory
from adjoint.ir import ops
from adjoint.ir.builder import Builder, placeholder
from adjoint.ir.calls import callees_of, calls_in, is_call, with_lengths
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
    is_tape,
    variables,
    walk,
)
from adjoint.ir.polynomials import Symbol
from adjoint.ir.types import BOOL, INT, Number, Other, Seq, Type, forget_sizes, with_sizes
from adjoint.runtime import arrays
from adjoint.transforms.autodiff.reverse.saving import thread
from adjoint.transforms.safe_writes import drop_handovers
from adjoint.transforms.segments import Fork, Label, Return, Segment, Segments

DEEPEST_NATIVE = 10_000_000
"""For code under `numba.njit`, which Python's limit does not bind."""
FINISHED, FINISH, START = range(-1, 2)
MOST_APPENDED = 80
"""The statements of other segments that an iteration may go on to, which saves it pushes and pops."""
NEXT, RETURNS = "segment", "return_to"


def replace_calls_by_loops(block: Block, deepest: Atom) -> None:
    """Each raises `RecursionError` if more than `deepest` calls are open."""
    makers = {op.results[0] for op in walk(block) if isinstance(op, Op) and op.fn is ops.hand_over}
    handed = {op: [k for k, x in enumerate(op.args) if x in makers] for op in calls_in(block)}
    for function in [Function("", [], block), *callees_of([block])]:
        drop_handovers(function)
    _replace_calls(block, deepest, handed)


def _replace_calls(block: Block, deepest: Atom, handed: dict[Op, list[int]]) -> None:
    stmts, block.stmts = block.stmts, []
    for stmt in stmts:
        for inner in blocks_of(stmt):
            _replace_calls(inner, deepest, handed)
        if is_call(stmt):
            block.stmts += Machine(Segments(stmt, handed[stmt]), deepest).statements()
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
    """A list of arrays that is in use across a call would go on a stack, with no derivative and no native form."""
    types = [x.type for label in Segments(call).labels for x in (*label.params, *label.live)]
    return not any(isinstance(typ, Seq) and _scalars_in(typ) is None for typ in types)


def _scalars_in(typ: Type) -> Number | None:
    """The type of a list's items, if they are scalars. They are then pushed one by one, and their count apart."""
    return typ.item if isinstance(typ, Seq) and typ.item and typ.item.array is False else None


def _unsized(like: Var) -> Var:
    return Var(with_sizes(forget_sizes(like.type)), like.name)


def _size(segment: Segment) -> int:
    end = segment.end
    arms = _size(end.then) + _size(end.orelse) if isinstance(end, Fork) else 0
    return 1 + sum(1 for _ in walk(Block(segment.stmts))) + arms


class Machine:
    """Writes the loop. An iteration's outs are the number of the next, how many calls are open, and the workspaces."""

    def __init__(self, segments: Segments, deepest: Atom) -> None:
        self.segments, self.deepest, self.b = segments, deepest, Builder()
        self.b.generated = True
        self.labels: list[Label] = []
        """Those at which an iteration may start."""
        self.stacks: dict[Hashable, Var] = {}
        self.next, self.depth = Var(with_sizes(INT), NEXT), Var(with_sizes(INT), "depth")
        self.state = [self.next, self.depth]
        self.places: dict[Hashable, int] = {}
        """For what would be the key of a workspace's stack, its position in the state."""
        self.consumed = {x for f in segments.functions for x in Aliasing(f, set(), set()).consumed}
        self.spare = 0
        """How many more statements the iteration at hand may go on to."""
        call = segments.call
        for workspace in segments.workspaces:
            keys = [*workspace.versions, (call.fn, workspace.result)]
            self.places |= dict.fromkeys(keys, len(self.state))
            self.state.append(_unsized(call.fn.params[workspace.operand]))
        self.declare(RETURNS, INT, RETURNS)
        for k, result in enumerate(call.results):
            self.declare((call.fn, k), result.type, "result")
        for label in segments.labels:
            for key, var in zip([*label.stacks, *label.live], [*label.params, *label.live]):
                self.declare(key, var.type, var.name)

    def declare(self, key: Hashable, typ: Type, name: str | None) -> None:
        if (scalars := _scalars_in(typ)) is not None:
            self.declare((key, len), INT, name and f"{name}_len")
        item = forget_sizes(scalars or typ)
        stack = Var(Seq(item if isinstance(item, Number) else None, is_tape=True), name and f"{name}_stack")
        self.stacks.setdefault(key, stack)

    def number(self, label: Label) -> Atom:
        self.labels += [label] * (label not in self.labels)
        return Const(START + 1 + self.labels.index(label))

    def statements(self) -> list[Stmt]:
        """Every push and pop is inside the loop, so that a stack has a derivative at all times or at none."""
        b, call, state, workspaces = self.b, self.segments.call, self.state, self.segments.workspaces
        returned = {k: x for k, x in enumerate(call.results) if (call.fn, k) not in self.places}
        b.where = where = call.where or next((stmt.where for stmt in walk(call.fn.body) if stmt.where), None)
        inits = [call.args[workspace.operand] for workspace in workspaces]
        inits += [placeholder(b, forget_sizes(x.type)) for x in returned.values()]
        b.where = None
        found, merged, values = ([_unsized(x) for x in returned.values()] for _ in range(3))
        with b.block() as test:
            test.outs = [b.emit(operator.ne, [self.next, Const(FINISHED)], BOOL)]
        with b.block() as start:
            self.push(RETURNS, Const(FINISH), start.outs)
            entry = self.segments.entries[call.fn]
            start.outs = [self.number(entry), Const(1), *state[2:]]
            for key, value in zip(entry.stacks, self.segments.varying(call.fn, call.args)):
                if key not in self.places:
                    self.push(key, value, start.outs)
        with b.block() as finish:
            for k, value in zip(returned, values):
                self.pop((call.fn, k), value, is_copied=True)
            finish.outs = [Const(FINISHED), *state[1:], *values]
        others = self.choice([start, *map(self.arrival, self.labels)], START)  # the labels grow meanwhile
        others.outs += found
        with b.block() as body:
            is_last = b.emit(operator.eq, [self.next, Const(FINISH)], BOOL)
            body.outs = [*map(_unsized, state), *merged]
            b.stmts.append(If(variables(body.outs), is_last, finish, others))
        results = [
            *map(_unsized, state[:2]),
            *(call.results[x.result] for x in workspaces),
            *returned.values(),
        ]
        loop = Loop(results, [*state, *found], [Const(START), Const(0), *inits], body, test=test, where=where)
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
        results = [*map(_unsized, self.state)]
        self.b.stmts.append(If(results, cond, then, orelse))
        return [*results]

    def arrival(self, label: Label) -> Block:
        cloner, originals = Cloner(self.segments.invariants), [*label.params, *label.live]
        self.spare, lengths = MOST_APPENDED, defaultdict[Symbol, Symbol](Symbol)
        with self.b.block() as block:
            for key, var, copy in zip([*label.stacks, *label.live], originals, cloner.fresh(originals)):
                if key in self.places:
                    cloner.renamed[var] = self.state[self.places[key]]
                else:
                    self.pop(key, copy, var in self.consumed)
            _rename_lengths(block.stmts, lengths)
            block.outs = self.run(label.segment, cloner, lengths, {label})
        return block

    def run(
        self, segment: Segment, cloner: Cloner, lengths: dict[Symbol, Symbol], passed: set[Label]
    ) -> list[Atom]:
        b, end, start = self.b, segment.end, len(self.b.stmts)
        for stmt in segment.stmts:
            if isinstance(stmt, Op) and any(stmt is x.copy for x in self.segments.workspaces):
                cloner.renamed[stmt.results[0]] = cloner.atom(stmt.args[0])
            else:
                b.stmts.append(cloner.statement(stmt))
        _rename_lengths(b.stmts[start:], lengths)
        if isinstance(end, Fork):
            arms = []
            for arm in (end.then, end.orelse):
                with b.block() as block:
                    block.outs = self.run(arm, Cloner(cloner.renamed), lengths, passed)
                arms.append(block)
            return self.branch(cloner.atom(end.cond), *arms)
        values, outs = [*map(cloner.atom, end.values)], list[Atom](self.state)
        if isinstance(end, Return):
            for k, value in enumerate(values):
                self.push((end.function, k), value, outs)
            self.pop(RETURNS, resume := Var(with_sizes(INT)), False)
            return [resume, b.emit(operator.sub, [self.depth, Const(1)], INT), *outs[2:]]
        if (
            end.resume is None
            and end.target not in passed
            and (size := _size(end.target.segment)) <= self.spare
        ):
            self.spare -= size
            cloner.renamed.update(zip(end.target.params, values))
            return self.run(end.target.segment, cloner, defaultdict(Symbol), {*passed, end.target})
        for var in (end.resume or end.target).live:
            self.push(var, cloner.atom(var), outs)
        if end.resume is not None:
            self.push(RETURNS, self.number(end.resume), outs)
            self.check_depth()
            outs[1] = b.emit(operator.add, [self.depth, Const(1)], INT)
        for key, value in zip(end.target.stacks, values):
            self.push(key, value, outs)
        return [self.number(end.target), *outs[1:]]

    def check_depth(self) -> None:
        b = self.b
        is_too_deep = b.emit(operator.gt, [self.depth, self.deepest], BOOL)
        with b.block() as raising:
            message = Const("maximum recursion depth exceeded")
            b.do(ops.raise_, b.emit(RecursionError, [message], Other(RecursionError), Effect.OPAQUE))
        b.stmts.append(If([], is_too_deep, raising, Block()))

    def push(self, key: Hashable, value: Atom, outs: list[Atom]) -> None:
        if key in self.places:
            outs[self.places[key]] = value
            return
        if (key, len) in self.stacks and isinstance(value.type, Seq):
            self.push((key, len), count := self.b.emit(len, [value], INT), outs)
            loop = Loop([], [], [], Block(), k := Var(with_sizes(INT)), Pack(range, (count,)), backwards=True)
            if value.type.item is not None:
                with self.b.block(loop.body):
                    self.push(
                        key, self.b.emit(operator.getitem, [value, k], value.type.item, Effect.VIEW), outs
                    )
                self.b.stmts.append(loop)
            return
        if variables([value]) and has_memory(value):  # alias analysis cannot follow it through the stack
            value = self.b.emit(ops.keep, [value], value.type, Effect.VIEW)
        self.b.emit(ops.append, [self.stacks[key], value], self.stacks[key].type, Effect.WRITE)

    def pop(self, key: Hashable, var: Var, is_copied: bool) -> None:
        """What is written to afterwards must be a copy."""
        if (scalars := _scalars_in(var.type)) is not None:
            self.pop((key, len), count := Var(with_sizes(INT)), False)
            empty, so_far = self.b.emit(ops.bind, [Pack(list, ())], var.type), replace(var)
            with self.b.block() as body:
                self.pop(key, number := _unsized(Var(scalars)), False)
                body.outs = [self.b.emit(ops.append, [so_far, number], var.type, Effect.WRITE)]
            self.b.stmts.append(
                Loop([var], [so_far], [empty], body, Var(with_sizes(INT)), Pack(range, (count,)))
            )
            return
        item = replace(var) if is_copied and has_memory(var) else var
        self.b.stmts.append(Op([Var(), item], ops.pop, [self.stacks[key]], {}, Effect.WRITE, None, True))
        if item is not var:
            self.b.stmts.append(Op([var], arrays.snapshot, [item], generated=True))


def _rename_lengths(stmts: list[Stmt], lengths: dict[Symbol, Symbol]) -> None:
    """Each run of a segment may belong to another call, or to another iteration of the callee's loop."""
    for var in definitions(Block(stmts)):
        var.type = with_sizes(with_lengths(var.type, lengths.__getitem__))

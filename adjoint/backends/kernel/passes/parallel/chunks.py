"""Rewrites a loop as a parallel loop over chunks of it, and then a loop that combines their results in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from adjoint.backends.kernel.loop_ir.nodes import (
    Allocate,
    Assign,
    For,
    Let,
    Load,
    Memory,
    Name,
    Pointer,
    Role,
    Scalar,
    Statement,
    Store,
    as_integer,
    literal,
    scalar_of,
)
from adjoint.backends.kernel.loop_ir.operations import INT, Formula, Opcode, W, X, Y, Z
from adjoint.backends.kernel.loop_ir.traversal import bodies, expand, rewrite, walk
from adjoint.backends.kernel.passes.parallel.independence import EDGE, MOST_TERMS, WORK_PER_COPY, Plan
from adjoint.backends.kernel.passes.parallel.tapes import Window
from adjoint.backends.kernel.passes.parallel.totals import IDEMPOTENT, Total, term_of
from adjoint.backends.kernel.passes.parallel.work import Gain
from adjoint.ir.polynomials import ONE, ZERO, Poly, poly

MOST_CHUNKS, FEWEST_CHUNKS = 64, 8
"""Several for each thread even out their loads."""
LINE = 16
"""So many floats fill a cache line or two. Vectors must not straddle lines, nor two chunks' accumulators share one."""


class Writer:
    """Unlike a `Builder`, it leaves each statement where it is written."""

    def __init__(self, loop: For) -> None:
        self.scope, self.stmts = loop.index.scope, list[Statement]()

    def let(
        self, dtype: np.dtype, operation: Formula | Opcode, *args: Scalar, hint: str | None = None
    ) -> Scalar:
        self.stmts.append(Let.of(name := Name(dtype, self.scope, hint), operation, *args))
        return scalar_of(name)

    def integer(self, operation: Formula | Opcode, *args: Scalar, hint: str | None = None) -> Poly:
        return as_integer(self.let(INT, operation, *args, hint=hint))

    def pointer(self, like: Pointer, opcode: Opcode, *args: Scalar) -> Pointer:
        self.stmts.append(Let.of(made := Pointer(like.dtype, self.scope, *like.memories), opcode, *args))
        made.hint = like.hint
        return made

    def fresh(self, dtype: np.dtype, hint: str) -> Pointer:
        (made := Pointer(dtype, self.scope, Memory())).hint = hint
        return made

    def allocate(self, dtype: np.dtype, size: Poly) -> Pointer:
        self.stmts.append(Allocate(made := self.fresh(dtype, "parts"), size))
        return made

    def load(self, pointer: Pointer, index: Poly) -> Scalar:
        self.stmts.append(Load(name := Name(pointer.dtype, self.scope), pointer, index))
        return scalar_of(name)

    def update(self, name: Name, opcode: Opcode, term: Scalar) -> None:
        self.stmts.append(Assign([name], [self.let(name.dtype, opcode, scalar_of(name), term)]))

    @contextmanager
    def loop(
        self, role: Role, count: Poly, hint: str = "i", backwards: bool = False, plan: Plan | None = None
    ) -> Iterator[Poly]:
        if count == 1 and role is not Role.PARALLEL:
            yield ZERO
            return
        outer, self.stmts = self.stmts, []
        yield poly(index := Name(INT, self.scope, hint))
        carried = [name for stmt in self.stmts for name in _changed(stmt) if role is not Role.PARALLEL]
        loop = For(role, index, ZERO, count, self.stmts, carried, backwards)
        if self.stmts:
            outer.append(replace(loop, work=plan.work, is_guess=plan.is_guess) if plan else loop)
        self.stmts = outer


def _changed(stmt: Statement) -> list[Name]:
    return stmt.targets if isinstance(stmt, Assign) else stmt.carried if isinstance(stmt, For) else []


class Chunking:
    """Each method for a part of the plan writes what comes before the chunks, and leaves steps for later."""

    def __init__(self, plan: Plan, gain: Gain, least_work: int) -> None:
        self.plan, self.loop, self.w = plan, plan.loop, Writer(plan.loop)
        self.openings: list[Callable[[Poly, Poly], None]] = []
        """At the start of a chunk, given its number, and how many iterations would have run before it."""
        self.closings: list[Callable[[Poly], None]] = []
        self.combinings: list[Callable[[Poly], None]] = []
        self.renamed: dict[Name, Name] = {}
        self.w.stmts += plan.stacks.clamps.values()
        self.length = self.w.integer(Opcode.MAX(X, 0), self.loop.stop - self.loop.start)
        self.interior = (
            self.w.integer(Opcode.MAX(X, 0), self.length - 2 * EDGE) if plan.has_edges else self.length
        )
        self.rounds = self.count_rounds()
        self.count = self.count_chunks(gain, least_work)

    def statements(self) -> list[Statement]:
        plan, loop, w, count = self.plan, self.loop, self.w, self.count
        for stack, window in plan.stacks.windows.items():
            self.window(stack, window)
        for total in plan.totals:
            self.total(total)
        for made in plan.accumulators:
            self.accumulator(made)
        for total in plan.ordered_totals:
            self.ordered_total(total)
        for pointer in plan.ordered_arrays:
            self.ordered_array(pointer)
        with w.loop(Role.COUNTED, self.rounds + 2 * plan.has_edges, "round", loop.backwards) as turn:
            first = len(w.stmts)
            # Each edge has a round to itself, before or after those of the interior.
            count = w.integer(Opcode.SELECT((X % 3).eq(0), 1, Y), turn, count) if plan.has_edges else count
            with w.loop(Role.PARALLEL, count, "chunk", plan=plan) as chunk:
                self.chunk(chunk, *self.bounds(turn, chunk))
            with w.loop(Role.COUNTED, count, "chunk", loop.backwards) as chunk:
                for step in self.combinings:
                    step(chunk)
            if not plan.stacks.segments and any(map(_takes_memory, walk(w.stmts[first:]))):
                w.stmts.insert(first, Let.of(mark := w.fresh(INT, "mark"), Opcode.MARK))
                w.stmts.append(Let.of(None, Opcode.RELEASE, mark))
        return w.stmts

    def count_rounds(self) -> Poly:
        """The chunks of one round are combined before the next begins, so the logs stay short."""
        if self.plan.terms == 0 or self.plan.stacks.segments:
            return poly(2) if self.plan.reach else ONE
        rounds = Opcode.MAX(Opcode.MIN(X // MOST_TERMS + 1, Y // FEWEST_CHUNKS), 1)
        return self.w.integer(rounds, self.plan.terms, self.length, hint="rounds")

    def count_chunks(self, gain: Gain, least_work: int) -> Poly:
        plan, w = self.plan, self.w
        most = Opcode.MIN(Opcode.MIN(X // least_work * FEWEST_CHUNKS, MOST_CHUNKS), Y // Z)
        amount = w.integer(Opcode.MAX(X // gain.divisor, Y), gain.work, gain.floor)
        count = w.integer(most, amount, self.interior, self.rounds * max(plan.reach, 1))
        if plan.accumulators:
            copied = sum((made.size for made in plan.accumulators), ONE) * self.rounds
            count = w.integer(Opcode.MIN(X, Y // (2 * WORK_PER_COPY) // Z * 2), count, plan.work, copied)
        for condition in _strictest(plan.conditions):
            count = w.integer(Opcode.SELECT(Y >= 0, X, 1), count, condition)
        return w.integer(Opcode.MAX(X, 1), count, hint="chunks")

    def bounds(self, turn: Poly, chunk: Poly) -> list[Poly]:
        """Counted from the loop's start. Neighbouring pieces of a stencil run in different rounds."""
        w, pieces = self.w, self.rounds * self.count
        piece = chunk * 2 + turn if self.plan.reach else turn * self.count + chunk
        if self.loop.role is Role.AXIS and not self.plan.reach and not any(map(bodies, self.loop.body)):
            aligned = Opcode.MIN((X * Y // Z + (LINE - 1)) // LINE * LINE, X)
            return [w.integer(aligned, self.length, k, pieces) for k in (piece, piece + 1)]
        if not self.plan.has_edges:
            return [w.integer(X * Y // Z, self.length, k, pieces) for k in (piece, piece + 1)]
        piece = w.integer(Opcode.SELECT(X.eq(3), Y, Z), turn, pieces, piece - 1)
        edge, ends = w.integer((X - Y) // 2, self.length, self.interior), []
        for k in (piece, piece + 1):
            inside = edge + w.integer(X * Y // Z, self.interior, k, pieces)
            ends.append(
                w.integer(Opcode.SELECT(X < 0, 0, Opcode.SELECT(X > Y, Z, W)), k, pieces, self.length, inside)
            )
        return ends

    def chunk(self, chunk: Poly, low: Poly, high: Poly) -> None:
        loop, w = self.loop, self.w
        w.stmts += self.plan.rows
        for tape in self.plan.stacks.segments:
            self.renamed[tape] = w.pointer(tape, Opcode.NEW_SEGMENT)
        for opening in self.openings:
            opening(chunk, self.length - high if loop.backwards else low)
        own = replace(loop, role=Role.COUNTED, start=loop.start + low, stop=loop.start + high)
        values = {old: scalar_of(new) for old, new in self.renamed.items()}
        for stmt in walk(own.body):
            rewrite(stmt, values)
        for stmt in walk([own]):
            _changed(stmt)[:] = [self.renamed.get(name, name) for name in _changed(stmt)]
        w.stmts.append(own)
        for step in self.closings:
            step(chunk)

    def window(self, stack: Pointer, window: Window) -> None:
        w, sign = self.w, -1 if window.is_popped else 1
        height = w.integer(Opcode.HEIGHT, stack)
        if window.is_popped:
            w.stmts.append(Let.of(None, Opcode.RETRACT, stack, self.length * window.count))
        else:
            size = w.integer(Opcode.CHECKED_PRODUCT, self.length, window.count)
            w.stmts.append(Let.of(None, Opcode.EXTEND, stack, size))
        origin = w.integer(Opcode.ORIGIN, stack)

        def opening(chunk: Poly, done: Poly) -> None:
            self.renamed[stack] = w.pointer(
                stack, Opcode.STACK_AT, origin, height + done * window.count * sign
            )

        self.openings.append(opening)

    def published(self, dtype: np.dtype, value: Callable[[], Scalar]) -> Callable[[Poly], Scalar]:
        """Has each chunk store a value as it ends. Gives what loads that of a chunk."""
        parts = self.w.allocate(dtype, poly(MOST_CHUNKS))
        self.closings.append(lambda chunk: self.w.stmts.append(Store(parts, chunk, value())))
        return lambda chunk: self.w.load(parts, chunk)

    def private(self, name: Name, start: Scalar) -> Scalar:
        own = self.renamed[name] = Name(name.dtype, self.w.scope, name.hint)
        self.openings.append(lambda *_: self.w.stmts.append(Assign([own], [start])))
        return scalar_of(own)

    def total(self, total: Total) -> None:
        name, w = total.name, self.w
        is_repeatable = total.combine in IDEMPOTENT
        start = w.let(name.dtype, Opcode.COPY, scalar_of(name)) if is_repeatable else literal(0, name.dtype)
        own = self.private(name, start)
        part = self.published(name.dtype, lambda: own)
        self.combinings.append(lambda chunk: w.update(name, total.combine, part(chunk)))

    def accumulator(self, made: Allocate) -> None:
        w, shared, stride = self.w, made.result, made.size + LINE
        parts = w.allocate(shared.dtype, self.count * stride)

        def opening(chunk: Poly, done: Poly) -> None:
            own = self.renamed[shared] = w.pointer(parts, Opcode.ADVANCE, parts, chunk * stride)
            with w.loop(Role.AXIS, made.size) as i:
                w.stmts.append(Store(own, i, literal(0, own.dtype)))

        def combining(chunk: Poly) -> None:
            with w.loop(Role.AXIS, made.size) as i:
                w.stmts.append(Store(shared, i, w.load(parts, chunk * stride + i), adds=True))

        self.openings.append(opening)
        self.combinings.append(combining)

    def logs(self, dtypes: list[np.dtype], replay: Callable[..., None]) -> list[Pointer]:
        """Stacks that each chunk pushes to together. Afterwards `replay` is given their elements, in order."""
        w, logs = self.w, [self.w.fresh(dtype, "terms") for dtype in dtypes]
        self.openings.append(lambda *_: w.stmts.extend(Let.of(log, Opcode.NEW_SEGMENT) for log in logs))
        height = self.published(INT, lambda: w.integer(Opcode.HEIGHT, logs[0]))
        origins = [self.published(INT, functools.partial(w.integer, Opcode.ORIGIN, log)) for log in logs]

        def combining(chunk: Poly) -> None:
            stacks = [
                w.pointer(log, Opcode.STACK_AT, origin(chunk), ZERO) for log, origin in zip(logs, origins)
            ]
            firsts = [w.pointer(stack, Opcode.BOTTOM, stack) for stack in stacks]
            with w.loop(Role.COUNTED, as_integer(height(chunk))) as i:
                replay(*(w.load(first, i) for first in firsts))

        self.combinings.append(combining)
        return logs

    def ordered_total(self, total: Total) -> None:
        name = total.name
        self.private(name, literal(0, name.dtype))  # nothing reads it
        (log,) = self.logs([name.dtype], lambda term: self.w.update(name, Opcode.ADD, term))

        def logging(stmt: Statement) -> list[Statement]:
            stmts = [stmt]
            if isinstance(stmt, Let) and stmt in total.steps:
                stmts.append(Let.of(None, Opcode.PUSH, log, term_of(stmt, total.steps[stmt], stmts)))
            return stmts

        expand(self.loop.body, logging)

    def ordered_array(self, pointer: Pointer) -> None:
        def replay(index: Poly, term: Scalar) -> None:
            self.w.stmts.append(Store(pointer, index, term, adds=True))

        def logging(stmt: Statement) -> list[Statement]:
            if not (isinstance(stmt, Store) and stmt.pointer is pointer):
                return [stmt]
            return [Let.of(None, Opcode.PUSH, *pair) for pair in zip(logs, (stmt.index, stmt.value))]

        logs = self.logs([INT, pointer.dtype], replay)
        expand(self.loop.body, logging)


def _takes_memory(stmt: Statement) -> bool:
    makers = Opcode.NEW_STACK, Opcode.NEW_TAPE, Opcode.NEW_SEGMENT
    is_stack = isinstance(stmt, Let) and stmt.formula.opcode in makers
    return is_stack or isinstance(stmt, Allocate)


def _strictest(conditions: list[Poly]) -> list[Poly]:
    """Of those that differ by a constant."""
    offsets: dict[Poly, int] = {}
    for value in conditions:
        offsets[value - value.offset] = min(value.offset, offsets.get(value - value.offset, value.offset))
    return [core + offset for core, offset in offsets.items()]

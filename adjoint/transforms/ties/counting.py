"""A kernel cannot call back to note a tie. So it counts them, and the counts are noted when the function ends."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from adjoint.analysis.typed_builder import TypedBuilder
from adjoint.ir.nodes import TRUE, Atom, Block, Const, If, Loop, Op, Stmt, Var, blocks_of, walk
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import BOOL, FLOAT, Number
from adjoint.runtime import ties
from adjoint.transforms.ties.watching import is_note

State = dict[Hashable, Atom]
"""By note, its count. By list of residuals and a name, the first of them and the last two."""
RESIDUALS = "first", "previous", "last"
COUNT = Number(frozenset({np.int64}))
UNSET = Const(-1.0)


class TieCounter:
    def __init__(self, body: Block) -> None:
        self.builder = TypedBuilder()
        self.builder.generated = True
        notes = [op for op in walk(body) if isinstance(op, Op) and is_note(op)]
        self.lists = {op.args[0] for op in notes if op.fn is ties.note_convergence}
        self.notes = {op: ties.note_early if op.fn is ties.note_convergence else op.fn for op in notes}
        self.weights = {op: 1 + 1009 * k * k for k, op in enumerate(notes)}
        """Notes of one type share a count. Their weights tell a tie at one place from a tie at another."""

    def changed_in(self, blocks: list[Block], state: State) -> list[Hashable]:
        ops = [op for block in blocks for op in walk(block) if isinstance(op, Op)]
        keys = [self.notes[op] for op in ops if op in self.notes]
        keys += [(op.args[0], name) for op in ops if op.fn is list.append for name in RESIDUALS]
        return [key for key in dict.fromkeys(keys) if key in state]

    def run(self, block: Block, state: State) -> None:
        stmts, block.stmts = block.stmts, []
        with self.builder.block(block):
            for stmt in stmts:
                self.builder.where = stmt.where
                if isinstance(stmt, Op):
                    self.operation(stmt, state)
                else:
                    self.region(stmt, state)

    def operation(self, op: Op, state: State) -> None:
        if op.results and op.results[0] in self.lists:
            state.update({(op.results[0], name): UNSET for name in RESIDUALS})
        elif op.fn is list.append and op.args[0] in self.lists:
            first, previous, last = ((op.args[0], name) for name in RESIDUALS)
            residual = self.builder.emit(float, op.args[1:], FLOAT)
            is_first = self.builder.apply(operator.lt, state[last], Const(0.0))
            self.builder.stmts.append(
                If([kept := Var(FLOAT)], is_first, Block([], [residual]), Block([], [state[first]]))
            )
            state.update({first: kept, previous: state[last], last: residual})
        elif op.fn is ties.note_convergence:
            start, end, _ = (state.pop((op.args[0], name)) for name in RESIDUALS)
            is_large = self.builder.apply(
                operator.ge, end, self.builder.apply(operator.mul, Const(ties.CONVERGED), start)
            )
            is_unset = self.builder.apply(operator.lt, end, Const(0.0))
            self.count(op, self.builder.apply(operator.or_, is_large, is_unset), state)
        elif op in self.notes:
            self.count(op, op.args[0] if op.args else TRUE, state)
        else:
            self.builder.stmts.append(op)

    def count(self, note: Op, tied: Atom, state: State) -> None:
        key, is_scalar = self.notes[note], isinstance(tied.type, Number) and shape_of(tied) == ()
        amount = self.builder.emit(np.int64 if is_scalar else np.count_nonzero, [tied], COUNT)
        args = [state[key], Const(self.weights[note]), amount]
        state[key] = total = self.builder.emit(ties.counted, args, COUNT)
        total.name = "ties"

    def region(self, stmt: Stmt, state: State) -> None:
        if isinstance(stmt, Loop) and stmt.test and self.changed_in([stmt.test], state):
            move_test_into_body(stmt)
        keys = self.changed_in(blocks_of(stmt), state)
        fresh = [Var(FLOAT if isinstance(key, tuple) else COUNT, name_for(key)) for key in keys]
        for block in blocks_of(stmt):
            inner = state | dict(zip(keys, fresh)) if isinstance(stmt, Loop) else dict(state)
            self.run(block, inner)
            if block is not getattr(stmt, "test", None):
                block.outs += [inner[key] for key in keys]
        if isinstance(stmt, Loop):
            stmt.params += fresh
            stmt.inits += [state[key] for key in keys]
            fresh = [replace(var) for var in fresh]
        stmt.results += fresh
        state.update(zip(keys, fresh))
        self.builder.stmts.append(stmt)


def name_for(key: Hashable) -> str:
    return f"{key[1]}_residual" if isinstance(key, tuple) else "ties"


def move_test_into_body(loop: Loop) -> None:
    """What a `while` test computes cannot be carried out of the loop."""
    assert loop.test is not None
    results, stop = [replace(param) for param in loop.params], Var(BOOL, "done")
    goes_on = Block(loop.body.stmts, [*loop.body.outs, loop.stop or Const(False)])
    branch = If([*results, stop], loop.test.outs[0], goes_on, Block([], [*loop.params, TRUE]), loop.where)
    loop.body, loop.test, loop.stop = Block([*loop.test.stmts, branch], [*results]), None, stop


def count_ties(body: Block) -> None:
    counter = TieCounter(body)
    firsts = {key: op for op, key in reversed(counter.notes.items())}
    state: State = dict.fromkeys(firsts, Const(np.int64(0)))
    if state:
        counter.run(body, state)
        with counter.builder.block(body):
            for note, op in firsts.items():
                counter.builder.where = op.where
                with counter.builder.block() as then:
                    counter.builder.do(note, state[note])
                body.stmts.append(If([], state[note], then, Block(), op.where))

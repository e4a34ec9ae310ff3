"""Undo logs: where a loop reads more of an array than it writes, the pullback undoes the writes and reads it again.

That saves what was overwritten rather than what was read, which takes in-place Cholesky from O(n^3) memory to
O(n^2). The restored array is carried just as a cotangent is. If the pullback needs none of the reads, all of
this is dead code.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, field

import numpy as np

from adjoint.analysis import inference
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Effect, If, Loop, Op, Stmt, Var, operands_of, substitute, variables
from adjoint.ir.types import Number, Type
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.autodiff.reverse.pullback import Reverse


def _extent(typ: Type, access: Op) -> int:
    """How many of its axes may be long. One that holds the iterations of several loops counts for each."""
    shape = typ.shape if isinstance(typ, Number) else None
    return sum(not isinstance(n, int) for n in shape or ()) + max(access.loops - 1, 0)


@dataclass(eq=False)
class UndoLog:
    """The versions that one array goes through in a loop nest."""

    restored: Var
    """The key under which the pullback's own copy is carried."""
    reads: dict[Var, tuple[Op, Var]] = field(default_factory=dict)
    """For each piece of the array: how it was taken, and from which version."""
    version_at: dict[Op, Var] = field(default_factory=dict)
    writes: dict[Op, Block] = field(default_factory=dict)
    writers: set[Stmt] = field(default_factory=set)
    overwritten: dict[Op, Var] = field(default_factory=dict)
    most_read: int = 0
    most_written: int = 0
    """How much is read and written, as the exponent of a length. Each loop and each long axis adds one."""

    def follow(self, block: Block, version: Var, depth: int) -> Var | None:
        """The version at the end of a block. None if the array is changed in a way that is not logged."""
        for stmt in block.stmts:
            after = (
                self.step(stmt, version, depth) if isinstance(stmt, Op) else self.enter(stmt, version, depth)
            )
            if after is None:
                return None
            if after is not version:
                self.writes.update({stmt: block} if isinstance(stmt, Op) else {})
                self.writers.add(stmt)
            version = after
        return version

    def step(self, op: Op, version: Var, depth: int) -> Var | None:
        if op.fn in ops.CHECKPOINTS:  # the user has chosen how this is saved
            return None
        self.version_at[op], source = version, op.args[0] if op.args else None
        if op.fn in (operator.getitem, np.transpose) and (source is version or source in self.reads):
            self.reads[op.results[0]] = op, version if source is version else self.reads[source][1]
            return version
        for var in variables(operands_of(op)):
            if var in self.reads:
                self.most_read = max(self.most_read, depth + _extent(var.type, self.reads[var][0]))
        if op.effect is not Effect.WRITE or source is not version:
            return version
        if op.fn not in ops.SUBSCRIPTS or not isinstance(version.type, Number):
            return None
        if not (piece := inference.subscript(version.type, op.args[1])):
            return None
        self.most_written = max(self.most_written, depth + _extent(piece, op))
        return op.results[0]

    def enter(self, stmt: Stmt, version: Var, depth: int) -> Var | None:
        if isinstance(stmt, If):
            ends = self.follow(stmt.then, version, depth), self.follow(stmt.orelse, version, depth)
            joined = (
                r for r, *outs in zip(stmt.results, stmt.then.outs, stmt.orelse.outs) if tuple(outs) == ends
            )
            return version if ends == (version, version) else next(joined, None)
        assert isinstance(stmt, Loop)
        if version not in stmt.inits:
            return version if self.follow(stmt.body, version, depth + 1) is version else None
        k = stmt.inits.index(version)
        end = self.follow(stmt.body, stmt.params[k], depth + 1)
        return stmt.results[k] if end is stmt.body.outs[k] else None


class ReverseWithUndoLogs(Reverse):
    def __init__(self, inliner: Inliner, active: set[Var]) -> None:
        super().__init__(inliner, active)
        self.logs: list[UndoLog] = []

    def outer_variables(self, stmt: If | Loop) -> list[Var]:
        return [*super().outer_variables(stmt), *(log.restored for log in self.logs if stmt in log.writers)]

    def undo_loop(self, loop: Loop) -> None:
        enclosing = self.logs
        logged = {version for log in enclosing for version in log.version_at.values()}
        self.logs = [*enclosing]
        for param, out, result in zip(loop.params, loop.body.outs, loop.results):
            if param in self.active and param not in logged and getattr(param.type, "array", False):
                log = UndoLog(Var(param.type, param.name), writers={loop})
                if log.follow(loop.body, param, 1) is out and log.writes and log.most_read > log.most_written:
                    self.start(log, result)
        super().undo_loop(loop)
        for log in self.logs[len(enclosing) :]:
            del self.cotangents[log.restored]
        self.logs = enclosing

    def start(self, log: UndoLog, final: Var) -> None:
        for write, block in log.writes.items():
            with self.builder.block() as reading:
                old = log.overwritten[write] = self.builder.subscript(*write.args[:2])
            old.name = final.name and f"{final.name}_old"
            position = block.stmts.index(write)
            block.stmts[position:position] = reading.stmts
        self.cotangents[log.restored] = final
        self.logs.append(log)

    def carrier_for(self, var: Var) -> Var:
        is_restored = any(log.restored is var for log in self.logs)
        return Var(var.type, var.name) if is_restored else super().carrier_for(var)

    def undo_operation(self, op: Op) -> None:
        again: dict[Var, Atom] = {}
        for log in self.logs:
            if op in log.overwritten:
                current = self.cotangents[log.restored]
                self.cotangents[log.restored] = self.builder.write(
                    ops.set_item, current, op.args[1], log.overwritten[op]
                )
            for var in variables(operands_of(op)) if op.results[0] not in log.reads else ():
                if var in log.reads and log.reads[var][1] is log.version_at.get(op):
                    again[var] = self.read_again(log, var)
        start = len(self.builder.stmts)
        super().undo_operation(op)
        if again:
            substitute(Block(self.builder.stmts[start:]), again)

    def read_again(self, log: UndoLog, var: Atom) -> Atom:
        if not isinstance(var, Var) or var not in log.reads:
            return self.cotangents[log.restored]
        op = log.reads[var][0]
        args = [self.read_again(log, op.args[0]), *op.args[1:]]
        (piece,) = self.builder.emit_several(op.fn, args, dict(op.kwargs), [var.type], op.effect)
        piece.name = var.name
        return piece

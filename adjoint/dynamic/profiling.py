"""The general translation, with a note of each arm that runs and of what each call returns."""

from __future__ import annotations

import types

from adjoint.dynamic.translation import General
from adjoint.frontend.lower import Lowered
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, Effect, If, Op, Try, Var, blocks_of, walk


class Profiling(General):
    def __init__(self, lowered: Lowered, module: types.ModuleType) -> None:
        super().__init__(lowered, module)
        stmts = list(walk(lowered.body))
        self.arms = {arm for stmt in stmts if isinstance(stmt, If) for arm in blocks_of(stmt)}
        for stmt in stmts:
            if isinstance(stmt, Try):
                self.arms.update([stmt.body, *(handler.body for handler in stmt.handlers)])

    def note(self, name: str, *args: Atom) -> list[Op]:
        method = Op([found := Var()], getattr, [self.calls, Const(name)])
        return [method, Op([], ops.call, [found, *args], {}, Effect.OPAQUE, self.where)]

    def block(self, block: Block) -> Block:
        translated = super().block(block)
        if block in self.arms:
            translated.stmts[:0] = self.note("reach", Const(id(block)))
        return translated

    def translate_Op(self, op: Op) -> None:
        super().translate_Op(op)
        if op.fn is ops.call:
            self.out += self.note("observe", Const(id(op)), self.atom(op.results[0]))

"""Lists that stand for the memory of their arrays, so that replacing an item stands for a write to it.

That is right only if an array has no other name once such a list has it, and no view of an item is still in use when
one is replaced.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator

import numpy as np

from adjoint.analysis.aliasing import Aliasing, Conflict, has_memory, later_versions, stored_in_list
from adjoint.ir import ops
from adjoint.ir.calls import is_call
from adjoint.ir.nodes import Atom, Effect, Function, Op, Stmt, Var, variables, walk
from adjoint.ir.types import Seq


class Ownership(Aliasing):
    def __init__(self, function: Function, owners: set[Var]) -> None:
        self.owners = {var for var in later_versions(function.body, owners) if isinstance(var.type, Seq)}
        self.handovers: set[Stmt] = set()
        super().__init__(function, set(), set())
        self.plain = Aliasing(function, set(), set())

    def _operation(self, op: Op) -> None:
        super()._operation(op)
        if op.fn is np.asarray and not any(map(has_memory, variables(op.args))):
            self.owned.update(op.results)
        if is_call(op):
            for items, result in itertools.product(self.owners.intersection(op.args), op.results):
                if op.effect is Effect.VIEW and has_memory(result):
                    self._borrow(items, result)
        elif op.args and isinstance(owner := op.args[0], Var) and owner in self.owners:
            if op.fn is operator.getitem:
                self._borrow(owner, op.results[0])
            elif op.fn is ops.append:
                self.handovers.add(op)
                self.writes.append(Op(op.results, op.fn, op.args[1:]))

    def _take(
        self, stmt: Stmt, atoms: list[Atom], indices: list[int], beside: list[Atom]
    ) -> Iterator[Conflict]:
        return super()._take(stmt, atoms, [1] if stmt in self.handovers else indices, beside)

    def first_fault(self) -> Stmt | None:
        known = {(conflict.stmt, conflict.index) for conflict in self.plain.conflicts()}
        for conflict in self.conflicts():
            if (conflict.stmt, conflict.index) not in known:
                return conflict.stmt
        for op in walk(self.function.body):
            if isinstance(op, Op) and op.results and op.results[0] not in self.owners:
                if not self.clobbered.isdisjoint(stored_in_list(op)):
                    return op
        return None

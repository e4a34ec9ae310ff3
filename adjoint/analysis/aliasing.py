"""Which variables may share memory, and whether each write can happen in place.

The IR gives a write the meaning of a pure function. Doing it in place means the same only if the old value
is owned and dead, and so is everything that shares its memory. A variable that is written, at once or after
passing through a branch or a loop, is *consumed*; passing it on *moves* it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.analysis.activity import joins, reachable
from adjoint.analysis.liveness import Liveness
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    operands_of,
    uses,
    variables,
    walk,
)
from adjoint.ir.types import Number, Seq
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.runtime import arrays


def has_memory(atom: Atom) -> bool:
    typ = atom.type
    return isinstance(typ, Seq) or (isinstance(typ, Number) and typ.array is not False)


def holds_arrays(atom: Atom) -> bool:
    return isinstance(typ := atom.type, Seq) and typ.item is not None and typ.item.array is not False


def stored_in_list(op: Op) -> list[Var]:
    """The arrays that an operation puts into a list, where they can no longer be followed."""
    if not op.results or not isinstance(op.results[0].type, Seq):
        return []
    if (item := op.results[0].type.item) is not None and item.array is False:
        return []
    if op.fn is list:  # it copies a list and a vector's numbers, but the rows of any other array are views
        return [v for v in variables(op.args) if isinstance(v.type, Number) and v.type.rank != 1]
    return [v for v in variables(op.args[op.effect is Effect.WRITE :]) if has_memory(v)]


def later_versions(block: Block, arrays: set[Var]) -> set[Var]:
    """These arrays, and all that writes, views, branches and loops make of them."""
    edges: dict[Any, list[Var]] = defaultdict(list)
    for stmt in walk(block) if arrays else ():
        for source, target in joins(stmt):
            edges[source].append(target)
        if isinstance(stmt, Op) and stmt.effect in (Effect.WRITE, Effect.VIEW) and stmt.args:
            edges[stmt.args[0]] += filter(has_memory, stmt.results)
    return reachable(arrays, edges)


@dataclass(eq=False)
class Conflict:
    """A use of `atoms[index]` that cannot take over its memory."""

    stmt: Stmt
    atoms: list[Atom]
    index: int
    views: list[Var]
    """If the only trouble is that these are still needed, copying them instead would do."""


class Aliasing:
    def __init__(self, function: Function, owned: set[Var], writable: set[Var]) -> None:
        """`owned` parameters are the function's to overwrite. `writable` ones are so only for the user's writes."""
        self.function = function
        self.defs: dict[Var, Op] = {}
        self.borrowers: dict[Var, list[Var]] = defaultdict(list)
        """The variables that may be in each one's memory. `lenders` is the inverse."""
        self.lenders: dict[Var, list[Var]] = defaultdict(list)
        self.passed: list[tuple[Var, Var]] = []
        """Each array or list that a branch or a loop passes on, and the variable that receives it."""
        sources: dict[Var, list[Var]] = defaultdict(list)
        self.writes: list[Op] = []
        self.owned = set(owned)
        self.blocks: dict[Stmt, Block] = dict.fromkeys(function.body.stmts, function.body)
        for stmt in walk(function.body):
            self.blocks.update((inner, block) for block in blocks_of(stmt) for inner in block.stmts)
            if isinstance(stmt, Op):
                self._operation(stmt)
                continue
            for source, target in joins(stmt):
                if isinstance(source, Var) and has_memory(target):
                    self.passed.append((source, target))
                    sources[target].append(source)
        self.bases = {
            view: base
            for view, op in self.defs.items()
            if op.effect is Effect.VIEW
            and not op.generated
            and has(op.fn, Trait.REARRANGES)
            and isinstance(base := op.args[0], Var)
            and has_memory(base)
            and isinstance(base.type, Number)
        }
        """A reshaped array, as `np.zeros(n).reshape(2, -1)`, may take over its base, which must then be dead."""
        for view, base in self.bases.items():
            sources[view].append(base)
        self.consumed = reachable(variables(op.args[0] for op in self.writes), sources)
        self.written = reachable(variables(op.args[0] for op in self.writes if not op.generated), sources)
        """Those that the user's own writes consume."""
        self.owned |= writable & self.written
        self.moves = {target for _, target in self.passed if target in self.consumed}
        self.moves.update(
            result
            for stmt in walk(function.body)
            if isinstance(stmt, Loop)
            for param, result in zip(stmt.params, stmt.results)
            if param in self.consumed
        )
        self.owned |= self.moves
        for view, base in self.bases.items():
            if view in self.consumed and base in self.owned:
                self.owned.add(view)
        self._inherit_ownership()
        for source, target in self.passed:
            if target not in self.moves:
                self._borrow(source, target)
        self.clobbered = reachable(self.consumed, self.borrowers)
        """The variables whose memory may be overwritten at some time."""

    def _inherit_ownership(self) -> None:
        """What `unbroadcast` or `reshape` makes of a new array that nothing else reads stands in for it."""
        shaping = arrays.unbroadcast, np.reshape
        if not any(op.fn in shaping for op in self.defs.values()):
            return
        reads: Counter[Atom] = Counter(uses(self.function.body))
        reads.subtract(op.args[0] for op in self.defs.values() if op.fn in ops.MEASURES)
        for view, op in self.defs.items():
            if op.generated and op.fn in shaping and (base := op.args[0]) in self.owned:
                maker = self.defs.get(base)  # type: ignore[arg-type]
                if reads[base] == 1 and maker and maker.effect is Effect.PURE:
                    if self.blocks[op] is self.blocks[maker]:
                        self.owned.add(view)
                        self.consumed.update([base] if view in self.consumed else [])  # type: ignore[list-item]

    def sharing(self, start: set[Var]) -> set[Var]:
        """Every variable that may ever be in the same memory as one of these."""
        links: dict[Any, list[Any]] = defaultdict(list)
        borrowed = [(lender, var) for lender, borrowers in self.borrowers.items() for var in borrowers]
        for a, b in borrowed + self.passed + [(op.args[0], op.results[0]) for op in self.writes]:
            links[a].append(b)
            links[b].append(a)
        return reachable(start, links)

    def _borrow(self, lender: Var, borrower: Var) -> None:
        self.borrowers[lender].append(borrower)
        self.lenders[borrower].append(lender)

    def _operation(self, op: Op) -> None:
        self.defs.update(dict.fromkeys(op.results, op))
        if op.effect is Effect.WRITE:
            self.writes.append(op)
            self.owned.add(op.results[0])
        elif op.fn is ops.project:
            pass  # what it unpacks is owned only if the caller says so
        elif op.effect is not Effect.VIEW:
            self.owned.update(op.results)
        elif op.fn is ops.begin:
            for source, result in zip(op.args, op.results):
                if isinstance(source, Var) and has_memory(result):
                    self._borrow(source, result)
        else:
            for result in filter(has_memory, op.results):
                for source in filter(has_memory, variables(operands_of(op))):
                    if isinstance(source.type, Seq) == isinstance(result.type, Seq):
                        self._borrow(source, result)

    def conflicts(self) -> Iterator[Conflict]:
        self.liveness = Liveness(self.function)
        self.live = set(self.function.params) - self.liveness.unread
        return self._block(self.function.body, None)

    def _block(self, block: Block, owner: Stmt | None) -> Iterator[Conflict]:
        live, liveness = self.live, self.liveness
        live.difference_update(liveness.unneeded.get(block, ()))
        for stmt in block.stmts:
            live.difference_update(liveness.last_read[stmt])
            if isinstance(stmt, Op):
                if stmt.effect is Effect.WRITE or stmt.fn is arrays.own:
                    yield from self._take(stmt, stmt.args, [0], [])
            elif isinstance(stmt, If):
                for arm in (stmt.then, stmt.orelse):
                    live.update(liveness.last_region[stmt])
                    yield from self._block(arm, stmt)
            elif isinstance(stmt, Loop):
                yield from self._move(stmt, stmt.inits, stmt.params)
                live.update(stmt.params)
                if stmt.test is not None:
                    yield from self._block(stmt.test, None)
                yield from self._block(stmt.body, stmt)
                live.difference_update(stmt.params)
            live.difference_update(liveness.last_region.get(stmt, ()))
            live.update(var for var in stmt.results if var not in liveness.unread)
        live.difference_update(liveness.last_read[block])
        if owner is not None:
            yield from self._move(
                owner, block.outs, owner.params if isinstance(owner, Loop) else owner.results
            )

    def _move(self, stmt: Stmt, atoms: list[Atom], targets: list[Var]) -> Iterator[Conflict]:
        moved = [k for k, target in enumerate(targets) if target in self.moves]
        return self._take(stmt, atoms, moved, atoms)

    def _take(
        self, stmt: Stmt, atoms: list[Atom], indices: list[int], beside: list[Atom]
    ) -> Iterator[Conflict]:
        for k in indices:
            var = atoms[k]
            if not isinstance(var, Var) or not has_memory(var):
                continue
            others = [atom for j, atom in enumerate(beside) if j != k]
            root = var
            while root in self.bases:
                root = self.bases[root]
            relatives = reachable([root], self.borrowers) if root is not var else [var]
            if var not in self.owned or any(v in self.live or v in others for v in relatives):
                yield Conflict(stmt, atoms, k, [])
            elif views := [v for v in reachable([var], self.borrowers) if v in self.live or v in others]:
                yield Conflict(stmt, atoms, k, views if all(view in self.defs for view in views) else [])

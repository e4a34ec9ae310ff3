"""Gives a pullback the primal's values that it reads.

In order of preference a value is: computed again, if that is cheap; replaced by its shape, if that is all
that is read; passed out of its branch; or, inside a loop, pushed on a tape of its own.
"""

from __future__ import annotations

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from adjoint.analysis.aliasing import has_memory
from adjoint.analysis.inference import COMPARISONS, is_basic
from adjoint.analysis.typed_builder import TypedBuilder
from adjoint.ir import ops
from adjoint.ir.builder import is_const, is_small, placeholder
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    bound_inside,
    definitions,
    free_variables,
    map_atom,
    operands_of,
    remove_statements,
    substitute,
    uses,
    variables,
    walk,
)
from adjoint.ir.types import Number, Seq, forget_sizes, with_sizes
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.runtime import arrays, lanes

FOR_LANES = (
    *(operator.getitem, operator.invert, len, np.arange, np.count_nonzero, np.moveaxis, np.where),
    *(arrays.expand, lanes.outer_passes, lanes.inner_counters),
)


class Saver:
    def __init__(self, primal: Block, mirrors: dict[Block, tuple[Block, Stmt]]) -> None:
        self.primal, self.mirrors = primal, mirrors
        self.defining_block: dict[Var, Block] = {}
        self.defs: dict[Var, Stmt] = {}
        self.in_loop = {primal: False}
        self.first_of_shape: dict[Var, Var] = {}
        self.after: dict[Stmt | Block, list[Stmt]] = defaultdict(list)
        """What to insert after a statement of the primal, or at the start of a block."""
        self.anchors: dict[Var, Stmt | Block] = {}
        self.tapes: list[Var] = []
        self.available: dict[Var, bool] = {}
        self.items: dict[Var, Any] = {}
        """The counters of the primal's loops that the pullback's own loops repeat."""
        self.parents: dict[Stmt, Block] = {}
        self.numbers = itertools.count(1)
        self.never_recomputed: set[Var] = set()

    def save(self, pullback: Block, seeds: list[Var]) -> None:
        outside = free_variables(Block(self.primal.stmts + pullback.stmts, pullback.outs))
        inside = {*definitions(self.primal), *seeds}
        self.survey(self.primal, [var for var in outside if var not in inside], {})
        self.measure_in_primal(pullback)
        self.never_recomputed = {*_held_anyway(self.primal), *_compared(pullback)}
        self.available = dict.fromkeys(free_variables(pullback), True)  # one way or another
        self.supply(pullback, self.primal, None)
        tapes = {*self.tapes, *seeds}
        substitute(pullback, {var: self.kept(var) for var in free_variables(pullback) if var not in tapes})
        self.insert(self.primal)
        starts = [Op([Var(t.type, t.name)], ops.bind, [Pack(list, ())], generated=True) for t in self.tapes]
        current = {tape: start.results[0] for tape, start in zip(self.tapes, starts)}
        thread(self.primal, current)
        thread(pullback, current)
        unopened = {start.results[0]: start for start in starts}
        stmts, self.primal.stmts = self.primal.stmts, []
        for stmt in stmts:  # each tape is made just before its first use
            first_used = [var for var in dict.fromkeys(uses(Block([stmt]))) if var in unopened]
            self.primal.stmts += [*map(unopened.pop, first_used), stmt]

    def survey(self, block: Block, entering: list[Var], shapes: dict[Any, Var]) -> None:
        added = []

        def note(var: Var) -> None:
            self.defining_block[var] = block
            if isinstance(typ := var.type, Number) and typ.array and typ.shape and None not in typ.shape:
                if typ.shape not in shapes:
                    shapes[typ.shape] = var
                    added.append(typ.shape)
                self.first_of_shape[var] = shapes[typ.shape]

        for var in entering:
            note(var)
        for stmt in block.stmts:
            self.parents[stmt] = block
            for inner in blocks_of(stmt):
                self.in_loop[inner] = self.in_loop[block] or isinstance(stmt, Loop)
                is_body = isinstance(stmt, Loop) and inner is stmt.body
                self.survey(inner, bound_inside(stmt) if is_body else [], shapes)
            for var in stmt.results:
                self.defs[var] = stmt
                note(var)
        for shape in added:
            del shapes[shape]

    def add_after(self, var: Var, op: Op) -> None:
        """Puts an operation right after the definition of a variable, before anything can overwrite it."""
        block = self.defining_block.setdefault(var, self.primal)
        anchor = self.anchors.get(var) or self.defs.get(var) or block
        self.after[anchor].append(op)
        for result in op.results:
            self.defining_block[result], self.anchors[result] = block, anchor

    def measure_in_primal(self, pullback: Block) -> None:
        measures = [
            s
            for s in walk(pullback)
            if isinstance(s, Op) and s.fn in ops.MEASURES and s.args[0] in self.defining_block
        ]
        moved, read = set(measures), set()
        for stmt in walk(pullback):
            if stmt not in moved:
                read.update(variables(operands_of(stmt)))
        taken: dict[Any, Var] = {}
        same: dict[Var, Atom] = {}
        for op in measures:
            source: Any = op.args[0]
            first = self.first_of_shape.get(source, source)
            if isinstance(source.type, Number) and (
                first in read
                or (source in read and self.defining_block[source] is self.defining_block[first])
            ):
                op.args = [first if first in read else source]
                moved.remove(op)
            elif (op.fn, first) in taken:
                same[op.results[0]] = taken[op.fn, first]
            else:
                result = taken[op.fn, first] = op.results[0]
                op.args, result.name = [first], first.name and f"{first.name}_{op.fn.__name__}"
                self.add_after(first, op)
        remove_statements(pullback, moved.__contains__)
        substitute(pullback, same)

    def is_available(self, atom: Var) -> bool:
        """Whether the pullback can have this without one more tape."""
        if atom not in self.available:
            in_loop = self.in_loop[self.defining_block.get(atom, self.primal)]
            self.available[atom] = not in_loop or self.can_recompute(atom)
        return self.available[atom]

    def can_recompute(self, var: Var) -> bool:
        op = self.defs.get(var)
        if not isinstance(op, Op) or op.kwargs or op.results != [var]:
            return False
        if op.effect not in (Effect.PURE, Effect.VIEW):
            return False
        if op.loops:  # a vectorised loop saves no more than the loop would have
            is_cheap = has(op.fn, Trait.CHEAP_ON_SCALARS) or op.fn in FOR_LANES
        elif op.fn is operator.getitem:
            is_cheap = is_basic(op.args[1]) and not isinstance(op.args[0].type, Seq)
        else:
            is_scalar = isinstance(var.type, Number) and not has_memory(var)
            is_cheap = op.fn is np.transpose or (has(op.fn, Trait.CHEAP_ON_SCALARS) and is_scalar)
        return is_cheap and all(map(self.is_available, variables(op.args)))

    def is_one_step_away(self, var: Var) -> bool:
        """Whether an array takes one quick operation on what the pullback has anyway.

        That costs far less than a tape's fresh memory. A chain of them may not, so `is_available` ignores these.
        """
        op, typ = self.defs.get(var), var.type
        if not (isinstance(op, Op) and op.effect is Effect.PURE and not op.kwargs and op.results == [var]):
            return False
        if var in self.never_recomputed or not isinstance(typ, Number):
            return False
        if all(isinstance(n, int) for n in typ.shape or ()):  # lengths that are written out are mostly small
            return False
        operands = variables(op.args)
        if not all(isinstance(x.type, Number) for x in op.args):
            return False
        if type(op.fn) is np.ufunc and len(op.args) == 1:  # the optimiser takes it out of the pullback's loop
            return not any(self.in_loop[self.defining_block.get(x, self.primal)] for x in operands)
        is_square = op.fn is operator.pow and is_const(op.args[1], 2)
        is_quick = is_square or (has(op.fn, Trait.CHEAP) and op.fn not in COMPARISONS)
        return is_quick and all(map(self.is_available, operands))

    def supply(self, back: Block, block: Block, owner: Stmt | None) -> None:
        """Makes what `block` defines readable in `back`, innermost first."""
        for stmt in back.stmts:
            for inner in blocks_of(stmt):
                if inner in self.mirrors:
                    mirrored, mirrored_owner = self.mirrors[inner]
                    if isinstance(stmt, Loop) and isinstance(mirrored_owner, Loop):
                        if mirrored_owner.item is not None and mirrored_owner.stop is None:
                            self.available[mirrored_owner.item] = True
                            self.items[mirrored_owner.item] = stmt.item
                    self.supply(inner, mirrored, mirrored_owner)
        if owner is None:
            return
        restored: dict[Var, Atom] = {}
        start: list[Stmt] = []

        def restore(var: Var) -> Atom:
            if self.defining_block.get(var) is not block:
                return var
            if var not in restored:
                restored[var] = self.restore(var, block, owner, start, restore)
            return restored[var]

        for var in free_variables(back):
            restore(var)
        substitute(back, restored)
        back.stmts[:0] = start

    def restore(
        self, var: Var, block: Block, owner: Stmt, start: list[Stmt], restore: Callable[[Var], Atom]
    ) -> Atom:
        if var in self.items:
            self.items[var].type = var.type
            return self.items[var]
        if not self.in_loop[block]:
            assert isinstance(owner, If)
            return self.export(var, block, owner)
        if self.can_recompute(var) or self.is_one_step_away(var):
            op: Any = self.defs[var]
            args = [map_atom(arg, restore) for arg in op.args]
            again = Var(var.type, var.name)
            start.append(Op([again], op.fn, args, effect=op.effect, generated=True, nonzero_divisor=True))
            return again
        var.name = var.name or f"t{next(self.numbers)}"
        item = typ if isinstance(typ := forget_sizes(var.type), Number) else None
        self.tapes.append(tape := Var(Seq(item, is_tape=True), f"{var.name}_tape"))
        kept = self.kept(var)
        self.add_after(var, Op([Var()], ops.append, [tape, kept], {}, Effect.WRITE, None, True))
        start.append(
            Op([Var(), again := Var(var.type, var.name)], ops.pop, [tape], {}, Effect.WRITE, None, True)
        )
        return again

    def kept(self, var: Var) -> Var:
        if not has_memory(var):
            return var
        self.add_after(
            var, Op([kept := Var(var.type, var.name)], ops.keep, [var], {}, Effect.VIEW, None, True)
        )
        return kept

    def export(self, var: Var, block: Block, branch: If) -> Var:
        other, builder = branch.orelse if block is branch.then else branch.then, TypedBuilder()
        block.outs.append(self.kept(var))
        typ = var.type if is_small(var.type) else forget_sizes(var.type)
        with builder.block(other):
            other.outs.append(placeholder(builder, typ))
        branch.results.append(result := Var(with_sizes(typ), var.name))
        self.defining_block[result], self.defs[result] = self.parents[branch], branch
        return result

    def insert(self, block: Block) -> None:
        stmts = list(self.after.get(block, ()))
        for stmt in block.stmts:
            stmts += [stmt, *self.after.get(stmt, ())]
            for inner in blocks_of(stmt):
                self.insert(inner)
        block.stmts = stmts


def _held_anyway(primal: Block) -> Iterator[Var]:
    """What goes into a list, or on to the next iteration, where it is probably saved."""
    for stmt in walk(primal):
        if isinstance(stmt, Loop):
            yield from variables(stmt.body.outs)
        elif isinstance(stmt, Op) and stmt.fn is ops.append:
            yield from variables(stmt.args[1:])


def _compared(pullback: Block) -> list[Var]:
    """The operands of comparisons. Recomputed, they could be rounded differently, and change the outcome."""
    return variables(
        x for op in walk(pullback) if isinstance(op, Op) and op.fn in COMPARISONS for x in op.args
    )


def thread(block: Block, current: dict[Var, Var]) -> None:
    """Binds each push and pop of a tape once, carrying the tape through the regions around them."""
    for stmt in block.stmts:
        if isinstance(stmt, Op):
            if stmt.effect is Effect.WRITE and (tape := stmt.args[0]) in current:
                stmt.args[0] = current[tape]
                stmt.results[0] = current[tape] = Var(tape.type, tape.name)
            continue
        writes = (s for s in walk(Block([stmt])) if isinstance(s, Op) and s.effect is Effect.WRITE)
        tapes: list[Any] = list(dict.fromkeys(s.args[0] for s in writes if s.args[0] in current))
        for inner in (stmt.then, stmt.orelse) if isinstance(stmt, If) else [stmt.body]:
            local = {tape: current[tape] for tape in tapes}
            if isinstance(stmt, Loop):
                stmt.inits += local.values()
                local = {tape: Var(tape.type, tape.name) for tape in tapes}
                stmt.params += local.values()
            thread(inner, local)
            inner.outs += local.values()
        current.update((tape, Var(tape.type, tape.name)) for tape in tapes)
        stmt.results += (current[tape] for tape in tapes)

"""Whether a loop's iterations could run side by side: each may only add to totals, or use its own elements."""

from __future__ import annotations

import itertools
import operator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from adjoint.analysis.aliasing import has_memory
from adjoint.analysis.dependence import Subscripts, may_meet_across, may_overlap
from adjoint.analysis.indices import Indices, Variable, range_of
from adjoint.analysis.inference import is_basic, is_integer, parts_of
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    If,
    Loop,
    Op,
    Var,
    blocks_of,
    definitions,
    operands_of,
    pack,
    uses,
    variables,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number, same_shape

ADDS, SUBTRACTS = (operator.add, operator.iadd), (operator.sub, operator.isub)
WIDE = {np.dtype(int), np.dtype(float), np.dtype(complex)}


@dataclass
class Chain:
    """The versions that one of a loop's variables goes through in an iteration, each made from the one before."""

    versions: set[Var]
    reads: list[Op] = field(default_factory=list)
    updates: list[Op] = field(default_factory=list)
    measures: list[Op] = field(default_factory=list)
    apart: list[tuple[Op, Op]] = field(default_factory=list)
    """The pairs of accesses that are proved never to meet, in one iteration or in two."""
    entries: dict[Var, Var] = field(default_factory=dict)
    """For the version that comes out of a branch, the one that went in."""
    uses: int = 1
    """Those that following it has accounted for. The first is the loop's own out."""

    def follow(self, block: Block, version: Var) -> Var | None:
        """The version at the end of a block. None if it is used in any other way."""
        for stmt in block.stmts:
            if isinstance(stmt, Op):
                after = self.step(stmt, version) if version in variables(operands_of(stmt)) else version
            else:
                after = self.branch(stmt, version) if isinstance(stmt, If) else self.repeat(stmt, version)  # type: ignore[arg-type]
            if after is None:
                return None
            self.versions.add(version := after)
        return version

    def step(self, op: Op, version: Var) -> Var | None:
        self.uses += 1
        if op.kwargs or not (op.args[0] is version or (op.fn is operator.add and op.args[1] is version)):
            return None
        if op.fn is ops.append:
            self.updates.append(op)
        elif not isinstance(version.type, Number):
            return None
        elif op.fn is operator.getitem or op.fn in ops.MEASURES:
            (self.measures if op.fn in ops.MEASURES else self.reads).append(op)
            return version
        elif op.fn in (*ADDS, *SUBTRACTS, *ops.SUBSCRIPTS):
            self.updates.append(op)
        else:
            return None
        return op.results[0]

    def branch(self, stmt: If, version: Var) -> Var | None:
        ends = self.follow(stmt.then, version), self.follow(stmt.orelse, version)
        for result, *outs in zip(stmt.results, stmt.then.outs, stmt.orelse.outs):
            if tuple(outs) == ends:
                self.entries[result], self.uses = version, self.uses + 2
                return result
        return version if ends == (version, version) else None

    def repeat(self, loop: Loop, version: Var) -> Var | None:
        if version not in loop.inits:
            return version if self.follow(loop.body, version) is version else None
        k = loop.inits.index(version)
        self.versions.add(loop.params[k])
        self.uses += 2
        return loop.results[k] if self.follow(loop.body, loop.params[k]) is loop.body.outs[k] else None


LoopNest = dict[Loop, list[Chain]]
"""A loop and the independent loops inside it, the outermost first."""


def term_of(update: Op, versions: set[Var]) -> Atom:
    """What an update adds, subtracts or stores."""
    return update.args[0] if update.args[-1] in versions else update.args[-1]


def lists_get_new_arrays(block: Block) -> bool:
    """A list would get the rows of a batch, which would not follow a later write to an array of another name."""
    new: set[Atom] = set()
    for stmt in block.stmts:
        if not isinstance(stmt, Op):
            if not all(map(lists_get_new_arrays, blocks_of(stmt))):
                return False
        elif stmt.fn is ops.append and has_memory(item := stmt.args[1]):
            if item not in new:
                return False
            new.remove(item)
        elif stmt.effect is not Effect.VIEW:
            new.update(stmt.results)
    return True


def independent_chains(loop: Loop, indices: Indices) -> list[Chain] | None:
    """One for each of the loop's variables, if no iteration needs what another has done."""
    if not range_of(loop) or loop.backwards or loop.test is not None or loop.stop is not None:
        return None
    if not lists_get_new_arrays(loop.body):
        return None
    iterations, used = Iterations(loop, indices), uses(loop.body)
    chains = [Chain({param}) for param in loop.params]
    for chain, param, out in zip(chains, loop.params, loop.body.outs):
        if chain.follow(loop.body, param) is not out or chain.uses != sum(v in chain.versions for v in used):
            return None
        if not (iterations.can_share(chain) if isinstance(param.type, Number) else len(chain.updates) == 1):
            return None
    return chains


class Iterations:
    def __init__(self, loop: Loop, indices: Indices) -> None:
        self.inside = set(definitions(Block([loop])))
        self.counter = indices.polynomial(loop.item or pack()).names[0]
        self.is_private = cache(lambda place: not self.may_meet([place], [place]))
        self.subscripts = cache(lambda op: indices.subscripts(op.args[1]) if op.fn in ops.SUBSCRIPTS else [])

    def can_share(self, chain: Chain) -> bool:
        if not all(self.keeps_its_type(op, term_of(op, chain.versions)) for op in chain.updates):
            return False
        if chain.measures and not all(
            same_shape(*map(shape_of, (op.args[0], *op.results))) for op in chain.updates
        ):
            return False  # a total that is broadcast grows, and later iterations would see that
        pairs = [*itertools.product(chain.reads, chain.updates)]
        for a, b in itertools.combinations_with_replacement(chain.updates, 2):
            if ops.set_item in (a.fn, b.fn):  # additions can be made in any order
                pairs.append((a, b))
        for pair in pairs:
            if not self.owns(*pair):
                if not self.never_meet(*pair):
                    return False
                chain.apart.append(pair)
        return True

    @staticmethod
    def keeps_its_type(update: Op, term: Atom) -> bool:
        """Whether no narrow type and no conversion would make the order of the updates matter."""
        whole, part = update.results[0].type, term.type
        if not (isinstance(whole, Number) and isinstance(part, Number) and whole.dtypes <= WIDE):
            return False
        if update.fn in ops.SUBSCRIPTS and not is_basic(update.args[1]):
            return False
        return whole.shape is not None and all(
            np.can_cast(a, np.result_type(*whole.dtypes)) for a in part.dtypes
        )

    def owns(self, a: Op, b: Op) -> bool:
        """Whether both have the same integer along some axis, which no other iteration has."""
        places = zip(self.subscripts(a), self.subscripts(b), parts_of(a.args[1]))
        return any(x and x == y and is_integer(part) and self.is_private(x) for x, y, part in places)

    def never_meet(self, a: Op, b: Op) -> bool:
        first, second = self.subscripts(a), self.subscripts(b)
        return not may_overlap(first, second) and not self.may_meet(first, second)

    def may_meet(self, a: Subscripts, b: Subscripts) -> bool:
        return may_meet_across(
            a, b, self.counter, lambda s: isinstance(s, Variable) and s.atom in self.inside
        )

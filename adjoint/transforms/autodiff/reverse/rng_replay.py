"""Random draws in a checkpointed loop. A snapshot holds copies of the generators, and replays draw from those."""

from __future__ import annotations

import random

import numpy as np

from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, Op, Var, blocks_of, definitions, static_value, walk
from adjoint.ir.types import Number, Other
from adjoint.ops import effects

GLOBAL_STREAMS: dict[object, object] = {
    id(random): random.random.__self__,  # type: ignore[attr-defined]
    id(np.random.seed): np.random.random.__self__,  # type: ignore[attr-defined]
}


def _is_seeded(op: Op, seeds: list[Atom]) -> bool:
    given = [*seeds, *op.kwargs.values()]
    return bool(given) and all(isinstance(x.type, Number) for x in given)


def makes_generator(op: Op) -> bool:
    """Whether it makes one that gives the same numbers every time."""
    return (effects.takes_seed(op.fn) or op.fn is random.Random) and _is_seeded(op, op.args)


def _method(callee: Atom, makers: dict[Atom, Op]) -> tuple[Atom, str] | None:
    """The generator and the name of the method, if that is what is called."""
    if isinstance(callee, Const):
        owner: Atom = Const(getattr(callee.value, "__self__", None) or callee.value)
        name = getattr(callee.value, "__name__", "")
    elif (maker := makers.get(callee)) is not None and maker.fn is getattr:
        owner, name = maker.args[0], static_value(maker.args[1])
    else:
        return None
    if isinstance(owner, Const):
        owner = Const(GLOBAL_STREAMS.get(id(owner.value), owner.value))
    return (owner, name) if getattr(owner.type, "cls", None) in effects.GENERATORS else None


class Generators:
    """Those that a loop draws from, each with the variable that holds its copy."""

    def __init__(self, whole: Block) -> None:
        """`whole` is the function's body."""
        self.makers = _makers(whole)
        self.originals: dict[int, Atom] = {}
        self.copies: dict[int, Var] = {}

    def copy_of(self, owner: Atom) -> Var:
        self.originals.setdefault(key := id(getattr(owner, "value", owner)), owner)
        return self.copies.setdefault(key, Var(owner.type, "rng"))

    def redirect(self, block: Block) -> list[Op] | None:
        """Makes a copy of some statements draw from the copies. Gives its draws; or None if they would differ."""
        makers, inside, draws = self.makers | _makers(block), set(definitions(block)), []
        for inner in [block, *(part for stmt in walk(block) for part in blocks_of(stmt))]:
            for position, op in reversed(list(enumerate(inner.stmts))):
                if not (isinstance(op, Op) and op.fn is ops.call and (found := _method(op.args[0], makers))):
                    continue
                draws.append(op)
                owner, name = found
                if name == "seed" and not _is_seeded(op, op.args[1:]):
                    return None
                if owner not in inside:
                    op.args[0] = method = Var(Other())
                    args: list[Atom] = [self.copy_of(owner), Const(name)]
                    inner.stmts.insert(position, Op([method], getattr, args, where=op.where, generated=True))
                elif not (owner in makers and makes_generator(makers[owner])):
                    return None
        return draws


def _makers(block: Block) -> dict[Atom, Op]:
    return {var: op for op in walk(block) if isinstance(op, Op) for var in op.results}

"""Random draws in a checkpointed loop. A snapshot holds a copy of the generator, and replays draw from that."""

from __future__ import annotations

from typing import Any

from adjoint.analysis.examples import GENERATORS
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, Effect, Op, Var, blocks_of, definitions, static_value, walk
from adjoint.ir.types import Other


def draws_in(body: Block) -> tuple[Atom | None, dict[Op, str]]:
    """The one generator, or a method of it, that a loop draws from; and each draw's method. Else nothing."""
    makers: dict[Any, Op] = {var: op for op in walk(body) if isinstance(op, Op) for var in op.results}
    inside = set(definitions(body))
    sources: dict[int, Atom] = {}
    draws: dict[Op, str] = {}
    for op in walk(body):
        if not isinstance(op, Op) or op.fn is not ops.call:
            continue
        callee, maker = op.args[0], makers.get(op.args[0])
        if isinstance(callee, Const) and type(getattr(callee.value, "__self__", None)) in GENERATORS:
            sources[id(callee.value.__self__)], draws[op] = callee, callee.value.__name__
        elif maker and maker.fn is getattr and getattr(maker.args[0].type, "cls", None) in GENERATORS:
            sources[id(maker.args[0])], draws[op] = maker.args[0], static_value(maker.args[1])
        elif op.results or isinstance(callee, Const):  # it may be a draw, or set a seed, in another way
            return None, {}
    source, *others = sources.values() or [None]
    is_usable = not others and source not in inside and "seed" not in draws.values()
    return (source, draws) if is_usable else (None, {})


def draw_from(generator: Var, draws: dict[Op, str], block: Block) -> None:
    """Makes these draws of a block use another generator."""
    for position, stmt in reversed(list(enumerate(block.stmts))):
        for inner in blocks_of(stmt):
            draw_from(generator, draws, inner)
        if isinstance(stmt, Op) and stmt in draws:
            stmt.args[0] = method = Var(Other())
            lookup = Op([method], getattr, [generator, Const(draws[stmt])], {}, Effect.PURE, stmt.where, True)
            block.stmts.insert(position, lookup)

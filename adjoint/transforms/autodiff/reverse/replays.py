"""Strips a copy of some statements down to what a checkpoint must run again."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace

from adjoint.ir import ops
from adjoint.ir.builder import Builder
from adjoint.ir.cloning import Cloner
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    pack_items,
    remove_statements,
    substitute,
    walk,
)
from adjoint.ir.types import INT, as_number_type, forget_sizes, join, with_sizes
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.transforms.autodiff.reverse.loop_tapes import integer
from adjoint.transforms.autodiff.reverse.rng_replay import Generators, makes_generator


def remove_checkpoints(block: Block, marks: tuple[ops.Intrinsic, ...] = ops.CHECKPOINTS) -> None:
    remove_statements(block, lambda stmt: getattr(stmt, "fn", None) in marks)


def without_effects(block: Block, is_spared: Iterable[Stmt] = ()) -> Block:
    """Drops the prints and checks of a copy: the original has done them."""
    spared = set(is_spared)

    def is_effect(op: Stmt) -> bool:
        return isinstance(op, Op) and op.effect is Effect.OPAQUE and not op.results and op not in spared

    remove_statements(block, lambda op: is_effect(op) and getattr(op, "fn", None) not in ops.CHECKPOINTS)
    return block


def prune(block: Block, copies: list[Stmt]) -> bool:
    """Removes every copied operation that is not needed. Says whether the rest can be run again."""
    before = {op: (op.generated, op.effect) for op in copies if isinstance(op, Op) and op.results}
    for op in before:
        op.generated, op.effect = True, Effect.PURE if op.effect is Effect.OPAQUE else op.effect
    remove_dead_code(block)
    for op in before:
        op.generated, op.effect = before[op]
    left = before.keys() & set(walk(block))
    return not any(op.effect is Effect.OPAQUE and not makes_generator(op) for op in left)


@dataclass
class Replay:
    """A copy of a loop that has no effects, and no range yet. It carries only what its wanted results need."""

    loop: Loop
    carried: list[int]
    """The place of each of its parameters among the original's."""
    optional: list[Stmt]
    """All but its draws, which must move the streams on."""


def replay_of(
    loop: Loop, wanted: list[int], generators: Generators, finished: dict[Op, Var], is_taped: bool
) -> Replay | None:
    """None if it would repeat an effect. Some reads are to be from arrays as the loop has `finished` them."""
    copy = Cloner().statement(loop)
    assert isinstance(copy, Loop)
    for original, op in zip(walk(loop.body), walk(copy.body)):
        if isinstance(op, Op) and original in finished:
            op.args[0] = finished[original]  # type: ignore[index]
    if copy.test is not None:  # for its draws
        substitute(copy.test, dict(zip(copy.params, copy.body.outs)))
        copy.body.stmts += copy.test.stmts
    copy.test = copy.stop = copy.over = None
    copy.item = copy.item or Var(with_sizes(INT))
    copy.results = [between(param, result) for param, result in zip(copy.params, copy.results)]
    block, params = Block([copy], [copy.results[k] for k in wanted]), list(copy.params)
    if (draws := generators.redirect(block)) is None:
        return None
    copy.body.stmts = [s for s in copy.body.stmts if getattr(s, "fn", None) is not ops.checkpoint_iteration]
    if not is_taped:
        remove_checkpoints(block)
    optional = [stmt for stmt in walk(without_effects(block, draws)) if stmt not in draws]
    if not prune(block, optional):
        return None
    if not block.stmts:  # its iterations are independent
        copy = Loop([], [], [], Block(), copy.item, where=copy.where)
    return Replay(copy, [*map(params.index, copy.params)], optional)


def between(param: Var, result: Var) -> Var:
    """A variable for what a loop carries, at some iteration."""
    return replace(result, type=with_sizes(join(param.type, result.type) or forget_sizes(param.type)))


def portion(builder: Builder, loop: Loop, first: Atom, end: Atom) -> Pack:
    """The range of those iterations of a loop, counted in the order in which they run."""
    if loop.over is None:
        return Pack(range, (first, end))
    if loop.backwards:
        count = integer(builder, len, loop.over)
        first, end = (integer(builder, operator.sub, count, k) for k in (end, first))
    return sliced(builder, loop, first, end)


def sliced(builder: Builder, loop: Loop, first: Atom, end: Atom) -> Pack:
    """`loop.over[first:end]`."""
    items = pack_items(loop.over)
    start, step = items[0] if items[1:] else Const(0), items[2] if items[2:] else Const(1)
    start, step = (
        x if as_number_type(x.type).scalars == {int} else integer(builder, int, x) for x in (start, step)
    )
    bounds = [
        integer(builder, operator.add, start, integer(builder, operator.mul, step, k)) for k in (first, end)
    ]
    return Pack(range, (*bounds, step) if items[2:] else (*bounds,))


def one_iteration(loop: Loop) -> tuple[list[Stmt], dict[Var, Atom]]:
    """The statements of a loop whose range has one item, and what its results then are."""
    assert loop.item is not None
    substitute(loop.body, {**dict(zip(loop.params, loop.inits)), loop.item: pack_items(loop.over)[0]})
    return loop.body.stmts, dict(zip(loop.results, loop.body.outs))

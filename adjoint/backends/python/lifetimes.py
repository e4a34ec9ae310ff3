"""Chooses the values that are large enough for a `del` after their last use."""

from __future__ import annotations

import operator
from collections.abc import Iterable

from adjoint.analysis.inference import size_of
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Block,
    Effect,
    Function,
    Loop,
    Op,
    Try,
    Var,
    blocks_of,
    definitions,
    variables,
    walk,
)
from adjoint.ir.types import Number, Other, Seq, Type
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait

LARGEST_KEPT = 64
"""An array that is known to have no more elements than this is not worth a line."""
PANDAS_ACCESSORS = frozenset({"to_numpy", "loc", "iloc", "at", "iat"})


def _may_be_large(typ: Type) -> bool:
    if isinstance(typ, Number):
        size = size_of(typ.shape)
        return typ.array is not False and (size is None or size > LARGEST_KEPT)
    if isinstance(typ, Seq):
        return not typ.is_tape  # a tape is emptied as it is read
    return isinstance(typ, Other) and typ.cls in (None, tuple, list, dict)


def plan_releases(functions: list[Function]) -> None:
    """Leaves out what the caller holds anyway, and a loop's views of arrays that outlast the iteration."""
    held = set(functions[0].params)
    held_by_loop: set[Var] = set()

    def visit(block: Block, made_in_iteration: set[Var] | None) -> None:
        for stmt in block.stmts:
            if not isinstance(stmt, Op):
                for inner in blocks_of(stmt):
                    visit(inner, set() if isinstance(stmt, Loop) else made_in_iteration)
            elif stmt.effect in (Effect.VIEW, Effect.WRITE) and stmt.fn is not ops.pop:
                bases = variables(stmt.args[:1] if stmt.effect is Effect.WRITE else stmt.args)
                bases = [var for var in bases if _may_be_large(var.type) or isinstance(var.type, Other)]
                is_sure = stmt.fn in (operator.getitem, getattr, ops.bind) or has(stmt.fn, Trait.ALWAYS_VIEW)
                if is_sure or stmt.effect is Effect.WRITE:
                    if held.issuperset(bases):
                        held.update(stmt.results)
                    if made_in_iteration is not None and made_in_iteration.isdisjoint(bases):
                        held_by_loop.update(stmt.results if stmt.effect is Effect.VIEW else ())
                        continue
            if made_in_iteration is not None:
                made_in_iteration.update(stmt.results)

    for function in functions:
        visit(function.body, None)
    found = {var for function in functions for var in definitions(function.body)}
    found.update(function.params[0] for function in functions[1:])  # the bundle of saved values
    released = {var for var in found - held - held_by_loop if _may_be_large(var.type)}
    for function in functions:
        function.released = released


def release_temporaries(function: Function, names: Iterable[str]) -> None:
    """pandas writes in place only if no other table shares the memory, so none may outlive its expression.

    `names` are the attributes that the function mentions.
    """
    stmts = list(walk(function.body))
    if not PANDAS_ACCESSORS.isdisjoint(names) and not any(isinstance(stmt, Try) for stmt in stmts):
        calls = (
            op for op in stmts if isinstance(op, Op) and op.fn is ops.call and op.effect is Effect.OPAQUE
        )
        function.released = {var for op in calls for var in op.results if var.name is None}

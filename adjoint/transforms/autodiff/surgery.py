"""The marks that custom rules leave: checked before their derivative is taken, and dissolved after."""

from __future__ import annotations

from typing import Any

from adjoint.analysis.activity import active_variables
from adjoint.errors import NotStatic
from adjoint.ir import ops
from adjoint.ir.nodes import Block, Op, Pack, Var, definitions, substitute, variables, walk
from adjoint.runtime import arrays


def _marks(block: Block) -> list[Op]:
    return [op for op in walk(block) if isinstance(op, Op) and op.fn in ops.RULE_MARKS]


def _level_of(op: Op) -> ops.Level | None:
    return op.args[-1].value  # type: ignore[union-attr]


def check_marks(region: Block, inputs: list[Var], level: ops.Level) -> None:
    """Gives up where the rule that was inlined would not be the whole derivative."""
    marks = [op for op in _marks(region) if _level_of(op) is not None]
    maybe_active = active_variables(region, inputs, [*inputs, *definitions(region)]) if marks else set()
    for op in marks:
        if _level_of(op) is not level:
            if not maybe_active.isdisjoint(variables(op.args)):
                raise NotStatic("a custom rule is applied to the seeds of another", op.where)
        elif op.fn in (ops.graft, ops.custom):
            if not maybe_active.isdisjoint(variables(op.args[1:])):
                raise NotStatic(
                    "a custom rule reads a differentiated value that is not an argument", op.where
                )
            if (
                level.is_nested
                and maybe_active.isdisjoint(variables(op.args[:1]))
                and op.args[0].type.maybe_active
            ):
                raise NotStatic("a custom rule is needed by an outer derivative alone", op.where)


def dissolve_marks(block: Block, level: ops.Level | None) -> None:
    same: dict[Any, Any] = {}
    for op in _marks(block):
        if _level_of(op) is not level:
            continue
        if op.fn is ops.tangent_of:
            op.fn, op.args = arrays.zeros_for, op.args[:1]
            continue
        source = op.args[0 if op.fn is ops.detach else 1]
        for result, value in zip(op.results, source.items if isinstance(source, Pack) else [source]):
            same[result] = value = same.get(value, value)
            if isinstance(value, Var):
                value.name = value.name or result.name
        op.fn, op.args, op.results = ops.bind, [Pack(tuple, ())], [Var()]
    if same:
        substitute(block, same)

"""The operations that an inlined custom rule leaves: `detach`, `tangent_of`, `graft` and `custom`.

They are checked before the derivative of their level is taken, and removed after it.
"""

from __future__ import annotations

from typing import Any

from adjoint.analysis.activity import active_variables
from adjoint.errors import NotStatic
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Op,
    Pack,
    Var,
    definitions,
    static_value,
    substitute,
    variables,
    walk,
)
from adjoint.runtime import arrays


def _rule_operations(block: Block) -> list[Op]:
    return [op for op in walk(block) if isinstance(op, Op) and op.fn in ops.RULE_OPERATIONS]


def _level_of(op: Op) -> ops.Level | None:
    return static_value(op.args[-1])


def check_rule_operations(region: Block, inputs: list[Var], level: ops.Level) -> None:
    """Gives up where the rule that was inlined would not be the whole derivative."""
    found = [op for op in _rule_operations(region) if _level_of(op) is not None]
    maybe_active = active_variables(region, inputs, [*inputs, *definitions(region)]) if found else set()
    for op in found:
        if _level_of(op) is not level:
            if not maybe_active.isdisjoint(variables(op.args)):
                raise NotStatic("a custom rule is applied to the seeds of another", op.where)
        elif op.fn in (ops.graft, ops.custom):
            if not maybe_active.isdisjoint(variables(op.args[1:])):
                raise NotStatic(
                    "a custom rule reads a differentiated value that is not an argument", op.where
                )
            is_outer_only = op.args[0].type.maybe_active and maybe_active.isdisjoint(variables(op.args[:1]))
            if level.is_nested and is_outer_only:
                raise NotStatic("a custom rule is needed by an outer derivative alone", op.where)


def remove_rule_operations(block: Block, level: ops.Level | None) -> None:
    same: dict[Any, Atom] = {}
    for op in _rule_operations(block):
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

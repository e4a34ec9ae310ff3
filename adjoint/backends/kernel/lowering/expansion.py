"""Turns a call with no lowering into statements that have one, by inlining a definition of the function."""

from __future__ import annotations

from collections.abc import Callable

from adjoint.errors import NotStatic
from adjoint.ir.nodes import Atom, Block, Op, Pack, operands_of, walk
from adjoint.ir.types import Seq, is_inexact
from adjoint.ops.registry import Composite, record_of
from adjoint.ops.traits import Trait
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.specialize.formulas import Inliner


def has_floats(atom: Atom) -> bool:
    return any(map(has_floats, atom.items)) if isinstance(atom, Pack) else is_inexact(atom.type)


def definition_of(op: Op) -> Callable[..., object] | None:
    """A composite is still a call where nothing that it is given is differentiated."""
    record = record_of(op.fn)
    if record.kernel is not None or not isinstance(rule := record.rule, Composite) or rule.writes:
        return record.kernel
    is_right = Trait.TAKES_INTEGERS in record.traits or any(map(has_floats, operands_of(op)))
    return rule.definition if is_right else None


def expand(op: Op) -> Block | None:
    """Statements whose one result is that of the call. They read its operands, and write to none of them."""
    if (definition := definition_of(op)) is None:
        return None
    inliner = Inliner(generated=False)
    inliner.builder.where = op.where
    try:
        result = inliner.inline(definition, op.args, op.kwargs)
    except NotStatic:
        return None
    remove_dead_code(block := Block(inliner.builder.stmts, [result]))
    # Lists have been given their stacks by now.
    has_lists = any(isinstance(var.type, Seq) for stmt in walk(block) for var in stmt.results)
    return None if has_lists else block

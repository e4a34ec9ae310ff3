"""Turns a call with no lowering into statements that have one, by inlining a definition of the function."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from adjoint.backends.kernel.definitions import arranging, numerics  # noqa: F401 (they fill the table)
from adjoint.backends.kernel.definitions.table import DEFINITIONS
from adjoint.errors import NotStatic
from adjoint.ir.nodes import Atom, Block, Op, Pack, operands_of, walk
from adjoint.ir.types import Seq, is_inexact
from adjoint.ops.registry import Composite, rule_for
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.specialize.formulas import Inliner

FOR_INTEGERS = (
    *(np.append, np.atleast_1d, np.atleast_2d, np.block, np.meshgrid, type(np.r_).__getitem__, np.select),
    *(np.correlate, np.diff, np.gradient, np.interp, np.kron, np.linspace, np.polyval, np.ptp, np.tensordot),
    *(np.inner, np.linalg.cross, math.hypot, math.dist, divmod),
)
"""The composites that are right with no float among their operands, which a derivative never asks of one."""


def has_floats(atom: Atom) -> bool:
    return any(map(has_floats, atom.items)) if isinstance(atom, Pack) else is_inexact(atom.type)


def definition_of(op: Op) -> Callable[..., object] | None:
    """A composite is still a call where nothing that it is given is differentiated."""
    if op.fn in DEFINITIONS:
        return DEFINITIONS[op.fn]
    rule = rule_for(op.fn)
    if not isinstance(rule, Composite) or rule.writes:
        return None
    return rule.definition if op.fn in FOR_INTEGERS or any(map(has_floats, operands_of(op))) else None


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

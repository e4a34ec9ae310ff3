"""Which values differ across a batch, and whether the batch can be computed all at once."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Container

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.activity import joins, reachable
from adjoint.errors import NotStatic
from adjoint.ir import ops
from adjoint.ir.calls import is_call
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    operands_of,
    variables,
    walk,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Number, Seq, has_two_precisions, is_never_whole, may_be_rounded
from adjoint.ops.registry import has, record_of
from adjoint.ops.traits import Trait
from adjoint.runtime.modules import defining_module

CHECKS = ("check_", "refuse", "batch_size")


def batched_variables(block: Block, examples: list[Var], shared: Container[Var] = ()) -> set[Var]:
    """Those that are `shared` stay one value for all examples, whatever flows into them."""
    edges: dict[Var, list[Var]] = defaultdict(list)
    for stmt in walk(block):
        pairs: list[tuple[Atom, Var]] = []
        if not isinstance(stmt, Op):
            pairs = list(joins(stmt))
            pairs += [(stmt.cond, result) for result in stmt.results] if isinstance(stmt, If) else []
        elif stmt.fn in (ops.begin, ops.begin_batch):
            pairs = list(zip(stmt.args, stmt.results))
        elif not has(stmt.fn, Trait.METADATA):
            pairs = [(source, result) for source in operands_of(stmt) for result in stmt.results]
        for source, target in pairs:
            for var in variables([source]) if target not in shared else ():
                edges[var].append(target)
    return reachable(examples, edges)


def is_selection(stmt: If) -> bool:
    """A branch that only chooses between scalars that exist already, as `max` does."""
    are_scalars = all(getattr(result.type, "array", None) is False for result in stmt.results)
    return are_scalars and not stmt.then.stmts and not stmt.orelse.stmts


def controls(stmt: Stmt) -> list[Var]:
    """What decides which statements of a region run."""
    if isinstance(stmt, Loop):
        return variables(filter(None, [stmt.over, stmt.stop, *(stmt.test.outs if stmt.test else ())]))
    return variables([stmt.cond]) if isinstance(stmt, If) and not is_selection(stmt) else []


def is_mask(atom: Atom) -> bool:
    return getattr(atom.type, "category", None) == "b"


def keeps_its_shape(op: Op, batched: set[Var]) -> bool:
    """Whether every example's result has the same shape."""
    if not all(isinstance(result.type, (Number, Seq)) for result in op.results):
        return False
    if op.fn in ops.SUBSCRIPTS:
        index = op.args[1]
        varying = [part for part in inference.parts_of(index) if not batched.isdisjoint(variables([part]))]
        if varying and isinstance(op.args[0].type, Seq):
            return False
        if op.fn is ops.set_item and is_mask(index):
            return shape_of(op.args[2]) == () or not varying
        return not any(is_mask(part) or isinstance(part, Pack) for part in varying)
    if op.effect is Effect.WRITE or isinstance(op.fn, ops.Intrinsic) or op.fn is list:
        return True
    if inference.is_elementwise(op.fn) or (op.fn is np.where and len(op.args) == 3):
        return True
    if all(getattr(result.type, "shape", None) == () for result in op.results):
        return True
    if (
        op.fn is np.take_along_axis
        or record_of(op.fn).batch
        and batched.isdisjoint(variables(operands_of(op)[1:]))
    ):
        return True
    are_floats = all(is_never_whole(var.type) for var in batched.intersection(variables(operands_of(op))))
    return are_floats and has(op.fn, Trait.STATIC_SHAPE)


def _may_outgrow(op: Op, batched: set[Var]) -> bool:
    """Python's integers never wrap, and an array's do."""
    if not any(var in batched and int in getattr(var.type, "scalars", ()) for var in op.results):
        return False
    is_small = op.fn is operator.mul and any(isinstance(x, Const) and abs(x.value) < 2**20 for x in op.args)
    return (
        op.fn in (operator.mul, operator.pow, pow, operator.lshift)
        and not is_small
        and all(getattr(x.type, "category", None) in ("b", "i") for x in op.args)
    )


def pullback_in(custom: Op) -> Function:
    return custom.args[3].value  # type: ignore[union-attr]


def has_effect(op: Op) -> bool:
    """Whether anyone could tell one run of it from two. A check only raises, which ends the first."""
    if op.fn is ops.custom:
        return any(has_effect(inner) for inner in walk(pullback_in(op).body) if isinstance(inner, Op))
    if op.effect is not Effect.OPAQUE or op.fn in ops.WITHOUT_EFFECT:
        return False
    if isinstance(op.fn, type) and issubclass(op.fn, BaseException):
        return False
    is_ours = defining_module(op.fn).startswith(("adjoint.runtime", "adjoint.errors"))
    return not (is_ours and op.fn.__name__.startswith(CHECKS))


def batched_parameters(custom: Op, batched: set[Var]) -> list[Var]:
    """Of the pullback in a `custom` operation whose results are batched."""
    given = [*custom.results, *custom.args[2].items]  # type: ignore[union-attr]
    return [param for param, var in zip(pullback_in(custom).params, given) if var in batched]


def _mixes_precisions(var: Var) -> bool:
    """One array would have one dtype for all examples, and a list of them for all its items."""
    item = None if var.is_derivative else var.type.item if isinstance(var.type, Seq) else var.type
    return may_be_rounded(item) or has_two_precisions(item)


def check_vectorisable(block: Block, examples: list[Var]) -> None:
    """Gives up unless running the block once, on the whole batch, means the same as once per example."""
    batched = batched_variables(block, examples)
    for stmt in walk(block):
        if not isinstance(stmt, Op):
            if not batched.isdisjoint(controls(stmt)):
                raise NotStatic("control flow differs across the batch", stmt.where)
            if isinstance(stmt, If) and any(map(_mixes_precisions, batched.intersection(stmt.results))):
                raise NotStatic("a branch chooses between single precision and another", stmt.where)
        elif has_effect(stmt) or (not stmt.results and not batched.isdisjoint(variables(operands_of(stmt)))):
            raise NotStatic("each example has an effect of its own", stmt.where)
        elif is_call(stmt) and not batched.isdisjoint(stmt.results):
            raise NotStatic("a recursion may differ across the batch", stmt.where)
        elif not batched.isdisjoint(stmt.results) and not keeps_its_shape(stmt, batched):
            raise NotStatic("a shape may differ across the batch", stmt.where)
        elif _may_outgrow(stmt, batched):
            raise NotStatic("an integer may outgrow 64 bits", stmt.where)
        elif not stmt.generated and any(map(_mixes_precisions, batched.intersection(stmt.results))):
            raise NotStatic("numbers of single precision stand beside others", stmt.where)
        elif stmt.fn is ops.custom and not batched.isdisjoint(stmt.results):
            check_vectorisable(pullback_in(stmt).body, batched_parameters(stmt, batched))

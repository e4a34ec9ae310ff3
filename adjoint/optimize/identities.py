"""Drops the operations and arguments that change nothing. Formulas written for every case leave many."""

from __future__ import annotations

import operator

import numpy as np

from adjoint.ir.builder import is_const
from adjoint.ir.nodes import Atom, Block, Const, Op, Var, substitute, walk
from adjoint.ir.types import Number
from adjoint.ops.registry import Primitive, has, rule_for
from adjoint.ops.traits import Trait


def drop_identities(block: Block) -> None:
    defs: dict[Atom, Op] = {}
    same: dict[Var, Atom] = {}
    for op in walk(block):
        if isinstance(op, Op) and len(op.results) == 1 and op.args:
            op.args = [same.get(arg, arg) for arg in op.args]  # type: ignore[arg-type]
            while len(op.args) > 1 and _is_default(op, op.args[-1]):
                op.args.pop()
            defs[op.results[0]] = op
            if not op.kwargs and (equal := _equal_operand(op, defs.get(op.args[0]))) is not None:
                same[op.results[0]], op.generated = equal, True
    if same:
        substitute(block, same)


def _is_empty_tuple(atom: Atom) -> bool:
    return isinstance(atom, Const) and type(atom.value) is tuple and not atom.value


def _is_default(op: Op, arg: Atom) -> bool:
    if not isinstance(arg, Const):
        return False
    if op.fn is np.zeros and len(op.args) == 2:
        return arg.value is np.float64 or (isinstance(arg.value, np.dtype) and arg.value == np.dtype(float))
    if not (has(op.fn, Trait.HAS_DEFAULTS) and isinstance(rule := rule_for(op.fn), Primitive)):
        return False
    parameters = [*rule.signature.parameters.values()][len(op.args) - 1 : len(op.args)]
    return any(
        arg.value is None if p.default is None else p.default == 0 and is_const(arg, 0) for p in parameters
    )


def _equal_operand(op: Op, maker: Op | None) -> Atom | None:
    first, fn = op.args[0], op.fn
    if len(op.args) == 2 and all(getattr(x.type, "scalars", None) == {int} for x in op.args):
        for a, b in (op.args, op.args[::-1]):
            if (fn is operator.add and is_const(b, 0)) or (
                fn is operator.mul and (is_const(b, 1) or is_const(a, 0))
            ):
                return a
        return first if fn is operator.sub and is_const(op.args[1], 0) else None
    if fn is np.asarray and op.generated and len(op.args) == 1 and getattr(first.type, "array", False):
        return first
    if maker is None or maker.kwargs or len(maker.args) > 1:
        return None
    inner = maker.args[0]
    if not isinstance(inner.type, Number):
        return None
    if fn is maker.fn is np.transpose and len(op.args) == 1 and op.generated and inner.type.array:
        return inner
    if fn is operator.getitem and maker.fn is np.asarray and _is_empty_tuple(op.args[1]):
        if inner.type.array is False and inner.type.scalars == getattr(op.results[0].type, "scalars", None):
            return inner
    return None

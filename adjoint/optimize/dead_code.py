"""Removes what nothing needs. The user's own calls stay, since they may raise."""

from __future__ import annotations

import operator

import numpy as np

from adjoint.analysis.activity import joins
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    operands_of,
    variables,
)
from adjoint.ir.types import Number
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait


def must_stay(op: Op) -> bool:
    if op.effect is Effect.OPAQUE:
        return True
    if op.generated or op.fn in (ops.bind, ops.keep, ops.begin, ops.append):
        return False
    if op.fn is operator.not_ or has(op.fn, Trait.METADATA):
        return False
    types = [arg.type for arg in op.args]
    if op.fn is np.arange and not op.kwargs and [getattr(typ, "scalars", None) for typ in types] == [{int}]:
        return False
    shapes_agree = len(types) == 1 or all(isinstance(typ, Number) and typ.shape == () for typ in types)
    return not (shapes_agree and has(op.fn, Trait.NEVER_RAISES))


def remove_dead_code(block: Block) -> None:
    needs: dict[Var | Stmt, list[Var | Stmt]] = {}
    work: list[Var | Stmt] = list(variables(block.outs))

    def survey(inner: Block, owner: list[Var | Stmt]) -> None:
        for stmt in inner.stmts:
            for result in stmt.results:
                needs[result] = [stmt]
            if isinstance(stmt, Op):
                needs[stmt] = owner + variables(operands_of(stmt))
                if must_stay(stmt):
                    work.append(stmt)
                continue
            controls: list[Atom | None] = [stmt.cond] if isinstance(stmt, If) else []
            if isinstance(stmt, Loop):
                controls = [stmt.over, stmt.stop, *(stmt.test.outs if stmt.test else ())]
                needs.update((param, [stmt]) for param in stmt.params)
            needs[stmt] = [*variables(filter(None, controls)), *owner]
            for source, target in joins(stmt):
                needs[target] += variables([source])
            for nested in blocks_of(stmt):
                survey(nested, [stmt])

    survey(block, [])
    needed = set(work)
    while work:
        for other in needs.get(work.pop(), ()):
            if other not in needed:
                needed.add(other)
                work.append(other)
    if not needed.issuperset(needs):
        _sweep(block, needed)


def _sweep(block: Block, needed: set[Var | Stmt]) -> None:
    block.stmts = [stmt for stmt in block.stmts if stmt in needed]
    for stmt in block.stmts:
        if isinstance(stmt, If):
            keep = [result in needed for result in stmt.results]
            lists: list[list] = [stmt.results, stmt.then.outs, stmt.orelse.outs]
        elif isinstance(stmt, Loop):
            keep = [param in needed for param in stmt.params]
            lists = [stmt.results, stmt.params, stmt.inits, stmt.body.outs]
        else:
            continue
        for items in lists:
            items[:] = [item for item, wanted in zip(items, keep) if wanted]
        for inner in blocks_of(stmt):
            _sweep(inner, needed)

"""Keeps one value instead of a tape of equal ones. Mostly they are shapes, saved to undo a broadcast."""

from __future__ import annotations

import operator
from collections import defaultdict

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.activity import joins, reachable
from adjoint.analysis.aliasing import has_memory
from adjoint.analysis.typed_builder import TypedBuilder
from adjoint.ir import ops
from adjoint.ir.builder import placeholder
from adjoint.ir.nodes import (
    Atom,
    Block,
    Effect,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    bound_inside,
    is_tape,
    operands_of,
    substitute,
    variables,
    walk,
)
from adjoint.ir.polynomials import Call, Symbol
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import Dim, Number, Shape, is_never_whole
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.runtime import arrays


class Steady:
    """Finds the values, and the shapes, that are the same every time that they are computed in a call."""

    def __init__(self, block: Block, params: list[Var]) -> None:
        self.values: set[Var] = set()
        self.shapes: set[Var] = set()
        self.symbols: dict[Symbol, bool] = {}
        """Whether each is steady. Its first variable decides: a later one may be in a branch that is seldom taken."""
        for param in params:
            self.note(param, True)
        self.visit(block, False)

    def note(self, var: Var, is_steady: bool, has_steady_shape: bool = False) -> None:
        dims = shape_of(var) if isinstance(var.type, Number) else None
        if is_steady:
            self.values.add(var)
        if is_steady or has_steady_shape or (dims is not None and all(map(self.is_steady_dim, dims))):
            self.shapes.add(var)
        sizes = [(dim, var in self.shapes) for dim in dims or ()]
        for size, holds in [*sizes, (getattr(var.type, "size", None), is_steady)]:
            if isinstance(size, Symbol) and not isinstance(size, Call):
                self.symbols.setdefault(size, holds)

    def is_steady_dim(self, dim: Dim) -> bool:
        return all(map(self.symbols.get, dim.leaves)) if isinstance(dim, Symbol) else dim is not None

    def visit(self, block: Block, in_loop: bool) -> None:
        for stmt in block.stmts:
            for var in bound_inside(stmt):
                self.note(var, False)
            for inner in blocks_of(stmt):
                self.visit(inner, in_loop or isinstance(stmt, Loop))
            is_pure = isinstance(stmt, Op) and stmt.effect in (Effect.PURE, Effect.VIEW)
            operands = variables(operands_of(stmt))
            # The length of a range depends on the values in it.
            is_measure = getattr(stmt, "fn", None) in ops.MEASURES and operands_of(stmt) == operands[:1]
            known = self.shapes if is_measure else self.values
            is_steady = not in_loop or (is_pure and known.issuperset(operands))
            for var in stmt.results:
                self.note(var, is_steady, is_pure and self.keeps_shape(stmt, operands))  # type: ignore[arg-type]

    def keeps_shape(self, op: Op, operands: list[Var]) -> bool:
        if op.fn is operator.getitem:
            parts = inference.parts_of(op.args[1])
            is_picked = [getattr(part.type, "category", None) == "i" for part in parts]
            bounds = variables(part for part, picks in zip(parts, is_picked) if not picks)
            is_array = isinstance(op.args[0].type, Number)
            return is_array and self.shapes.issuperset(operands) and self.values.issuperset(bounds)
        if not all(isinstance(var.type, (Number, Shape)) and var in self.shapes for var in operands):
            return False
        if inference.is_elementwise(op.fn) or (op.fn is np.where and len(op.args) == 3):
            return True
        is_known = has(op.fn, Trait.STATIC_SHAPE)
        return is_known and all(is_never_whole(var.type) or var in self.values for var in operands)


def _links(stmts: list[Stmt]) -> dict[Var, list[Var]]:
    """Between the variables that are states of one tape."""
    links: dict[Var, list[Var]] = defaultdict(list)
    for stmt in stmts:
        is_write = isinstance(stmt, Op) and stmt.fn in (ops.append, ops.pop)
        for a, b in zip(operands_of(stmt)[:1], stmt.results) if is_write else joins(stmt):
            if isinstance(a, Var) and is_tape(b):
                links[a].append(b)
                links[b].append(a)
    return links


def drop_steady_tapes(block: Block, params: list[Var]) -> None:
    stmts = list(walk(block))
    operations = [stmt for stmt in stmts if isinstance(stmt, Op)]
    pushes = [op for op in operations if op.fn is ops.append and is_tape(op.args[0])]
    if not pushes:
        return
    users: dict[Atom, list[Op]] = defaultdict(list)
    for op in operations:
        for state in filter(is_tape, variables([*operands_of(op), *op.results])):
            users[state].append(op)
    steady, links, same = Steady(block, params), _links(stmts), {}
    for push in pushes:
        value = push.args[1]
        if value in steady.values and isinstance(value.type, (Shape, Number)) and not has_memory(value):
            states = reachable(push.results, links)
            others = {op for tape in states for op in users[tape] if op is not push and op.fn is not ops.pop}
            if (
                len(others) == 1
                and (start := others.pop()).fn is ops.bind
                and isinstance(start.args[0], Pack)
            ):
                for tape in states:
                    tape.type, tape.name = value.type, value.name  # type: ignore[union-attr]
                    for op in users[tape]:
                        same.update(dict.fromkeys(op.results, op.args[0]) if op.fn is ops.pop else {})
                same[start.results[0]], same[push.results[0]] = placeholder(TypedBuilder(), value.type), value
                value.is_steady = True
    if same:
        _pass_through(block, same)
        substitute(block, {var: _resolved(var, same) for var in same})


def count_repeated_shapes(blocks: list[Block]) -> None:
    """The shapes and lengths that are left seldom change either, so their tapes hold each run of them once."""
    stmts = [stmt for block in blocks for stmt in walk(block)]
    operations = [stmt for stmt in stmts if isinstance(stmt, Op)]
    lengths: set[Atom] = set()
    for op in operations:
        if op.fn in ops.MEASURES or (
            op.effect is not Effect.OPAQUE and lengths.issuperset(variables(op.args))
        ):
            lengths.update(v for v in op.results if isinstance(v.type, Shape) or inference.is_integer(v))
    pushes = [op for op in operations if op.fn is ops.append and is_tape(op.args[0])]
    starts = [op.results[0] for op in pushes if isinstance(op.args[1].type, Shape) or op.args[1] in lengths]
    counted, same = reachable(starts, _links(stmts)) if starts else (), {}
    for op in operations:
        if op.fn in (ops.append, ops.pop) and op.args[0] in counted:
            same[op.results.pop(0)] = op.args[0]
            op.fn, op.effect = arrays.push_shape if op.fn is ops.append else arrays.pop_shape, Effect.OPAQUE
    for block in blocks if same else ():
        substitute(block, {var: _resolved(var, same) for var in same})


def _resolved(atom: Atom, same: dict[Var, Atom]) -> Atom:
    while atom in same:
        atom = same[atom]  # type: ignore[index]
    return atom


def _pass_through(block: Block, same: dict[Var, Atom]) -> None:
    """A region that only popped from the tape no longer needs to carry it."""
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            _pass_through(inner, same)
        if isinstance(stmt, Loop):
            for param, init, out, result in zip(stmt.params, stmt.inits, stmt.body.outs, stmt.results):
                if out in same and _resolved(out, same) is param:
                    same[param] = same[result] = init
        elif isinstance(stmt, If):
            for result, a, b in zip(stmt.results, stmt.then.outs, stmt.orelse.outs):
                if (a in same or b in same) and _resolved(a, same) is _resolved(b, same):
                    same[result] = a

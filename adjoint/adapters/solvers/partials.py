"""Compiles a small callback into scalar code that gives its value and every partial derivative that is not zero.

Most models unpack their state and write one formula for each equation. Their Jacobians are sparse, and Python's
floats compute one in about the time that NumPy's take for the value, however many parameters there are.
"""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adjoint.analysis.activity import active_variables
from adjoint.analysis.derivative_types import derivative_type
from adjoint.errors import NotStatic
from adjoint.ir import guards, ops
from adjoint.ir.calls import is_call
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    is_static,
    map_exits,
    map_operands,
    operands_of,
    pack,
    static_value,
    variables,
    walk,
)
from adjoint.ir.types import Number, Seq
from adjoint.ops.registry import Primitive, has, rule_for
from adjoint.ops.traits import Trait
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.runtime import language
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.entry import Program
from adjoint.specialize.formulas import Inliner

MOST_ELEMENTS, LONGEST_SPREAD = 200, 6
"""Of all that is differentiated; and of an array operation that is quicker element by element."""
MOST_WORK = 20_000
"""Statements times inputs, which is what compiling takes."""
NOT_SCALAR = "it is no small formula of scalars"
DOUBLE = Number(frozenset({np.float64}))
MOVERS = (np.array, np.asarray, np.copy, np.reshape, np.ravel, np.concatenate, np.transpose, ops.bind)
BLANKS = (np.zeros, np.zeros_like, np.empty, np.empty_like)
UPDATES = {ops.add_item: operator.add, ops.sub_item: operator.sub}


def _is_scalar(atom: Atom) -> bool:
    return isinstance(typ := atom.type, Number) and typ.array is False and typ.category != "c"


def _holds_doubles(atom: Atom) -> bool:
    typ = atom.type.item if isinstance(atom.type, Seq) else atom.type
    return isinstance(typ, Number) and typ.scalars <= {float, np.float64}


class Scalariser:
    """Writes each operation on a small array again, on its elements. The arrays themselves are then unused."""

    def __init__(self, externals: Externals) -> None:
        self.builder, self.guard = Inliner(generated=False).builder, externals.guard
        self.leaves = {leaf.var: leaf for leaf in externals.leaves if leaf.box and _holds_doubles(leaf.var)}
        self.reads = Block()
        self.arrays: dict[Var, np.ndarray] = {}
        """The operand for each element."""
        self.known: dict[Var, Atom] = {}

    def elements(self, atom: Atom) -> Any:
        """Raises `LookupError` if they are not known."""
        if isinstance(atom, Pack):
            return [*map(self.elements, atom.items)]
        if _is_scalar(atom):
            return atom
        if isinstance(atom, Var) and atom not in self.arrays:
            self.arrays[atom] = self.read(atom)
        return self.arrays[atom]  # type: ignore[index]

    def read(self, var: Var) -> np.ndarray:
        leaf, is_list = self.leaves[var], isinstance(var.type, Seq)
        if np.size(leaf.value) > MOST_ELEMENTS:
            raise LookupError
        found = np.empty(np.shape(leaf.value), object)
        size = guards.Apply(len, leaf.source) if is_list else guards.attribute(leaf.source, "shape")
        self.guard.require(guards.Equal(size, len(found) if is_list else found.shape))
        item: Any = getattr(var.type, "item", replace(DOUBLE, maybe_active=leaf.is_active))
        with self.builder.block(self.reads):
            for index in np.ndindex(found.shape):
                where = Const(index[0]) if len(index) == 1 else pack(*map(Const, index))
                found[index] = self.builder.emit(operator.getitem, [var, where], item, Effect.VIEW, True)
        return found

    def double(self, atom: Atom) -> Atom:
        if not isinstance(atom, Const | Var):  # the items of a list differ in shape
            raise LookupError
        if isinstance(atom, Const):
            return Const(np.float64(atom.value))
        is_double = getattr(atom.type, "scalars", None) == {np.float64}
        return atom if is_double else self.builder.apply(np.float64, atom)

    def spread(self, fn: Any, *operands: Any) -> np.ndarray:
        each = np.broadcast(*(np.array(x, object) for x in operands), 0)
        if each.size > LONGEST_SPREAD:
            raise LookupError
        return np.reshape([self.builder.apply(fn, *atoms[:-1]) for atoms in each], each.shape)

    def rewritten(self, op: Op) -> Any:
        """The elements of its result."""
        fn, (first, *rest) = ops.IN_PLACE.get(op.fn, op.fn), op.args
        if fn in BLANKS:
            shape = static_value(first) if is_static(first) else None
            shape = np.shape(self.elements(first)) if fn in (np.zeros_like, np.empty_like) else shape
            if shape is None or np.prod(shape) > MOST_ELEMENTS:
                raise LookupError
            return np.full(shape, Const(np.float64(0)), object)
        if isinstance(rule := rule_for(fn), Primitive) and (rule.partials or has(fn, Trait.ELEMENTWISE)):
            return self.spread(fn, *map(self.elements, op.args))
        given = self.elements(first)
        if fn in MOVERS and all(map(is_static, rest)):
            options = map(static_value, rest if fn in (np.reshape, np.concatenate, np.transpose) else ())
            parts = [np.array(x, object) for x in given] if fn is np.concatenate else np.array(given, object)
            found = parts if fn is ops.bind else fn(parts, *options)
            return np.frompyfunc(self.double, 1, 1)(found)
        if fn is np.sum and not rest and 0 < np.size(given) <= LONGEST_SPREAD:
            return [
                *itertools.accumulate(np.ravel(given), lambda a, b: self.builder.apply(operator.add, a, b))
            ][-1]
        if fn not in (operator.getitem, ops.set_item, *UPDATES) or not is_static(rest[0]):
            raise LookupError
        found, index = np.array(given, object), static_value(rest[0])
        if fn is operator.getitem:
            return found[index]
        value = self.elements(rest[1])
        value = self.spread(UPDATES[fn], found[index], value) if fn in UPDATES else np.array(value, object)
        found[index] = np.frompyfunc(self.double, 1, 1)(value)
        return found

    def operation(self, op: Op) -> None:
        if op.fn is language.check_length and all(map(is_static, op.args)):
            return
        has_arrays = not all(map(_is_scalar, [*op.args, *op.results]))
        if has_arrays and len(op.results) == 1 and op.args and not op.kwargs:
            with contextlib.suppress(LookupError, ValueError):  # as in an arm that would raise
                self.rewrite(op, *op.results)
        if not any(x in self.known or (x in self.arrays and x.type.maybe_active) for x in op.results):
            self.builder.stmts.append(op)

    def rewrite(self, op: Op, result: Var) -> None:
        if op.fn in ops.MEASURES:
            self.known[result] = Const(op.fn(self.elements(op.args[0])))
        elif _holds_doubles(result) and _is_scalar(result):
            self.known[result] = np.array(self.rewritten(op), object).item()
        elif _holds_doubles(result) or (op.fn is np.array and getattr(result.type, "category", None) == "i"):
            self.arrays[result] = np.array(self.rewritten(op), object)
            op.generated = True  # so that it is dropped if nothing reads it

    def join(self, branch: If) -> None:
        arms = branch.then, branch.orelse
        for k, result in [*enumerate(branch.results)][::-1]:
            found: list[Any] = [
                self.arrays.get(x) if isinstance(x := arm.outs[k], Var) else None for arm in arms
            ]
            if all(x is not None and x.shape == found[0].shape for x in found) and result.type.maybe_active:
                joined: Any = [Var(replace(DOUBLE, maybe_active=True)) for _ in range(found[0].size)]
                branch.results[k : k + 1], self.arrays[result] = joined, np.reshape(joined, found[0].shape)
                for arm, elements in zip(arms, found):
                    arm.outs[k : k + 1] = elements.flat

    def visit(self, block: Block, owner: Stmt | None = None) -> None:
        def resolved(var: Var) -> Atom:
            return self.known.get(var, var)

        stmts, block.stmts = block.stmts, []
        with self.builder.block(block):
            for stmt in stmts:
                self.builder.where = stmt.where
                map_operands(stmt, resolved)
                if isinstance(stmt, Op):
                    self.operation(stmt)
                    continue
                block.stmts.append(stmt)
                for inner in blocks_of(stmt):
                    self.visit(inner, stmt)
                if isinstance(stmt, If):
                    self.join(stmt)
        map_exits(owner, block, resolved)


def _is_plain(stmt: Stmt) -> bool:
    """Whether it is the same to each of many derivatives, and to a probe."""
    if isinstance(stmt, Op):
        return not (is_call(stmt) or stmt.fn in (ops.begin, ops.begin_batch, *ops.RULE_OPERATIONS))
    return not isinstance(stmt, Loop) or stmt.over is not None


@dataclass(frozen=True)
class Partials:
    """Changes a tangent's program, so that it returns second derivatives if asked, then first ones, then values.

    Each output path lists the inputs that it is differentiated by, and then the entry of the value. They are in
    rising order. The inputs are the elements of all the active leaves.
    """

    order: int

    def __call__(self, program: Program, externals: Externals) -> None:
        function, end, start = program.function, program.end, len(externals.prologue)
        body, scalariser = function.body, Scalariser(externals)
        if end is None or not all(map(_is_plain, walk(body))):
            raise NotStatic(NOT_SCALAR)
        prologue, rest = body.stmts[:start], Block(body.stmts[start:], [body.outs[0].items[0]])  # type: ignore[union-attr]
        rest.stmts.remove(end)
        try:
            leaves = [scalariser.elements(leaf.var) for leaf in externals.leaves if leaf.is_active]
            scalariser.visit(rest)
            values = [*np.array(scalariser.elements(rest.outs[0]), object).flat]
        except LookupError:
            raise NotStatic(NOT_SCALAR) from None
        inputs: list[Any] = [x for leaf in leaves for x in np.ravel(leaf)]
        body.stmts, body.outs = [*prologue, *scalariser.reads.stmts, *rest.stmts], [pack(*values, *inputs)]
        remove_dead_code(body)
        reads = {*prologue, *scalariser.reads.stmts}
        own = [stmt for stmt in walk(body) if stmt not in reads]
        used = variables(x for stmt in own for x in (*operands_of(stmt), *stmt.results))
        is_small = len(inputs) <= MOST_ELEMENTS and len(own) * len(inputs) * 4**self.order <= 4 * MOST_WORK
        if not (is_small and inputs and all(map(_holds_doubles, inputs))):
            raise NotStatic(NOT_SCALAR)
        if not all(_is_scalar(x) for x in [*used, *values] if x.type.maybe_active):
            raise NotStatic(NOT_SCALAR)

        reached = [active_variables(body, [x], variables(values)) for x in inputs]
        orders: list[dict[tuple[int, ...], Atom]] = [{(i,): value for i, value in enumerate(values)}]
        ends: list[Op] = []
        for _ in range(self.order):
            orders.append({})
            for j, x in enumerate(inputs):
                wanted = [path for path in orders[-2] if values[path[-1]] in reached[j]]
                if wanted := [path for path in wanted if len(path) == 1 or j <= path[0]]:
                    results = [Var(derivative_type(values[path[-1]].type)) for path in wanted]
                    args: list[Atom] = [pack(x), pack(*map(orders[-2].get, wanted)), pack(Const(1.0))]
                    ends.append(Op(results, ops.end_forward, [*args, end.args[3]], {}, Effect.OPAQUE))
                    orders[-1].update(_with_mirrors(j, wanted, results))
        if not ends:
            raise NotStatic(NOT_SCALAR)
        found = {path: order[path] for order in orders[::-1] for path in sorted(order)}
        body.stmts, body.outs = [*body.stmts, *ends], [pack(*found.values())]
        function.params = [param for param in function.params if param not in program.seeds]
        function.is_formula = True
        program.end, program.seeds, program.output_paths = ends[0], [], [*found]


def _with_mirrors(j: int, paths: list[tuple[int, ...]], results: list[Var]) -> Iterator[Any]:
    for (*by, entry), result in zip(paths, results):
        yield from (((*order, entry), result) for order in itertools.permutations([j, *by]))

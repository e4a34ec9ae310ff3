"""Variables whose precision differs from path to path, although a kernel keeps each in one dtype.

In `total = 0.1` and then `total += x[i]` for a float32 x, the total is kept as float32. Its *shadow* is the
Python number that it really is, or NaN once it has become NumPy's. The kernel gives up where the two would
lead to different results. Only that depends on a shadow, so a pullback needs none.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.analysis.activity import joins, reachable
from adjoint.analysis.inference import COMPARISONS
from adjoint.backends.kernel.library.table import dtype_of
from adjoint.backends.kernel.loop_ir.builder import literal
from adjoint.backends.kernel.loop_ir.names import BOOL, FLOAT
from adjoint.backends.kernel.loop_ir.nodes import Unsupported
from adjoint.backends.kernel.lowering.calls import Operations
from adjoint.backends.kernel.lowering.list_stacks import Stack
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Var,
    operands_of,
    variables,
    walk,
)
from adjoint.ir.types import (
    PYTHON_NUMBERS,
    SINGLES,
    Number,
    Type,
    has_two_precisions,
    is_single,
    may_be_rounded,
)
from adjoint.runtime import products

ARITHMETIC = (
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod),
    *(operator.pow, products.real_power, operator.neg, operator.pos, operator.abs, abs),
)
ROUNDING = 4 * float(np.finfo(np.float32).eps)
TWO_PRECISIONS = "a value has single precision at one time, and double at another"
EXACT = "keeps_precision"


def _wide(typ: Any) -> Number:
    return Number(frozenset({complex if typ.category == "c" else float}))


def _is_pythons(typ: Type) -> bool:
    return isinstance(typ, Number) and typ.scalars <= PYTHON_NUMBERS


def own_values(function: Function) -> set[Var]:
    """What the user's own operations read or give, and what branches and loops pass on to those."""
    found = set(variables(function.body.outs))
    sources: dict[Var, list[Var]] = defaultdict(list)
    derived: set[Var] = set()
    for stmt in walk(function.body):
        if isinstance(stmt, Op):
            (derived if stmt.generated else found).update(stmt.results)
            found.update(() if stmt.generated else variables(operands_of(stmt)))
        for source, target in joins(stmt):
            sources[target] += variables([source])
    return {var for var in reachable(found, sources) - derived if not var.is_derivative}


class Precision(Operations):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.shadows: dict[Atom, Var] = {}

    def has_shadow(self, var: Var) -> bool:
        return var in self.facts.primal and may_be_rounded(var.type)

    def shadow(self, atom: Atom) -> Atom:
        if isinstance(atom, Var) and (atom in self.shadows or self.has_shadow(atom)):
            return self.shadows.setdefault(atom, Var(_wide(atom.type)))
        return atom if _is_pythons(atom.type) else Const(math.nan)

    def value(self, atom: Atom) -> Any:
        if isinstance(atom, Var) and atom not in self.values and atom in self.shadows.values():
            return literal(math.nan, dtype_of(atom.type))  # it has come from outside, or out of a list
        return super().value(atom)

    def shadowed(self, stmt: Any) -> Any:
        """A branch or a loop that passes on the shadows too."""
        pairs = zip(getattr(stmt, "params", stmt.results), stmt.results)
        places = [k for k, pair in enumerate(pairs) if any(map(self.has_shadow, pair))]
        for k in places:
            for var in (getattr(stmt, "params", stmt.results)[k], stmt.results[k]):
                self.shadows.setdefault(var, Var(_wide(var.type)))

        def extended(atoms: list[Any]) -> list[Any]:
            return [*atoms, *(self.shadow(atoms[k]) for k in places)]

        def passing(block: Block) -> Block:
            return Block(block.stmts, extended(block.outs))

        if not places:
            return stmt
        stmt = replace(stmt, results=extended(stmt.results))
        if isinstance(stmt, If):
            return replace(stmt, then=passing(stmt.then), orelse=passing(stmt.orelse))
        assert isinstance(stmt, Loop)
        return replace(
            stmt, params=extended(stmt.params), inits=extended(stmt.inits), body=passing(stmt.body)
        )

    def operation(self, op: Op) -> None:
        super().operation(op)
        if self.facts.has_twin and op.fn in (ops.bind, ops.append, ops.set_item):
            self.check_items(self.values[op.results[0]], getattr(op.args[-1], "items", op.args[-1:]))
        if op.generated or self.facts.primal.isdisjoint(op.results):
            return
        result, operands = op.results[-1], variables(operands_of(op))
        is_computed = op.effect is Effect.PURE and op.fn not in (min, max)
        if is_computed and has_two_precisions(result.type):
            raise Unsupported(TWO_PRECISIONS)
        if op.fn in COMPARISONS and any(has_two_precisions(var.type) for var in operands):
            for x in op.args:
                if getattr(x.type, "scalars", set()) & PYTHON_NUMBERS:
                    self.check_single(x)
        if op.fn in (operator.mod, operator.floordiv):
            for var in operands:
                self.check_whole(var)
        if self.has_shadow(result) and op.effect is not Effect.WRITE:
            self.follow(op, result)
        elif op.fn in COMPARISONS and all(_is_pythons(x.type) or x in self.shadows for x in op.args):
            if not self.shadows.keys().isdisjoint(op.args):
                self.compare_shadows(op, result)
        elif not is_single(result.type) and not (
            op.fn in COMPARISONS and any(is_single(x.type) for x in op.args)
        ):
            for var in operands:
                self.check_unrounded(var)

    def follow(self, op: Op, result: Var) -> None:
        """Gives a result its shadow, which may be off by no more than one operation's rounding."""
        b, shadow, value = self.b, self.shadow(result), self.value(result)
        assert isinstance(shadow, Var)
        if op.fn in ARITHMETIC:
            self.by_lowering(Op([shadow], op.fn, [*map(self.shadow, op.args)], generated=True))
            test = f"not (abs({{0}} - {{1}}) > {ROUNDING} * abs({{0}}))"
            b.ensure(b.let(BOOL, test, self.value(shadow), value), EXACT)
            return
        dtype = dtype_of(shadow.type)
        found = literal(math.nan, dtype)
        for x in (item for arg in op.args for item in getattr(arg, "items", [arg])):  # it is one of these
            if (_is_pythons(x.type) or x in self.shadows) and (
                op.fn is not operator.getitem or x is not op.args[1]
            ):
                exact = b.cast(b.load(self.value(self.shadow(x))), dtype)
                found = b.let(
                    dtype, "choose({} == {}, {}, {})", b.cast(exact, value.dtype), value, exact, found
                )
        self.bind(shadow, found)

    def compare_shadows(self, op: Op, result: Var) -> None:
        exact = [*map(self.shadow, op.args)]
        self.by_lowering(Op([outcome := Var(result.type)], op.fn, exact, generated=True))
        values = map(self.value, [*exact, outcome, result])
        self.b.ensure(self.b.let(BOOL, "({0} != {0}) | ({1} != {1}) | ({2} == {3})", *values), EXACT)

    def check_unrounded(self, var: Var) -> None:
        """It is about to be used in double precision."""
        if var in self.shadows:
            exact, kept = self.value(self.shadows[var]), self.value(var)
            self.b.ensure(self.b.let(BOOL, "({0} != {0}) | ({0} == {1})", exact, kept), EXACT)

    def check_leaving(self, var: Var) -> None:
        """It is about to leave the kernel, with the one type that it has here."""
        if has_two_precisions(var.type) and var in self.facts.primal:
            raise Unsupported(TWO_PRECISIONS)
        if var in self.shadows:
            self.b.ensure(self.b.let(BOOL, "{0} != {0}", self.value(self.shadows[var])), EXACT)

    def check_single(self, x: Atom) -> None:
        """If it is a Python number, single precision must hold it."""
        if _is_pythons(x.type) or x in self.shadows:
            b, exact = self.b, self.value(self.shadow(x))
            kept = b.cast(exact, np.dtype(np.complex64 if exact.dtype.kind == "c" else np.float32))
            b.ensure(b.let(BOOL, "({0} != {0}) | ({0} == {1})", exact, kept), EXACT)

    def check_items(self, stack: Any, items: Any) -> None:
        """A list has no room for shadows, and comes back with the one type that it has here."""
        if not isinstance(stack, Stack) or stack.family.is_tape or stack.dtype.type not in SINGLES:
            return
        for x in items:
            if stack.family in self.leaving and _is_pythons(x.type):
                raise Unsupported("a list holds Python's numbers, and some of single precision")
            self.check_single(x)

    def check_whole(self, var: Var) -> None:
        """An integer that may be a float is kept as one, which has only 53 bits."""
        typ = var.type
        if isinstance(typ, Number) and typ.shape == () and {np.dtype(int), FLOAT} <= typ.dtypes:
            self.b.ensure(self.b.let(BOOL, f"not (abs({{}}) >= {2.0**53})", self.value(var)), EXACT)

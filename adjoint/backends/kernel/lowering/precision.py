"""Variables whose precision differs from path to path, although a kernel keeps each in one dtype.

In `total = 0.1` and then `total += x[i]` for a float32 x, the total is kept as float32. Its *shadow* is the
Python number that it really is, or NaN once it has become NumPy's. The kernel gives up where the two would
lead to different results. Only that depends on a shadow, so a pullback needs none.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from adjoint.analysis.activity import joins, reachable
from adjoint.analysis.inference import COMPARISONS
from adjoint.backends.kernel.library.dtypes import dtype_of
from adjoint.backends.kernel.library.list_stacks import Stack
from adjoint.backends.kernel.loop_ir.nodes import Scalar, literal
from adjoint.backends.kernel.loop_ir.operations import FLOAT, Formula, Opcode, W, X, Y, Z
from adjoint.backends.kernel.lowering.calls import lower_call
from adjoint.backends.kernel.lowering.state import State
from adjoint.backends.kernel.unsupported import Unsupported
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
)
from adjoint.runtime import products

ARITHMETIC = (
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod),
    *(operator.pow, products.real_power, operator.neg, operator.pos, operator.abs, abs),
)
ROUNDING = 4 * float(np.finfo(np.float32).eps)
TWO_PRECISIONS = "a value has single precision at one time, and double at another"
UNROUNDED = X.ne(X) | X.eq(Y)
"""Of a shadow and the number that is kept for it."""
Region = TypeVar("Region", If, Loop)


def _wide(typ: Type) -> Number:
    return Number(frozenset({complex if isinstance(typ, Number) and typ.category == "c" else float}))


def _ensure(s: State, test: Formula, *args: Scalar) -> None:
    s.b.ensure(test, *args, check=Opcode.CHECK_PRECISION)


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


def uses_derivatives(function: Function) -> bool:
    """Whether the user's own operations compute with a derivative that was taken inside f."""
    readers: dict[Var, list[Var]] = defaultdict(list)
    for stmt in walk(function.body):
        for source in variables(operands_of(stmt)) if isinstance(stmt, Op) else ():
            readers[source] += stmt.results
        for passed, target in joins(stmt):
            for source in variables([passed]):
                readers[source].append(target)
    derived = reachable([var for var in readers if var.is_derivative], readers)
    own = (op for op in walk(function.body) if isinstance(op, Op) and not op.generated)
    return any(not derived.isdisjoint(variables(operands_of(op))) for op in own)


def check_carried_precision(loop: Loop) -> None:
    """A Python number that may become a narrower one is kept narrow, so must not be computed in every iteration."""
    sources: dict[Var, list[Var]] = defaultdict(list)
    for stmt in walk(loop.body):
        for source, target in joins(stmt):
            sources[target] += variables([source])
    carried = reachable(variables(loop.body.outs), sources)
    for op in walk(loop.body):
        for var in carried.intersection(op.results) if isinstance(op, Op) else ():
            if isinstance(typ := var.type, Number) and (wide := typ.scalars & (PYTHON_NUMBERS - {bool})):
                if dtype_of(typ) != np.result_type(*wide, dtype_of(typ)):
                    raise Unsupported(f"`{var.name or 'a value'}` may be a Python number or a narrower one")


def shadow_of(s: State, atom: Atom) -> Atom:
    if isinstance(atom, Var) and (atom in s.shadows or s.facts.has_shadow(atom)):
        return s.shadows.setdefault(atom, Var(_wide(atom.type)))
    return atom if _is_pythons(atom.type) else Const(math.nan)


def shadowed(s: State, stmt: Region) -> Region:
    """A branch or a loop that passes on the shadows too."""
    params = stmt.params if isinstance(stmt, Loop) else stmt.results
    places: list[int] = [
        k for k, pair in enumerate(zip(params, stmt.results)) if any(map(s.facts.has_shadow, pair))
    ]
    if not places:
        return stmt

    def with_own(found: list[Var]) -> list[Var]:
        return [*found, *(s.shadows.setdefault(found[k], Var(_wide(found[k].type))) for k in places)]

    def extended(atoms: list[Atom]) -> list[Atom]:
        return [*atoms, *(shadow_of(s, atoms[k]) for k in places)]

    def passing(block: Block) -> Block:
        return Block(block.stmts, extended(block.outs))

    params, results = with_own(params), with_own(stmt.results)
    if isinstance(stmt, If):
        return replace(stmt, results=results, then=passing(stmt.then), orelse=passing(stmt.orelse))
    return replace(stmt, results=results, params=params, inits=extended(stmt.inits), body=passing(stmt.body))


def check_operation(s: State, op: Op) -> None:
    """It has just been lowered."""
    if s.facts.has_fallback and op.fn in (ops.bind, ops.append, ops.set_item):
        check_items(s, s.values[op.results[0]], getattr(op.args[-1], "items", op.args[-1:]))
    if op.generated or s.facts.primal.isdisjoint(op.results):
        return
    result, operands = op.results[-1], variables(operands_of(op))
    is_computed = op.effect is Effect.PURE and op.fn not in (min, max)
    if is_computed and has_two_precisions(result.type):
        raise Unsupported(TWO_PRECISIONS)
    if op.fn in COMPARISONS and any(has_two_precisions(var.type) for var in operands):
        for x in op.args:
            if getattr(x.type, "scalars", set()) & PYTHON_NUMBERS:
                check_single(s, x)
    if op.fn in (operator.mod, operator.floordiv):
        for var in operands:
            check_whole(s, var)
    if s.facts.has_shadow(result) and op.effect is not Effect.WRITE:
        follow(s, op, result)
    elif op.fn in COMPARISONS and all(_is_pythons(x.type) or x in s.shadows for x in op.args):
        if not s.shadows.keys().isdisjoint(op.args):
            compare_shadows(s, op, result)
    elif not is_single(result.type) and not (
        op.fn in COMPARISONS and any(is_single(x.type) for x in op.args)
    ):
        for var in operands:
            check_unrounded(s, var)


def follow(s: State, op: Op, result: Var) -> None:
    """Gives a result its shadow, which may be off by no more than one operation's rounding."""
    b, shadow, value = s.b, shadow_of(s, result), s.scalar(result)
    assert isinstance(shadow, Var)
    if op.fn in ARITHMETIC:
        lower_call(s, Op([shadow], op.fn, [shadow_of(s, x) for x in op.args], generated=True))
        _ensure(s, ~(abs(X - Y) > ROUNDING * abs(X)), s.scalar(shadow), value)
        return
    dtype = dtype_of(shadow.type)
    found = literal(math.nan, dtype)
    for x in (item for arg in op.args for item in getattr(arg, "items", [arg])):  # it is one of these
        if (_is_pythons(x.type) or x in s.shadows) and (op.fn is not operator.getitem or x is not op.args[1]):
            exact = b.cast(s.scalar(shadow_of(s, x)), dtype)
            found = b.let(
                dtype, Opcode.SELECT(X.eq(Y), Z, W), b.cast(exact, value.dtype), value, exact, found
            )
    s.bind(shadow, found)


def compare_shadows(s: State, op: Op, result: Var) -> None:
    exact = [shadow_of(s, x) for x in op.args]
    lower_call(s, Op([outcome := Var(result.type)], op.fn, exact, generated=True))
    _ensure(s, X.ne(X) | Y.ne(Y) | Z.eq(W), *map(s.scalar, [*exact, outcome, result]))


def check_unrounded(s: State, var: Var) -> None:
    """It is about to be used in double precision."""
    if var in s.shadows:
        _ensure(s, UNROUNDED, s.scalar(s.shadows[var]), s.scalar(var))


def check_leaving(s: State, var: Var) -> None:
    """It is about to leave the kernel, with the one type that it has here."""
    if has_two_precisions(var.type) and var in s.facts.primal:
        raise Unsupported(TWO_PRECISIONS)
    if var in s.shadows:
        _ensure(s, X.ne(X), s.scalar(s.shadows[var]))


def check_single(s: State, x: Atom) -> None:
    """If it is a Python number, single precision must hold it."""
    if _is_pythons(x.type) or x in s.shadows:
        b, exact = s.b, s.scalar(shadow_of(s, x))
        kept = b.cast(exact, np.dtype(np.complex64 if exact.dtype.kind == "c" else np.float32))
        _ensure(s, UNROUNDED, exact, kept)


def check_items(s: State, stack: object, items: Sequence[Atom]) -> None:
    """A list has no room for shadows, and comes back with the one type that it has here."""
    if not isinstance(stack, Stack) or stack.group.is_tape or stack.dtype.type not in SINGLES:
        return
    for x in items:
        if stack.group in s.leaving and _is_pythons(x.type):
            raise Unsupported("a list holds Python's numbers, and some of single precision")
        check_single(s, x)


def check_whole(s: State, var: Var) -> None:
    """An integer that may be a float is kept as one, which has only 53 bits."""
    typ = var.type
    if isinstance(typ, Number) and typ.shape == () and {np.dtype(int), FLOAT} <= typ.dtypes:
        _ensure(s, ~(abs(X) >= 2.0**53), s.scalar(var))

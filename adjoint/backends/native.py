"""The Numba back end: the largest loop nests that can be typed become kernels, under a Python driver."""

from __future__ import annotations

import operator
from collections import defaultdict
from typing import Any

import numpy as np

from adjoint.analysis.activity import joins, reachable
from adjoint.analysis.aliasing import Aliasing, has_memory
from adjoint.backends.typable import PRODUCTS, has_native_kind, may_overflow, obstacle
from adjoint.ir import ops
from adjoint.ir.kinds import INT, PYTHON_NUMBERS, Kind, Number, Seq, Shape
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    definitions,
    free_variables,
    is_static,
    operands_of,
    pack,
    static_value,
    variables,
    walk,
)
from adjoint.runtime import arrays, products, tapes
from adjoint.specialize.builder import Builder


def outline(functions: list[Function]) -> tuple[list[Function], list[str]]:
    """Cuts kernels out of the functions. Also says why each remaining loop stays in Python."""
    from adjoint.backends import jit

    families = _flat_tapes(functions)
    flat = {var for family in families for var in family}
    kernels: list[Function] = []
    remarks: dict[str, None] = {}

    def visit(function: Function, block: Block) -> None:
        stmts: list[Stmt] = []
        traps_errors = False
        for stmt in block.stmts:
            if isinstance(stmt, Op) and stmt.fn is np.errstate:
                traps_errors |= any(getattr(arg, "value", None) == "raise" for arg in operands_of(stmt))
            if isinstance(stmt, Loop):
                reason = "floating-point errors are trapped" if traps_errors else obstacle(stmt, flat)
                if reason is None:
                    name = f"{function.name}_loop" + (f"_{stmt.where.line}" if stmt.where else "")
                    kernels.append(kernel := Function(name, [], Block(), function.commented, jit.kernel))
                    stmts += _cut_out(stmt, kernel)
                    continue
                remarks[
                    f"The loop at line {stmt.where.line if stmt.where else '?'} stays in Python: {reason}."
                ] = None
            for inner in blocks_of(stmt):
                visit(function, inner)
            stmts.append(stmt)
        block.stmts = stmts

    for function in functions:
        visit(function, function.body)
    in_kernels = {var for kernel in kernels for var in definitions(kernel.body)}
    flattened = {var for family in families if not family.isdisjoint(in_kernels) for var in family}
    for function in [*functions, *kernels]:
        _flatten_tapes(function.body, flattened)
    return kernels, list(remarks)


def _cut_out(loop: Loop, kernel: Function) -> list[Stmt]:
    """The kernel keeps the loop's variables, so a value has one name on both sides of the call."""
    kernel.params, results = free_variables(Block([loop])), loop.results
    loop.results = [Var(var.kind, var.name) for var in results]
    kernel.body = Block([loop], [pack(*loop.results) if len(results) != 1 else loop.results[0]])
    _respell(kernel)
    returned, after = [], []
    for var in results:  # Numba returns Python's scalars, which raise where NumPy's give infinity
        kind = var.kind
        if (
            isinstance(kind, Number)
            and not kind.array
            and kind.types - PYTHON_NUMBERS
            and kind.category in "fc"
        ):
            returned.append(plain := Var(kind, var.name))
            after.append(Op([var], np.result_type(*kind.dtypes).type, [plain], where=None, derived=True))
        else:
            returned.append(var)
    return [Op(returned, kernel, list(kernel.params), {}, Effect.OPAQUE, loop.where, True), *after]


def _respell(kernel: Function) -> None:
    aliasing = Aliasing(kernel, set(), set())

    def visit(block: Block) -> None:
        stmts: list[Stmt] = []
        for stmt in block.stmts:
            for inner in blocks_of(stmt):
                visit(inner)
            if isinstance(stmt, Loop) and stmt.backwards:
                stmts += _count_down(stmt)
            elif isinstance(stmt, Op) and stmt.fn is arrays.cast:
                is_narrowed = getattr(stmt.args[0].kind, "category", "") == "c"
                one = Const(static_value(stmt.args[1])(1).item())
                stmt.fn, stmt.args = (
                    (np.real, stmt.args[:1]) if is_narrowed else (operator.mul, [stmt.args[0], one])
                )
            elif isinstance(stmt, Op) and stmt.fn in PRODUCTS:
                stmt.fn, stmt.args = (
                    products.small_product,
                    [*stmt.args, Const(stmt.fn is products.matrix_times)],
                )
            elif (
                isinstance(stmt, Op) and stmt.effect is Effect.WRITE and isinstance(stmt.args[0].kind, Number)
            ):
                value = stmt.args[-1]
                if has_memory(value) and value in reachable(variables(stmt.args[:1]), aliasing.borrowers):
                    stmt.args[-1] = copy = Var(value.kind)  # NumPy allows the two sides to overlap
                    stmts.append(Op([copy], arrays.snapshot, [value], where=stmt.where, derived=True))
            stmts.append(stmt)
        block.stmts = stmts

    visit(kernel.body)


def _count_down(loop: Loop) -> list[Stmt]:
    """Numba has no `reversed`."""
    assert isinstance(loop.over, Pack)
    builder, bounds = Builder(), loop.over.items
    start, stop, step = (Const(0), *bounds, Const(1)) if len(bounds) == 1 else (*bounds, Const(1))[:3]

    def integer(function: Any, *args: Atom) -> Atom:
        if all(map(is_static, args)):
            return Const(function(*map(static_value, args)))
        return builder.emit(function, list(args), INT, derived=True)

    if len(bounds) == 3:
        stop = integer(operator.add, start, integer(operator.mul, integer(len, loop.over), step))
    back = integer(operator.neg, step)
    loop.over = Pack(range, (integer(operator.sub, stop, step), integer(operator.sub, start, step), back))
    loop.backwards = False
    return builder.stmts


# Tapes


def _fits_a_flat_tape(kind: Kind) -> bool:
    is_array = isinstance(kind, Number) and kind.array
    return has_native_kind(kind) and not (is_array and kind.category != "f")  # type: ignore[union-attr]


def _flat_tapes(functions: list[Function]) -> list[set[Var]]:
    """The tapes that are only pushed to and popped from, each as the set of its variables."""
    links: dict[Var, list[Var]] = defaultdict(list)
    starts, spoilt = [], set()
    has_long_integers = any(may_overflow(function.body) for function in functions)
    for stmt in (stmt for function in functions for stmt in walk(function.body)):
        pairs: Any = joins(stmt)
        if isinstance(stmt, Op) and stmt.fn in (ops.append, ops.pop):
            pairs = [(stmt.args[0], stmt.results[0])]
            kind = (stmt.args if stmt.fn is ops.append else stmt.results)[1].kind
            if not _fits_a_flat_tape(kind) or (has_long_integers and int in getattr(kind, "types", ())):
                spoilt.add(stmt.results[0])
        elif isinstance(stmt, Op) and stmt.fn is ops.bind and getattr(stmt.results[0].kind, "is_tape", False):
            starts.append(stmt.results[0])
        elif isinstance(stmt, Op):
            spoilt.update(variables(operands_of(stmt)))
            spoilt.update(stmt.results if stmt.fn is not ops.project else ())
        for a, b in pairs:
            if isinstance(b.kind, Seq):
                links[a].append(b)
                links[b].append(a)
    families = [reachable([start], links) for start in starts]
    return [family for family in families if family.isdisjoint(spoilt)]


def _tape_functions(kind: Kind) -> tuple[Any, Any, list[Any]]:
    """How to push a value of this kind, how to pop it, and the further arguments for that."""
    if isinstance(kind, Shape):
        return tapes.push_shape, tapes.pop_shape, [Const((0,) * len(kind.dims or ()))]
    assert isinstance(kind, Number)
    if kind.array:
        return tapes.push_array, tapes.pop_array, [Const((0,) * (kind.rank or 0))]
    return (
        (tapes.push_complex, tapes.pop_complex, []) if kind.category == "c" else (tapes.push, tapes.pop, [])
    )


def _flatten_tapes(block: Block, flattened: set[Var]) -> None:
    stmts: list[Stmt] = []
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            _flatten_tapes(inner, flattened)
        stmts.append(stmt)
        if not isinstance(stmt, Op) or not stmt.results or stmt.results[0] not in flattened:
            continue
        if stmt.fn is ops.bind:
            stmt.fn, stmt.args, stmt.effect = tapes.new_tape, [], Effect.OPAQUE
        elif stmt.fn is ops.append:
            stmt.fn, stmt.effect = _tape_functions(stmt.args[1].kind)[0], Effect.OPAQUE
        elif stmt.fn is ops.pop:
            (tape,), (rest, value) = stmt.args, stmt.results
            _, stmt.fn, extra = _tape_functions(value.kind)
            stmt.args, stmt.results, stmt.effect = [tape, *extra], [value], Effect.OPAQUE
            if (convert := {"b": bool, "i": int}.get(getattr(value.kind, "category", ""))) is not None:
                stmt.results = [stored := Var(value.kind, value.name)]
                stmts.append(Op([value], convert, [stored], derived=True))
            stmts.append(Op([rest], ops.bind, [tape], derived=True))
    block.stmts = stmts

"""The longer routines that kernels call: linear algebra, searching and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from adjoint.backends.numba.intrinsics.checks import I8, I32, I64, Typed, Values, fail_if
from adjoint.backends.numba.intrinsics.memory import larger, load_at

BLAS_LETTERS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}


def _routine(
    function: Callable[..., object], returns: types.Type, count: int
) -> tuple[list[types.Type], Callable[..., ir.Value]]:
    """Its `count` pointers lose their tags, so that it is compiled once for all of them."""
    rest = [types.int64] * (function.__code__.co_argcount - count)
    signature = returns(*[types.CPointer(types.float64)] * count, *rest)
    return rest, lambda context, builder, _, args: context.compile_internal(
        builder, function, signature, args
    )


def _eliminate(a: np.ndarray, x: np.ndarray, n: int, m: int) -> float:
    sign = 1.0
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            if abs(a[i * n + k]) > abs(a[best * n + k]):
                best = i
        if a[best * n + k] == 0:
            return 0.0
        if best != k:
            sign = -sign
            for j in range(k, n):
                a[k * n + j], a[best * n + j] = a[best * n + j], a[k * n + j]
            for j in range(m):
                x[k * m + j], x[best * m + j] = x[best * m + j], x[k * m + j]
        for i in range(k + 1, n):
            factor = a[i * n + k] / a[k * n + k]
            for j in range(k + 1, n):
                a[i * n + j] -= factor * a[k * n + j]
            for j in range(m):
                x[i * m + j] -= factor * x[k * m + j]
    for k in range(n - 1, -1, -1):
        for j in range(m):
            for i in range(k + 1, n):
                x[k * m + j] -= a[k * n + i] * x[i * m + j]
            x[k * m + j] /= a[k * n + k]
    return sign


def _factorise(a: np.ndarray, n: int) -> bool:
    for j in range(n):
        for i in range(j, n):
            rest = a[i * n + j]
            for k in range(j):
                rest -= a[i * n + k] * a[j * n + k]
            if i == j and not rest > 0:
                return False
            a[j * n + i] = 0.0
            a[i * n + j] = math.sqrt(rest) if i == j else rest / a[j * n + j]
    return True


@intrinsic
def eliminate(typing: Context, a: types.Type, x: types.Type, n: types.Type, m: types.Type) -> Typed:
    """Overwrites the m columns of `x` with the solutions, and the diagonal of `a` with the pivots."""
    rest, write = _routine(_eliminate, types.float64, 2)
    return types.float64(a, x, *rest), write


@intrinsic
def factorise(typing: Context, a: types.Type, n: types.Type) -> Typed:
    """Overwrites a matrix with its Cholesky factor. Says whether it has one."""
    rest, write = _routine(_factorise, types.boolean, 1)
    return types.boolean(a, *rest), write


@intrinsic
def gemm(
    typing: Context,
    a: types.Type,
    turns_a: types.Type,
    b: types.Type,
    turns_b: types.Type,
    c: types.Type,
    m: types.Type,
    k: types.Type,
    n: types.Type,
) -> Typed:
    """`c = a @ b`. BLAS takes columns for rows, so it is asked for the product of the transposes."""

    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        left, turns_left, right, turns_right, result, rows, inner, columns = args
        one, zero = (
            cgutils.alloca_once_value(
                builder, context.get_constant(c.dtype, c.dtype.cast_python_value(value))
            )
            for value in (1, 0)
        )
        flags = [builder.select(turns, I8(ord("t")), I8(ord("n"))) for turns in (turns_right, turns_left)]
        steps = builder.select(turns_right, inner, columns), builder.select(turns_left, rows, inner), columns
        ldb, lda, ldc = (larger(builder, step, I64(1)) for step in steps)
        letter = I8(ord(BLAS_LETTERS[c.dtype.name]))
        passed = [letter, *flags, columns, rows, inner, one, right, ldb, left, lda, zero, result, ldc]
        passed = [
            builder.bitcast(x, I8.as_pointer()) if isinstance(x.type, ir.PointerType) else x for x in passed
        ]
        typ = ir.FunctionType(I32, [x.type for x in passed])
        status = builder.call(cgutils.get_or_insert_function(builder.module, typ, "numba_xxgemm"), passed)
        fail_if(context, builder, cgutils.is_not_null(builder, status), ValueError, "SciPy's BLAS is missing")

    return types.none(a, types.boolean, b, types.boolean, c, *[types.int64] * 3), write


@intrinsic
def search(
    typing: Context, table: types.Type, length: types.Type, value: types.Type, is_right: types.Type
) -> Typed:
    """A bisection with no branch, which the processor would guess wrong half of the time. NaN sorts last."""

    def write(context: BaseContext, b: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        start, count, key, on_right = args
        low, left = (cgutils.alloca_once_value(b, x) for x in (I64(0), count))
        test, body, end = (b.append_basic_block() for _ in range(3))
        b.branch(test)
        with b.goto_block(test):
            b.cbranch(b.icmp_signed(">", n := b.load(left), I64(0)), body, end)
        with b.goto_block(body):
            before, half = b.load(low), b.lshr(b.add(n, I64(1)), I64(1))
            item = load_at(context, b, table, start, b.sub(b.add(before, half), I64(1)))
            x, y = b.select(on_right, key, item), b.select(on_right, item, key)
            if isinstance(table.dtype, types.Float):
                is_less = b.and_(b.fcmp_unordered("<", x, y), b.fcmp_ordered("==", x, x))
            else:
                is_less = b.icmp_signed("<", x, y)
            mask = b.sext(b.xor(is_less, on_right), I64)
            mask = b.asm(
                ir.FunctionType(I64, [I64]), "", "=r,0", [mask], False
            )  # or LLVM makes a branch of it
            b.store(b.add(before, b.and_(half, mask)), low)
            b.store(b.lshr(n, I64(1)), left)
            b.branch(test)
        b.position_at_end(end)
        return b.load(low)

    return types.int64(table, types.int64, table.dtype, types.boolean), write


def _sort_rows(keys: np.ndarray, order: np.ndarray, spare: np.ndarray, size: int, n: int) -> bool:
    has_ties = False
    for row in range(0, size, max(n, 1)):
        for i in range(n):
            order[row + i] = i
        width = 1
        while width < n:
            for i in range(n):
                spare[i] = order[row + i]
            for low in range(0, n, 2 * width):
                middle, high = min(low + width, n), min(low + 2 * width, n)
                i, j = low, middle
                for k in range(low, high):
                    is_right = i == middle
                    if i < middle and j < high:
                        x, y = keys[row + spare[i]], keys[row + spare[j]]
                        is_right = (y < x) | ((x != x) & (y == y))  # NaN sorts last
                        has_ties |= (x == y) | ((x != x) & (y != y))
                    order[row + k] = spare[j if is_right else i]
                    i, j = i + (not is_right), j + is_right
            width *= 2
    return has_ties


@intrinsic
def sort_rows(
    typing: Context, keys: types.Type, order: types.Type, spare: types.Type, size: types.Type, n: types.Type
) -> Typed:
    """Fills `order` with the stable order of each `n` keys, by merging. Says whether any two are tied."""
    indices, rest = types.CPointer(types.int64), (types.int64, types.int64)
    plain = types.boolean(types.CPointer(keys.dtype), indices, indices, *rest)
    return types.boolean(
        keys, order, spare, *rest
    ), lambda context, builder, _, args: context.compile_internal(builder, _sort_rows, plain, args)

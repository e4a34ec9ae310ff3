"""Linear algebra inside loops: products of matrices by BLAS, and small systems by elimination."""

from __future__ import annotations

import functools
import importlib.util

import numpy as np

from adjoint.backends.kernel.library.contractions import matmul
from adjoint.backends.kernel.library.reductions import fold, total
from adjoint.backends.kernel.library.shapes import diagonal, permuted
from adjoint.backends.kernel.library.table import LOWERINGS, Call, lowers
from adjoint.backends.kernel.loop_ir.nodes import Array, Numeric, Scalar, literal
from adjoint.backends.kernel.loop_ir.operations import BOOL, FLOAT, Formula, Opcode, X, Y
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.polynomials import ONE, ZERO, product
from adjoint.runtime import products

LARGEST_SYSTEM, LARGEST_PRODUCT, LARGEST_INLINE = 96, 64**3, 8**3
"""Beyond the first two, LAPACK and BLAS make up for a return to Python."""
FUNCTIONS = (np.linalg.solve, np.linalg.inv, np.linalg.det, np.linalg.slogdet, np.linalg.cholesky)


@functools.cache
def has_blas() -> bool:
    """Numba calls SciPy's."""
    return importlib.util.find_spec("scipy") is not None


@lowers(*(function for function, lowering in LOWERINGS.items() if lowering is matmul))
def _product(call: Call, left: object, right: object) -> Numeric:
    b, left, right = call.b, call.array(left), call.array(right)
    if len(left.dims) < 2 or len(right.dims) < 2:
        return matmul(call, left, right)
    (m, k), n, is_exact = left.dims[-2:], right.dims[-1], call.op.fn is products.matrix_times
    work = (m * k * n).constant
    if 1 in (m, k, n) or (work is not None and work <= LARGEST_INLINE) or (is_exact and not b.guesses):
        return matmul(call, left, right)
    if len(left.dims) == 2 < len(right.dims):  # transposed, the stack is on the left
        return b.copy_array(_turned(call.array(_product(call, _turned(right), _turned(left)))))
    if len(right.dims) > 2 or call.dtype.kind not in "fc" or not has_blas():
        b.require(-(m * k * n) + LARGEST_PRODUCT, Opcode.CHECK_SMALL)
        return matmul(call, left, right)
    operands: list[Scalar] = []
    b.same(k, right.dims[0])
    for x in (left, right):  # a stack on the left is one tall matrix
        is_turned = len(x.dims) == 2 and x.dtype == call.dtype and not b.is_packed(x)
        is_turned = is_turned and b.is_packed(permuted(x, (1, 0)))
        operands += [b.address(x if is_turned else b.contiguous(x, call.dtype)), literal(is_turned, BOOL)]
    result = b.empty((*left.dims[:-1], n), call.dtype)
    b.perform(Opcode.GEMM, *operands, result.pointer, product(left.dims[:-1]), k, n)
    if is_exact:  # zero times NaN must be zero, which only loops can see to
        axes, wide = range(len(result.dims)), np.result_type(call.dtype, FLOAT)
        check = total(b, result.dims, axes, wide, lambda index: b.load(result, index))
        b.ensure(X.eq(X), b.load(check), check=Opcode.CHECK_GUESS)
    return result


def _turned(x: Array) -> Array:
    return permuted(x, [*range(len(x.dims) - 2), -1, -2])


def _square(call: Call, a: object) -> Array:
    """A copy to factorise."""
    b, a = call.b, call.array(a)
    if len(a.dims) != 2 or np.result_type(a.dtype, FLOAT) != FLOAT:
        raise Unsupported(f"`{call.op.fn.__name__}` is compiled only for one real matrix")
    b.require(-b.same(*a.dims) + LARGEST_SYSTEM, Opcode.CHECK_SMALL)
    return b.settled(b.copy_array(a, FLOAT))


@lowers(np.linalg.solve)
def _solve(call: Call, a: object, right: object) -> Array:
    b, a, right = call.b, _square(call, a), call.array(right)
    if len(right.dims) not in (1, 2) or right.dtype.kind == "c":
        raise Unsupported("`solve` is compiled only for one real system")
    b.same(a.dims[0], right.dims[0])
    x = b.copy_array(right, FLOAT)
    b.ensure(X.ne(0), b.emit(FLOAT, Opcode.ELIMINATE, a.pointer, x.pointer, a.dims[0], (*x.dims, ONE)[1]))
    return x if call.dtype == FLOAT else b.copy_array(x, call.dtype)


@lowers(np.linalg.inv)
def _inv(call: Call, a: object) -> Array:
    b, n = call.b, (*call.array(a).dims, ONE)[0]
    return _solve(call, a, b.build((n, n), FLOAT, lambda index: b.let(BOOL, Opcode.EQUAL, *index)))


@lowers(np.linalg.det, np.linalg.slogdet)
def _determinant(call: Call, a: object) -> Numeric | tuple[Numeric, Numeric]:
    b, a = call.b, _square(call, a)
    sign, pivots = b.emit(FLOAT, Opcode.ELIMINATE, a.pointer, a.pointer, a.dims[0], ZERO), diagonal(call, a)

    def over_pivots(start: Scalar, step: Formula) -> Numeric:
        return fold(b, pivots.dims, [0], FLOAT, lambda index: b.load(pivots, index), start, step)

    if call.op.fn is np.linalg.det:
        return over_pivots(sign, X * Y)
    return over_pivots(sign, X * Opcode.SIGN(Y)), over_pivots(literal(0, FLOAT), X + Opcode.LOG(abs(Y)))


@lowers(np.linalg.cholesky)
def _cholesky(call: Call, a: object) -> Array:
    b, a = call.b, _square(call, a)
    b.check(b.emit(BOOL, Opcode.FACTORISE, a.pointer, a.dims[0]))
    return a if call.dtype == FLOAT else b.copy_array(a, call.dtype)

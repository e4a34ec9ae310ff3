"""Convolutions, triangular systems, comparisons with a tolerance, and functions of numbers."""

import math
from typing import Any

import numpy as np

from adjoint.analysis.raising import DIVISIONS
from adjoint.backends.kernel.definitions.table import defines
from adjoint.ops.numpy import linalg
from adjoint.runtime import lanes, sequences, special
from adjoint.runtime.products import times
from adjoint.specialize.prelude.declining import decline

SMALLEST_SINGLE, SMALLEST_DOUBLE = float(np.finfo(np.float32).tiny), float(np.finfo(float).tiny)


def convolution(a: Any, v: Any, mode: Any, product: Any) -> Any:
    """Adds up shifted multiples of the longer operand, since that inner loop can be vectorised."""
    dtype = np.result_type(np.asarray(a), np.asarray(v))
    a, v = np.atleast_1d(np.asarray(a, dtype)), np.atleast_1d(np.asarray(v, dtype))
    if mode not in ("full", "same", "valid"):
        decline("the mode is abbreviated")
    longer, shorter = (a, v) if len(a) >= len(v) else (v, a)
    n, m = len(longer), len(shorter)
    if m == 0:
        raise ValueError
    start = 0 if mode == "full" else (m - 1) // 2 if mode == "same" else m - 1
    count = n + m - 1 if mode == "full" else n if mode == "same" else n - m + 1
    result = np.zeros(count, dtype)
    for j in range(m):
        factor, shift = shorter[j], start - j
        low, high = max(-shift, 0), min(count, n - shift)
        result[low:high] += product(factor, longer[low + shift : high + shift])
    return result


@defines(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    return convolution(a, v, mode, np.multiply)


@defines(sequences.convolve_times)
def convolve_times(a: Any, v: Any, mode: Any = "full") -> Any:
    return convolution(a, v, mode, times)


# Matrices


@defines(linalg.cofactors)
def cofactors(a: Any) -> Any:
    """A singular matrix is left to the rule, which takes its singular values."""
    det = np.linalg.det(a)
    if abs(det) < (SMALLEST_SINGLE if a.dtype == np.float32 else SMALLEST_DOUBLE):
        raise ValueError
    return det * np.transpose(np.linalg.inv(a))


@defines(np.asarray_chkfinite)
def finite(a: Any) -> Any:
    a = np.asarray(a)
    if not np.all(np.isfinite(a)):
        raise ValueError
    return a


def checked(a: Any, check_finite: Any) -> Any:
    return finite(a) if check_finite else np.asarray(a)


def inv(a: Any, *, check_finite: Any = True) -> Any:
    return np.linalg.inv(checked(a, check_finite))


def det(a: Any, *, check_finite: Any = True) -> Any:
    return np.linalg.det(np.asarray(checked(a, check_finite), float))


def cholesky(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    a = checked(a, check_finite)
    return np.linalg.cholesky(a) if lower else np.transpose(np.linalg.cholesky(np.transpose(a)))


def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    *,
    check_finite: Any = True,
) -> Any:
    a, b = checked(a, check_finite), checked(b, check_finite)
    if a.ndim != 2 or b.ndim not in (1, 2) or np.iscomplexobj(a) or trans not in (0, 1, 2, "N", "T", "C"):
        decline("only one real matrix is taken")
    n, is_turned = len(a), trans not in (0, "N")
    if a.shape[1] != n or len(b) != n:
        raise ValueError
    a, x = np.transpose(a) if is_turned else a, np.array(b, np.result_type(a, b, 1.0))
    if bool(lower) == is_turned:  # reversing both axes makes an upper triangle a lower one
        return substituted(a[::-1, ::-1], x[::-1].copy(), unit_diagonal)[::-1]
    return substituted(a, x, unit_diagonal)


def substituted(a: Any, x: Any, unit_diagonal: Any) -> Any:
    for i in range(len(a)):
        if not unit_diagonal and a[i, i] == 0:
            raise ValueError
        rest = x[i] - a[i, :i] @ x[:i]
        x[i] = rest if unit_diagonal else rest / a[i, i]
    return x


def is_singular(factor: Any) -> Any:
    """Of a covariance. One whose condition may be near SciPy's limit is left to the rule."""
    if np.sum(factor**2) * np.sum(substituted(factor, np.eye(len(factor)), False) ** 2) > 1e9:
        raise ValueError
    return False


SCIPY_LINALG = (inv, det, cholesky, solve_triangular)
"""They are added to the table once the user has imported it."""


# Comparisons


@defines(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    b = np.multiply(b, 1.0) if np.ndim(b) else b * 1.0
    return (np.abs(np.subtract(a, b)) <= atol + rtol * abs(b)) & np.isfinite(b) | np.equal(a, b)


@defines(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return bool(np.all(isclose(a, b, rtol, atol)))


@defines(math.isclose)
def is_close_number(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError
    a, b = float(a), float(b)
    is_near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return a == b or (math.isfinite(a) and math.isfinite(b) and is_near)


@defines(np.array_equal)
def array_equal(a1: Any, a2: Any) -> Any:
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.equal(a1, a2)))


# Numbers


@defines(np.arange)
def arange(first: Any, second: Any = None, step: Any = 1) -> Any:
    """Of floats. NumPy repeats the difference between the first two, which need not be the step."""
    start, stop = (0, first) if second is None else (first, second)
    if any([np.result_type(x, 1.0) != np.float64 for x in (start, stop, step)]):
        decline("the length is computed in single precision")
    ratio = (stop - start) / step
    if ratio == 0 and stop != start:
        raise ValueError
    return start + np.arange(math.ceil(ratio)) * float((start + step) - start)


@defines(np.heaviside)
def heaviside(x1: Any, x2: Any) -> Any:
    return np.where(x1 == 0, x2, np.maximum(np.sign(x1 * 1.0), 0))


@defines(math.log)
def log(x: Any, base: Any) -> Any:
    return math.log(x) / math.log(base)


@defines(math.factorial)
def factorial(n: Any) -> Any:
    if n < 0:
        raise ValueError
    result = 1
    for k in range(n):
        result *= k + 1
    return result


@defines(math.comb)
def comb(n: Any, k: Any) -> Any:
    if n < 0 or k < 0:
        raise ValueError
    result = int(k <= n)
    for i in range(min(k, n - k)):
        result = result * (int(n) - i) // (i + 1)
    return result


@defines(special.frozen)
def frozen(x: Any) -> Any:
    return x


@defines(special.polygamma)
def digamma(x: Any, n: Any) -> Any:
    """The derivative of `math.lgamma`, as `special.polygamma` computes it."""
    if n != 0:
        decline("only the first derivative is taken")
    x, total = float(x), 0.0
    if x <= 0 and x == np.rint(x):  # a pole
        raise ValueError
    if x < 0:
        x, total = 1 - x, -math.pi / math.tan(math.pi * (x - float(np.rint(x))))
    while x < 12:
        total -= 1 / x
        x += 1
    t = 1 / (x * x)
    tail = 1 / 240 - t * (1 / 132 - t * (691 / 32760 - t / 12))
    return total + math.log(x) - 0.5 / x - t * (1 / 12 - t * (1 / 120 - t * (1 / 252 - t * tail)))


@defines(lanes.check_like_python)
def check_like_python(function: Any, is_numpys: Any, result: Any, *operands: Any) -> Any:
    """Python raises rather than make a NaN of numbers, or an infinity of finite ones."""
    if function in DIVISIONS:
        is_fine = operands[1] != 0
    else:
        is_fine = np.isfinite(result)
        for x in operands:
            is_fine = is_fine | np.isnan(x) | (np.isinf(x) & (result == result))
    if not np.all(is_fine | is_numpys):
        raise ValueError
    return ()

"""scipy.linalg's linear systems and their factorisations.

No formula checks for NaN.
"""

import inspect
from typing import Any

import numpy as np
from scipy import linalg

from adjoint.errors import refuse
from adjoint.ops.expansions import SeriesRule
from adjoint.ops.numpy.creation import finite
from adjoint.ops.numpy.decompositions import flipped, half, hermitian, hermitian_transpose
from adjoint.ops.numpy.linalg import (
    apply_like,
    is_stack_of_vectors,
    on_diagonal,
    outer_like,
    summed_to,
)
from adjoint.ops.numpy.products import adjoint_of, swapped
from adjoint.ops.registry import composite, constant, decline, primitive
from adjoint.ops.scipy.precision import library_value, own_value
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import conjugate
from adjoint.runtime.products import times


def checked(a: Any, check_finite: Any) -> Any:
    return np.asarray_chkfinite(a) if check_finite else np.asarray(a)


def single(a: Any, name: str) -> Any:
    """`a`, which must not be a stack of matrices."""
    if np.ndim(a) > 2:
        refuse(f"the rule for `{name}` does not take stacked matrices", "call it once for each matrix.")
    return a


# Triangular systems

TRANSPOSITIONS = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}


def triangle(a: Any, lower: Any, unit_diagonal: Any = False) -> Any:
    """The entries that a triangular solver reads."""
    return np.tril(a, -1 if unit_diagonal else 0) if lower else np.triu(a, 1 if unit_diagonal else 0)


def substitute(a: Any, x: Any, b: Any, trans: Any, lower: Any, unit: Any = False) -> Any:
    """Solves for `x`, which has the shape of the solution for `b`."""
    if is_stack_of_vectors(a, b):
        return linalg.solve_triangular(a, x[..., None], trans, lower, unit, check_finite=False)[..., 0]
    return linalg.solve_triangular(a, x, trans, lower, unit, check_finite=False)


def substitute_back(d: Any, a: Any, b: Any, trans: Any, lower: Any, unit: Any) -> Any:
    kind = TRANSPOSITIONS[trans]
    return substitute(conjugate(a) if kind == 2 else a, d, b, 0 if kind else 1, lower, unit)


def transposed_as(a: Any, trans: Any) -> Any:
    return adjoint_of(a) if TRANSPOSITIONS[trans] == 2 else flipped(a, TRANSPOSITIONS[trans])


def triangular_by_matrix(d: Any, ans: Any, a: Any, b: Any, trans: Any, lower: Any, unit: Any) -> Any:
    whole = outer_like(-substitute_back(d, a, b, trans, lower, unit), ans, b)
    return triangle(summed_to(transposed_as(whole, trans), a), lower, unit)


def triangular_along_matrix(t: Any, ans: Any, a: Any, b: Any, trans: Any, lower: Any, unit: Any) -> Any:
    change = apply_like(transposed_as(triangle(t, lower, unit), trans), ans, b)
    return -substitute(a, change, b, trans, lower, unit)


def by_inverse(
    a: Any, b: Any, trans: Any = 0, lower: Any = False, unit_diagonal: Any = False, **options: Any
) -> Any:
    read = triangle(a, lower, unit_diagonal)
    return np.linalg.solve(transposed_as(read + on_diagonal(a) if unit_diagonal else read, trans), b)


def checked_in_kernel(a: Any, check_finite: Any) -> Any:
    return finite(a) if check_finite else np.asarray(a)


def solve_triangular_in_kernel(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    *,
    check_finite: Any = True,
) -> Any:
    a, b = checked_in_kernel(a, check_finite), checked_in_kernel(b, check_finite)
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


primitive(
    linalg.solve_triangular,
    [
        lambda d, ans, a, b, trans=0, lower=False, unit_diagonal=False, *, check_finite=True: (
            triangular_by_matrix(d, ans, a, b, trans, lower, unit_diagonal)
        ),
        lambda d, ans, a, b, trans=0, lower=False, unit_diagonal=False, *, check_finite=True: summed_to(
            substitute_back(d, a, b, trans, lower, unit_diagonal), b
        ),
    ],
    [
        lambda t, ans, a, b, trans=0, lower=False, unit_diagonal=False, *, check_finite=True: (
            triangular_along_matrix(t, ans, a, b, trans, lower, unit_diagonal)
        ),
        lambda t, ans, a, b, trans=0, lower=False, unit_diagonal=False, *, check_finite=True: (
            linalg.solve_triangular(a, t, trans, lower, unit_diagonal, check_finite=False)
        ),
    ],
    tie=None,
    traits=Trait.PLAIN,
    kernel=solve_triangular_in_kernel,
    series=SeriesRule(definition=by_inverse),
)


# Cholesky


def whitened(factor: Any, a: Any, trans: int) -> Any:
    """`inv(m) @ a @ inv(m).H`, where `m` is the lower triangular factor, transposed if `trans` is 1."""
    left = substitute(factor, a, a, trans, True)
    return adjoint_of(substitute(factor, adjoint_of(left), a, trans, True))


def cholesky_vjp(d: Any, ans: Any, a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    factor = flipped(ans, not lower)
    whole = whitened(factor, half(swapped(factor) @ np.tril(flipped(d, not lower))), 1)
    return flipped(hermitian_transpose(whole, True), not lower)


def cholesky_jvp(t: Any, ans: Any, a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    factor = flipped(ans, not lower)
    return flipped(factor @ half(whitened(factor, hermitian(flipped(t, not lower), True), 0)), not lower)


def cholesky_in_kernel(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    a = checked_in_kernel(a, check_finite)
    return np.linalg.cholesky(a) if lower else np.transpose(np.linalg.cholesky(np.transpose(a)))


primitive(
    linalg.cholesky, [cholesky_vjp], [cholesky_jvp], tie=None, traits=Trait.PLAIN, kernel=cholesky_in_kernel
)


# LAPACK leaves the other triangle as it was. SciPy clears it from 1.18 on.
KEEPS_OTHER_TRIANGLE = bool(linalg.cho_factor(np.tri(2))[0][1, 0])


@composite(linalg.cho_factor)
def cho_factor(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    a = checked(a, check_finite)
    factor = linalg.cholesky(a, lower, check_finite=False)
    return factor + triangle(a, not lower, True) if KEEPS_OTHER_TRIANGLE else factor, lower


@composite(linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Any, *, check_finite: Any = True) -> Any:
    c, b = checked(c_and_lower[0], check_finite), checked(b, check_finite)
    lower = c_and_lower[1] if c.ndim == 2 else bool(np.all(c_and_lower[1]))  # one flag for each matrix
    halfway = linalg.solve_triangular(c, b, 0 if lower else 2, lower, check_finite=False)
    return substitute(c, halfway, b, 2 if lower else 0, lower)


# LU


def row_order(piv: Any) -> Any:
    """The permutation that LAPACK's sequence of swaps amounts to."""
    order = list(range(len(piv)))
    for i, j in enumerate(np.asarray(piv).tolist()):
        order[i], order[j] = order[j], order[i]
    return np.array(order, np.intp)


constant(row_order, tie=None, traits=Trait.STATIC_TYPE)


def lu_parts(lu: Any) -> Any:
    if np.shape(single(lu, "lu_factor"))[0] != np.shape(lu)[1]:
        refuse("the rule for `lu_factor` takes only square matrices", "use a QR factorisation.")
    return np.tril(lu, -1) + on_diagonal(lu), np.triu(lu)


def lu_factor_vjp(d: Any, ans: Any, a: Any, *, check_finite: Any = True) -> Any:
    low, up = lu_parts(ans[0])
    middle = np.tril(low.T @ d[0], -1) + np.triu(d[0] @ up.T)
    rows = substitute(up, substitute(low, middle, a, 1, True).T, a, 0, False).T
    return rows[np.argsort(row_order(ans[1]))]


def lu_factor_jvp(t: Any, ans: Any, a: Any, *, check_finite: Any = True) -> Any:
    low, up = lu_parts(ans[0])
    middle = substitute(up, substitute(low, t[row_order(ans[1])], a, 0, True).T, a, 1, False).T
    return low @ np.tril(middle, -1) + np.triu(middle) @ up, np.zeros(np.shape(ans[1]))


primitive(linalg.lu_factor, [lu_factor_vjp], [lu_factor_jvp], tie=None, traits=Trait.PLAIN)


@composite(linalg.lu_solve)
def lu_solve(lu_and_piv: Any, b: Any, trans: Any = 0, *, check_finite: Any = True) -> Any:
    lu, b = single(lu_and_piv[0], "lu_solve"), single(checked(b, check_finite), "lu_solve")
    order = row_order(lu_and_piv[1])
    if np.shape(b)[0] != len(order):
        raise ValueError(f"Shapes of lu {np.shape(lu)} and b {np.shape(b)} are incompatible")
    if trans == 0:
        return substitute(lu, substitute(lu, b[order], b, 0, True, True), b, 0, False)
    return substitute(lu, substitute(lu, b, b, trans, False), b, trans, True, True)[np.argsort(order)]


# General and banded systems

NO_STRUCTURE = inspect.signature(linalg.solve).parameters["assume_a"].default  # "gen" in older SciPy


@composite(linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: Any = False,
    *,
    check_finite: Any = True,
    assume_a: Any = NO_STRUCTURE,
    transposed: Any = False,
) -> Any:
    a = np.atleast_2d(checked(a, check_finite))
    b = np.atleast_1d(checked(b, check_finite))
    if transposed and np.iscomplexobj(a):
        raise NotImplementedError("scipy.linalg.solve cannot solve a^T x = b for complex matrices.")
    if a.ndim == 2 and a.size == 1 and len(b) != 1:  # SciPy divides a right-hand side of any length
        return np.reshape(np.linalg.solve(a, np.reshape(b, (1, -1))), b.shape)
    if assume_a in ("pos", "positive definite"):
        return linalg.cho_solve((linalg.cholesky(a, lower, check_finite=False), lower), b, check_finite=False)
    if assume_a in ("lower triangular", "upper triangular"):
        return linalg.solve_triangular(
            a, b, int(transposed), assume_a == "lower triangular", check_finite=False
        )
    if assume_a in ("sym", "symmetric"):
        return np.linalg.solve(half(a, lower) + swapped(half(a, lower)), b)
    if assume_a in ("her", "hermitian"):
        return np.linalg.solve(hermitian(a, lower), b)
    if assume_a not in (None, "gen", "general"):
        refuse(
            f"the rule for `solve` does not take assume_a={assume_a!r}",
            "leave it out, or use `solve_banded`.",
        )
    return np.linalg.solve(flipped(a, transposed), b)


def band_rows(ab: Any, above: Any) -> Any:
    """The row of the matrix that each entry of band storage stands in, and whether there is such a row."""
    count, n = np.shape(single(ab, "solve_banded"))
    rows = np.arange(count)[:, None] - above + np.arange(n)
    return rows % n, (rows >= 0) & (rows < n)


def transposed_band(ab: Any, below: Any) -> Any:
    rows, inside = band_rows(ab, below)
    return np.where(inside, np.take_along_axis(ab[::-1], rows, 1), 0)


def from_band(ab: Any, lower: Any) -> Any:
    """The triangle that band storage holds, as a whole matrix."""
    index = np.arange(np.shape(ab)[1])
    rows = index[:, None] - index + (0 if lower else len(ab) - 1)
    return np.where((rows >= 0) & (rows < len(ab)), np.take_along_axis(ab, rows % len(ab), 0), 0)


def banded_by_vector(d: Any, ans: Any, l_and_u: Any, ab: Any, b: Any, *, check_finite: Any = True) -> Any:
    below, above = int(l_and_u[0]), int(l_and_u[1])
    return linalg.solve_banded((above, below), transposed_band(ab, below), d, check_finite=False)


def banded_by_matrix(d: Any, ans: Any, l_and_u: Any, ab: Any, b: Any, *, check_finite: Any = True) -> Any:
    rows, inside = band_rows(ab, l_and_u[1])
    terms = times(banded_by_vector(d, single(ans, "solve_banded"), l_and_u, ab, b)[rows], ans)
    return np.where(inside, -terms if np.ndim(b) == 1 else -np.sum(terms, -1), 0)


def banded_along_vector(t: Any, ans: Any, l_and_u: Any, ab: Any, b: Any, *, check_finite: Any = True) -> Any:
    return linalg.solve_banded((int(l_and_u[0]), int(l_and_u[1])), ab, t, check_finite=False)


def banded_along_matrix(t: Any, ans: Any, l_and_u: Any, ab: Any, b: Any, *, check_finite: Any = True) -> Any:
    by_rows, near = transposed_band(t, l_and_u[0]), single(ans, "solve_banded")[band_rows(ab, l_and_u[0])[0]]
    change = np.sum(times(by_rows if np.ndim(b) == 1 else by_rows[..., None], near), 0)
    return -banded_along_vector(change, ans, l_and_u, ab, b)


primitive(
    linalg.solve_banded,
    [None, banded_by_matrix, banded_by_vector],
    [None, banded_along_matrix, banded_along_vector],
    tie=None,
    traits=Trait.PLAIN,
)


# These take SciPy's value and errors, and the derivative of the general solver.


@composite(linalg.solveh_banded)
def solveh_banded(ab: Any, b: Any, *, lower: Any = False, check_finite: Any = True) -> Any:
    ab = np.asarray(ab)
    width = len(ab) - 1
    other = conjugate(transposed_band(ab, width if lower else 0))
    above, below = (other, ab) if lower else (ab, other)
    whole = np.concatenate([above[:-1], np.real(below[:1]), below[1:]])
    x = linalg.solve_banded((width, width), whole, b, check_finite=False)
    return own_value(library_value(x, linalg.solveh_banded, ab, b, False, False, lower, check_finite), x)


@composite(linalg.solve_toeplitz)
def solve_toeplitz(c_or_cr: Any, b: Any, check_finite: Any = True) -> Any:
    matrix = linalg.toeplitz(*c_or_cr) if isinstance(c_or_cr, tuple) else linalg.toeplitz(c_or_cr)
    matrix = single(matrix, "solve_toeplitz")
    x = np.linalg.solve(np.asarray(matrix, np.result_type(matrix, np.float64)), b)
    return own_value(library_value(x, linalg.solve_toeplitz, c_or_cr, b, check_finite), x)

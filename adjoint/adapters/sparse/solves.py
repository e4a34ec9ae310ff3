"""scipy.sparse.linalg: a solve is differentiated by another solve, with the same factors or method."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adjoint.adapters.common import fail, named, orders, plain, varies
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.sparse import eigenpairs, exponentials, least_squares
from adjoint.adapters.sparse.entries import (
    like_dense,
    on_copies,
    pattern_of,
    values_of,
    without_duplicates,
)
from adjoint.adapters.sparse.matrix_type import Sparse, is_sparse
from adjoint.adapters.sparse.operators import Operator, corrected
from adjoint.dynamic.calls import Calls
from adjoint.errors import refuse
from adjoint.ops.hooks import DECLINED
from adjoint.runtime.modules import defining_module
from adjoint.runtime.nesting import levels
from adjoint.runtime.sparse import sparse_solve

ITERATIVE = {"cg", "cgs", "bicg", "bicgstab", "gmres", "lgmres", "gcrotmk", "minres", "qmr", "tfqmr"}
LOOSEST, TIGHT = 1e-5, 1e-10
"""The relative tolerance for a derivative, if the user has given only an absolute one: at most, and for no load."""
Solver = Callable[[Any, bool], Any]


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    name = f.__name__
    if name == "matrix_power" or defining_module(f).endswith("._interface"):  # `LinearOperator`
        return DECLINED
    if name in ITERATIVE:
        return iterative(calls, f, args, kwargs)
    if name not in OPERATIONS:
        way_out = (
            "use `spsolve`, `splu` or an iterative solver on a sparse matrix, or go through `.toarray()`."
        )
        calls.refuse(f"`{name}` of scipy.sparse.linalg has no derivative rule", way_out)
    return OPERATIONS[name](calls, f, **named(f, args, kwargs))


class Factors:
    """Stands for the `SuperLU` of a differentiated matrix. Its methods are differentiated as a user's are."""

    def __init__(self, calls: Calls, a: Sparse, solver: Solver) -> None:
        self.shape, self.solver, self.values, self.pattern = a.shape, solver, np.zeros(0), None
        if varies(calls, a):
            values, self.pattern = pattern_of(calls, a)
            self.values = calls.apply(np.copy, values)

    def solve(self, rhs: np.ndarray, trans: str = "N") -> Any:
        if trans == "H":
            return np.conj(sparse_solve(self.values, np.conj(rhs), self.pattern, self.solver, True))
        return sparse_solve(self.values, rhs, self.pattern, self.solver, {"N": False, "T": True}[trans])

    def __getattr__(self, name: str) -> Any:
        if name in ("L", "U", "perm_r", "perm_c", "nnz"):
            refuse(f"`{name}` of the factors of a differentiated matrix has no rule", "use only `solve`.")
        raise AttributeError(name)


def direct_solver(a: Sparse, dtype: np.dtype[Any], **options: object) -> Solver:
    matrix = sparse.csc_array(a, dtype=dtype, copy=True)
    matrix.eliminate_zeros()
    factors = linalg.splu(matrix, **options)

    def solve(b: np.ndarray, transposed: bool) -> Any:
        if np.iscomplexobj(b) and matrix.dtype.kind != "c":
            return solve(b.real, transposed) + 1j * solve(b.imag, transposed)
        return factors.solve(np.asarray(b, dtype), "T" if transposed else "N")

    return solve


def as_sparse(calls: Calls, a: object) -> Any:
    return a if is_sparse(a) else calls.apply(sparse.csc_array, a)


def canonical(calls: Calls, a: object, *formats: str) -> Any:
    """SciPy's direct solvers sort a matrix, and sum its duplicates, in place unless they have to convert it."""
    if is_sparse(a) and a.format in formats and not a.has_canonical_format:
        calls.apply(a.sum_duplicates)
    return as_sparse(calls, a)


def spsolve(
    calls: Calls, f: Function, A: Sparse | np.ndarray, b: Any, permc_spec: str | None, use_umfpack: bool
) -> Any:
    if is_sparse(b):
        if b.ndim == 2 and b.shape[1] > 1:
            calls.refuse("`spsolve` is given a sparse right-hand side", "pass `b.toarray()`.")
        b = calls.apply(b.toarray)
    a, b = canonical(calls, A, "csr", "csc"), calls.apply(np.asarray, b)
    if b.ndim not in (1, 2) or a.shape != (len(b), len(b)):
        f(plain(a), b)  # raises SciPy's own error
    try:
        solver = direct_solver(a, np.result_type(a.dtype, b.dtype, np.float32), permc_spec=permc_spec)
    except RuntimeError:
        calls.refuse(
            "`spsolve` is given a singular matrix", "check the boundary conditions, or regularise it."
        )
    x = calls.apply(Factors(calls, a, solver).solve, b)
    return calls.apply(np.ravel, x) if b.shape[1:] == (1,) else x


def splu(calls: Calls, f: Function, A: Sparse | np.ndarray, **options: object) -> Factors:
    a = canonical(calls, A, "csc")
    return Factors(calls, a, direct_solver(a, np.result_type(a.dtype, np.float32), **options))


def factorized(calls: Calls, f: Function, A: Sparse | np.ndarray) -> Any:
    return splu(calls, f, A).solve


def spsolve_triangular(
    calls: Calls,
    f: Function,
    A: Sparse | np.ndarray,
    b: np.ndarray,
    lower: bool,
    unit_diagonal: bool,
    **_: object,
) -> Any:
    like = f(plain(A), plain(b), lower, unit_diagonal=unit_diagonal)
    a = as_sparse(calls, A)
    if (sparse.triu(plain(a), 1) if lower else sparse.tril(plain(a), -1)).count_nonzero():
        calls.refuse(
            "`spsolve_triangular` is given a matrix that is not triangular", "pass `tril` or `triu` of it."
        )
    a = calls.apply(sparse.tril if lower else sparse.triu, a, (-1 if lower else 1) * bool(unit_diagonal))
    a = calls.apply(a.__add__, sparse.identity(a.shape[0])) if unit_diagonal else a
    solver = direct_solver(a, like.dtype, permc_spec="NATURAL", diag_pivot_thresh=0)
    return like_dense(calls, calls.apply(Factors(calls, a, solver).solve, calls.apply(np.asarray, b)), like)


def norm(calls: Calls, f: Function, x: Sparse, ord: float | str | None, axis: int | None) -> Any:
    if ord not in (None, "fro") or axis is not None:
        calls.refuse(
            "only the Frobenius norm of a sparse matrix has a rule", "write it with `abs` and `sum`."
        )
    on_copies(calls, f, x)  # it sorts the matrix
    return calls.apply(np.linalg.norm, values_of(calls, without_duplicates(calls, x)))


OPERATIONS: dict[str, Callable[..., Any]] = {
    f.__name__: f
    for f in (
        spsolve,
        splu,
        factorized,
        spsolve_triangular,
        norm,
        eigenpairs.eigs,
        eigenpairs.eigsh,
        exponentials.expm_multiply,
    )
} | {"lsqr": least_squares.solve, "lsmr": least_squares.solve}


def iterative_solver(f: Function, operator: Operator, load: float, given: dict[str, Any]) -> Solver:
    """For other right-hand sides, which have other units than the one of size `load` that `atol` was meant for."""
    kept = ("maxiter", "restart", "M", "M1", "M2")  # any preconditioner is valid for the transpose too
    options = {key: given[key] for key in kept if key in given}
    share = given.get("atol") or 0
    rtol = max(given["rtol"], min(share / load, LOOSEST) if load else 0) or TIGHT
    direct = functools.cache(
        lambda: direct_solver(operator.plain, np.result_type(operator.plain.dtype, np.float32))
    )

    def solve(rhs: np.ndarray, transposed: bool) -> Any:
        if not 0 < (size := np.max(np.abs(rhs), initial=0)) < np.inf:
            return rhs * 1
        with operator.as_it_was():
            return size * solve_for(rhs / size, transposed)

    def solve_for(unit: np.ndarray, transposed: bool) -> Any:
        a = operator.transpose if transposed else operator.plain

        def is_solution(x: np.ndarray) -> bool:
            reachable = np.finfo(np.result_type(x)).eps ** 0.5
            return bool(np.linalg.norm(a @ x - unit) <= max(10 * rtol, reachable) * np.linalg.norm(unit))

        # The user's limit on iterations may suit only their start, or their side of the preconditioner.
        if is_solution(x := f(a, unit, rtol=rtol, **options)[0]):
            return x
        with contextlib.suppress(RuntimeError):  # it is singular
            if operator.is_matrix:
                x = direct()(unit, transposed)
            else:
                x = linalg.gcrotmk(a, unit, x if np.isfinite(x).all() else None, rtol=rtol, M=given.get("M"))[
                    0
                ]
        if not is_solution(x):
            cause = f"the system for the derivative of `{f.__name__}` did not converge, and may be singular"
            refuse(cause, "check the boundary conditions, or regularise the matrix.")
        return x

    return solve


def iterative(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    given, name = named(f, args, kwargs), f.__name__
    a, b = Operator(calls, given.pop("A")), calls.apply(np.ravel, given.pop("b"))
    if given.get("shift") or varies(calls, given.get("shift"), given["callback"]):
        calls.refuse(f"`{name}` has a shift, or a callback that reads differentiated values", "leave it out.")
    given |= {key: plain(given[key]) for key in ("M", "M1", "M2", "x0") if key in given}
    x, info = f(a.plain, b.copy(), **given)
    if info != 0:
        way_out = "raise `maxiter`, add a preconditioner, or use `spsolve`."
        for level in levels(calls):
            fail(level, [x], f"`{name}` did not converge", way_out)
    else:
        solver = iterative_solver(f, a, float(np.linalg.norm(b)), given)
        for _ in range(orders(calls)):
            x = corrected(calls, x, calls.apply(np.subtract, b, a.times(x)), solver)
    a.finish(name)
    return x, info

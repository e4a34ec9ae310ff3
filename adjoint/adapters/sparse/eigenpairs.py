"""`eigsh` and `eigs`. A Hermitian eigenvalue is a Rayleigh quotient. Newton steps carry any other derivative.

Equal eigenvalues are those of a small dense matrix, whose rule knows about ties. That needs all of their vectors.
Lanczos' method finds the part of its start that lies in an eigenspace, so another start shows if some are missing.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse import linalg

from adjoint.adapters.common import fail, orders, plain, take, varies, with_derivative
from adjoint.adapters.protocols import Function, Kwargs
from adjoint.adapters.sparse.operators import (
    Operator,
    Product,
    corrected,
    hermitian_solver,
    random_vector,
)
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.workspaces import withhold
from adjoint.errors import refuse
from adjoint.runtime.nesting import levels

INVERSES = "Minv", "OPinv"
INCOMPLETE = (
    "an eigenvalue of `eigsh` is repeated and only some of its vectors were found, or it depends on the start",
    "raise `k` until it takes in all the equal eigenvalues, and tighten `tol`.",
)
REPEATED = "an eigenvector of `eigsh` belongs to a repeated eigenvalue", "use `eigh` on `.toarray()`."
NOT_SIMPLE = (
    "an eigenvalue of `eigs` is repeated, or depends on the start",
    "use `eigsh`, or `eig` on `.toarray()`.",
)
ANY_PHASE = (
    "ARPACK chooses the phase or scale of this eigenvector of `eigs`",
    "use `eigsh`, or `eig` on `.toarray()`.",
)


def projected(v: np.ndarray, image: np.ndarray) -> np.ndarray:
    product = np.conj(v.T) @ image
    return (product + np.conj(product.T)) / 2


def ritz_values(v: np.ndarray, av: np.ndarray, mv: np.ndarray) -> np.ndarray:
    if v.shape[1] == 1:
        return np.real(projected(v, av)[0]) / np.real(projected(v, mv)[0])
    return scipy.linalg.eigvalsh(projected(v, av), projected(v, mv))


def residuals(v: np.ndarray, av: np.ndarray, mv: np.ndarray) -> np.ndarray:
    return mv @ np.linalg.solve(projected(v, mv), projected(v, av)) - av


def normalised(v: np.ndarray, mv: np.ndarray) -> np.ndarray:
    return v / np.sqrt(np.real(projected(v, mv)))


class Pencil:
    """A, and M or the identity."""

    def __init__(self, calls: Calls, a: object, m: object) -> None:
        self.calls, self.a = calls, Operator(calls, a)
        self.m = Operator(calls, sparse.identity(self.a.shape[0], np.int8, "csr") if m is None else m)
        self.plain_a, self.plain_m = map(linalg.aslinearoperator, (self.a.plain, self.m.plain))

    @functools.cached_property
    def norm(self) -> float:
        with self.a.as_it_was(), self.m.as_it_was():
            sizes = [np.linalg.norm(x @ random_vector(x.shape[0])) for x in (self.plain_a, self.plain_m)]
        return float(sizes[0] / sizes[1])

    def products(self, v: np.ndarray) -> tuple[Any, Any, Any]:
        return v, self.a.times(v), self.m.times(v)

    def check_inverses(self, name: str, w: np.ndarray, v: np.ndarray, options: Kwargs) -> None:
        """Given an inverse, ARPACK may never read A or M, which alone carry the derivative."""
        if not (inverses := [x for key in INVERSES if (x := options[key]) is not None]):
            return
        with self.a.as_it_was(), self.m.as_it_was():
            above, below = (
                np.array([np.vdot(x, op @ x) for x in v.T]) for op in (self.plain_a, self.plain_m)
            )
        size = np.max(np.abs(w)) + abs(options["sigma"] or 0)
        slack = 1e-3 * size + (options["tol"] + 1e3 * np.finfo(w.dtype).eps) * (size + self.norm)
        is_hidden = varies(self.calls, inverses) and not (self.a.varies or self.m.varies)
        if is_hidden or np.any(np.abs(above - w * below) > slack * np.abs(below)):
            cause = f"the `OPinv` or `Minv` of `{name}` does not follow from its `A` and `M`"
            self.calls.refuse(cause, "pass the matrices that it inverts as `A` and `M`.")

    def inverse(self, value: float, v: np.ndarray) -> Product:
        """That of A - value * M, apart from the eigenvectors `v`. It is factorised when it is first needed."""

        @functools.cache
        def factors() -> Any:
            shift = value + 16 * np.finfo(float).eps * (
                abs(value) + self.norm
            )  # so that no pivot is exactly zero
            a, m = (sparse.csc_array(x.plain, dtype=np.result_type(v, float)) for x in (self.a, self.m))
            return linalg.splu(a - shift * m)

        def solve(b: np.ndarray) -> np.ndarray:
            with self.a.as_it_was(), self.m.as_it_was():
                dual = np.conj(np.linalg.solve(projected(v, mv := self.plain_m @ v), np.conj(mv.T)).T)
                b = b - dual @ (np.conj(v.T) @ b)
                if self.a.is_matrix and self.m.is_matrix:
                    x = factors().solve(b)
                else:
                    x = np.stack([iterated(self.plain_a - value * self.plain_m, column) for column in b.T], 1)
                return x - v @ (np.conj(dual.T) @ x)

        return solve


def iterated(matrix: linalg.LinearOperator, b: np.ndarray) -> np.ndarray:
    """The matrix is singular, but `b` is in its range."""
    x = (linalg.gcrotmk if np.iscomplexobj(b) else linalg.minres)(matrix, b, rtol=1e-12)[0]
    if not np.linalg.norm(matrix @ x - b) <= 1e-6 * max(float(np.linalg.norm(b)), 1e-6):
        refuse("the system for the derivative of an eigenvector did not converge", "pass a sparse matrix.")
    return x


def eigsh(calls: Calls, f: Function, A: object, M: object, **options: Any) -> Any:
    if options["mode"] == "buckling":
        calls.refuse("`eigsh` has no rule for buckling", "swap A and M, and invert the eigenvalues.")
    apply, pencil = calls.apply, Pencil(calls, A, M)
    given, options = options, options | {key: plain(options[key]) for key in ("v0", *INVERSES)}
    run = functools.partial(f, pencil.a.plain, M=None if M is None else pencil.m.plain, **options)
    result, has_vectors = run(), options["return_eigenvectors"]

    def again(seed: int) -> tuple[np.ndarray, np.ndarray]:
        changes = {"v0": random_vector(pencil.a.shape[0], seed), "maxiter": None, "return_eigenvectors": True}
        try:
            with pencil.a.as_it_was(), pencil.m.as_it_was():
                return run(**changes, **({"rng": seed} if "rng" in options else {}))
        except linalg.ArpackError:
            return calls.refuse(
                "`eigsh` does not converge from another start", "pass `sigma`, or raise `ncv`."
            )

    w, vectors = result if has_vectors else (result, None)
    (found, basis), (others, other_basis) = result if has_vectors else again(2), again(3)
    pencil.check_inverses("eigsh", found, basis, given)
    eps = float(np.finfo(w.dtype).eps)
    tolerance = max(eps**0.5, 10 * options["tol"])
    gap = tolerance * np.max(np.abs(w)) + 1e3 * eps * pencil.norm
    order, values, columns = np.argsort(w), {}, {}
    for group in np.split(order, np.flatnonzero(np.diff(w[order]) > gap) + 1):
        low, high = w[group[0]] - gap, w[group[-1]] + gap
        v, span = (
            basis[:, (low <= found) & (found <= high)],
            other_basis[:, (low <= others) & (others <= high)],
        )
        values[group[0]], columns[group[0]] = w[group], None if vectors is None else vectors[:, group]
        if not (v.shape[1] == span.shape[1] == len(group) and is_within(v, span, max(eps**0.3, tolerance))):
            for level in levels(calls):
                fail(level, [x for x in (values[group[0]], columns[group[0]]) if x is not None], *INCOMPLETE)
            continue
        solver, steps = hermitian_solver(pencil.inverse(float(np.mean(w[group])), v)), [pencil.products(v)]
        is_wanted = has_vectors and len(group) == 1
        for _ in range(orders(calls) if is_wanted else orders(calls) // 2):  # the error of a value is squared
            steps.append(
                pencil.products(corrected(calls, steps[-1][0], apply(residuals, *steps[-1]), solver))
            )
        values[group[0]] = with_derivative(calls, w[group], apply(ritz_values, *steps[orders(calls) // 2]))
        if is_wanted:
            columns[group[0]] = with_derivative(calls, v, apply(normalised, *steps[-1][::2]))
        elif has_vectors:
            for level in levels(calls):
                fail(level, [columns[group[0]]], *REPEATED)
    pencil.a.finish("eigsh")
    pencil.m.finish("eigsh")
    back = np.argsort(order)
    w = take(calls, apply(np.concatenate, [*values.values()]), back)
    return (w, take(calls, apply(np.concatenate, [*columns.values()], 1), (..., back))) if has_vectors else w


def pair_residual(pair: np.ndarray, av: np.ndarray, mv: np.ndarray) -> np.ndarray:
    """`pair` is a vector with its eigenvalue after it. The last equation keeps the vector's scale."""
    return np.append(pair[-1] * mv - av, 0)


def followed_pair(calls: Calls, pencil: Pencil, value: complex, v: np.ndarray) -> Any:
    """Newton steps on the bordered system. None if that is singular, as it is unless the eigenvalue is simple."""
    a, m = (sparse.csc_array(x.plain) for x in (pencil.a, pencil.m))
    unit = abs(value) + pencil.norm or 1.0
    mv = m @ v
    size = np.linalg.norm(mv) / np.linalg.norm(v)
    border = sparse.csc_array(np.conj(v)[None] * size * unit / np.linalg.norm(v))
    try:
        factors = linalg.splu(
            sparse.bmat([[a - value * m, sparse.csc_array(-mv[:, None])], [border, None]], "csc")
        )
    except RuntimeError:
        return None
    load = np.append(random_vector(len(v)), 0).astype(complex)
    if not np.linalg.norm(factors.solve(load)[:-1]) * size * unit <= 1e11 * np.linalg.norm(load):
        return None
    pair = np.append(v, value)
    for _ in range(orders(calls)):
        residual = calls.apply(pair_residual, pair, *pencil.products(take(calls, pair, slice(-1)))[1:])
        pair = corrected(
            calls, pair, residual, lambda b, is_transposed: factors.solve(b, "NT"[is_transposed])
        )
    return pair


def eigs(calls: Calls, f: Function, A: object, M: object, **options: Any) -> Any:
    """A complex vector has the phase that ARPACK's start gave it, so only real ones have derivatives."""
    apply, pencil, has_vectors = calls.apply, Pencil(calls, A, M), options["return_eigenvectors"]
    if not (pencil.a.is_matrix and pencil.m.is_matrix):
        calls.refuse("`eigs` is given a `LinearOperator`", "pass a sparse matrix, or use `eigsh`.")
    given, options = options, options | {key: plain(options[key]) for key in ("v0", *INVERSES)}
    options["return_eigenvectors"] = True
    run = functools.partial(f, pencil.a.plain, M=None if M is None else pencil.m.plain, **options)
    w, vectors = run()
    pencil.check_inverses("eigs", w, vectors, given)
    own = w if has_vectors else run(return_eigenvectors=False)  # these come in another order
    values, columns = [], []
    for k, value in enumerate(own):
        k = k if has_vectors else int(np.argmin(np.abs(w - value)))
        v, number = vectors[:, k].astype(complex), np.array([value])
        pair = None
        if abs(w[k] - value) <= 1e-3 * np.max(np.abs(w)):
            pair = followed_pair(calls, pencil, complex(w[k]), v)
        values.append(number if pair is None else with_derivative(calls, number, take(calls, pair, [-1])))
        columns.append(column := vectors[:, [k]])
        if pair is None:
            withhold(calls, [number, column], *NOT_SIMPLE)
        elif (
            np.any(v.imag)
            or np.iscomplexobj(pencil.a.plain)
            or abs(np.vdot(v, pencil.plain_m @ v) - 1) > 1e-4
        ):
            withhold(calls, [column] * has_vectors, *ANY_PHASE)
        elif has_vectors:
            moved = take(calls, pair, (slice(-1), None))
            columns[-1] = with_derivative(calls, column, apply(normalised, moved, pencil.m.times(moved)))
    w = apply(np.concatenate, values)
    return (w, apply(np.concatenate, columns, 1)) if has_vectors else w


def is_within(v: np.ndarray, span: np.ndarray, tolerance: float) -> bool:
    rest = v - span @ np.linalg.lstsq(span, v, rcond=None)[0]
    return bool(np.linalg.norm(rest) <= tolerance * np.linalg.norm(v))

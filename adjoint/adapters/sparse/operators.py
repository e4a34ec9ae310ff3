"""What the iterative methods take: a sparse matrix, a dense one or a `LinearOperator`, known only by its products."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from adjoint import errors
from adjoint.adapters.common import change_of, plain, varies
from adjoint.adapters.solvers.callbacks import refuse_stored_floats
from adjoint.adapters.sparse.entries import pattern_of
from adjoint.adapters.sparse.matrix_type import is_sparse
from adjoint.dynamic import session
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.dynamic.store import Sealed
from adjoint.runtime.nesting import levels
from adjoint.runtime.sparse import constant_times, sparse_solve, sparse_times

Product = Callable[[np.ndarray], np.ndarray]


def random_vector(size: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(size)


class Solver(Sealed):
    """Its function holds the matrix, but gives it no derivative."""

    def __init__(self, solve: Callable[[Any, bool], Any]) -> None:
        self.solve = solve

    def __call__(self, b: np.ndarray, transposed: bool) -> np.ndarray:
        return self.solve(b, transposed)


def corrected(calls: Calls, x: np.ndarray, residual: np.ndarray, solver: Callable[[Any, bool], Any]) -> Any:
    """A Newton step whose value is taken out. Each makes one more order of the derivative right."""
    step = calls.apply(sparse_solve, np.zeros(0), change_of(calls, residual), None, Solver(solver), False)
    return calls.apply(np.add, x, step)


def hermitian_solver(solve: Product) -> Callable[[Any, bool], Any]:
    def solver(b: np.ndarray, transposed: bool) -> np.ndarray:
        if not 0 < (size := np.max(np.abs(b), initial=0)) < np.inf:
            return b * 1
        return size * (np.conj(solve(np.conj(b) / size)) if transposed else solve(b / size))

    return solver


class Operator:
    """One that a solver is about to be given. A pullback uses `plain`, inside `as_it_was`."""

    def __init__(self, calls: Calls, a: Any) -> None:
        self.is_matrix = is_sparse(a) or not hasattr(a, "matvec")
        if self.is_matrix and not is_sparse(a):
            a = calls.apply(np.atleast_2d, calls.apply(np.asarray, a))
        self.calls, self.source, self.shape, self.varies = calls, a, a.shape, varies(calls, a)
        self.state = None if self.is_matrix else ReachableState(a)
        self.plain = plain(a).tocsr() if is_sparse(a) else plain(a)
        self.where = (errors.current_chain() or [errors.Position("<built-in>", 0, "matvec", "")])[-1]

    def as_it_was(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self.state is None else self.state.restored()

    @functools.cached_property
    def entries(self) -> tuple[Any, Any]:
        return pattern_of(self.calls, self.source)

    def times(self, x: np.ndarray, adjoint: bool = False) -> Any:
        """A product that the derivatives follow. `x` is a vector, or has them in its columns."""
        apply, a = self.calls.apply, self.source
        if self.is_matrix:
            x = apply(np.conj, x) if adjoint else x
            if not is_sparse(a):
                y = apply(operator.matmul, a.T if adjoint else a, x)
            elif self.varies:
                y = apply(sparse_times, self.entries[0], x, self.entries[1], adjoint)
            else:
                y = apply(constant_times, x, self.plain, adjoint)
            return apply(np.conj, y) if adjoint else y
        if x.ndim == 2:
            return apply(np.stack, [self.times(column, adjoint) for column in x.T], 1)
        with self.as_it_was():  # it may write to its argument, or return a buffer of its own
            return apply(np.array, apply(a.rmatvec if adjoint else a.matvec, apply(np.array, x)))

    def finish(self, solver: str) -> None:
        for level in levels(self.calls) if self.state else ():
            assert self.state is not None
            refuse_stored_floats(level, self.state, solver)

    @functools.cached_property
    def transpose(self) -> Any:
        """A solver may need no `rmatvec`, so there may be none, or a wrong one."""
        if self.is_matrix:
            return self.plain.T
        a, (m, n) = aslinearoperator(self.plain), self.shape
        u, v = random_vector(m), random_vector(n, 1)
        image = np.array(a.matvec(v.copy()))
        slack = np.finfo(np.result_type(image, a.dtype, np.float32)).eps ** 0.7 + np.finfo(a.dtype).eps

        def conjugated(product: Product) -> Product:
            return lambda x: np.conj(product(np.conj(x)))

        def fits(product: Product) -> bool:
            with contextlib.suppress(NotImplementedError):
                return bool(abs(v @ product(u.copy()) - u @ image) <= 10 * slack * np.linalg.norm(image))
            return False

        candidates = [*([a.matvec, conjugated(a.matvec)] if m == n else []), conjugated(a.rmatvec)]
        product = next(filter(fits, candidates), None) or conjugated(self.pullback(a, v.astype(image.dtype)))
        return LinearOperator((n, m), product, conjugated(a.matvec), dtype=a.dtype)

    def pullback(self, a: LinearOperator, x: np.ndarray) -> Product:
        settings = dataclasses.replace(
            self.calls.settings, speculates=False, is_profiling=False, profile=None
        )
        pulled = session.Pulled(a.matvec, [x], {}, [0], settings, None, self.where)
        return lambda d: pulled.pull([pulled.value], [np.ravel(d)])[0]

"""Finds a compiled derivative of a callback, and lays out its seeds and results as a solver has them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from adjoint.adapters.protocols import Args
from adjoint.adapters.solvers.callbacks import Callback, CallbackCache, unsilenced
from adjoint.adapters.solvers.integrands import Integrand
from adjoint.adapters.solvers.partials import Partials
from adjoint.driver.compiled import Version
from adjoint.driver.compiler import compile_call
from adjoint.frontend.callees import Request
from adjoint.runtime import trees

CALLS_PER_CALL = 2
"""A solve for the derivatives makes about so many for each of the user's."""


class Query(NamedTuple):
    """What a version was found for."""

    cache: CallbackCache
    args: Args
    state: Any
    request: Request
    partials: Partials | None


class Compiled:
    """A version of a callback, and the list of arguments that it is called with."""

    def __init__(self, integrand: Integrand, version: Version, found: Sequence[Any], query: Query) -> None:
        self.integrand, self.version, self.found, self.query = integrand, version, found, query
        self.primal, self.may_go_native = unsilenced(version), query.cache.may_go_native
        self.own = next((k for k, x in enumerate(found) if x is query.state), None)
        """Which of the active values that it reads is the state."""

    def as_one_kernel(self) -> Version:
        """The same derivative, as far as its IR."""
        cache, args, state, request, partials = self.query
        settings = replace(cache.settings, backend="numba", is_one_kernel=True, is_probe=False)
        is_active = cache.activity(state, [])
        return compile_call(cache.function, args, {}, request, settings, is_active, (), partials)

    def fits(self, other: Version) -> bool:
        """Whether another version takes this call, and finds the same active values in it."""
        cache, args, state = self.query[:3]
        found = other.guard(cache.activity(state, []), cache.function, args)
        return found is not None and [*map(id, found[0])] == [*map(id, self.found)]

    def arguments(self, y: np.ndarray, *seeds: object) -> tuple[list[Any], int]:
        """`y` is a flat buffer. The second result is the place for the time."""
        integrand, first = self.integrand, [self.integrand.function] * self.version.takes_function
        inputs = integrand.inputs(0.0, y.reshape(integrand.shape))
        return [*first, *inputs, *integrand.args, *seeds], len(first) + (integrand.state == 0)

    def seeds(
        self, callback: Callback, directions: np.ndarray, moved: np.ndarray, is_batch: bool = True
    ) -> list[Any]:
        """For each value that it reads. The state's are a view of `moved`. There is a row for each direction."""
        padded, seeds = _padded(directions), []
        for k, x in enumerate(self.found):
            if k == self.own:
                stack = moved.reshape(-1, *self.integrand.shape)
            else:
                where = callback.positions(x)
                stack = padded.take(where.real.astype(int), 1)
                stack = stack + 1j * padded.take(where.imag.astype(int), 1) if np.iscomplexobj(x) else stack
                stack = stack.astype(where.dtype, copy=False)
            stack = stack if is_batch else stack[(0, ...) if isinstance(x, np.ndarray) else 0]
            seeds.append([*stack.T] if isinstance(x, list) else stack)
        return seeds

    def matrix(self, callback: Callback, directions: np.ndarray) -> tuple[np.ndarray, slice]:
        """The same as one real matrix, and the columns in it that are left for the state."""
        size = self.integrand.size
        parts = [np.zeros(size) if k == self.own else callback.positions(x) for k, x in enumerate(self.found)]
        start = sum(part.size for part in parts[: self.own or 0])
        return _padded(directions).take(np.concatenate(parts, None).astype(int), 1), slice(
            start, start + size
        )

    def targets(self, buffer: np.ndarray, is_batch: bool = True) -> list[np.ndarray]:
        """The part of a buffer for each derivative that it returns. Its rows are like the callback's value."""
        views = []
        for path in self.version.output_paths:
            view = buffer[(slice(None) if is_batch else 0, *path, ...)]
            views.append(view.T if isinstance(trees.follow(self.integrand.result, path), list) else view)
        return views

    def places(self, callback: Callback) -> list[np.ndarray]:
        """Where each number that it reads is among the state and then the parameters, counted from 1."""
        size, places = self.integrand.size, []
        for k, x in enumerate(self.found):
            where = np.arange(size) - size + 1 if k == self.own else callback.positions(x).ravel().astype(int)
            places.append(where + size if k == self.own else np.where(where, where + size, 0))
        return places

    def gatherer(self, callback: Callback) -> Callable[[Sequence[Any]], np.ndarray]:
        """Makes the cotangents of what it reads one vector: the state's, and then the parameters'."""
        size, places = self.integrand.size, self.places(callback)
        order = sorted(range(len(places)), key=lambda k: places[k][:1].tolist())
        flat, count = np.concatenate([places[k] for k in order]), 1 + size + callback.size
        if len(flat) == count - 1 and (flat == np.arange(1, count)).all():
            return lambda parts: np.concatenate([parts[k] for k in order], None)
        return lambda parts: np.bincount(flat, np.concatenate([parts[k] for k in order], None), count)[1:]

    @property
    def is_real(self) -> bool:
        return self.integrand.dtype == float and not any(map(np.iscomplexobj, self.found))

    @property
    def is_double(self) -> bool:
        """Whether all that is differentiated is, and the state is flat."""
        is_flat = self.integrand.dtype == float and len(self.integrand.shape) == 1
        return is_flat and all(isinstance(x, float) or np.asarray(x).dtype == float for x in self.found)


def _padded(directions: np.ndarray) -> np.ndarray:
    """Column 0 is for what is no parameter."""
    padded = np.zeros((len(directions), directions.shape[1] + 1))
    padded[:, 1:] = directions
    return padded


def find(
    integrand: Integrand,
    callback: Callback,
    outer: Callback | None,
    request: Request,
    partials: Partials | None = None,
) -> Compiled | None:
    inputs = integrand.at(*integrand.example)
    query = Query(callback.cache, (*inputs, *callback.args), callback.state_in(inputs), request, partials)
    stores = [outer.cache.store] if outer else []
    version, found = callback.cache.find(
        query.args, query.state, stores, request, partials, CALLS_PER_CALL * integrand.calls
    )
    if version is None or any(getattr(x, "dtype", None) == np.float16 for x in found):
        return None  # half precision cannot count positions
    return Compiled(integrand, version, found, query)

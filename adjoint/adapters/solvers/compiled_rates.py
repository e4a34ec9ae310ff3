"""Compiled right-hand sides for the derivatives of a callback: one call gives its value and all of its tangents.

Each function here gives None if the callback does not compile so. What it returns keeps its buffers between calls, so
a result is good only until the next. Floating-point errors must be silenced around it.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adjoint.adapters.solvers.callbacks import Callback, unsilenced
from adjoint.adapters.solvers.integrands import Integrand, Pull, Rhs
from adjoint.adapters.solvers.partials import Partials
from adjoint.driver.compiled import Version
from adjoint.frontend.callees import Request
from adjoint.runtime import trees

DOUBLE = np.float64
LARGEST_HESSIAN = 40_000
CALLS_PER_CALL = 2
"""A solve for the derivatives makes about so many for each of the user's."""


class Compiled:
    """A version of a callback, and the list of arguments that it is called with."""

    def __init__(self, integrand: Integrand, version: Version, found: Sequence[Any], state: object) -> None:
        self.integrand, self.version, self.found = integrand, version, found
        self.primal = unsilenced(version)
        self.own = next((k for k, x in enumerate(found) if x is state), None)
        """Which of the active values that it reads is the state."""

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

    def gatherer(self, callback: Callback) -> Callable[[Sequence[Any]], np.ndarray]:
        """Makes the cotangents of what it reads one vector: the state's, and then the parameters'."""
        size, places = self.integrand.size, []
        for k, x in enumerate(self.found):
            where = np.arange(size) - size + 1 if k == self.own else callback.positions(x).ravel().astype(int)
            places.append(where + size if k == self.own else np.where(where, where + size, 0))
        order = sorted(range(len(places)), key=lambda k: places[k][:1].tolist())
        flat, count = np.concatenate([places[k] for k in order]), 1 + size + callback.size
        if len(flat) == count - 1 and (flat == np.arange(1, count)).all():
            return lambda parts: np.concatenate([parts[k] for k in order], None)
        return lambda parts: np.bincount(flat, np.concatenate([parts[k] for k in order], None), count)[1:]

    @property
    def is_real(self) -> bool:
        return self.integrand.dtype == float and not any(map(np.iscomplexobj, self.found))


def _padded(directions: np.ndarray) -> np.ndarray:
    """Column 0 is for what is no parameter."""
    padded = np.zeros((len(directions), directions.shape[1] + 1))
    padded[:, 1:] = directions
    return padded


def _find(
    integrand: Integrand,
    callback: Callback,
    outer: Callback | None,
    request: Request,
    partials: Partials | None = None,
) -> Compiled | None:
    inputs = integrand.at(*integrand.example)
    state, stores = callback.state_in(inputs), [outer.cache.store] if outer else []
    version, found = callback.cache.find(
        (*inputs, *callback.args), state, stores, request, partials, CALLS_PER_CALL * integrand.calls
    )
    if version is None or any(getattr(x, "dtype", None) == np.float16 for x in found):
        return None  # half precision cannot count positions
    return Compiled(integrand, version, found, state)


@functools.lru_cache(256)
def _packer(version: Version, count: int, width: int, order: int) -> Callable[..., None] | None:
    """Writes what it returns into dense arrays that lie end to end, and zeroes the rest."""
    sizes = [count**k * width for k in range(order, -1, -1)]
    if sum(len(path) == 1 for path in version.output_paths) != width or sizes[0] > LARGEST_HESSIAN:
        return None
    layout, end = [], 0
    for *by, entry in version.output_paths:
        place = (
            sum(sizes[: order - len(by)])
            + functools.reduce(lambda a, j: a * count + j, by, 0) * width
            + entry
        )
        layout.append(f"{8 * (place - end)}xd")
        end = place + 1
    return struct.Struct("".join(layout)).pack_into


def _by_partials(
    code: Compiled, seeds: np.ndarray, columns: slice, order: int, careful: Callable[[], Rhs]
) -> tuple[Rhs, np.ndarray, np.ndarray] | None:
    """The value, and the Jacobian times each further row of `seeds`. Also gives the Hessian and the result."""
    (rows, count), width = seeds.shape, code.integrand.width
    if (pack := _packer(code.version, count, width, order)) is None or not code.is_real:
        return None
    first = count * count * width * (order - 1)
    memory = np.zeros(first + (count + rows) * width)
    jacobian, result = (
        memory[first : first + count * width].reshape(count, width),
        memory[first + count * width :],
    )
    states, product, tangents = seeds[:, columns], seeds[1:].dot, result[width:].reshape(-1, width)
    primal, shape, is_finite = code.primal, states.shape, math.isfinite
    arguments, time = code.arguments(states[0])

    def rhs(t: float, z: np.ndarray) -> np.ndarray:
        states[...], arguments[time] = z.reshape(shape), DOUBLE(t)
        values = primal(*arguments)
        if not is_finite(sum(values)):  # zero times such a slope is zero
            return careful()(t, z)
        pack(memory, 0, *values)
        product(jacobian, tangents)
        return result

    return rhs, memory[:first], result


def partials(
    integrand: Integrand, callback: Callback, directions: np.ndarray, careful: Callable[[], Rhs]
) -> Rhs | None:
    if (
        code := _find(integrand, callback, None, Request("jvp", ()), Partials(1))
    ) is None or not code.is_real:
        return None
    seeds, columns = code.matrix(callback, np.vstack([np.zeros(callback.size), directions]))
    return (found := _by_partials(code, seeds, columns, 1, careful)) and found[0]


def second_partials(
    integrand: Integrand,
    inner: Callback,
    directions: np.ndarray,
    outer: Callback,
    changes: np.ndarray,
    careful: Callable[[], Rhs],
) -> Rhs | None:
    """The value with its tangents along `directions`, and then the tangents of all those along each change."""
    if (code := _find(integrand, inner, outer, Request("jvp", ()), Partials(2))) is None or not code.is_real:
        return None
    (first, columns), width = code.matrix(inner, directions), integrand.width
    seeds = np.zeros((len(changes) + 1, len(first) + 1, count := first.shape[1]))
    seeds[0, 1:], seeds[1:, 0] = first, code.matrix(outer, changes)[0]
    if (found := _by_partials(code, seeds.reshape(-1, count), columns, 2, careful)) is None:
        return None
    linear, hessian, result = found[0], found[1].reshape(count, -1), found[2]
    first, second, mixed = seeds[0, 1:], seeds[1:, 0], result.reshape(*seeds.shape[:2], width)[1:, 1:]

    def rhs(t: float, z: np.ndarray) -> np.ndarray:
        if (value := linear(t, z)) is result:
            np.add(mixed, first @ second.dot(hessian).reshape(-1, count, width), mixed)
        return value

    return rhs


def _spread(rows: np.ndarray, width: int) -> Callable[[], np.ndarray]:
    """`solve_ivp` lets one number stand for every state."""
    flat = rows.reshape(-1)
    return (lambda: flat) if rows[0].size == width else functools.partial(flat.repeat, width)


def tangents(integrand: Integrand, callback: Callback, directions: np.ndarray) -> Rhs | None:
    count, size = len(directions), integrand.size
    if (code := _find(integrand, callback, None, Request("jvp", (), batched=count > 1))) is None:
        return None
    states = np.zeros((count + 1) * size, integrand.dtype)
    rows = np.zeros((count + 1, *np.shape(integrand.result)), integrand.dtype)
    seeds = code.seeds(callback, directions, states[size:], count > 1)
    arguments, time = code.arguments(states[:size], *[count] * (count > 1), *seeds)
    primal, targets, result = code.primal, code.targets(rows[1:], count > 1), _spread(rows, integrand.width)

    def rhs(t: float, z: np.ndarray) -> np.ndarray:
        states[:], arguments[time] = z, DOUBLE(t)
        rows[0], parts = primal(*arguments)
        for target, part in zip(targets, parts):
            target[...] = part
        return result()

    return rhs


def second_tangents(
    integrand: Integrand, inner: Callback, directions: np.ndarray, outer: Callback, changes: np.ndarray
) -> Rhs | None:
    """Like `second_partials`. Each pair of a change and a direction is one member of a batch."""
    if (code := _find(integrand, inner, outer, Request("jvp", (), batched=True, twice=True))) is None:
        return None
    grid, shape, dtype = (len(changes), len(directions)), np.shape(integrand.result), integrand.dtype
    pairs, y, moved = (
        math.prod(grid),
        np.zeros(integrand.size, dtype),
        np.zeros((3, *grid, integrand.size), dtype),
    )
    arguments, time = code.arguments(
        y,
        pairs,
        *code.seeds(inner, np.tile(directions, (grid[0], 1)), moved[0]),
        *code.seeds(outer, np.repeat(changes, grid[1], 0), moved[1]),
        *code.seeds(inner, np.zeros((pairs, inner.size)), moved[2]),
    )
    found, rows = np.zeros((3, *grid, *shape), dtype), np.zeros((grid[0] + 1, grid[1] + 1, *shape), dtype)
    targets = [view for each in found for view in code.targets(each.reshape(pairs, *shape))]
    primal, result = code.primal, _spread(rows.reshape(-1, *shape), integrand.width)

    def rhs(t: float, z: np.ndarray) -> np.ndarray:
        z, arguments[time] = z.reshape(*rows.shape[:2], len(y)), DOUBLE(t)
        y[:], moved[0], moved[1], moved[2] = z[0, 0], z[0, 1:], z[1:, :1], z[1:, 1:]
        rows[0, 0], parts = primal(*arguments)
        for target, part in zip(targets, parts):
            target[...] = part
        rows[0, 1:], rows[1:, 0], rows[1:, 1:] = found[0, 0], found[1, :, 0], found[2]
        return result()

    return rhs


def _is_pullable(code: Compiled) -> bool:
    result = np.asarray(code.integrand.result)
    return code.is_real and result.dtype == float and result.size == code.integrand.width


def pullback(integrand: Integrand, callback: Callback) -> Pull | None:
    if (
        code := _find(integrand, callback, None, Request("vjp", (), at_once=True))
    ) is None or not _is_pullable(code):
        return None
    state, shape = np.zeros(integrand.size), np.shape(integrand.result)
    (arguments, time), gathered = code.arguments(state), code.gatherer(callback)
    primal, pull = code.primal, code.version.pullback
    outputs = [(path, trees.follow(integrand.result, path)) for path in code.version.output_paths]
    paths = [
        ((*path, ...) if isinstance(x, np.ndarray) else path, isinstance(x, list)) for path, x in outputs
    ]

    def pulled(t: float, y: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        state[:], arguments[time], cotangent = y, DOUBLE(t), cotangent.reshape(shape)
        seeds = [[*cotangent[path]] if is_list else cotangent[path] for path, is_list in paths]
        return gathered(pull(primal(*arguments)[1], *seeds))

    return pulled


def second_pullback(
    integrand: Integrand, inner: Callback, directions: np.ndarray, outer: Callback
) -> Pull | None:
    """Of the value with its tangents. The pullback of a tangent is the tangent of a pullback, by symmetry."""
    code = _find(integrand, inner, outer, Request("jvp", (), batched=True, twice=True, over_reverse=True))
    if code is None or not _is_pullable(code) or any(isinstance(x, list) for x in code.found):
        return None
    count, size, leaves = len(directions) + 1, integrand.size, len(code.found)
    y, moved, given = np.zeros(size), np.zeros((count, size)), np.zeros((count, *np.shape(integrand.result)))
    cotangents = code.targets(given)
    if any(len(view) != count for view in cotangents) or any(
        isinstance(trees.follow(integrand.result, path), list) for path in code.version.output_paths
    ):
        return None
    seeds = code.seeds(inner, np.vstack([np.zeros(inner.size), directions]), moved)
    (arguments, time), gathered = code.arguments(y, count, *cotangents, *seeds), code.gatherer(outer)

    def pulled(t: float, z: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        y[:], moved[1:], arguments[time] = z[:size], z[size:].reshape(count - 1, size), DOUBLE(t)
        given[...] = cotangent.reshape(given.shape)
        parts = code.primal(*arguments)[1]
        total = gathered([d[0] + change[1:].sum(0) for d, change in zip(parts, parts[-leaves:])])
        return np.concatenate(
            [total[:size], () if code.own is None else parts[code.own][1:], total[size:]], None
        )

    return pulled

"""Compiled right-hand sides for the derivatives of a callback: one call gives its value and all of its tangents.

Each function here gives None if the callback does not compile so. What it returns keeps its buffers between calls, so
a result is good only until the next. Floating-point errors must be silenced around it.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.adapters.solvers import native_rates
from adjoint.adapters.solvers.callback_versions import Compiled, find
from adjoint.adapters.solvers.callbacks import TANGENT, Callback
from adjoint.adapters.solvers.integrands import Integrand, Pull, Rhs
from adjoint.adapters.solvers.partials import Partials
from adjoint.adapters.solvers.paths import Path
from adjoint.driver.compiled import Version
from adjoint.frontend.callees import Request
from adjoint.runtime import trees

DOUBLE = np.float64
LARGEST_HESSIAN = 40_000
PARTIALS, PULLBACK = Partials(1), Request("vjp", (), at_once=True)
ON_ARRAYS, ON_FLOATS = 500, 40
"""What an operation spends in Python, in nanoseconds. The forms below count theirs towards compiling natively."""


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
    if (code := find(integrand, callback, None, TANGENT, PARTIALS)) is None or not code.is_real:
        return None
    seeds, columns = code.matrix(callback, np.concatenate([np.zeros((1, callback.size)), directions]))
    if _packer(code.version, seeds.shape[1], integrand.width, 1) is None:
        return None

    def slow() -> Rhs:
        return _by_partials(code, seeds, columns, 1, careful)[0]  # type: ignore[index]

    paths = _paths_of(code.version)
    tables, size = (integrand.size, columns.start, paths, seeds[1:]), len(seeds) * integrand.width
    overhead = 3 * ON_ARRAYS + 4 * ON_FLOATS * len(code.version.output_paths)
    return native_rates.native(code, native_rates.by_partials, tables, list, size, overhead, slow) or slow()


@functools.lru_cache(256)
def _paths_of(version: Version) -> np.ndarray:
    return np.array([path for path in version.output_paths if len(path) > 1])


def second_partials(
    integrand: Integrand,
    inner: Callback,
    directions: np.ndarray,
    outer: Callback,
    changes: np.ndarray,
    careful: Callable[[], Rhs],
) -> Rhs | None:
    """The value with its tangents along `directions`, and then the tangents of all those along each change."""
    if (code := find(integrand, inner, outer, Request("jvp", ()), Partials(2))) is None or not code.is_real:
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
    count, size, width = len(directions), integrand.size, integrand.width
    if (code := find(integrand, callback, None, Request("jvp", (), batched=count > 1))) is None:
        return None
    slow = functools.partial(_by_tangents, code, callback, directions)
    if not _is_flat(integrand):
        return slow()

    def seeds() -> list[Any]:
        return [*[count] * (count > 1), *code.seeds(callback, directions, np.zeros(count * size), count > 1)]

    form = native_rates.by_tangents if count > 1 else native_rates.by_tangent
    overhead = (3 + len(code.version.output_paths)) * ON_ARRAYS
    return (
        native_rates.native(code, form, (size, width), seeds, (count + 1) * width, overhead, slow) or slow()
    )


def values(integrand: Integrand, callback: Callback) -> Rhs | None:
    """Only native code is quicker than the callback itself."""
    if not callback.is_compiled or not callback.cache.may_go_native or not _is_flat(integrand):
        return None
    if (code := find(integrand, callback, None, Request("call", ()))) is None:
        return None
    form, width = native_rates.by_value, integrand.width
    return native_rates.native(
        code, form, (integrand.size, width), list, width, 2 * ON_ARRAYS, integrand.plain
    )


def _is_flat(integrand: Integrand) -> bool:
    return np.shape(integrand.result) in ((integrand.width,), () if integrand.width == 1 else None)


def _by_tangents(code: Compiled, callback: Callback, directions: np.ndarray) -> Rhs:
    integrand, count, size = code.integrand, len(directions), code.integrand.size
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
    if (code := find(integrand, inner, outer, Request("jvp", (), batched=True, twice=True))) is None:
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
    code = find(integrand, callback, None, PULLBACK)
    return _by_pullback(code, callback) if code and _is_pullable(code) else None


def along(pull: Pull, path: Path, size: int) -> Rhs:
    """The adjoint equation."""
    return lambda t, z: pull(t, path(t), -z[:size])


def adjoint(integrand: Integrand, callback: Callback, path: Path) -> Rhs | None:
    if (code := find(integrand, callback, None, PULLBACK)) is None or not _is_pullable(code):
        return None

    def slow() -> Rhs:
        return along(_by_pullback(code, callback), path, integrand.size)

    tables = path.edges, path.terms, np.concatenate(code.places(callback)) - 1
    form, size = native_rates.by_pullback, integrand.size + callback.size
    overhead = (9 + len(code.version.output_paths)) * ON_ARRAYS + 3 * size
    return native_rates.native(code, form, tables, list, size, overhead, slow) or slow()


def _by_pullback(code: Compiled, callback: Callback) -> Pull:
    integrand = code.integrand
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
    code = find(integrand, inner, outer, Request("jvp", (), batched=True, twice=True, over_reverse=True))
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

"""Compiled second derivatives of a callback, for when a derivative of a solver is differentiated in turn.

`inner` is the user's callback, and `outer` the one that is made of its tangents along some directions. Each
function gives None if the callback does not compile.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.adapters.protocols import Numeric
from adjoint.adapters.solvers.callbacks import (
    Callback,
    Direction,
    Inputs,
    Pusher,
    assembled,
    seeds_for,
    unsilenced,
    with_state,
)
from adjoint.frontend.callees import Request
from adjoint.runtime import arrays


def _compiled(inner: Callback, inputs: Inputs, outer: Callback, over_reverse: bool) -> tuple[Any, Any, Any]:
    state, request = inner.state_in(inputs), Request("jvp", (), twice=True, over_reverse=over_reverse)
    return *inner.cache.find((*inputs, *inner.args), state, [outer.cache.store], request), state


def pusher(
    inner: Callback,
    inputs: Inputs,
    directions: list[Direction],
    outer: Callback,
    changes: Sequence[Direction],
) -> Pusher | None:
    """It takes the tangents of the state, and for each change those of the state and of its tangents.

    It gives the value and its tangents, and the same for each change.
    """
    version, found, state = _compiled(inner, inputs, outer, False)
    if version is None:
        return None
    primal, count = unsilenced(version), len(version.output_paths)
    seeds, outer_seeds = seeds_for(found, state, directions), seeds_for(found, state, changes)
    zeros = [None if x is state else arrays.zeros_for(x) for x in found]

    def push(inputs: Inputs, moved: Sequence[Sequence[Numeric | None]]) -> Any:
        arguments = version.arguments(inner.function, (*inputs, *inner.args), {})
        rows, changed = [*map(with_state, seeds, moved[0])], []
        for change, (dy, *dts) in zip(outer_seeds, moved[1:]):
            second = with_state(change, dy)
            with np.errstate(all="ignore"):
                results = [
                    primal(*arguments, *row, *second, *with_state(zeros, dt)) for row, dt in zip(rows, dts)
                ]
            value = np.asarray(results[0][0])
            parts = [results[0][1][count:], *(parts[2 * count :] for _, parts in results)]
            changed.append([assembled(version, value, part) for part in parts])
        return [value, *(assembled(version, value, parts) for _, parts in results)], changed

    return push


def puller(inner: Callback, inputs: Inputs, directions: list[Direction], outer: Callback) -> Pusher | None:
    """It takes the tangents of the state, and the cotangents of the value and of its tangents.

    It gives those of the state and of its tangents, and those of the outer parameters. The pullback of a tangent
    is the tangent of a pullback, since second derivatives are symmetric.
    """
    version, found, state = _compiled(inner, inputs, outer, True)
    if version is None or any(isinstance(x, list) or np.iscomplexobj(x) for x in (*found, *outer.leaves)):
        return None
    shape, primal = np.shape(inner.value(inputs)), unsilenced(version)
    if np.prod(shape) != np.size(state) or not any(is_state := [x is state for x in found]):
        return None
    seeds, own = seeds_for(found, state, directions), is_state.index(True)

    def pull(inputs: Inputs, given: tuple[Sequence[np.ndarray], np.ndarray]) -> Any:
        arguments = version.arguments(inner.function, (*inputs, *inner.args), {})
        tangents, cotangents = given
        with np.errstate(all="ignore"):
            results = [
                primal(
                    *arguments,
                    *(d.reshape(shape)[path] for path in version.output_paths),
                    *with_state(row, t),
                )[1]
                for d, row, t in zip(cotangents, [seeds[0], *seeds], [tangents[0], *tangents])
            ]
        totals = [
            sum(parts[k - len(found)] for parts in results[1:]) + results[0][k] for k in range(len(found))
        ]
        probe = outer.reverse_probe(None)
        for x, d in zip(found, totals):
            probe.add(x, d)
        by_state = np.ravel([totals[own], *(parts[own] for parts in results[1:])])
        return by_state, np.concatenate([np.zeros(0), *(np.ravel(probe.take_dense(x)) for x in outer.leaves)])

    return pull

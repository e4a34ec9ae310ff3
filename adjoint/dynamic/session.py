"""One derivative of one call under the general translation, from its arguments to its results."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adjoint.driver.arguments import unwrapped
from adjoint.driver.settings import Settings
from adjoint.dynamic import (  # noqa: F401, since they register handlers
    evaluating,
    jitted,
    lazy_keys,
    library,
    loop_calls,
    objects,
    operators,
    ordering,
    recursion,
    watching,
)
from adjoint.dynamic.blame import in_users_terms
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.foreign import as_result
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.inputs import Inputs
from adjoint.dynamic.reverse import Reverse
from adjoint.dynamic.shortcuts import attributes, built_ins, items  # noqa: F401 (they register shortcuts)
from adjoint.errors import Position
from adjoint.frontend.callees import Callee, Kwargs, Target
from adjoint.runtime import arrays, ties, trees
from adjoint.runtime.locks import full_collections_put_off
from adjoint.runtime.nesting import runner
from adjoint.runtime.recursion import room_to_recurse
from adjoint.runtime.subclasses import plain


def run_followed(
    calls: Calls, inputs: Inputs, f: Callee, args: Sequence[object], kwargs: Kwargs, has_aux: bool = False
) -> Any:
    try:
        with room_to_recurse(), full_collections_put_off(), in_users_terms(inputs.where, calls.varies):
            value = as_result(calls, calls.apply(f, *args, **kwargs), has_aux)
            if calls.failure is not None:
                raise calls.failure
            for key, _ in calls.lazy_keys.values():
                lazy_keys.check(calls, key)
            for leaf in trees.leaves(value) if calls.store.stale else ():
                calls.store.is_active(leaf)  # refuses a stale one
            calls.store.stale, calls.store.copies = set(), {}
    finally:
        inputs.write_back()
    if calls.settings.profile and calls.settings.takes_profile and calls.outer is None:
        calls.settings.profile.note_run()
    return value


def _like(calls: Calls, d: object, x: Any) -> Any:
    """A derivative in the form of `x`, in fresh memory."""
    if calls.outer is not None and (probe := ties.PROBE.get()) is not None and probe.frozen is not None:
        d = calls.run(operator.add, d, calls.run(ties.freezing, d))
    if isinstance(x, np.ndarray):
        return calls.run(np.array, d, x.dtype, order="C" if not x.flags.f_contiguous else "K")
    return calls.run(arrays.cast, d, np.result_type(x))


class Pulled:
    """The result of a primal, and the means to pull cotangents of it back, any number of times."""

    def __init__(
        self,
        f: Callee,
        args: Sequence[object],
        kwargs: Kwargs,
        targets: Sequence[Target],
        settings: Settings,
        outer: Calls | None,
        where: Position,
        has_aux: bool = False,
        pulls_later: bool = True,
    ) -> None:
        self.calls, self.where = watching.start(Reverse, settings, outer), where
        inputs = Inputs(self.calls, where)
        args, kwargs, self.entry = inputs.admit_targets(args, kwargs, targets)
        self.calls.entry = self.entry
        self.calls.saving.borrows = True
        try:
            self.value = run_followed(self.calls, inputs, f, args, kwargs, has_aux)
        finally:
            self.pullbacks, self.calls.pending = self.calls.pending, []
            self.calls.memos.clear()
            self.calls.written.clear()
            self.calls.saving.finish(pulls_later)

    def join(self, outer: Calls | None) -> None:
        """The pullback may run inside another derivative than the primal did, or inside none."""
        self.calls.outer, self.calls.run = outer, runner(outer)

    def finish(self, work: Callable[[Any], Any]) -> Any:
        """Adds to the primal what `work(run)` computes from its value."""
        try:
            return work(self.calls.apply)
        finally:
            self.pullbacks, self.calls.pending = self.pullbacks + self.calls.pending, []

    def pull(self, outputs: list[Any], cotangents: list[Any], is_last: bool = False) -> list[Any]:
        """The last run lets go of each saved value as soon as it has been used."""
        calls = self.calls
        if any(map(trees.is_wrapper, outputs)):
            outputs = self.finish(lambda run: [unwrapped(x, run) for x in outputs])

        def gradient(x: object) -> Any:
            if not trees.is_inexact(x):
                return None
            d = calls.take_dense(x)
            return _like(calls, calls.conjugate(d), x)

        with np.errstate(all="ignore"), room_to_recurse(), in_users_terms(self.where, calls.varies):
            calls.store.derivatives, calls.is_last = {}, is_last
            for output, d in zip(outputs, cotangents):
                calls.add(plain(output), calls.conjugate(d))
            calls.pull(self.pullbacks if is_last else self.pullbacks.copy())
            return [trees.map_leaves(gradient, x, run=calls.run) for x in self.entry]


def push_forward(
    f: Callee,
    args: Sequence[object],
    kwargs: Kwargs,
    targets: Sequence[Target],
    directions: list[Any],
    settings: Settings,
    outer: Calls | None,
    where: Position,
) -> tuple[Any, list[Any]]:
    """The value, and its tangent along each direction. A direction has a tangent for each float in the targets."""
    calls = watching.start(Forward, settings, outer)
    calls.follow(len(directions))
    inputs = Inputs(calls, where)
    args, kwargs, entry = inputs.admit_targets(args, kwargs, targets)
    for k in calls.each_direction():
        for leaf, t in zip(filter(trees.is_inexact, trees.leaves(entry)), directions[k], strict=True):
            calls.put(leaf, t)
    value = run_followed(calls, inputs, f, args, kwargs)

    def tangent(x: object) -> Any:
        if not trees.is_inexact(x):
            return None
        t = calls.tangent(x)
        if calls.unknown is not None and np.isnan(t).any():
            raise calls.unknown
        return _like(calls, t, x)

    with in_users_terms(where, calls.varies):
        return value, [trees.map_leaves(tangent, value, run=calls.run) for _ in calls.each_direction()]

"""Differentiates a solver's callback by whatever active values it can reach: arguments, cells, attributes, globals.

Derivatives go by identity, so nothing has to be substituted. A *probe* is a derivative of one call of the
callback, in whose own store those very objects are the inputs.
"""

from __future__ import annotations

import contextlib
import operator
from collections import defaultdict
from typing import Any

import numpy as np

from adjoint.dispatch.calls import INSTANCE_HANDLERS, Calls
from adjoint.dispatch.forward import Forward
from adjoint.dispatch.reverse import Reverse, in_reverse
from adjoint.dispatch.science import polynomials
from adjoint.dispatch.science.common import withhold
from adjoint.dispatch.store import Carrier, Sealed, Store
from adjoint.dispatch.surroundings import Surroundings
from adjoint.frontend.callees import Request
from adjoint.runtime import arrays, trees
from adjoint.versions import Versions, versions_of

FEW = 16
"""Up to this many parameters, a derivative for each costs less than one in reverse."""


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def generic(shape: Any) -> np.ndarray:
    """A direction in which nothing cancels by design."""
    return 1.5 + np.sin(np.arange(1.0, np.prod(shape) + 1) ** 2).reshape(shape) / 2


def withhold_stored(calls: Calls, surroundings: Surroundings, solver: str) -> None:
    """The solver has called the callback out of sight, so what that has stored has no derivative."""
    cause = f"a number that a callback of `{solver}` has stored is used afterwards"
    withhold(calls, surroundings.new_floats(), cause, "compute it again from the solver's result.")


def from_real_entries(entries: np.ndarray, like: Any) -> Any:
    return np.reshape(entries[::2] + 1j * entries[1::2] if np.iscomplexobj(like) else entries, np.shape(like))


def real_size(x: Any) -> int:
    return int(np.size(x)) * (1 + bool(np.iscomplexobj(x)))


def disjoint(store: Store, found: list[Any]) -> list[Any]:
    """Arrays that may overlap are replaced by the buffer that they view."""
    groups: dict[int, dict[int, Any]] = defaultdict(dict)
    for x in found:
        groups[id(store.root(x) if isinstance(x, np.ndarray) else x)][id(x)] = x
    leaves = []
    for first, *others in (group.values() for group in groups.values()):
        is_array = isinstance(first, np.ndarray)
        leaves.append(store.root(first) if is_array and (others or arrays.overlaps_itself(first)) else first)
    return leaves


class Machinery(Sealed):
    """A callback's compiled tangents, and the store in which its parameters are marked.

    It is sealed, so that a search of the callback for active values does not find these.
    """

    def __init__(self, calls: Calls, function: Any, count: int, surroundings: Surroundings) -> None:
        self.is_stateful = bool(surroundings.new_floats())
        self.afresh: Any = surroundings.restored if self.is_stateful else contextlib.nullcontext
        """A number that one call has cached would be a constant to the next, so each starts as the solver did."""
        self.settings, self.store = calls.settings, Store().join(calls.store)
        self.function, self.count = function, count
        self.versions: dict[bool, Versions] = {}

    def find(self, args: Any, state: Any, stores: list[Store], twice: bool = False) -> tuple[Any, Any]:
        """The compiled tangent of a call, and the active values that it reads; or None."""
        if not self.settings.analyses or self.is_stateful or type(self.function) in INSTANCE_HANDLERS:
            return None, ()
        if twice not in self.versions:
            request = Request("jvp", (), twice=twice)
            self.versions[twice] = versions_of(self.function, request, self.count, (), self.settings)

        def is_active(x: Any) -> bool:
            if x is state:
                return True
            for store in stores:
                if store.reaches(x) if type(x) is list else store.is_active(x):
                    return True
            return False

        version, found = self.versions[twice].find(self.function, args, {}, is_active)
        is_usable = version.reason is None and version.has_derivative and not version.writes
        return (version, found[0]) if is_usable else (None, ())


def assembled(version: Any, value: np.ndarray, parts: Any) -> np.ndarray:
    """The tangent of a result that may have been a list."""
    tangent = np.zeros(value.shape, complex if value.dtype.kind == "c" else float)
    for path, part in zip(version.output_paths, parts):
        tangent[path] = part
    return tangent


class Direction(Sealed):
    """A tangent for each parameter."""

    def __init__(self, callback: Callback, vector: np.ndarray) -> None:
        parts = np.split(vector, np.cumsum([real_size(x) for x in callback.leaves], dtype=int))
        self.tangents = [from_real_entries(part, x) for part, x in zip(parts, callback.leaves)]
        self.probe = callback.seed(Forward(callback.machinery.settings, None), [self])
        self.seeds: dict[int, Any] = {}

    def seed(self, x: Any) -> Any:
        if id(x) not in self.seeds:
            self.seeds[id(x)] = arrays.conform(self.probe.tangent(x), x), x
        return self.seeds[id(x)][0]


class Callback:
    """`function(*inputs, *args)`. Of the inputs, which the solver supplies, the one at `state` may vary too."""

    def __init__(
        self,
        calls: Calls,
        function: Any,
        args: Any,
        example: Any,
        state: int | None,
        surroundings: Surroundings,
    ) -> None:
        for x in surroundings.objects if calls.library.shortened else ():
            if id(x) in calls.library.shortened:  # the probes below would see only what a polynomial shows
                polynomials.read(calls, x)
        self.function, self.args, self.state = function, tuple(args), state
        self.machinery = Machinery(calls, function, len(example) + len(self.args), surroundings)
        inputs = [np.array(x)[()] for x in example]
        version, found = self.machinery.find((*inputs, *self.args), self.state_in(inputs), [calls.store])
        self.applied = None if version is None else version.applied
        if version is None:
            objects = surroundings.objects
            if any(issubclass(type(x), Carrier) for x in objects):
                cause = "a solver's callback refers to a pullback or an iterator of differentiated values"
                calls.refuse(cause, "make it inside the callback.")
            found = [*filter(trees.is_inexact, objects)]
        self.leaves = disjoint(
            calls.store, [x for x in trees.leaves(list(found)) if calls.store.is_active(x)]
        )
        self.size = sum(map(real_size, self.leaves))
        for x in self.leaves:
            self.machinery.store.mark(x)

    def state_in(self, inputs: Any) -> Any:
        return None if self.state is None else inputs[self.state]

    def parameters(self, calls: Calls, *more: Any) -> Any:
        """The leaves, and then these, as one real vector."""
        parts = [calls.apply(arrays.real_entries, x) for x in (*self.leaves, *more)]
        return calls.apply(np.concatenate, [np.zeros(0), *parts])

    def values(self) -> np.ndarray:
        """The leaves as one real vector, which no derivative follows."""
        return np.concatenate([np.zeros(0), *map(arrays.real_entries, self.leaves)])

    def seed(self, probe: Forward, directions: Any) -> Forward:
        probe.store.join(self.machinery.store)
        probe.follow(len(directions))
        for k in probe.each_direction():
            for x, t in zip(self.leaves, directions[k].tangents):
                probe.put(x, t)
        return probe

    def push(self, outer: Calls | None, inputs: Any, pairs: Any) -> tuple[Any, list[Any]]:
        """The value; and its tangent for each pair of a direction and a tangent of the state."""
        args, state, machinery = (*inputs, *self.args), self.state_in(inputs), self.machinery
        version: Any = None
        found: Any = ()
        if outer is None:
            version, found = machinery.find(args, state, [machinery.store])
        elif isinstance(outer, Forward) and outer.outer is None and not outer.spells_out_tests:
            version, found = machinery.find(args, state, [machinery.store, outer.store], twice=True)
        if version is None:
            return self._push_generally(outer, list(inputs), *zip(*pairs))
        arguments = version.arguments(self.function, args, {})
        seeds = [[moved if x is state else direction.seed(x) for x in found] for direction, moved in pairs]
        if isinstance(outer, Forward):
            return self._push_twice(outer, version, arguments, found, seeds)
        primal = getattr(version.primal, "__wrapped__", version.primal)  # silenced once, not at each call
        with np.errstate(all="ignore"):
            results = [primal(*arguments, *row) for row in seeds]
        value = np.asarray(results[0][0])
        return value, [assembled(version, value, parts) for _, parts in results]

    @staticmethod
    def _push_twice(outer: Forward, version: Any, arguments: Any, found: Any, seeds: Any) -> Any:
        """One compiled call gives a tangent, and the outer derivative's tangents of that and of the value."""
        count, value, tangents = len(version.output_paths), None, {}  # type: ignore[var-annotated]
        for _ in outer.each_direction():
            changes = [arrays.conform(outer.tangent(x), x) for x in found]
            for k, row in enumerate(seeds):
                result, parts = version.primal(*arguments, *row, *changes, *map(outer.tangent, row))
                value = np.array(result, np.result_type(np.asarray(result), 0.0)) if value is None else value
                if k not in tangents:
                    tangents[k] = assembled(version, value, parts)
                outer.put(tangents[k], assembled(version, value, parts[2 * count :]))
            outer.put(value, assembled(version, value, parts[count:]))  # type: ignore[arg-type]
        return value, list(tangents.values())

    def _push_generally(self, outer: Calls | None, inputs: list[Any], directions: Any, moved: Any) -> Any:
        probe = self.seed(Forward(self.machinery.settings, outer), directions)
        if self.state is not None:
            inputs[self.state] = probe.run(operator.mul, inputs[self.state], 1.0)  # an identity of its own
            for k in probe.each_direction():
                probe.put(inputs[self.state], moved[k])
        value = self.call(probe, inputs)
        tangents = [probe.tangent(value) for _ in probe.each_direction()]
        if probe.unknown is not None and np.isnan(tangents).any():
            raise probe.unknown
        return value, tangents

    def pull(self, inputs: Any, cotangent: Any) -> tuple[Any, np.ndarray]:
        """The cotangents of the state and of the parameters, for a real value."""
        probe, inputs = Reverse(self.machinery.settings, None), [x * 1.0 for x in inputs]
        probe.store.join(self.machinery.store)
        state = self.state_in(inputs)
        for x in [*self.leaves, *([] if state is None else [state])]:
            probe.store.mark(x)
        value = self.call(probe, inputs)
        probe.settle_dropped(probe.pending, [*self.leaves, *([] if state is None else [state])])
        probe.add(value, np.reshape(cotangent, value.shape))
        in_reverse(probe.pending)
        parts = [arrays.real_entries(arrays.conjugate(probe.take_dense(x))) for x in self.leaves]
        return None if state is None else probe.take_dense(state), np.concatenate([np.zeros(0), *parts])

    def call(self, probe: Calls, inputs: Any) -> Any:
        with self.machinery.afresh():
            value = probe.apply(np.array, probe.apply(self.function, *inputs, *self.args))
        if probe.failure is not None:
            raise probe.failure
        return value

    def jacobian(self, outer: Calls | None, inputs: Any) -> Any:
        """By the state."""
        assert self.state is not None
        run, state = outer.apply if outer else operator.call, inputs[self.state]
        still = Direction(self, np.zeros(self.size))
        units = np.eye(np.size(state), dtype=np.result_type(state)).reshape(-1, *np.shape(state))
        columns = self.push(outer, inputs, [(still, unit) for unit in units])[1]
        return run(np.stack, [run(np.ravel, column) for column in columns], 1)

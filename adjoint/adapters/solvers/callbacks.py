"""Differentiates a solver's callback by whatever active values it can reach: arguments, cells, attributes, globals.

Derivatives go by identity, so nothing has to be substituted. A *probe* is a derivative of one call of the
callback, in whose own store those very objects are the inputs.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from adjoint.adapters.common import refuse_if_used
from adjoint.adapters.protocols import Args, Function, Numeric
from adjoint.driver.compiled import Version
from adjoint.driver.settings import Settings
from adjoint.driver.steps import Adapt
from adjoint.driver.versions import Versions, versions_of
from adjoint.dynamic.calls import INSTANCE_HANDLERS, Calls
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.dynamic.reverse import Reverse
from adjoint.dynamic.store import CarrierType, Sealed, Store
from adjoint.frontend.callees import Request
from adjoint.runtime import arrays, trees
from adjoint.runtime.subclasses import float_parts

Inputs = list[Any]
"""What a solver passes to a callback."""
Pusher = Callable[[Any, Any], Any]

TANGENT = Request("jvp", ())
FEW = 16
"""Up to this many parameters, a derivative for each costs less than one in reverse."""


def changed(settings: Settings, **changes: Any) -> Settings:
    """`dataclasses.replace`, which would take as long as a short solve. The profile is dropped."""
    return _changed(settings, settings.gate, *changes.items())


@functools.lru_cache(64)
def _changed(settings: Settings, gate: object, *changes: tuple[str, Any]) -> Settings:
    return dataclasses.replace(settings, **dict(changes), profile=None)


def as_tuple(args: object) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def generic(size: int) -> np.ndarray:
    """A direction in which nothing cancels by design."""
    return 1.5 + np.sin(np.arange(1.0, size + 1) ** 2) / 2


def refuse_stored_floats(calls: Calls, reachable: ReachableState, solver: str) -> None:
    """The solver has called the callback out of sight, so what that has stored has no derivative."""
    cause = f"a number that a callback of `{solver}` has stored is used afterwards"
    refuse_if_used(calls, reachable.new_floats(), cause, "compute it again from the solver's result.")


def from_real_entries(entries: np.ndarray, like: Numeric) -> Any:
    return np.reshape(entries[::2] + 1j * entries[1::2] if np.iscomplexobj(like) else entries, np.shape(like))


def real_size(x: Numeric) -> int:
    if isinstance(x, float):
        return 1
    return int(np.size(x)) * (1 + bool(np.iscomplexobj(x)))


def _real_vector(calls: Calls, x: Numeric) -> Any:
    if np.iscomplexobj(x):
        return calls.apply(arrays.real_entries, x)
    return x if type(x) is np.ndarray and x.ndim == 1 else calls.apply(np.reshape, x, -1)


def disjoint(store: Store, found: list[Any]) -> list[Any]:
    """Arrays that may overlap are replaced by the buffer that they view."""
    groups: dict[int, dict[int, Any]] = defaultdict(dict)
    for x in found:
        groups[id(store.root(x) if isinstance(x, np.ndarray) else x)][id(x)] = x
    leaves = []
    for first, *others in (group.values() for group in groups.values()):
        is_shared = isinstance(first, np.ndarray) and (others or arrays.overlaps_itself(first))
        leaves += float_parts(store.root(first) if is_shared else first)
    return leaves


class Call(NamedTuple):
    function: Any
    args: tuple[Any, ...]
    state: Any
    """The argument that the solver varies, if it is active."""


class Derivative:
    """A callback of ours that differentiates another."""

    def original(self, call: Call) -> Call:
        """The call of that other one, which a call of this makes."""
        raise NotImplementedError


class CallbackCache(Sealed):
    """A callback's compiled tangents, and the store in which its parameters are active.

    It is sealed, so that a search of the callback for active values does not find these.
    """

    def __init__(self, calls: Calls, function: Function, count: int, reachable: ReachableState) -> None:
        self.is_stateful = bool(reachable.new_floats())
        self.afresh: Any = reachable.restored if self.is_stateful else contextlib.nullcontext
        """A number that one call has cached would be a constant to the next, so each starts as the solver did."""
        self.settings = changed(calls.settings, speculates=False, is_profiling=False)
        self.may_go_native = calls.settings.may_go_native or calls.settings.backend == "numba"
        self.store = Store().join(calls.store)
        self.function, self.count = function, count
        self.versions: dict[tuple[Request, Adapt | None], Versions] = {}

    def find(
        self,
        args: Args,
        state: Numeric | None,
        stores: list[Store],
        request: Request = TANGENT,
        adapt: Adapt | None = None,
        calls: int = 1,
    ) -> tuple[Any, Any]:
        """The compiled tangent of a call, and the active values that it reads; or None.

        It is about to be run so many times with no guard, which counts towards compiling it natively.
        """
        settings = self.settings
        if not settings.analyses or self.is_stateful or type(self.function) in INSTANCE_HANDLERS:
            return None, ()
        if (request, adapt) not in self.versions:
            if adapt is not None:  # it is for Python's floats, and has no variant for probes
                if settings.is_exact:
                    return None, ()
                settings = changed(settings, backend="numpy", may_go_native=False, is_probe=False)
            self.versions[request, adapt] = versions_of(
                self.function, request, self.count, (), settings, adapt
            )
        versions, is_active = self.versions[request, adapt], self.activity(state, stores)
        version, found = versions.find(self.function, args, {}, is_active)
        if calls > 1 and any(meter.left < math.inf for meter in version.meters):
            before = [meter.left for meter in version.meters]
            version.guard(is_active, self.function, args)
            for meter, left in zip(version.meters, before):
                meter.count(int(left - meter.left) * calls if meter.left < math.inf else 0)
            version, found = versions.find(self.function, args, {}, is_active)
        is_usable = version.reason is None and version.has_derivative and not version.writes
        return (version, found[0]) if is_usable else (None, ())

    def activity(self, state: Numeric | None, stores: list[Store]) -> Callable[[Any], bool]:
        """What a guard takes to be active: the state, the parameters, and what these stores hold."""
        stores = [self.store, *stores]

        def is_active(x: object) -> bool:
            if x is state:
                return True
            for store in stores:
                if store.reaches(x) if type(x) is list else store.is_active(x):
                    return True
            return False

        return is_active


def assembled(version: Version, value: np.ndarray, parts: Iterable[Numeric]) -> np.ndarray:
    """The tangent of a result that may have been a list."""
    tangent = np.zeros(value.shape, complex if value.dtype.kind == "c" else float)
    for path, part in zip(version.output_paths, parts):
        tangent[path] = part
    return tangent


def unsilenced(version: Version) -> Any:
    """Its callers silence it once for all directions."""
    return getattr(version.primal, "__wrapped__", version.primal)


def seeds_for(
    found: Sequence[object], state: Numeric | None, directions: Sequence[Direction]
) -> list[list[Any]]:
    """For each direction, the tangents of what a compiled call reads. The state's is left open."""
    return [[None if x is state else direction.seed(x) for x in found] for direction in directions]


def with_state(seeds: list[Any], tangent: Numeric | None) -> list[Any]:
    return [tangent if x is None else x for x in seeds]


class Direction(Sealed):
    """A tangent for each parameter."""

    def __init__(self, callback: Callback, vector: np.ndarray) -> None:
        ends = itertools.pairwise(itertools.accumulate(map(real_size, callback.leaves), initial=0))
        self.tangents = [from_real_entries(vector[a:b], x) for (a, b), x in zip(ends, callback.leaves)]
        self.callback = callback
        self.seeds = {id(x): (arrays.conform(t, x), x) for x, t in zip(callback.leaves, self.tangents)}

    @functools.cached_property
    def probe(self) -> Forward:
        """It finds the tangent of a view of a parameter, or of a list of them."""
        return self.callback.seed(Forward(self.callback.cache.settings, None), [self])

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
        args: Iterable[object],
        example: Inputs,
        state: int | None,
        reachable: ReachableState,
        leaves: list[Any] | None = None,
    ) -> None:
        """Its parameters are the `leaves`; or else what it reads that is active."""
        self.function, self.args, self.state = function, tuple(args), state
        self.cache = CallbackCache(calls, function, len(example) + len(self.args), reachable)
        self.is_compiled = False
        self.leaves = self._active_leaves(calls, example, reachable) if leaves is None else leaves
        self.size = sum(map(real_size, self.leaves))
        for x in self.leaves:
            self.cache.store.set_active(x)

    def _active_leaves(self, calls: Calls, example: Inputs, reachable: ReachableState) -> list[Any]:
        inputs = [np.array(x)[()] for x in example]
        version, found = self.cache.find((*inputs, *self.args), self.state_in(inputs), [calls.store])
        self.is_compiled = version is not None
        if version is None:
            objects = [*reachable.objects, *self.args]  # those may have been taken out of an array since
            if any(isinstance(type(x), CarrierType) for x in objects):
                cause = "a solver's callback refers to a pullback or an iterator of differentiated values"
                calls.refuse(cause, "make it inside the callback.")
            found = [part for x in objects for part in float_parts(x)]
        return disjoint(calls.store, [x for x in trees.leaves(list(found)) if calls.store.is_active(x)])

    @functools.cached_property
    def _starts(self) -> dict[int, int]:
        return dict(zip(map(id, self.leaves), itertools.accumulate(map(real_size, self.leaves), initial=1)))

    @functools.cached_property
    def _counting(self) -> Direction:
        return Direction(self, np.arange(1.0, self.size + 1))

    def positions(self, x: Any) -> np.ndarray:
        """Which parameter each number in `x` is, counted from 1, and in its own dtype. It is 0 for a constant."""
        if isinstance(x, float) and id(x) in self._starts:
            return np.array(float(self._starts[id(x)]))
        if type(x) is np.ndarray and x.dtype == float and id(x) in self._starts:
            return np.arange(float(start := self._starts[id(x)]), start + x.size).reshape(x.shape)
        return np.asarray(self._counting.seed(x))

    def state_in(self, inputs: Inputs) -> Any:
        return None if self.state is None else inputs[self.state]

    def parameters(self, calls: Calls, *more: Numeric) -> Any:
        """The leaves, and then these, as one real vector."""
        return calls.apply(np.array, found) if type(found := self.operand(calls, *more)) is list else found

    def operand(self, calls: Calls, *more: Numeric) -> Any:
        """The same for a rule, which takes a list of floats as well."""
        parts: list[Any] = []
        for is_float, group in itertools.groupby((*self.leaves, *more), lambda x: isinstance(x, float)):
            leaves = [*group]
            parts += [leaves] if is_float else [_real_vector(calls, x) for x in leaves]
        if len(parts) == 1 and type(parts[0]) is list:
            return parts[0]
        if len(parts) == 1 and parts[0].dtype == float:
            return calls.apply(np.copy, parts[0])
        return calls.apply(np.concatenate, [np.zeros(0), *parts])

    def values(self) -> np.ndarray:
        """The leaves as one real vector, which no derivative follows."""
        if all(isinstance(x, float) for x in self.leaves):
            return np.array(self.leaves, float)
        return np.concatenate([*map(arrays.real_entries, self.leaves)], dtype=float)

    def seed(self, probe: Forward, directions: Sequence[Direction]) -> Forward:
        probe.store.join(self.cache.store)
        probe.follow(len(directions))
        for k in probe.each_direction():
            for x, t in zip(self.leaves, directions[k].tangents):
                probe.put(x, t)
        return probe

    def push(
        self, outer: Calls | None, inputs: Inputs, pairs: Iterable[tuple[Direction, Numeric | None]]
    ) -> tuple[Any, list[Any]]:
        """The value; and its tangent for each pair of a direction and a tangent of the state."""
        directions, moved = zip(*pairs)
        if outer is None:
            return self.pusher(inputs, directions)(inputs, moved)
        return self._push_generally(outer, list(inputs), directions, moved)

    def pusher(self, inputs: Inputs, directions: Sequence[Direction]) -> Pusher:
        """`push` for inputs like these, given the tangents of the state. It holds while the callback is unchanged."""
        function, state = self.function, self.state_in(inputs)
        version, found = self.cache.find((*inputs, *self.args), state, [])
        if version is None:
            return lambda inputs, moved: self._push_generally(None, list(inputs), directions, moved)
        primal, seeds = unsilenced(version), seeds_for(found, state, directions)

        def push(inputs: Inputs, moved: Sequence[Numeric | None]) -> Any:
            arguments = version.arguments(function, (*inputs, *self.args), {})
            with np.errstate(all="ignore"):
                results = [primal(*arguments, *with_state(row, t)) for row, t in zip(seeds, moved)]
            value = np.asarray(results[0][0])
            return value, [assembled(version, value, parts) for _, parts in results]

        return push

    def _push_generally(
        self,
        outer: Calls | None,
        inputs: Inputs,
        directions: Sequence[Direction],
        moved: Sequence[Numeric | None],
    ) -> Any:
        probe = self.seed(Forward(self.cache.settings, outer), directions)
        if self.state is not None:
            inputs[self.state] = probe.run(operator.mul, inputs[self.state], 1.0)  # an identity of its own
            for k in probe.each_direction():
                probe.put(inputs[self.state], moved[k])
        value = self.call(probe, inputs)
        tangents = [probe.tangent(value) for _ in probe.each_direction()]
        if probe.unknown is not None and np.isnan(tangents).any():
            raise probe.unknown
        return value, tangents

    def change(self, inputs: Inputs, tangents: Inputs) -> np.ndarray:
        """The tangent of the value when the inputs move, all of them, and no parameter does."""
        probe, inputs = Forward(self.cache.settings, None), [x * 1.0 for x in inputs]
        for x, t in zip(inputs, tangents):
            probe.put(x, t)
        return probe.tangent(self.call(probe, inputs))

    def reverse_probe(self, state: Numeric | None) -> Reverse:
        probe = Reverse(self.cache.settings, None)
        probe.store.join(self.cache.store)
        for x in [*self.leaves, *([] if state is None else [state])]:
            probe.store.set_active(x)
        return probe

    def pull(self, inputs: Inputs, cotangent: Numeric) -> tuple[Any, np.ndarray]:
        """The cotangents of the state and of the parameters, for a real value."""
        inputs = [x * 1.0 for x in inputs]
        probe = self.reverse_probe(state := self.state_in(inputs))
        value = self.call(probe, inputs)
        is_spread = value.size < np.size(cotangent)  # the solver has broadcast one number
        probe.add(value, np.reshape(np.sum(cotangent) if is_spread else cotangent, value.shape))
        probe.pull(probe.pending)
        return None if state is None else probe.take_dense(state), self.gradient_in(probe)

    def gradient_in(self, probe: Reverse) -> np.ndarray:
        parts = [arrays.real_entries(arrays.conjugate(probe.take_dense(x))) for x in self.leaves]
        return np.concatenate([np.zeros(0), *parts])

    def value(self, inputs: Inputs) -> Any:
        if not callable(self.function):  # only derivatives call it
            return self.push(None, inputs, [(Direction(self, np.zeros(self.size)), 0.0)])[0]
        with self.cache.afresh():
            return np.array(self.function(*inputs, *self.args))

    def call(self, probe: Calls, inputs: Inputs) -> Any:
        with self.cache.afresh():
            value = probe.apply(np.array, probe.apply(self.function, *inputs, *self.args))
        if probe.failure is not None:
            raise probe.failure
        return value

    def jacobian(self, inputs: Inputs) -> np.ndarray:
        """By the state."""
        assert self.state is not None
        state = inputs[self.state]
        still = Direction(self, np.zeros(self.size))
        units = np.eye(np.size(state), dtype=np.result_type(state)).reshape(-1, *np.shape(state))
        columns = self.push(None, inputs, [(still, unit) for unit in units])[1]
        return np.stack([*map(np.ravel, columns)], 1)

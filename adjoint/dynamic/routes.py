"""Makes the dynamic calls of one run of compiled code. They share a store, so objects keep their derivatives."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NoReturn

import numpy as np

from adjoint.analysis.profile import Profile
from adjoint.driver.compiled import Version
from adjoint.driver.settings import Settings
from adjoint.driver.side_exits import Miss
from adjoint.dynamic import session, watching  # noqa: F401 (it registers the handlers)
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.fence import Crossed, Fence, survey
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.python_calls import follow_source
from adjoint.dynamic.reachable_state import read
from adjoint.dynamic.reverse import Reverse
from adjoint.dynamic.tape import Tape
from adjoint.dynamic.ties.replay import REPLAY, owner_of
from adjoint.errors import NotStatic
from adjoint.ir.dynamic_calls import DynamicCall, Passing
from adjoint.ir.result_forms import form_of, take_apart
from adjoint.runtime import arrays, trees
from adjoint.runtime.exits import SideExit
from adjoint.runtime.recursion import room_to_recurse
from adjoint.runtime.ties import PROBE


def _one_or_several(values: list[Any]) -> object:
    """As an operation with so many results gives them."""
    return values[0] if len(values) == 1 else values


def _copy(x: Any) -> Any:
    """The same numbers, as new objects."""
    if type(x) is np.ndarray:
        return x.copy("K")
    return [*map(_copy, x)] if type(x) is list else -(-x) if trees.is_inexact(x) else x  # noqa: B002


def _is_same(a: object, b: object) -> bool:
    """Each reading of a method or of a shape makes another object."""
    return a is b or (
        type(a) is type(b) in (types.MethodType, types.BuiltinMethodType, int, tuple) and a == b
    )


def _unlike(first: list[object], second: list[object]) -> tuple[Iterable[object], Iterable[object]]:
    differ = list(map(operator.is_not, first, second))
    return compress(first, differ), compress(second, differ)


def _settings(version: Version) -> Settings:
    """A probe runs the user's own version where it can, but its dynamic calls are a probe's."""
    assert version.dynamic is not None
    settings = version.dynamic.settings
    return replace(settings, is_probe=settings.is_probe or PROBE.get() is not None, profile=version.profile)


class Route:
    calls: Calls

    def __init__(self, version: Version, f: object, values: Sequence[object]) -> None:
        assert version.dynamic is not None and version.profile is not None
        self.dynamic, self.profile = version.dynamic, version.profile
        self.fence = Fence(REPLAY.get(), functools.partial(follow_source, self.calls), self.dynamic.tabled)
        self.read = functools.partial(self.dynamic.readings, None, f, values)
        self.readings: list[object] | None = None
        for x in self.dynamic.containers(None, f, values):
            self.fence.share(x)

    def finish(self) -> None:
        del self.fence, self.read, self.readings
        self.calls.memos.clear()

    def call(self, site: DynamicCall, operands: tuple[object, ...]) -> object:
        return _one_or_several(self.handed_out(site, self.results(site, self.admitted(site, operands))))

    def admitted(self, site: DynamicCall, operands: Sequence[object]) -> list[Any]:
        values, set_active = [], self.calls.store.set_active
        for x, passing in zip(operands, site.passing):
            if passing is not Passing.AS_IS:
                original, x = x, _copy(x)
                if type(x) is np.ndarray:
                    self.fence.share(x)
                    if passing is Passing.COPY:  # code that is not followed may write to a constant unseen
                        self.fence.suspects.append((x, original))
                if passing is Passing.ACTIVE:
                    for number in filter(trees.is_inexact, x if type(x) is list else [x]):
                        set_active(number)
            values.append(x)
        return values

    def results(self, site: DynamicCall, values: list[Any]) -> list[Any]:
        """The numbers and objects in what the call returns, once all that was assumed of it has been checked."""
        calls, fence, made = self.calls, self.fence, dict[int, object]()
        f, args, kwargs = site.build(iter(values), made)
        made = {key: x for key, x in made.items() if not isinstance(x, trees.NUMBERS)}
        for x in made.values():
            fence.share(x)
            fence.suspects.append((x, read(x)))
        if site.is_open and (self.readings is None or self.dynamic.changes_outside):
            self.readings = self.read()
        try:
            if not site.is_surveyed:
                survey(f, args, kwargs)
                site.is_surveyed = True
            result = calls.apply(f, *args, **kwargs)
            if calls.failure is not None:
                raise calls.failure
            parts: list[Any] = []
            if not take_apart(result, site.form, parts) or self.has_unexpected_activity(site, parts):
                form = form_of(result, calls.store.is_active)
                self.exit(site, "its result has changed its type", lambda p: p.widen(site.statement, form))
            if not site.retains and (made or site.lent):
                self.check_not_retained(site, values, made, parts)
            for k in site.overwritten:
                if fence.holds_any([f, args, kwargs, *parts[:k], *parts[k + 1 :]], {id(owner_of(parts[k]))}):
                    raise Crossed("its result is written to, and may have another name")
            if site.is_open:
                self.check_readings()
            if fence.changed or fence.suspects:
                fence.settle()
        except (Exception, Crossed) as error:
            why = str(error) if isinstance(error, Crossed) else f"it has raised {type(error).__name__}"
        else:
            return parts
        self.exit(site, why, lambda profile: profile.barred.add(site.statement))

    def has_unexpected_activity(self, site: DynamicCall, parts: list[Any]) -> bool:
        is_active = self.calls.store.is_active
        return any(
            not may and trees.is_inexact(x) and is_active(x) for x, may in zip(parts, site.active_results)
        )

    def check_not_retained(
        self, site: DynamicCall, values: list[Any], made: dict[int, object], parts: list[Any]
    ) -> None:
        lent = {*map(id, made.values())}
        lent.update(
            id(owner_of(values[k]) if type(values[k]) is np.ndarray else values[k]) for k in site.lent
        )
        if self.fence.holds_any(parts, lent):
            self.exit(site, "it keeps an argument", lambda profile: profile.retaining.add(site.statement))

    def check_readings(self) -> None:
        """Compiled code reads variables and attributes once, on entry."""
        now, before = self.read(), self.readings
        if now is None or before is None or not all(map(_is_same, *_unlike(now, before))):
            raise Crossed("it changes a variable or an attribute that the code around it reads")

    def handed_out(self, site: DynamicCall, parts: list[Any]) -> list[Any]:
        """An active number is copied, or it would still be active if it came back as a constant."""
        for x in parts:
            if type(x) is np.ndarray:
                self.fence.share(x)
        are_active = enumerate(site.active_results)
        return [
            _copy(parts[k]) if is_active or k in site.overwritten else parts[k] for k, is_active in are_active
        ]

    def exit(self, site: DynamicCall, why: str, learn: Callable[[Profile], None]) -> NoReturn:
        reason = NotStatic(f"{site.reason.reason}, and {why}", site.reason.where)
        raise SideExit(Miss(reason, functools.partial(learn, self.profile)))


class ReverseRoute(Route):
    calls: Reverse

    def __init__(self, version: Version, f: object, values: Sequence[object]) -> None:
        self.calls = watching.start(Reverse, _settings(version), None)
        super().__init__(version, f, values)
        self.calls.is_last = self.dynamic.mode == "grad"
        self.records: list[tuple[list[Any], list[Any], Tape]] = []
        """Of each call with active operands or results: those, and the pullbacks from there to the next such."""

    def record(self, site: DynamicCall, operands: tuple[object, ...]) -> object:
        self.collect()
        values = self.admitted(site, operands)
        parts = self.results(site, values)
        inputs = [x for x, passing in zip(values, site.passing) if passing is Passing.ACTIVE]
        self.records.append((inputs, list(compress(parts, site.active_results)), []))
        return _one_or_several([*self.handed_out(site, parts), len(self.records) - 1])

    def collect(self) -> None:
        pending = self.calls.pending
        if self.records:
            self.records[-1][2].extend(pending)
        pending.clear()

    def finish(self) -> None:
        self.collect()
        super().finish()

    def pull(self, site: DynamicCall, operands: tuple[Any, ...]) -> object:
        calls, (position, *seeds) = self.calls, operands
        if position == len(self.records) - 1:
            calls.store.derivatives = {}
        inputs, outputs, pullbacks = self.records[position]
        for x, d in zip(outputs, seeds):
            calls.add(x, d)
        with room_to_recurse():
            calls.pull(pullbacks if calls.is_last else pullbacks.copy())
        taken = [[*map(calls.take, x)] if type(x) is list else calls.take(x) for x in inputs]
        return _one_or_several([*map(arrays.conform, taken, inputs)])


class ForwardRoute(Route):
    calls: Forward

    def __init__(self, version: Version, f: object, values: Sequence[object]) -> None:
        self.calls = watching.start(Forward, _settings(version), None)
        super().__init__(version, f, values)

    def results(self, site: DynamicCall, values: list[Any]) -> list[Any]:
        parts = super().results(site, values)
        if self.calls.unknown is not None:  # only the general translation can tell whether that matters
            self.exit(site, "it has no derivative", lambda profile: profile.barred.add(site.statement))
        return parts

    def push(self, site: DynamicCall, operands: tuple[object, ...]) -> object:
        calls, values = self.calls, self.admitted(site, operands)
        inputs = [x for x, passing in zip(values, site.passing) if passing is Passing.ACTIVE]
        tangents: Any = operands[len(values) :]
        for x, t in zip(inputs, tangents):
            for number, part in zip(x, t) if type(x) is list else [(x, t)]:
                if trees.is_inexact(number):
                    calls.put(number, part)
        parts = self.results(site, values)
        found = [_copy(arrays.conform(calls.tangent(x), x)) for x in compress(parts, site.active_results)]
        return _one_or_several([*self.handed_out(site, parts), *found])

"""Watches the general translation as it runs, for `debug_nans` and `explain`. Otherwise it costs nothing."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np

from adjoint.analysis.lines import Role
from adjoint.driver.compiled import Version
from adjoint.driver.settings import Settings
from adjoint.dynamic.calls import Calls, describe
from adjoint.dynamic.debugging import DEBUGGING, setting
from adjoint.dynamic.reverse import Reverse
from adjoint.dynamic.tape import Tape
from adjoint.errors import NotFinite, Position, current_chain, quoted
from adjoint.runtime import trees

Watched = TypeVar("Watched", bound=Calls)

_tally: ContextVar[Callable[[], Tally | None]] = ContextVar("tally", default=lambda: None)
"""A weak reference, or active values could be reached from every context manager that holds a token."""


def start(mode: type[Watched], settings: Settings, outer: Calls | None) -> Watched:
    """A new derivative in progress, with whatever watches it."""
    if DEBUGGING.get():
        return _mixed(FindsNans, mode)(dataclasses.replace(settings, analyses=False), outer)
    is_explained = _tally.get()() is not None and not settings.is_probe
    return (_mixed(Tallies, mode) if is_explained else mode)(settings, outer)


@contextlib.contextmanager
def adopted(calls: Reverse) -> Iterator[None]:
    """Looks for NaNs in a derivative that was started without that."""
    mode = type(calls)
    calls.__class__ = _mixed(FindsNans, Reverse)
    try:
        yield
    finally:
        calls.__class__ = mode


_classes: dict[tuple[type, ...], type] = {}


def _mixed(*bases: type) -> Any:
    """A watcher and a mode, as one class."""
    return _classes.get(bases) or _classes.setdefault(bases, type(bases[-1].__name__, bases, {}))


# debug_nans


def first_not_finite(x: Any) -> str | None:
    """Such as "nan at [2, 0]", for a number, an array, or a sequence of them."""
    if isinstance(x, float) and math.isfinite(x):
        return None
    if isinstance(x, (list, tuple)):
        return next(filter(None, map(first_not_finite, x)), None)
    if not trees.is_inexact(x) or np.isfinite(x).all():
        return None
    values = np.asarray(x)
    index = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
    return f"{values[index]} at {list(index)}" if index else str(values[()])


class Step(NamedTuple):
    """One of the calls that the user's code has made."""

    function: Any
    chain: list[Position]
    note: str = ""


class FindsNans(Calls):
    """In reverse mode, raises at the first cotangent that is not finite.

    Forward mode computes tangents for what `np.where` goes on to drop, so there only a bad result raises.
    """

    sees_every_call = True
    step: Step | None = None
    is_pulling = False

    def __init__(self, settings: Settings, outer: Calls | None) -> None:
        super().__init__(settings, outer)
        self.first_bad_tangent: NotFinite | None = None
        self.origins: dict[int, tuple[Any, str]] = {}
        """For each of f's own values that is not finite: the value, and where that began."""

    def apply(self, f: object, /, *args: object, **kwargs: object) -> Any:
        enclosing, chain, pending = self.step, current_chain(), getattr(self, "pending", [])
        is_inner_work = enclosing is not None and enclosing.chain == chain  # as in a rule's definition
        step = self.step = enclosing if enclosing and is_inner_work else Step(f, chain)
        first = len(pending)
        try:
            result = super().apply(f, *args, **kwargs)
        finally:
            self.step = enclosing
        if not is_inner_work:
            step = step._replace(note=self.origin(step, args, result))
            pending[first:] = [functools.partial(self.pull_at, step, back) for back in pending[first:]]
        if enclosing is None and self.first_bad_tangent is not None and self.has_bad_tangent(result):
            raise self.first_bad_tangent
        return result

    def has_bad_tangent(self: Any, result: object) -> bool:
        floats = [*filter(trees.is_inexact, trees.leaves(result))]
        found = [first_not_finite([*map(self.tangent, floats)]) for _ in self.each_direction()]
        return any(found) and self.unknown is None

    def origin(self, step: Step, args: Sequence[object], result: object) -> str:
        """Where f's own NaN or infinity began, if this step has met one."""
        operands = [x for x in args if trees.is_inexact(x) and first_not_finite(x)]
        found = first_not_finite(result) if trees.is_inexact(result) else None
        known = [self.origins[id(x)][1] for x in (*operands, result) if id(x) in self.origins]
        if known:
            note = known[0]
        elif operands:
            note = f"An operand already holds {first_not_finite(operands)}."
        elif found and step.chain:
            note = f"The function itself made {found}, here:\n{step.chain[-1].marked()}"
        else:
            return ""
        if found:
            self.origins[id(result)] = result, note
        return note

    def pull(self, entries: Tape) -> None:
        """A step on real numbers that was taped outside `debug_nans` has no line."""
        self.is_pulling = True
        try:
            super().pull(entries)  # type: ignore[misc]
        finally:
            self.is_pulling = False

    def pull_at(self, step: Step, pullback: Callable[[], Any]) -> None:
        enclosing, self.step = self.step, step
        try:
            pullback()
        finally:
            self.step = enclosing

    def error(self, found: str) -> NotFinite:
        if self.step is None and ((chain := current_chain()) or self.is_pulling):
            return NotFinite("\n".join([f"the pullback gives {found}", *quoted(chain)]))
        if self.step is None:
            return NotFinite(f"the derivative was started from {found}")
        function, chain, note = self.step
        lines = [f"the derivative of {describe(function)} gives {found}", *quoted(chain), note]
        return NotFinite("\n".join(filter(None, lines)))

    def add(self, target: Any, d: object) -> None:
        if type(target) is tuple or not self.store.is_active(target) or not DEBUGGING.get():
            return super().add(target, d)  # type: ignore[misc]
        if found := first_not_finite(d):
            raise self.error(found)
        super().add(target, d)  # type: ignore[misc]
        is_array = isinstance(target, np.ndarray)
        if found := first_not_finite(
            self.store.shadow(target) if is_array else self.store.derivatives.get(id(target))
        ):
            raise self.error(f"a sum that overflows to {found}")

    def put(self, x: object, t: object) -> None:
        if self.first_bad_tangent is None and (found := first_not_finite(t)):
            self.first_bad_tangent = self.error(found)
        super().put(x, t)  # type: ignore[misc]


# explain


@dataclasses.dataclass
class Tally:
    """What one run has done on each line."""

    roles: dict[Position, Role] = dataclasses.field(default_factory=dict)
    pullbacks: list[tuple[Position, Any]] = dataclasses.field(default_factory=list)
    versions: dict[int, Version] = dataclasses.field(default_factory=dict)
    """The callees that were specialised on their own."""


def tallying(tally: Tally) -> contextlib.AbstractContextManager[None]:
    return setting(_tally, weakref.ref(tally))


class Tallies(Calls):
    sees_every_call = True

    def apply(self, f: object, /, *args: object, **kwargs: object) -> Any:
        tally, chain, pending = _tally.get()(), current_chain(), getattr(self, "pending", [])
        first = len(pending)
        result = super().apply(f, *args, **kwargs)
        if tally is not None and chain:
            is_active = self.store.reaches(result) or (result is None and self.store.reaches(args[2:]))
            role = Role.ACTIVE if is_active else Role.CONSTANT
            tally.roles[chain[-1]] = max(role, tally.roles.get(chain[-1], role))
            tally.pullbacks += [(chain[-1], pullback) for pullback in pending[first:]]
        return result

    def run_version(self, version: Version, *args: Any) -> Any:  # type: ignore[override]
        if (tally := _tally.get()()) is not None:
            tally.versions[id(version)] = version
        return super().run_version(version, *args)

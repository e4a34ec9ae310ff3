"""How an exported module looks into a tie. It is copied in, with the parts of `ties/` that it uses."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from adjoint.dynamic.debugging import setting
from adjoint.dynamic.reachable_state import Globals, put, read
from adjoint.dynamic.ties.replay import held_streams
from adjoint.export.standalone import Unsupported, seed
from adjoint.runtime import arrays, trees
from adjoint.runtime.ties import PROBE, TALLY, Probe, Tally, Tie
from adjoint.ties.neighbours import Neighbours
from adjoint.ties.question import Answer, Point, entries_of, numbers_in
from adjoint.ties.settling import Settling
from adjoint.ties.watch import is_finite

Result = tuple[Any, Any]
"""f's value, or None if it is not computed apart; and the derivative."""
Run = Callable[[tuple[object, ...], Sequence[object]], Result]
"""It takes the generated code's arguments, and its seeds."""
Call = tuple[tuple[object, ...], Sequence[object], Any]
"""Those two, and what f has changed as it was before."""


def note_tie(kind: Tie, place: str, tied: int | np.ndarray | np.generic = True) -> None:
    count = int(tied if isinstance(tied, (int, np.integer)) else np.count_nonzero(tied))
    if count and (tally := TALLY.get()) is not None:
        tally[kind, place] = tally.get((kind, place), 0) + count
        if (probe := PROBE.get()) is not None:
            places: Any = probe.places
            places[kind] = places.get(kind) or [place]


def refusal(cause: str, way_out: str, places: Sequence[str]) -> Unsupported:
    way_out = f"call adjoint's own derivative, which can settle more ties. Or {way_out}"
    return Unsupported("\n".join([cause, *(f"  {place}" for place in places[-1:]), f"Way out: {way_out}"]))


def not_needed(*args: object) -> NoReturn:
    """Stands for the check of a kind of tie that this module cannot meet."""
    raise AssertionError


class Unchanged:
    """For an f that has no effects."""

    leaves_traces = has_state = has_hidden_state = False

    def rewind(self) -> None:
        pass

    def unseen(self) -> Any:
        return np.errstate(all="ignore")


UNCHANGED = Unchanged()


class Snapshot:
    """What f changes, as it was before the call."""

    has_hidden_state = False

    def __init__(self, *objects: object) -> None:
        self.states: list[tuple[Any, Any]] = []
        self.add(*objects)

    @property
    def has_state(self) -> bool:
        return bool(self.states)

    leaves_traces = has_state

    def add(self, *objects: object) -> None:
        holders = [Globals(vars(x), set(vars(x))) if isinstance(x, types.ModuleType) else x for x in objects]
        self.states[:0] = [(holder, read(holder)) for holder in holders]

    def keep(self, args: tuple[object, ...]) -> None:
        """For a pullback, by whose time the caller may have changed any of these."""
        self.add(*(x for x in trees.leaves(args) if isinstance(x, np.ndarray)))
        trees.map_leaves(lambda x: x, args, lambda container, _: self.add(container))

    def rewind(self) -> None:
        for holder, state in self.states:
            put(holder, state)

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        """What f does in here is undone at the end, and what it prints is held back."""
        later = Snapshot(*(holder for holder, _ in self.states))
        try:
            with held_streams(), np.errstate(all="ignore"):
                yield
        finally:
            later.rewind()


def run_again(forms: Overflows | Ties, call: Call, result: Result, tally: Tally) -> Result:
    """The exact form, at the same point. Wherever the first result is finite, it must be the same."""
    args, seeds, before = call
    with before.unseen(), setting(PROBE, Probe(seeds=iter(tally.seeds))):
        before.rewind()
        again = forms.exact(args, seeds) if forms.exact else result
        again = trees.map_leaves(arrays.snapshot, again) if before.has_state else again
    for old, new in zip(numbers_in(result), numbers_in(again), strict=True):
        is_known, digits = np.isfinite(old), np.finfo(np.result_type(old)).eps ** 0.5
        noise = digits * np.max(np.abs(old), initial=0, where=is_known)
        if np.shape(old) != np.shape(new) or not np.all(np.isclose(old, new, digits, noise), where=is_known):
            cause = (
                "the derivative is not finite, and f gives another result when it is run again to mend that"
            )
            raise refusal(cause, "seed f's generators, and leave its inputs as they were.", [forms.place])
    return again  # type: ignore[no-any-return]


class Overflows(NamedTuple):
    """The forms of a derivative that can meet no tie, but in which 0 may be multiplied by infinity."""

    place: str
    plain: Run
    exact: Run
    """In this form that product is 0."""

    def answer(
        self, args: tuple[object, ...], seeds: Sequence[object] = (), before: Snapshot | Unchanged = UNCHANGED
    ) -> Result:
        result = self.plain(args, seeds)
        return result if is_finite(result[1]) else self.settled((args, seeds, before), result, Tally())

    def settled(self, call: Call, result: Result, tally: Tally) -> Result:
        value, derivative = result[0], run_again(self, call, result, tally)[1]
        has_nan = any(np.isnan(x).any() for x in numbers_in(derivative))
        if has_nan and value is not None and is_finite([value, *call[:2]]):
            raise refusal(
                "f's value is finite, but its derivative overflows", "scale the inputs.", [self.place]
            )
        return value, derivative


class Ties(NamedTuple):
    """The forms of a derivative that may meet a tie."""

    place: str
    plain: Run
    exact: Run | None
    """In this form 0 times infinity is 0, an inner derivative moves its own inputs, and iterations end."""
    targets: tuple[int, ...]
    may_probe_plain: bool = True
    has_aux: bool = False
    is_nested: bool = False
    """Whether f takes a derivative itself, so that its value may need mending too."""
    tangent: Run | None = None
    """Forward mode, which tells whether a search has lost a part of the slope. It gives a Jacobian's value too."""

    def answer(
        self, args: tuple[object, ...], seeds: Sequence[object] = (), before: Snapshot | Unchanged = UNCHANGED
    ) -> Result:
        result, tally = watched(self.plain, args, seeds, is_nested=self.is_nested)
        if tally or not is_finite(result[1]):
            return self.settled((args, seeds, before), result, tally)
        return result  # type: ignore[no-any-return]

    def settled(self, call: Call, result: Result, tally: Tally) -> Result:
        if self.exact is None or (self.tangent is None and Tie.SEARCH in tally.kinds()):
            places = [self.place, *(place for _, place in tally if isinstance(place, str))]
            raise refusal("the derivative here cannot be checked", "start a little away from it.", places)
        args, seeds, before = call
        question: Any = Question(self, Point(None, args, {}, self.targets), seeds, before)
        with before.unseen(), setting(PROBE, Probe(seeds=iter(tally.seeds), places={})):
            answer = question.compared(*result)
        is_value = entries_of(result, (True, False)) if self.is_nested else None
        found = Settling(Neighbours(question, before, answer, tally)).settled(answer, is_value)
        return found if self.is_nested else (result[0], found)


def watched(function: Callable[..., Any], *args: object, is_nested: bool = False) -> tuple[Any, Tally]:
    token = TALLY.set(tally := Tally())
    tally.is_nested = is_nested
    try:
        return function(*args), tally
    finally:
        TALLY.reset(token)


class Question(NamedTuple):
    """One call, in a form in which it can be made again at a neighbouring point."""

    ties: Ties
    point: Point
    seeds: Sequence[object]
    before: Snapshot | Unchanged

    def probe(self, is_exact: bool) -> Answer:
        run: Any = self.ties.plain if self.ties.may_probe_plain and not is_exact else self.ties.exact
        return self.compared(*run(self.point.nudged(None).args, self.seeds))

    def compared(self, value: Any, derivative: object) -> Answer:
        ties, point = self.ties, self.point
        if ties.is_nested:
            return Answer(None, (value, derivative))
        if value is None and ties.tangent is not None:  # only the value tells a jump from a special case
            self.before.rewind()
            (value, _), _ = watched(self.slope, point, point.inputs(), False)
            value = trees.map_leaves(arrays.snapshot, value)
        return Answer(value[0] if ties.has_aux else value, derivative)

    def innermost(self) -> Point:
        return self.point

    def slope(self, point: Point, along: list[Any], is_exact: bool) -> Result:
        steps, inputs = iter(along), [point.args[int(k)] for k in point.targets]
        direction = trees.map_leaves(lambda x: next(steps) if trees.is_inexact(x) else x, inputs)
        return self.ties.tangent(point.nudged(None).args, direction)  # type: ignore[misc]

    def position(self, point: Point) -> str:
        """For a tie that only a product has noted. The exact form knows the line of an infinite slope."""
        with setting(PROBE, Probe(places={})):
            _, tally = watched(self.ties.exact, point.args, self.seeds)  # type: ignore[arg-type]
        return next((place for _, place in tally if isinstance(place, str)), self.ties.place)


def seeds_along(direction: list[object], *paths: tuple[Any, ...]) -> list[Any]:
    return [seed(direction, direction, "the direction", *path) for path in paths]


class Linearised:
    """The run of a primal, whose pullback may be called when the arguments have long been changed."""

    def __init__(
        self, forms: Overflows | Ties, primal: Callable[..., Any], args: tuple[object, ...], before: Snapshot
    ) -> None:
        self.forms, self.args, self.before = forms, args, before
        self.returned, self.tally = watched(primal, *args, is_nested=getattr(forms, "is_nested", False))
        self.value = trees.map_leaves(arrays.snapshot, self.returned[0])
        if self.tally:
            before.keep(args)

    def settled(self, seeds: Sequence[object], derivative: object) -> Any:
        if not self.tally and is_finite(derivative):
            return derivative
        call, result = (
            (self.args, trees.map_leaves(arrays.snapshot, seeds), self.before),
            (self.value, derivative),
        )
        if not self.tally:  # the arguments were not kept, so this checks that they are still the same
            run_again(self.forms, call, result, self.tally)
        return self.forms.settled(call, result, self.tally)[1]

"""Judges whether the small jumps of a callback matter to the derivative of its integral, or of an ODE's solution.

A jump adds its size times its speed, so a tiny one matters if it moves fast. The speed is the derivative of the
quantity that the callback tests there, over that quantity's slope along the line. The term is compared with the
area under the callback's own derivative, entry by entry, so units play no part.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from adjoint.adapters.solvers.callbacks import Derivative, Direction, from_real_entries, generic
from adjoint.adapters.solvers.decisions import switched_sites
from adjoint.adapters.solvers.jump_search import (
    FOLLOWED,
    ROUNDING,
    Gap,
    Jump,
    Sample,
    Search,
    TooManySwitches,
)
from adjoint.adapters.solvers.recording import MadeTest
from adjoint.dynamic.calls import Calls
from adjoint.errors import Refusal
from adjoint.runtime import arrays

TIGHTEST, CONVERGED = 1e-8, 1e-3
"""The shares of the derivative that may be left out: at the least, and for the last step of an iteration."""
DISTANCES = (1e-5, -1e-5, 1e-3, -1e-3, 1e-1, -1e-1)
"""Over which the slope of a tested quantity is read, in spacings of the samples."""

JUMP = "a callback of `{}` jumps at a place that depends on a differentiated value"
KINK = "a higher derivative is taken through `{}`, whose callback has a kink that moves with a differentiated value"
WAY_OUT = "integrate up to that place and on from it in separate calls, or smooth it, as with `tanh`."


class Term(NamedTuple):
    sizes: np.ndarray
    speeds: np.ndarray
    """By each parameter, and then by a typical change of each real entry of the state."""
    has_converged: bool


def refusal(
    search: Search, solver: str, take: Callable[[Jump], bool] = lambda _: False
) -> tuple[str, str] | None:
    """The cause and the way out, if a jump matters. `take` may see to a large one, and says whether it has."""
    try:
        with np.errstate(all="ignore"):
            if _are_negligible(search, take):
                return None
    except TooManySwitches:
        pass
    return (KINK if isinstance(search.callback.function, Derivative) else JUMP).format(solver), WAY_OUT


def _are_negligible(search: Search, take: Callable[[Jump], bool]) -> bool:
    terms: list[Term] = []
    areas = Areas(search)
    iterations: dict[frozenset[Hashable], list[np.ndarray]] = defaultdict(list)
    for jump in search.jumps():
        is_fixed_too = switched_sites(jump.gap.low.decisions.fixed, jump.gap.high.decisions.fixed)
        if is_fixed_too and _only_follows_a_fixed_test(jump.gap):
            continue
        if jump.is_large:
            if take(jump):
                continue
            return False
        # Reading a speed is slow, and the places where one iteration takes a step more all move alike.
        speeds = iterations[frozenset(jump.gap.switched)]
        if len(speeds) >= FOLLOWED:
            term = Term(jump.gap.weight * jump.size, np.max(speeds, 0), True)
        elif (measured := _term_of(jump)) is None:
            return False
        elif (term := measured).has_converged:
            speeds.append(term.speeds)
        terms.append(term)
        if len(terms).bit_count() == 1 and not areas.outweigh(terms):  # there may be very many
            return False
    return not terms or areas.outweigh(terms)


def _tests_at(sample: Sample) -> dict[object, MadeTest]:
    return sample.search.recorder.tests(sample.inputs)


def switched(low: dict[object, MadeTest], high: dict[object, MadeTest]) -> Iterator[object]:
    """The keys of the tests that came out differently, in the order in which they were made."""
    return (key for key in low if key in high and low[key].outcome.tobytes() != high[key].outcome.tobytes())


def _only_follows_a_fixed_test(gap: Gap) -> bool:
    """Whether each moving test has switched because its operands jump, as an iteration's do with its input."""
    low, high = _tests_at(gap.low), _tests_at(gap.high)
    width = gap.high.place - gap.low.place
    beyond = _tests_at(gap.low.search.beside(gap.low, -1000 * width))

    def has_jumped(key: object) -> bool:
        if key not in beyond or not low[key].shapes == high[key].shapes == beyond[key].shapes:
            return False
        here, across, beside = (tests[key].values() for tests in (low, high, beyond))
        return bool(np.any(np.abs(across - here) > np.abs(beside - here) + 1e-8 * np.abs(here)))

    keys = [*switched(low, high)]
    return bool(keys) and not gap.is_sure and all(map(has_jumped, keys))


def _term_of(jump: Jump) -> Term | None:
    """None if nothing tells its speed."""
    gap, search = jump.gap, jump.gap.low.search
    probe, low, gradient = search.recorder.differentiable_tests(gap.low.inputs)
    high = _tests_at(gap.high)
    if (key := next(switched(low, high), None)) is None or low[key].shapes != high[key].shapes:
        return None
    margin = Margin(low[key], high[key])
    try:
        by_state, by_parameters = gradient(margin.operands(low[key], probe), margin.weights)
    except Refusal:
        return None
    scales = _state_scales(gap.low)
    speeds = np.concatenate([by_parameters, by_state * scales[: len(by_state)], 0 * scales[len(by_state) :]])
    # A place that stands still to first order may yet move, for a derivative around this one.
    if not (by_state.any() or by_parameters.any()):
        return None
    speeds = np.abs(speeds / margin.slope(gap.low, key))
    if not np.isfinite(speeds).all():
        return None
    has_converged = _ends_an_iteration(search, low, high, key) and _size_varies(jump)
    return Term(gap.weight * jump.size, speeds, has_converged)


class Margin:
    """A weighted sum of a test's operands that changes as the quantity does whose sign decides the test."""

    def __init__(self, low: MadeTest, high: MadeTest) -> None:
        self.low, shape = low, low.outcome.shape
        is_elementwise = shape == high.outcome.shape != () and all(x in (shape, ()) for x in low.shapes)
        self.elements = low.outcome != high.outcome if is_elementwise else None
        before, after = self.operands(low), self.operands(high)
        # Where two operands have changed places, this is their difference.
        ranks = [np.argsort(np.argsort(x, kind="stable")) for x in (before, after)]
        self.weights = (
            np.sign(ranks[1] - ranks[0]) * 1.0 if np.any(ranks[0] != ranks[1]) else generic(len(before))
        )
        self.start, self.noise = self.weights @ before, abs(self.weights @ (after - before))

    def operands(self, test: MadeTest, calls: Calls | None = None) -> np.ndarray:
        return test.values(self.elements, calls)

    def slope(self, sample: Sample, key: object) -> float:
        """Along the line. It is underestimated if it is lost in the noise."""
        search = sample.search
        for distance in DISTANCES:
            other = search.beside(sample, distance * search.spacing)
            test = _tests_at(other).get(key) if other.place != sample.place and other.is_defined() else None
            if test is not None and test.shapes == self.low.shapes:
                if (change := abs(self.weights @ self.operands(test) - self.start)) > 8 * self.noise:
                    return change / abs(other.place - sample.place)
        return self.noise / search.spacing


def _ends_an_iteration(
    search: Search, low: dict[object, MadeTest], high: dict[object, MadeTest], key: object
) -> bool:
    """Whether a loop ends here on a tolerance: what it tests was far larger at first, and does not grow again."""
    site = low[key].site
    runs = [[test.size for test in tests.values() if test.site == site] for tests in (low, high)]
    if len(runs[0]) == len(runs[1]):
        return False
    if low[key].name in ("isclose", "allclose"):
        return True
    longer, size = max(runs, key=len), low[key].size
    if not (size > 0 and longer[-1] <= 2 * size):
        return False
    others = (_tests_at(sample) for sample, _ in search.coarse[:: len(search.coarse) // 4 + 1])
    return max(longer) > 100 * size or any(
        test.site == site and test.size > 100 * size for tests in others for test in tests.values()
    )


def _state_scales(sample: Sample) -> np.ndarray:
    """A typical change of each real entry of the state there. One that passes through zero has that of its slope."""
    search = sample.search
    if search.callback.state is None:
        return np.zeros(0)
    sides = [search.beside(sample, sign * 1e-2 * search.spacing) for sign in (-1, 1)]
    before, after = (arrays.real_entries(x.inputs[search.callback.state]) for x in sides)
    length = search.samples[-1].place - search.samples[0].place
    return np.abs(before) + np.abs(after - before) * length / (sides[1].place - sides[0].place)


def _tangent(sample: Sample, k: int | None) -> np.ndarray:
    """By one parameter or entry of the state. Without `k`, everything changes by about its own size."""
    callback, inputs = sample.search.callback, sample.inputs
    vector = np.concatenate(
        [callback.values() if k is None else np.ones(callback.size), _state_scales(sample)]
    )
    vector *= generic(len(vector)) / 2 if k is None else np.arange(len(vector)) == k
    state = callback.state_in(inputs)
    moved = None if state is None else from_real_entries(vector[callback.size :], state)
    return np.ravel(callback.push(None, inputs, [(Direction(callback, vector), moved)])[1][0])


def _size_varies(jump: Jump) -> bool:
    """An iteration's last correction depends on the parameters, so the derivative jumps too. A count's does not."""
    low, high = (_tangent(sample, None) for sample in (jump.gap.low, jump.gap.high))
    return bool(np.any((np.abs(high - low) + ROUNDING * np.abs(low) >= 1e-3 * jump.size)[jump.size > 0]))


class Areas:
    """Under the absolute derivative of a callback, by direction. Each is summed only as far as is needed."""

    def __init__(self, search: Search) -> None:
        self.search, self.callback = search, search.callback
        self.sums: dict[int | None, tuple[Iterator[np.ndarray], np.ndarray]] = {}

    def outweigh(self, terms: list[Term]) -> bool:
        sizes, speeds, has_converged = map(np.array, zip(*terms))
        values = np.abs(self.callback.values())
        for k in np.flatnonzero(speeds.any(0)).tolist():
            plain = (speeds[:, k] * ~has_converged) @ sizes / max(self.search.share, TIGHTEST)
            iterated = (speeds[:, k] * has_converged) @ sizes / CONVERGED
            is_short = ~self.reaches(k, plain + iterated)
            # One stopping test may serve unknowns that are otherwise unrelated, so the whole row may count.
            if is_short.any() and not (
                self.reaches(k, plain).all()
                and self.reaches(None, is_short * iterated * (values[k] if k < len(values) else 1)).all()
            ):
                return False
        return True

    def reaches(self, k: int | None, wanted: np.ndarray) -> np.ndarray:
        """For each entry of the value."""
        parts, total = self.sums.get(k) or (self._parts(k), np.zeros(wanted.shape))
        while np.any(total < wanted) and (part := next(parts, None)) is not None:
            total = total + part
        self.sums[k] = parts, total
        return total >= wanted

    def _parts(self, k: int | None) -> Iterator[np.ndarray]:
        coarse = self.search.coarse
        for place in np.argsort(generic(len(coarse))):
            sample, width = coarse[place]
            yield width * np.nan_to_num(np.abs(_tangent(sample, k)), posinf=0)

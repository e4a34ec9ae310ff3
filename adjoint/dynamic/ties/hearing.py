"""Notes the ties of code that is resolved at run time, in users' functions and in libraries' alike."""

from __future__ import annotations

import itertools
import operator
import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint.errors import LINE_MAP
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, Op, Var, uses, variables, walk
from adjoint.ops.registry import record_of
from adjoint.ops.ties import Site
from adjoint.runtime import ties, trees
from adjoint.runtime.quiet import ERROR_STATE, IGNORE_ALL
from adjoint.runtime.ties import TALLY, Tie

SIZES = "abs", "absolute", "fabs", "norm"
NARROWED = 1e-3
"""A test whose margin stays below this share of its largest, and that keeps turning, may belong to a search."""


@dataclass(slots=True)
class History:
    """What one test has found so far."""

    count: int = 0
    first: float = -1.0
    previous: float = -1.0
    """The first and the latest residual, since the test last found one within its tolerance."""
    widest: float = 0.0
    narrow: int = 0
    turns: int = 0
    is_search: bool = False
    outcome: bytes = b""

    def follow(self, margin: float, outcome: bytes) -> None:
        if outcome != self.outcome:
            self.turns, self.outcome = self.turns + 1, outcome
        if margin > self.widest:
            self.widest = margin
        self.narrow = self.narrow + 1 if 0 < margin <= NARROWED * self.widest else 0
        if self.narrow >= 3 and self.turns > 3 and not self.is_search:
            self.is_search = True
            ties.note(Tie.SEARCH)


def place() -> Hashable:
    """The innermost instruction of generated code on the stack."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and LINE_MAP not in frame.f_globals:
        frame = frame.f_back
    return frame and (id(frame.f_code), frame.f_lasti)


def _largest(x: ArrayLike) -> Any:
    return np.maximum.reduce(x, None, initial=0) if type(x) is np.ndarray else np.max(x, initial=0)


def _all(x: ArrayLike) -> bool:
    return np.count_nonzero(x) == x.size if type(x) is np.ndarray else bool(np.all(x))


def _tolerance_in(threshold: float) -> float:
    """`ties.tolerance_in`, for one number."""
    size = abs(float(threshold))
    gap = abs(size - (size > 0.5))
    return gap if gap <= ties.LARGEST_TOLERANCE else 0.0


def has_floats(key: object) -> bool:
    return any(map(has_floats, key)) if isinstance(key, (tuple, frozenset)) else trees.is_inexact(key)


def sizes_only_compared(body: Block) -> set[Op]:
    """In lowered code, the calls such as that in `abs(x) < tolerance`. What the name stands for is seen at run time."""
    operations = [op for op in walk(body) if isinstance(op, Op) and op.results and op.args]
    names = {
        op.results[0]
        for op in operations
        if isinstance(name := getattr(op.args[-1], "value", None), str) and name in SIZES
    }
    calls, counts = [op for op in operations if op.fn is ops.call], Counter(uses(body))
    sites = {op: record_of(op.args[0].value).tie for op in calls if isinstance(op.args[0], Const)}
    tests = (op for op, site in sites.items() if site is not None and site.is_ordering)
    compared = {var for op in tests for var in variables(op.args) if counts[var] == 1}
    return {
        op
        for op in calls
        if op.results[0] in compared and op.args[0] in names and len(op.args) == 2 and not op.kwargs
    }


def sizes_for_signs(body: Block) -> set[Op]:
    """Likewise, the calls such as that in `x / abs(x)`."""
    makers = {op.results[0]: op for op in walk(body) if isinstance(op, Op) and op.results and op.args}

    def variable(x: Atom) -> object:
        op = makers.get(x) if isinstance(x, Var) else None
        return getattr(op.args[0], "value", None) if op and op.fn is ops.load else x

    def factors(x: Atom) -> list[Atom]:
        op = makers.get(x) if isinstance(x, Var) else None
        is_product = op and op.fn is ops.call and getattr(op.args[0], "value", None) is operator.mul
        return [part for y in op.args[1:] for part in factors(y)] if op and is_product else [x]

    found = set()
    for op in makers.values():
        if op.fn is ops.call and getattr(op.args[0], "value", None) is operator.truediv:
            for top, bottom in itertools.permutations(map(factors, op.args[1:])):
                for size in filter(None, map(makers.get, variables(top))):
                    name = makers.get(size.args[0]) if isinstance(size.args[0], Var) else None
                    is_size = (
                        size.fn is ops.call and name and getattr(name.args[-1], "value", None) in SIZES[:3]
                    )
                    if is_size and len(size.args) == 2 and variable(size.args[1]) in map(variable, bottom):
                        found.add(size)
    return found


class Hearing:
    """Nested derivatives share one. Inside `with hearing:` it is deaf."""

    def __init__(self) -> None:
        self.in_formula = 0
        """The tests inside a rule's formula are not f's."""
        self.in_series = False
        """It then notes only the ties that ε does not decide, such as a key that is found."""
        self.histories: dict[Hashable, History] = {}
        self.passed: tuple[bool, Hashable] | None = None
        """If the latest comparison found a residual small: whether that has converged, and where it was noted."""

    def __enter__(self) -> None:
        self.in_formula += 1

    def __exit__(self, *error: object) -> None:
        self.in_formula -= 1

    def hear(
        self, site: Site, f: Callee, ans: object, args: Sequence[object], kwargs: Kwargs, active: list[bool]
    ) -> None:
        if self.in_series and any(record_of(f).series):
            return
        token = ERROR_STATE.set(IGNORE_ALL)
        try:
            if site.steers and self.hear_steering(site, f, ans, args, active):
                return
            tied = site.locate(ans, *args, **kwargs)
        except (TypeError, ValueError):  # an operand is no number
            return
        finally:
            ERROR_STATE.reset(token)
        if count := int(tied if isinstance(tied, (int, np.integer)) else np.count_nonzero(tied)):
            ties.note(site.kind, count, place())

    def hear_order(self, where: Hashable, ans: object, a: float, b: float, first: bool, second: bool) -> None:
        """What `hear` does for a comparison of two doubles, given which are active, without NumPy."""
        if self.in_formula:
            return
        history = self.histories.get(where) or self.histories.setdefault(where, History())
        history.count += 1
        margin = abs(a - b)
        history.follow(margin, b"\1" if ans else b"\0")
        if first and second:
            x, limit = (b, a) if b < a else (a, b)
            is_near = 0 <= x <= ties.LARGEST_TOLERANCE * limit > 0
        else:
            x, limit = (a, b) if first else (b, a)
            is_near = margin <= ties.LARGEST_TOLERANCE and margin <= _tolerance_in(limit) > 0
        noted = where, history.count, hash(history.outcome) if is_near and first and second else None
        if is_near:
            ties.note(Tie.NEAR, 1, noted)
        elif a == b:
            ties.note(Tie.KINK, 1, where)
        self.settle(history, x, 0 <= x <= limit, noted)

    def hear_choice(self, ans: bool, margin: float) -> None:
        """Of one comparison inside `min` or `max`."""
        where = place()
        (self.histories.get(where) or self.histories.setdefault(where, History())).follow(
            margin, bytes([ans])
        )

    def hear_nonzero(self, size: float) -> None:
        """Of `if x`. A zero may be a constant, as from `max(r, 0)`, and go unheard. So each test counts as a turn."""
        if not self.in_formula:
            history = self.histories.setdefault(place(), History())
            history.follow(size, bytes([history.turns % 2]))

    def hear_steering(
        self, site: Site, f: Callee, ans: object, args: Sequence[Any], active: list[bool]
    ) -> bool:
        """Follows a decision over the iterations of a loop. Says whether that has shown a tie."""
        where = place()
        history = self.histories.get(where) or self.histories.setdefault(where, History())
        history.count += 1
        if not site.is_ordering:
            spread = np.ptp if np.size(args[0]) > 1 else abs
            self.follow_margin(history, site.margin(*args) if site.margin else spread(args[0]), ans)
            return False
        x, limit = args[:2] if active[0] else args[1::-1]
        gap = x - limit
        self.follow_margin(history, abs(gap), ans)
        if all(active) and np.ndim(gap) == 0:
            x, limit = sorted((x, limit))
            tolerance = ties.LARGEST_TOLERANCE * limit * (x >= 0)
            count = int(0 <= x <= tolerance > 0)
        elif all(active):
            small, tolerance = np.minimum(x, limit), ties.LARGEST_TOLERANCE * np.maximum(x, limit)
            count = int(np.count_nonzero(small < tolerance)) if _all(small >= 0) else 0
        elif (isinstance(limit, (float, int)) and not _tolerance_in(limit)) or not np.count_nonzero(
            tolerance := ties.tolerance_in(limit)
        ):
            count = 0
        else:
            count = int(np.count_nonzero((abs(gap) <= tolerance) & (tolerance > 0)))
        # An iteration always ends within its tolerance, so what tells two runs apart is when.
        # Of two differentiated operands either may be the tolerance, so it matters which is the small one.
        noted = where, history.count, hash(history.outcome) if count and all(active) else None
        ties.note(Tie.NEAR, count, noted)
        self.follow_residual(history, x, limit, noted)
        return bool(count)

    @staticmethod
    def follow_margin(history: History, margins: ArrayLike, ans: object) -> None:
        margin = margins if isinstance(margins, float) else _largest(margins)
        history.follow(margin, np.asarray(ans).tobytes())

    def follow_residual(self, history: History, x: Any, limit: Any, noted: Hashable) -> None:
        if isinstance(x, float) and isinstance(limit, (float, int)):
            self.settle(history, x, 0 <= x <= limit, noted)
        else:
            self.settle(history, _largest(x), _all(x <= limit) and _all(x >= 0), noted)

    def settle(self, history: History, residual: float, is_small: bool, noted: Hashable) -> None:
        self.passed = None
        if is_small:
            self.passed = 0 <= history.previous < ties.CONVERGED * history.first, noted
            history.first = history.previous = -1.0
        else:
            history.first, history.previous = residual if history.first < 0 else history.first, residual

    def left_loop(self) -> None:
        """If a comparison has ended the loop, its tolerance is a tie only where the iteration was cut short."""
        if self.passed is not None and (tally := TALLY.get()) is not None:
            has_converged, noted = self.passed
            tally.pop((Tie.NEAR, noted), None)
            ties.note(Tie.EARLY, not has_converged)
        self.passed = None

    @staticmethod
    def found(is_active: bool) -> None:
        """A look-up has found its key. A float with no derivative may be a rounded copy of one that has."""
        ties.note(Tie.EQUAL if is_active else Tie.NEAR, 1, place())

    @staticmethod
    def iterates() -> None:
        if (tally := TALLY.get()) is not None:
            tally.iterations += 1
            ties.check_iterations(tally.iterations)

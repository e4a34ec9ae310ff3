"""Where a function's derivative, taken along the path of one call, may not be that of the points around it.

A locator is a formula like a rule's. It takes the result and the arguments of a call, and says where they tie.
These are the ones that several families share.
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from adjoint.runtime import special, ties
from adjoint.runtime.ties import Tie


class Role(enum.Enum):
    TEST = "it chooses one side, or has a convention that favours one"
    KINK = "its convention is the mean of the two sides, so it is right unless its operand has a kink too"
    EXTREME = "like a kink, but of any number of sides"
    SINGULARITY = "its slope is infinite there"


class Site(NamedTuple):
    locate: Callable[..., Any]
    role: Role = Role.TEST
    kind: Tie = Tie.KINK
    operands: slice = slice(None)
    """The arguments whose derivatives matter."""
    values: int | None = None
    """The result of a decomposition that has only a kink there, if the vectors are not used."""
    steers: bool = False
    """A search may find its way by this decision."""
    steered_by: int = 0
    """The operand that it is a decision about. The result has no slope in that."""
    margin: Callable[..., Any] | None = None
    """Of the arguments: how far they are from another outcome, if that is not the size of that operand."""
    is_ordering: bool = False
    """It ties where its operands are equal, but may also have a tolerance, or end an iteration."""
    is_cast: bool = False
    """It is a site only where it gives integers or booleans."""
    vanishes: bool = False
    """It has a kink where its result is 0, which matters even in a first derivative if that is a divisor."""


def at_zero(ans: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    return np.equal(x, 0) if isinstance(x, (list, tuple)) else x == 0


def at_equal(ans: Any, x: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
    return np.equal(x, y) if isinstance(x, (list, tuple)) else x == y


def at_either_zero(ans: Any, x: Any, y: Any) -> Any:
    """A count, so that a zero which stays cannot hide one that moves."""
    if np.ndim(ans) == 0:
        return 1 * (x == 0) + 1 * (y == 0)
    return np.count_nonzero(np.equal(x, 0)) + np.count_nonzero(np.equal(y, 0))


def on_real_axis(ans: Any, x: Any) -> Any:
    """A number of a real type cannot leave it."""
    return np.isreal(x) if np.iscomplexobj(x) else False


def at_whole(ans: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    return np.floor(x) == x


def from_whole(x: Any, divisor: Any = 1) -> Any:
    return abs(x / divisor - np.rint(x / divisor))


def vanishes(ans: Any, *args: Any, **kwargs: Any) -> Any:
    return ans == 0


def holds(ans: Any, *args: Any, **kwargs: Any) -> Any:
    return ans


def repeats(ans: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    ordered = np.sort(a, None)
    return ordered[1:] == ordered[:-1]


FIRST, SECOND = slice(1), slice(1, 2)
SIGN_TEST = Site(at_zero, operands=FIRST, steers=True, margin=lambda x, *others, **options: abs(x))
ROUNDING = Site(at_whole, steers=True, margin=lambda x, *others, **options: from_whole(x))
# A margin of 0 would end a search, but here it is one of the two outcomes.
ZERO_TEST = Site(
    at_zero, kind=Tie.EQUAL, steers=True, margin=lambda x, *others, **options: np.abs(x) + 1e-300
)
EQUALITY_TEST = Site(holds, kind=Tie.EQUAL)
KINK_AT_ZERO = Site(vanishes, Role.KINK, vanishes=True)
STEEP_AT_ZERO = Site(at_zero, Role.SINGULARITY, operands=FIRST)


# What the code that watches for ties, and probes them, inlines


def is_near(x: Any, threshold: Any) -> Any:
    width = ties.tolerance_in(threshold)
    return (threshold - width <= x) & (x <= threshold + width)


def is_near_number(x: Any, threshold: Any) -> Any:
    """Most numbers are nowhere near, and a quick test says so."""
    if threshold - ties.LARGEST_TOLERANCE <= x <= threshold + ties.LARGEST_TOLERANCE:
        return is_near(x, threshold)
    return False


def is_far_below(size: Any, bound: Any, scale: Any) -> Any:
    """`scale` is a factor of `size`. A tiny one may make that the tolerance, as in `pivot > 1e-12 * norm`.

    The two readings count differently, so that a step from one to the other does not look like a tie that stays.
    """
    if abs(scale) > ties.LARGEST_TOLERANCE:
        return 1 if size <= ties.LARGEST_TOLERANCE * bound else 0
    if size < ties.LARGEST_TOLERANCE * abs(scale) * bound:
        return 1
    return 1009 if abs(bound) <= size else 0


def held(x: Any, where: Any) -> Any:
    """`x`, with no derivative at those entries. An infinite slope then does no harm where `x` does not move."""
    if np.ndim(where) == 0:
        return special.frozen(x) if where else x
    return np.where(where, special.frozen(x), x)


def shaken(a: Any) -> Any:
    return np.asarray(a) + ties.shake(np.asarray(a))

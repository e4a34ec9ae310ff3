"""Rounding to whole numbers, and the arithmetic of integers."""

import math
import operator
from typing import Any

import numpy as np

from adjoint.ops import batching, expansions, type_rules
from adjoint.ops.registry import available, constant, like, methods
from adjoint.ops.ties import ROUNDING, Site, from_whole
from adjoint.ops.traits import Trait
from adjoint.runtime.ties import Tie

WHOLE = Trait.STATIC_TYPE | Trait.DENSE

constant(np.trunc, math.trunc, tie=ROUNDING, traits=WHOLE, series=expansions.JUST_BESIDE)
like(np.trunc, np.floor, scalar=math.floor)
like(np.trunc, np.ceil, scalar=math.ceil)
like(np.trunc, int, traits=Trait.TAKES_EITHER | Trait.CONVERTS)
constant(*available(np, "fix int8 int16 int32 int64 uint8 uint16 uint32 uint64"), tie=ROUNDING, traits=WHOLE)
constant(*available(np, "intc uintc intp uintp longlong ulonglong"), tie=ROUNDING, traits=WHOLE)
constant(
    np.floor_divide, tie=Site(lambda ans, x, y: x % y == 0, steers=True, margin=from_whole), traits=WHOLE
)
like(np.floor_divide, operator.floordiv, traits=Trait.ELEMENTWISE | Trait.CHEAP_ON_SCALARS)
constant(np.rint, np.spacing, math.ulp, tie=None, traits=WHOLE)


def rounds_to_a_landmark(ans: Any, x: Any, decimals: Any = None, ndigits: Any = None, **options: Any) -> Any:
    """As in `round(angle, 8) == 0`, which is a test with a tolerance."""
    digits = ndigits if decimals is None else decimals
    return digits is not None and digits >= 4 and (ans == 0) | (abs(ans) == 1)


def from_half(x: Any, digits: Any = None, *others: Any) -> Any:
    return from_whole(x * 10.0 ** (digits or 0) + 0.5)


constant(
    round,
    np.around,
    tie=Site(rounds_to_a_landmark, kind=Tie.NEAR, steers=True, margin=from_half),
    traits=WHOLE,
)
like(
    round,
    np.round,
    traits=Trait.STATIC_SHAPE,
    type=type_rules.lengths(type_rules.first_shape),
    batch=batching.unchanged,
)
methods("round")


# Integers


def factorial_in_kernel(n: Any) -> Any:
    if n < 0:
        raise ValueError
    result = 1
    for k in range(n):
        result *= k + 1
    return result


def comb_in_kernel(n: Any, k: Any) -> Any:
    if n < 0 or k < 0:
        raise ValueError
    result = int(k <= n)
    for i in range(min(k, n - k)):
        result = result * (int(n) - i) // (i + 1)
    return result


constant(math.factorial, tie=None, traits=WHOLE, kernel=factorial_in_kernel)
constant(math.comb, tie=None, traits=WHOLE, kernel=comb_in_kernel)
constant(math.perm, math.gcd, math.lcm, math.isqrt, np.gcd, np.lcm, operator.index, tie=None, traits=WHOLE)
constant(operator.and_, operator.or_, operator.invert, tie=None, traits=WHOLE | Trait.ELEMENTWISE)
constant(operator.xor, operator.lshift, operator.rshift, tie=None, traits=WHOLE)
constant(
    *available(np, "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift bitwise_count"),
    np.packbits,
    np.unpackbits,
    tie=None,
    traits=WHOLE,
)

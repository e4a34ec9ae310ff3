"""Where each function's derivative, taken along the path of one call, may not be that of the points around it.

A locator is a formula like a rule's. It takes the result and the arguments of a call, and says where they tie.
"""

import builtins
import cmath
import enum
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from adjoint.ops.numpy import gaps
from adjoint.ops.numpy.decompositions import lost_columns
from adjoint.ops.numpy.norms import kept
from adjoint.ops.registry import Formula, available, constant, elementwise
from adjoint.runtime import language, products, special, ties
from adjoint.runtime.ties import Tie


class Role(enum.Enum):
    TEST = "it chooses one side, or has a convention that favours one"
    KINK = "its convention is the mean of the two sides, so it is right unless its operand has a kink too"
    EXTREME = "like a kink, but of any number of sides"
    SINGULARITY = "its slope is infinite there"


class Site(NamedTuple):
    locate: Formula
    role: Role = Role.TEST
    kind: Tie = Tie.KINK
    operands: slice = slice(None)
    """The arguments whose derivatives matter."""
    values: int | None = None
    """The result of a decomposition that has only a kink there, if the vectors are not used."""


def named(names: str) -> list[Any]:
    return [
        f for module in (builtins, operator, math, cmath, np, np.linalg) for f in available(module, names)
    ]


FIRST, SECOND = slice(1), slice(1, 2)
SITES: dict[int, Site] = {}
"""By the identity of a function."""
ORDERINGS = {id(f) for f in named("lt le gt ge less less_equal greater greater_equal")}
"""A comparison ties where its operands are equal, but may also have a tolerance, or end an iteration."""
STEERING = {*ORDERINGS, *map(id, (special.real_sign, np.argmin, np.argmax, np.searchsorted))}
"""The decisions by which a search may find its way."""
CASTS = {id(f) for f in named("array asarray asanyarray")}
"""These are sites only where they give integers or booleans."""


def sites(functions: list[Any], locate: Formula, **traits: Any) -> None:
    SITES.update(dict.fromkeys(map(id, functions), Site(locate, **traits)))


def at_zero(ans: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    return np.equal(x, 0) if isinstance(x, (list, tuple)) else x == 0


def at_equal(ans: Any, x: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
    return np.equal(x, y) if isinstance(x, (list, tuple)) else x == y


def at_whole(ans: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    return np.floor(x) == x


def rounds_to_a_landmark(ans: Any, x: Any, decimals: Any = None, ndigits: Any = None, **options: Any) -> Any:
    """As in `round(angle, 8) == 0`, which is a test with a tolerance."""
    digits = ndigits if decimals is None else decimals
    return digits is not None and digits >= 4 and (ans == 0) | (abs(ans) == 1)


def vanishes(ans: Any, *args: Any, **kwargs: Any) -> Any:
    return ans == 0


def holds(ans: Any, *args: Any, **kwargs: Any) -> Any:
    return ans


def on_bound(
    ans: Any, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    return (
        np.equal(a, high) if low is None else np.equal(a, low) if high is None else (a == low) | (a == high)
    )


def shared_extreme(ans: Any, a: Any, axis: Any = None, *, keepdims: Any = False, **options: Any) -> Any:
    return np.count_nonzero(np.equal(a, kept(ans, axis, keepdims))) - np.size(ans)


def repeats(ans: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    ordered = np.sort(a, None)
    return ordered[1:] == ordered[:-1]


def shared_largest(ans: Any, a: Any, axis: Any = None, **options: Any) -> Any:
    return shared_extreme(np.max(a, axis), a, axis)


def shared_least(ans: Any, a: Any, axis: Any = None, **options: Any) -> Any:
    return shared_extreme(np.min(a, axis), a, axis)


def on_edge(ans: Any, a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    edges, index = (
        np.asarray(a) if sorter is None else np.take(a, sorter),
        ans - 1 if side == "right" else ans,
    )
    return edges[np.minimum(index, len(edges) - 1)] == v if len(edges) else np.less(v, v)


def repeated_singular_values(
    ans: Any, a: Any, full_matrices: Any = True, compute_uv: Any = True, **options: Any
) -> Any:
    return gaps.repeats(ans[1] if compute_uv else ans, True)


def repeated_eigenvalues(ans: Any, *args: Any, **kwargs: Any) -> Any:
    return gaps.repeats(ans[0])


def repeated_or_defective(ans: Any, *args: Any, **kwargs: Any) -> Any:
    return gaps.general_repeats(ans[0], ans[1])


def dependent_columns(ans: Any, a: Any, mode: Any = "reduced", **options: Any) -> Any:
    return False if mode == "raw" else lost_columns(ans if mode == "r" else ans[1])


EQUALITY = {"kind": Tie.EQUAL}
sites(named("lt le gt ge less less_equal greater greater_equal"), at_equal)
sites(named("eq ne equal not_equal"), at_equal, **EQUALITY)
sites([language.is_in, float.is_integer, *named("array_equal array_equiv isin isreal")], holds, **EQUALITY)
sites([np.iscomplex], lambda ans, x: np.isreal(x), **EQUALITY)
sites([np.real_if_close], lambda ans, a, tol=100: np.iscomplexobj(a) and np.isrealobj(ans), **EQUALITY)
sites(named("isclose allclose"), holds, kind=Tie.NEAR)
sites(
    named("bool bool_ truth not_ logical_not count_nonzero nonzero flatnonzero argwhere") + [np.any, np.all],
    at_zero,
    **EQUALITY,
)
sites([np.where], at_zero, operands=FIRST, **EQUALITY)
sites(named("logical_and logical_or logical_xor"), lambda ans, x, y: (x == 0) | (y == 0), **EQUALITY)
sites([special.real_sign, np.signbit, np.heaviside], at_zero, operands=FIRST)
sites(named("copysign"), lambda ans, x, y: (x == 0) | (y == 0))
sites(named("int floor ceil trunc fix modf int8 int16 int32 int64 uint8 uint16 uint32 uint64"), at_whole)
sites([np.array, np.asarray, np.asanyarray], at_whole)
sites(named("mod remainder fmod"), vanishes)
sites(named("floordiv floor_divide"), lambda ans, x, y: x % y == 0)
sites(named("round around"), rounds_to_a_landmark, kind=Tie.NEAR)
sites([np.linalg.matrix_rank], lambda ans, a, *args, **kwargs: ans < min(np.shape(a)[-2:]), kind=Tie.NEAR)
sites([np.clip], on_bound)
sites([np.argmax], shared_largest)
sites([np.argmin], shared_least)
sites(named("sort argsort partition argpartition nanargmax nanargmin"), repeats)
sites([language.sorted_order, *named("median nanmedian quantile nanquantile percentile")], repeats)
sites(named("unique unique_values"), repeats, **EQUALITY)
sites([np.searchsorted], on_edge)
sites([np.digitize], lambda ans, x, bins, right=False: np.isin(x, bins))
sites(named("arctan2 atan2"), lambda ans, y, x: (y == 0) & (x == 0))
sites(named("angle phase"), at_zero)
sites([np.linalg.eigh], repeated_eigenvalues, kind=Tie.REPEATED, values=0)
sites([np.linalg.eig], repeated_or_defective, kind=Tie.REPEATED)
sites([np.linalg.svd], repeated_singular_values, kind=Tie.REPEATED, values=1)
sites([np.roots], lambda ans, p: gaps.repeated_roots(ans), kind=Tie.REPEATED)
sites([np.linalg.qr], dependent_columns)

sites(named("abs absolute fabs hypot norm vector_norm std nanstd"), vanishes, role=Role.KINK)
sites(named("maximum minimum fmax fmin"), at_equal, role=Role.KINK)
sites([np.max, np.min, np.amax, np.amin, np.nanmax, np.nanmin], shared_extreme, role=Role.EXTREME)

POWERS = [*named("pow power float_power"), products.power, products.real_power]
DIVISIONS = [*named("truediv divide"), products.divide]
sites(named("sqrt cbrt log log2 log10 reciprocal"), at_zero, role=Role.SINGULARITY, operands=FIRST)
sites(
    POWERS,
    lambda ans, x, y: (x == 0) & ((np.real(y) < 0) | (np.floor(np.real(y)) != y)),
    role=Role.SINGULARITY,
    operands=FIRST,
)
sites(DIVISIONS, lambda ans, x, y: y == 0, role=Role.SINGULARITY, operands=SECOND)
sites(
    named("arcsin arccos arccosh asin acos acosh"),
    lambda ans, x: abs(x) == 1,
    role=Role.SINGULARITY,
    operands=FIRST,
)

constant(ties.shake)
elementwise(ties.nudge, lambda ans, x, salt: 0)


def site_of(function: Any, gives_floats: bool) -> Site | None:
    return None if gives_floats and id(function) in CASTS else SITES.get(id(function))


def is_near(x: Any, threshold: Any) -> Any:
    width = ties.tolerance_in(threshold)
    return (threshold - width <= x) & (x <= threshold + width)


def held(x: Any, where: Any) -> Any:
    """`x`, with no derivative at those entries. An infinite slope then does no harm where `x` does not move."""
    if np.ndim(where) == 0:
        return special.frozen(x) if where else x
    return np.where(where, special.frozen(x), x)


def shaken(a: Any) -> Any:
    return np.asarray(a) + ties.shake(np.asarray(a))

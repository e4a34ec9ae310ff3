"""scipy.special: `hyp0f1`, `hyp1f1` and `hyp2f1`. Their series are differentiated by the parameters, term by term.

A sum that cancels or overflows in doubles is made again in decimals, with as many digits as it turns out to need.
"""

import collections
import decimal
import itertools
import math
from typing import Any

import numpy as np
from scipy import special

from adjoint.errors import refuse
from adjoint.ops.registry import smooth
from adjoint.ops.scipy.precision import double, helper
from adjoint.runtime.products import over, times
from adjoint.runtime.quadrature import as_columns, out_of_reach

MOST_TERMS = 2**21
MOST_DIGITS = 2**24
"""Of all the terms of one series together."""
CANCELLATION = 1e4
"""The most that doubles can spare."""


def rising_shares(factors: Any, is_below: bool, n: int) -> list[Any]:
    """The derivatives of each rising factorial, or of its reciprocal, over itself.

    They are symmetric polynomials in the reciprocal factors, so a factor near 0 is never squared and cancelled.
    """
    shares: list[Any] = [np.ones_like(factors[:1])]
    for k in range(1, n + 1):
        last = shares[-1] if k == 1 or is_below else np.concatenate([0 * factors[:1], shares[-1][:-1]])
        shares.append(np.cumsum(last * (-k if is_below else k) / factors, 0))
    return shares


def series(upper: list[Any], c: Any, z: Any, orders: list[int], is_mirrored: bool, count: int) -> Any:
    """A derivative from `count` terms, the sum of their sizes, and the size of the last. The order by c is last.

    Kummer's and Pfaff's transformations mirror a negative z, so that the signs do not alternate. The last upper
    parameter p then becomes `c - p`, and the factor `exp(z)` or `(1 - z) ** -a` comes in front.
    """
    k, one = np.arange(count).astype(z.dtype)[:, None], 0 * z + 1
    front, logarithm = one, 0 * one
    chain = [[(j, 1)] for j in range(len(orders))]  # the slots that each parameter moves, with signs
    if is_mirrored:
        upper, chain[-2], chain[-1] = (
            [*upper[:-1], c - upper[-1]],
            [(len(upper) - 1, -1)],
            [*chain[-2], *chain[-1]],
        )
        if len(upper) == 1:
            front, z = np.exp(z), -z
        else:
            logarithm = -np.array([x.ln() for x in 1 - z]) if z.dtype == object else -np.log1p(-z)
            front, z = np.exp(upper[0] * logarithm), z / (z - 1)
            chain[0].append((len(orders), 1))
    counts: collections.Counter[tuple[int, ...]] = collections.Counter()
    for choice in itertools.product(*(slots for slots, n in zip(chain, orders) for _ in range(n))):
        moved = [slot for slot, _ in choice]
        counts[tuple(map(moved.count, range(len(orders) + 1)))] += math.prod(sign for _, sign in choice)
    ratios, shares = z / (k + 1), []
    for slot, (p, n) in enumerate(zip([*upper, c], map(max, zip(*counts)))):
        factors, is_below = p + k, slot == len(upper)
        if n or is_below:  # the series ends at a zero factor, but its derivative goes on
            factors = np.where(factors == 0, one / 10**60, factors)
        ratios = ratios / factors if is_below else ratios * factors
        shares.append(rising_shares(factors, is_below, n))
    terms, total, size, last = np.cumprod(ratios, 0), 0 * one, 0 * one, 0 * one
    for (*each, in_front), weight in counts.items():
        part, factor = math.prod((s[n] for s, n in zip(shares, each)), start=terms), weight * front
        factor = factor * logarithm**in_front if in_front else factor
        total = total + factor * (part.sum(0) + int(not any(each)))
        size = size + abs(factor) * (abs(part).sum(0) + int(not any(each)))
        last = last + abs(factor * part[-1])
    return total, size, last * count


def summed(name: str, points: Any, orders: list[int], is_mirrored: bool, count: int) -> Any:
    """`points` has a row for each argument. Those for which `count` terms are too few get twice as many."""
    if count > MOST_TERMS:
        out_of_reach(name)
    if points.shape[1] > 1 and points.shape[1] * count > 2**16:
        halves = np.array_split(points, 2, 1)
        return np.concatenate([summed(name, half, orders, is_mirrored, count) for half in halves])
    *upper, c, z = points
    total, size, last = series(upper, c, z, orders, is_mirrored, count)
    # Terms may dip and grow again until the negative parameters are well past, and those of `hyp1f1` until z is.
    least = -2 * np.min([*points[:-1], c - upper[-1] if is_mirrored else 0 * c], 0)
    least = np.maximum(least, np.abs(z) - c) if len(upper) == 1 else least
    is_short = (last > 1e-16 * size) | (count < least)
    is_lost = (
        ~(size <= CANCELLATION * np.abs(total)) | ~np.isfinite(size) | (np.abs(z) * (len(upper) == 1) > 700)
    )
    is_lost |= (size < 1e-200) & (z != 0)
    if (is_short := is_short & np.isfinite(size)).any():
        total[is_short] = summed(name, points[:, is_short], orders, is_mirrored, 2 * count)
    for k in np.flatnonzero(is_lost & ~is_short):
        total[k] = in_decimals(name, points[:, k], orders, is_mirrored, max(count, int(least[k])))
    return total


def in_decimals(name: str, point: Any, orders: list[int], is_mirrored: bool, count: int) -> float:
    *upper, c, z = (np.array([decimal.Decimal(x)]) for x in point.tolist())
    digits = 36
    while digits * count <= MOST_DIGITS:
        with decimal.localcontext(decimal.Context(digits, Emin=-(10**8), Emax=10**8)):
            (total,), (size,), (last,) = series(upper, c, z, orders, is_mirrored, count)
            if last > max(abs(total).scaleb(-16), size.scaleb(-digits)):
                count *= 2
            elif size.scaleb(4 - digits) > max(abs(total).scaleb(-16), decimal.Decimal("1e-320")):
                digits *= 2
            else:
                return float(total)
    return out_of_reach(name)  # type: ignore[no-any-return]


def by_parameters(function: Any, args: tuple[Any, ...], orders: list[int]) -> Any:
    name = function.__name__
    if np.iscomplexobj(args[-1]):
        cause = f"a parameter of `{name}` is differentiated at a complex argument"
        refuse(cause, "hold the parameters fixed with `adjoint.stop_gradient`.")
    if not any(orders):
        return function(*[x * np.float64(1) for x in args])
    shape, columns = as_columns(*args)
    points, z = np.stack(columns), columns[-1]
    with np.errstate(all="ignore"):
        result = np.full(len(z), np.nan)
        is_finite = np.isfinite(function(*columns)) & np.isfinite(points).all(0)
        ends = [(p <= 0) & (p == np.rint(p)) & (n == 0) for p, n in zip(columns[:-2], orders)]
        # A polynomial is best left as it is, and `hyp0f1` has no mirror image.
        is_negative = (z < 0) & ~np.any(ends, 0) & bool(ends)
        for is_mirrored in (False, True):
            if (chosen := is_finite & (is_negative == is_mirrored)).any():
                result[chosen] = summed(name, points[:, chosen], orders, is_mirrored, 48)
    return result.reshape(shape)[()]


def hyp0f1_by(c: Any, z: Any, k: int) -> Any:
    return by_parameters(special.hyp0f1, (c, z), [k])


def hyp1f1_by(a: Any, c: Any, z: Any, i: int, k: int) -> Any:
    """The derivative of order i by a, and of order k by c."""
    return by_parameters(special.hyp1f1, (a, c, z), [i, k])


def hyp2f1_by(a: Any, b: Any, c: Any, z: Any, i: int, j: int, k: int) -> Any:
    return by_parameters(special.hyp2f1, (a, b, c, z), [i, j, k])


# The slope in z is `a / c` or `a * b / c` times the function of the next parameters. Leibniz's rule does the rest.


def times_parameter(f: Any, p: Any, n: int) -> Any:
    return times(p, f(n)) + n * f(n - 1) if n else times(p, f(0))


def over_parameter(f: Any, c: Any, n: int) -> Any:
    total = f(0) / c
    for k in range(1, n + 1):
        total = (f(k) - k * total) / c
    return total


def hyp1f1_by_slope(ans: Any, a: Any, c: Any, z: Any, i: int, k: int) -> Any:
    a, c = double(a), double(c)
    return over_parameter(lambda r: times_parameter(lambda p: hyp1f1_by(a + 1, c + 1, z, p, r), a, i), c, k)


def hyp2f1_by_slope(ans: Any, a: Any, b: Any, c: Any, z: Any, i: int, j: int, k: int) -> Any:
    a, b, c = double(a), double(b), double(c)

    def with_a(q: int, r: int) -> Any:
        return times_parameter(lambda p: hyp2f1_by(a + 1, b + 1, c + 1, z, p, q, r), a, i)

    return over_parameter(lambda r: times_parameter(lambda q: with_a(q, r), b, j), c, k)


helper(
    hyp1f1_by,
    lambda ans, a, c, z, i, k: hyp1f1_by(a, c, z, i + 1, k),
    lambda ans, a, c, z, i, k: hyp1f1_by(a, c, z, i, k + 1),
    hyp1f1_by_slope,
)
helper(
    hyp2f1_by,
    lambda ans, a, b, c, z, i, j, k: hyp2f1_by(a, b, c, z, i + 1, j, k),
    lambda ans, a, b, c, z, i, j, k: hyp2f1_by(a, b, c, z, i, j + 1, k),
    lambda ans, a, b, c, z, i, j, k: hyp2f1_by(a, b, c, z, i, j, k + 1),
    hyp2f1_by_slope,
)
helper(
    hyp0f1_by,
    lambda ans, c, z, k: hyp0f1_by(c, z, k + 1),
    lambda ans, c, z, k: over_parameter(lambda r: hyp0f1_by(double(c) + 1, z, r), double(c), k),
)
smooth(special.hyp0f1, lambda ans, v, z: hyp0f1_by(v, z, 1), lambda ans, v, z: special.hyp0f1(v + 1, z) / v)
smooth(special.hyperu, None, None, lambda ans, a, b, x: -times(a, special.hyperu(a + 1, b + 1, x)))
smooth(
    special.hyp1f1,
    lambda ans, a, b, x: hyp1f1_by(a, b, x, 1, 0),
    lambda ans, a, b, x: hyp1f1_by(a, b, x, 0, 1),
    lambda ans, a, b, x: times(over(a, b), special.hyp1f1(a + 1, b + 1, x)),
)
smooth(
    special.hyp2f1,
    lambda ans, a, b, c, z: hyp2f1_by(a, b, c, z, 1, 0, 0),
    lambda ans, a, b, c, z: hyp2f1_by(a, b, c, z, 0, 1, 0),
    lambda ans, a, b, c, z: hyp2f1_by(a, b, c, z, 0, 0, 1),
    lambda ans, a, b, c, z: times(over(a * b, c), special.hyp2f1(a + 1, b + 1, c + 1, z)),
)

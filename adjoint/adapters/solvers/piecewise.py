"""Which calls decide on which smooth piece of itself a callback is, and what tells their outcome.

A decision is whatever turns floats into a bool or an integer, or a function with pieces of its own. It *moves*
if those floats are active.
"""

from __future__ import annotations

import bisect
import builtins
import cmath
import heapq
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from adjoint.adapters.solvers.callbacks import generic
from adjoint.ops.registry import available
from adjoint.runtime import products, sequences, special, trees

Factors = np.ndarray | tuple[np.ndarray, ...]

Outcome = Callable[..., Any]
MODULES = (builtins, operator, np, np.linalg, math, cmath, bisect, heapq, products, sequences, special)


class Test(NamedTuple):
    outcome: Outcome
    """Of the result and the arguments."""
    deciding: slice = slice(None)
    """The arguments that it depends on."""


def _named(names: str) -> set[int]:
    return {id(f) for module in MODULES for f in available(module, names)}


def _tests(*entries: Any) -> dict[int, Test]:
    return {key: Test(*rest) for names, *rest in entries for key in _named(names)}


def _order(ans: object, *args: object) -> Any:
    return np.argsort([x for x in trees.leaves(args) if isinstance(x, float)], kind="stable")


def _crossings(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Two vectors change places where their values cross. Those of values that stay equal are arbitrary."""
    weights = np.abs(generic(vectors.shape[-2]) @ vectors[..., : values.shape[-1]])
    gaps = np.abs(np.diff(values)) / np.max(np.abs(values), initial=0)
    is_near = (gaps < 1e-3) | (values.shape[-1] <= 4)  # many weights would change their order all the time
    return np.where(is_near & (gaps > 1e-13), np.sign(np.diff(weights)), 0)


def _choices(ans: Factors, *_: object) -> np.ndarray:
    """The order of a factorisation's values, and the signs of its vectors. It also changes where nothing jumps."""
    parts = ans if isinstance(ans, tuple) else [ans]
    rank, found = max(map(np.ndim, parts)), []
    for k, part in enumerate(parts):
        if part.ndim < max(rank, 2):
            found.append(np.argsort(part, kind="stable"))
            continue
        vectors = part.swapaxes(-1, -2) if k == 2 else part  # `svd` gives its second set as rows
        # One weighted sum could cross zero between the same two calls as a flip, and hide it.
        weights = (generic(2 * vectors.shape[-2]).reshape(2, -1) - [[0], [1.5]]) @ vectors
        found += [weights.real > 0, weights.imag > 0]
        if np.iscomplexobj(vectors):
            found.append(np.argmax(np.abs(vectors), -2))  # `eig` makes these real
    return np.concatenate(found, None)


def _diagonal_signs(ans: Factors, *_: object) -> np.ndarray:
    """Each reflection of a QR factorisation gives an entry of R's diagonal a sign."""
    r = ans[-1] if isinstance(ans, tuple) else ans
    return np.signbit(np.real(np.diagonal(r, 0, -2, -1)))


def _quadrant(ans: object, *args: Any) -> Any:
    for z in args:
        if isinstance(z, complex):
            return math.copysign(1, z.real) < 0, math.copysign(1, z.imag) < 0
        if np.iscomplexobj(z):
            return np.signbit([z.real, z.imag])
    return 0


FIRST, SECOND = slice(1), slice(1, 2)
ITSELF, TRUTH = Test(lambda ans, *_: ans), Test(lambda ans, x, *_: np.not_equal(x, 0), FIRST)
STEPS = _tests(
    ("floor ceil trunc rint round around fix floordiv floor_divide real_sign spacing ulp", *ITSELF),
    ("where", *TRUTH),
    ("heaviside", lambda ans, x, *_: np.sign(x), FIRST),
    ("arctan2 atan2", lambda ans, x, *_: np.signbit(x), FIRST),
    ("copysign", lambda ans, x, y, *_: np.signbit(y), SECOND),
    ("mod remainder fmod", lambda ans, x, y, *_: np.rint(np.divide(x - ans, y)) + 0.0),
    ("modf frexp", lambda ans, *_: ans[1]),
    ("bin_counts grid_counts slogdet", lambda ans, *_: ans[0]),
    ("heapify heappush heappop heappushpop heapreplace nsmallest nlargest insort_left insort_right", _order),
    ("eigh", lambda ans, *_: _crossings(*ans)),
    ("svd", lambda ans, *_: isinstance(ans, tuple) and _crossings(ans[1], ans[0])),
    ("unwrap", lambda ans, x, *_: np.round(ans - x, 6) + 0.0),
)
FACTORISATIONS = {
    **dict.fromkeys("eig eigh svd eigenpairs tridiagonal_pairs".split(), Test(_choices, FIRST)),
    "qr": Test(_diagonal_signs, FIRST),
    "lu_factor": Test(lambda ans, *_: ans[1], FIRST),
    **dict.fromkeys(["eigvals", "roots"], Test(lambda ans, *_: np.argsort(ans, kind="stable"), FIRST)),
}
"""By name, for NumPy's, SciPy's and those in which their rules are written."""
CUT = Test(_quadrant)
HAVE_CUTS = _named(
    """angle phase log log2 log10 log1p sqrt pow power float_power arcsin arccos arctan arcsinh arccosh arctanh
    asin acos atan asinh acosh atanh"""
)
"""Of a complex number, these jump across a part of one axis. So may any of SciPy's special functions."""
KINKS = STEPS | _tests(
    ("abs absolute fabs norm", lambda ans, x, *_: np.signbit(np.real(x))),
    ("copysign", lambda ans, x, y, *_: np.signbit(x) ^ np.signbit(y)),
    ("maximum minimum fmax fmin clip", lambda ans, x, *_: np.sign(ans - np.asarray(x))),
    ("max min amax amin nanmax nanmin", lambda ans, x, *_: np.isin(x, ans)),
    ("sort partition median", lambda ans, x, *_: np.argsort(x, None)),
)
MEASURES = _named("len shape ndim size isinstance iscomplexobj isrealobj isscalar id hash getattr hasattr")
MEASURES |= _named("getitem is_ is_not empty_like zeros_like ones_like next")
"""They say nothing of a float's value."""

# No test shows the step in `x / sqrt(x**2)` or `arctan(1 / x)`, nor the kink in `sqrt(x**2)`. But something
# that divides the callback or its derivative vanishes there.
POWERS = _named("pow power float_power real_power")
DIVISORS = _tests(("truediv divide over", lambda ans, x, y, *_: y, SECOND), ("reciprocal", lambda ans, x: x))
ROOTS = _tests(
    ("sqrt cbrt hypot norm std", *ITSELF),
    ("arcsin arccos arccosh asin acos acosh", lambda ans, x, *_: 1 - np.abs(x)),
)
BASE = Test(lambda ans, x, *_: x, FIRST)
CANCEL_POLES = ROOTS.keys() | _named("abs absolute fabs maximum minimum clip arctan atan tanh exp erf erfc")
"""Without one of these, or a fractional power, a divisor that vanishes makes a pole and no step."""


class Operand(NamedTuple):
    """What matters of an argument, be it known from its type or from its value."""

    category: str
    is_active: bool
    constant: Any = None


def _is_special(f: object) -> bool:
    return f is getattr(sys.modules.get("scipy.special"), str(getattr(f, "__name__", "")), CUT)


def tests_of(f: object, operands: list[Operand], is_discrete: bool, kinks: bool) -> list[tuple[str, Test]]:
    """What to note of a call, and in which channel."""
    if f is sequences.smooth_piece:
        return [("seams", ITSELF)] if any(x.is_active for x in operands[:2]) else []
    key, found = id(f), []
    if is_discrete:
        test = None if key in MEASURES else ITSELF
    elif any(x.category == "c" for x in operands) and (key in HAVE_CUTS or _is_special(f)):
        test = CUT
    else:
        test = (KINKS if kinks else STEPS).get(key)
    if test and (deciding := [x for x in operands[test.deciding] if x.category in "fc"]):
        found.append(("moving" if any(x.is_active for x in deciding) else "fixed", test))
    if (test := FACTORISATIONS.get(str(getattr(f, "__name__", "")))) and any(x.is_active for x in operands):
        found.append(("choices", test))
    if key in POWERS and len(operands) > 1:
        exponent = operands[1].constant
        test = BASE if exponent is None or exponent < 0 or (kinks and exponent % 1) else None
    else:
        test = DIVISORS.get(key) or (ROOTS.get(key) if kinks else None)
    if test and any(x.is_active for x in operands[test.deciding]):
        found.append(("divisors", test))
    return found


def may_cancel_pole(f: object, operands: list[Operand]) -> bool:
    if not any(x.is_active for x in operands):
        return False
    if id(f) in POWERS and len(operands) > 1:
        return operands[1].constant is None or bool(operands[1].constant % 1)
    return id(f) in CANCEL_POLES or f in available(sys.modules.get("scipy.special"), "expit erf erfc ndtr")

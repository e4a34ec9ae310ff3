"""Arithmetic, comparisons of size, and the parts of complex numbers."""

import math
import operator
from typing import Any

import numpy as np

from adjoint.rules.registry import ATTRIBUTES, METHODS, composite, elementwise, is_literal, linear, methods
from adjoint.runtime import products


def power_by_base(ans: Any, x: Any, y: Any) -> Any:
    if is_literal(y):
        return 0 if y == 0 else 1 if y == 1 else y * x if y == 2 else y * x ** (y - 1)
    return y * x ** (y - 1.0 + ((x == 0) & (y == 0)))  # not 0 * inf for 0**0


def share(wins: Any, ties: Any) -> Any:
    return wins + 0.5 * ties


elementwise([np.add, operator.add], lambda ans, x, y: 1, lambda ans, x, y: 1)
elementwise([np.subtract, operator.sub], lambda ans, x, y: 1, lambda ans, x, y: -1)
elementwise([np.multiply, operator.mul, products.times], lambda ans, x, y: y, lambda ans, x, y: x)
elementwise(
    [np.divide, operator.truediv, products.divide, products.over],
    lambda ans, x, y: 1 / y,
    lambda ans, x, y: -ans / y,
)
elementwise([np.negative, operator.neg], lambda ans, x: -1)
elementwise([np.positive, operator.pos], lambda ans, x: 1)
elementwise(np.reciprocal, lambda ans, x: -ans * ans)
elementwise(
    [np.power, np.float_power, operator.pow, pow, math.pow, products.power],
    power_by_base,
    lambda ans, x, y: ans * np.log(x + (x == 0)),
)
elementwise(np.square, lambda ans, x: 2 * x)
elementwise([np.sqrt, math.sqrt], lambda ans, x: 0.5 / ans)
elementwise([np.remainder, operator.mod], lambda ans, x, y: 1, lambda ans, x, y: -np.floor_divide(x, y))
elementwise(
    [np.absolute, np.fabs, abs, operator.abs, math.fabs],
    lambda ans, x: np.conj(np.sign(x)) if np.iscomplexobj(x) else np.sign(x),
)
elementwise(np.maximum, lambda ans, x, y: share(x > y, x == y), lambda ans, x, y: share(y > x, x == y))
elementwise(np.minimum, lambda ans, x, y: share(x < y, x == y), lambda ans, x, y: share(y < x, x == y))

elementwise(np.real, lambda ans, val: 1, view=True)
elementwise(np.imag, lambda ans, val: -1j, view=True)
linear(np.conjugate, lambda d, ans, x: np.conj(d))
ATTRIBUTES.update(real=np.real, imag=np.imag)
METHODS.update(conj=np.conjugate, conjugate=np.conjugate)
methods("clip")


@composite(np.divmod, divmod)
def quotient_and_remainder(x: Any, y: Any) -> Any:
    return x // y, x % y

"""The arithmetic of scalars, where it depends on their dtype or on what is known of them."""

from __future__ import annotations

import cmath
import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import Scalar, known_value, literal, variable_of
from adjoint.backends.kernel.loop_ir.operations import (
    BOOL,
    EXACT_QUOTIENT,
    FLOAT,
    INT,
    Formula,
    Literal,
    Opcode,
    Term,
    W,
    X,
    Y,
    Z,
    formula_of,
)
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.polynomials import ONE, ZERO, Poly, is_nonnegative, poly

Rule: TypeAlias = Callable[..., Scalar]
"""`rule(builder, dtype, *scalars)`. The scalars already have that dtype."""
LARGEST_FACTOR = 2**31
MOST_PRODUCTS = 16
VECTOR_FORMS: dict[Opcode, Opcode] = {
    x: form
    for x in Opcode
    if (form := Opcode.__members__.get(f"VECTOR_{x.name}")) and x not in (Opcode.SIN, Opcode.COS)
}
"""Those two need their angles checked."""


def is_bounded(*values: Poly) -> bool:
    return all(
        len(value.terms) <= 6
        and all(abs(factor) < LARGEST_FACTOR for factor in value.terms.values())
        and all(name.is_bounded for name in value.names)
        for value in values
    )


def add(b: Builder, dtype: np.dtype, x: Scalar, y: Scalar) -> Scalar:
    """Python's integers never wrap, so a kernel gives up where its own would."""
    if not (isinstance(x, Poly) and isinstance(y, Poly)):
        return b.let(dtype, Opcode.OR if dtype == BOOL else Opcode.ADD, x, y)
    is_step = any(v.constant is not None and is_bounded(v) for v in (x, y))
    return x + y if is_step or is_bounded(x, y) else b.integer(Opcode.CHECKED_SUM, x, y)


def negative(b: Builder, dtype: np.dtype, x: Scalar) -> Scalar:
    if isinstance(x, Literal):
        return literal(-x.value, dtype)
    return -x if isinstance(x, Poly) else b.let(dtype, Opcode.NEGATE, x)


def subtract(b: Builder, dtype: np.dtype, x: Scalar, y: Scalar) -> Scalar:
    return add(b, dtype, x, -y) if isinstance(y, Poly) else b.let(dtype, Opcode.SUBTRACT, x, y)


def multiply(b: Builder, dtype: np.dtype, x: Scalar, y: Scalar) -> Scalar:
    if dtype.kind == "f" and (one := literal(1, dtype)) in (x, y):
        return y if x == one else x
    if not (isinstance(x, Poly) and isinstance(y, Poly)):
        return b.let(dtype, Opcode.AND if dtype == BOOL else Opcode.MULTIPLY, x, y)
    if not is_bounded(x, y, x * y) or max(map(len, (x * y).terms), default=0) > 2:
        return b.integer(Opcode.CHECKED_PRODUCT, x, y)
    for name in (x * y).names if b.outside is None else ():
        if name.low is None:  # an argument, which is not bounded by memory or by time
            with b.inside(name.scope):
                b.require(Poly({(name,): 1}) + LARGEST_FACTOR, Opcode.CHECK_SIZE)
                b.require(Poly({(name,): -1}) + LARGEST_FACTOR, Opcode.CHECK_SIZE)
    return x * y


def times(b: Builder, dtype: np.dtype, x: Scalar, y: Scalar) -> Scalar:
    if dtype.kind in "bi" or any(
        isinstance(v, Literal) and v.value and cmath.isfinite(v.value) for v in (x, y)
    ):
        return multiply(b, dtype, x, y)
    if dtype.kind == "f":
        return b.let(dtype, Opcode.EXACT_PRODUCT, x, y)
    return b.let(dtype, Opcode.SELECT(X.eq(0) | Y.eq(0), Z, X * Y), x, y, literal(0, dtype))


def divide(b: Builder, dtype: np.dtype, x: Scalar, y: Scalar) -> Scalar:
    """Loops over complex arrays get Smith's method as NumPy has it, with no branch to stop them being vectorised."""
    if dtype.kind != "c" or b.outside is None:
        return b.let(dtype, Opcode.DIVIDE, x, y)
    let = functools.partial(b.let, np.finfo(dtype).dtype)
    is_flat = b.let(BOOL, abs(Opcode.REAL(X)) >= abs(Opcode.IMAG(X)), y)
    first, second = (
        Opcode.SELECT(X, f(Y), g(Y)) for f, g in itertools.permutations((Opcode.REAL, Opcode.IMAG))
    )
    u, v, p, q = (let(pick, is_flat, z) for z in (x, y) for pick in (first, second))
    ratio = let(Opcode.SELECT(X.eq(0), X, X / Y), q, p)
    scale = let(X / (Y + Z * W), literal(1, ratio.dtype), p, q, ratio)
    real, imag = let((X + Y * Z) * W, u, v, ratio, scale), let((Y - X * Z) * W, u, v, ratio, scale)
    return b.let(dtype, Opcode.COMPLEX(X, Opcode.SELECT(Z, Y, -Y)), real, imag, is_flat)


def over(b: Builder, dtype: np.dtype, x: Scalar, y: Scalar) -> Scalar:
    if dtype.kind == "c" and b.outside is not None:
        return b.let(dtype, Opcode.SELECT(X.eq(0), Z, Y), x, divide(b, dtype, x, y), literal(0, dtype))
    return b.let(dtype, EXACT_QUOTIENT, x, y, literal(0, dtype))


def dividing(is_remainder: bool) -> Rule:
    def rule(b: Builder, dtype: np.dtype, x: Scalar, y: Scalar) -> Scalar:
        if not (isinstance(x, Poly) and isinstance(y, Poly)):
            return b.let(dtype, Opcode.REMAINDER if is_remainder else Opcode.FLOOR_DIVIDE, x, y)
        if not y.constant:
            b.ensure(X.ne(0), y)
        elif x.constant is not None:
            return poly(x.offset % y.offset if is_remainder else x.offset // y.offset)
        result = b.integer(Opcode.INT_REMAINDER if is_remainder else Opcode.INT_DIVIDE, x, y)
        if is_nonnegative(y) and (is_remainder or is_nonnegative(x)):
            name, high = variable_of(result), y - 1 if is_remainder else x
            name.low, name.high, name.is_bounded = ZERO, high, is_bounded(high)
        return result

    return rule


floor_divide, remainder = dividing(is_remainder=False), dividing(is_remainder=True)


def power(b: Builder, dtype: np.dtype, x: Scalar, y: Scalar) -> Scalar:
    exponent: Any = known_value(y)
    if isinstance(x, Poly) and exponent is not None and exponent >= 0 and x.constant is not None:
        if abs(whole := x.constant ** min(exponent, 64 + exponent % 2)) >= 2**63:
            raise Unsupported("an integer does not fit in 64 bits")
        return ONE * whole
    if exponent in range(0 if dtype == INT else -MOST_PRODUCTS, MOST_PRODUCTS + 1):
        whole, one = int(exponent.real), literal(1, dtype)
        result = x if whole else one
        for bit in f"{abs(whole):b}"[1:]:
            result = multiply(b, dtype, result, result)
            result = multiply(b, dtype, result, x) if bit == "1" else result
        return b.let(dtype, Opcode.DIVIDE, one, result) if whole < 0 else result
    if dtype == INT:
        b.ensure((Y >= 0) & (abs(X) ** Y < 9e18), b.cast(x, FLOAT), y, check=Opcode.CHECK_SIZE)
    elif dtype.kind == "f" and exponent is not None and abs(exponent) < MOST_PRODUCTS and exponent % 1 == 0.5:
        integral = power(b, dtype, x, literal(abs(exponent) - 0.5, dtype))
        result = multiply(b, dtype, integral, b.let(dtype, Opcode.SQRT, x))
        return result if exponent > 0 else b.let(dtype, Opcode.DIVIDE, literal(1, dtype), result)
    return vectorised(b, dtype, Opcode.POWER, x, y)


def shift_right(b: Builder, dtype: np.dtype, x: Poly, y: Poly) -> Scalar:
    if y.constant in range(63):
        return floor_divide(b, dtype, x, ONE * 2**y.offset)
    if not is_nonnegative(y):
        b.ensure(X >= 0, y)
    return b.integer(
        Opcode.SHIFT_RIGHT(X, Opcode.MIN(Y, 63)), x, y
    )  # the processor would take the count modulo 64


def real_power(b: Builder, dtype: np.dtype, x: Scalar, y: Scalar) -> Scalar:
    result = power(b, dtype, x, y)
    if dtype.kind == "f":
        b.ensure((X >= 0) | Y.eq(Y), x, result)
    return result


def _vector_form(term: Term, dtypes: list[np.dtype]) -> Term:
    if not isinstance(term, Formula):
        return term
    terms = [_vector_form(x, dtypes) for x in term.terms]
    if not any(x.is_complex(dtypes) for x in terms):
        return VECTOR_FORMS.get(term.opcode, term.opcode)(*terms)
    if term.opcode is Opcode.ABS:
        return Opcode.VECTOR_HYPOT(Opcode.REAL(*terms), Opcode.IMAG(*terms))
    return term.opcode(*terms)


def vectorised(b: Builder, dtype: np.dtype, operation: Formula | Opcode, *args: Scalar) -> Scalar:
    """Like `let`, but loops over arrays get polynomials, which the processor can apply to several elements at once."""
    formula: Term = formula_of(operation)
    if b.outside is not None and all(x.dtype.kind in "fc" for x in args):
        formula = _vector_form(formula, [x.dtype for x in args])
    assert isinstance(formula, Formula)
    return b.let(dtype, formula, *args)


def exp(b: Builder, dtype: np.dtype, x: Scalar) -> Scalar:
    return vectorised(b, dtype, Opcode.EXP, x)


def rounding(opcode: Opcode) -> Rule:
    return lambda b, dtype, x: x if dtype == INT else b.let(dtype, opcode, x)


def extreme(is_max: bool, keeps_nan: bool) -> Rule:
    def pick(b: Builder, dtype: np.dtype, x: Scalar, y: Scalar) -> Scalar:
        wins = Y > X if is_max else Y < X
        wins = wins | Y.ne(Y) if keeps_nan and dtype.kind == "f" else wins
        result = b.let(dtype, Opcode.SELECT(wins, Y, X), x, y)
        if isinstance(x, Poly) and isinstance(y, Poly):
            if (any if is_max else all)(map(is_nonnegative, (x, y))):
                variable_of(result).low = ZERO
            variable_of(result).is_bounded = is_bounded(x, y)
        return result

    return lambda b, dtype, *values: functools.reduce(functools.partial(pick, b, dtype), values)


def logistic(b: Builder, dtype: np.dtype, x: Scalar) -> Scalar:
    power = exp(b, dtype, negative(b, dtype, x))
    return b.let(dtype, X / (X + Y), literal(1, dtype), power)


def exp_share(b: Builder, dtype: np.dtype, x: Scalar, y: Scalar) -> Scalar:
    return logistic(b, dtype, b.let(dtype, Opcode.SELECT(X.eq(Y), Z, X - Y), x, y, literal(0, dtype)))


def sign(b: Builder, dtype: np.dtype, x: Scalar) -> Scalar:
    units = literal(1, dtype), literal(-1, dtype)
    return b.let(dtype, Opcode.SELECT(X > 0, Y, Opcode.SELECT(X < 0, Z, X)), x, *units)


def identity(b: Builder, dtype: np.dtype, x: Scalar) -> Scalar:
    return x


def part(opcode: Opcode) -> Rule:
    def rule(b: Builder, dtype: np.dtype, x: Scalar) -> Scalar:
        if dtype.kind == "c":
            return b.let(np.finfo(dtype).dtype, opcode, x)
        return x if opcode is Opcode.REAL else literal(0, dtype)

    return rule


def conjugate(b: Builder, dtype: np.dtype, x: Scalar) -> Scalar:
    return b.let(dtype, Opcode.CONJUGATE, x) if dtype.kind == "c" else x


maximum, minimum = extreme(is_max=True, keeps_nan=True), extreme(is_max=False, keeps_nan=True)

"""Numba's operators, as conversions around NumPy's and Python's. Ordinary arithmetic needs none.

Numba takes a Python number as 64 bits wide, where NumPy lets it adapt to the other operand. It widens scalar
integers to 64 bits, and then wraps around. Dividing any scalar by zero raises, and nothing else does.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.ir.ops import IN_PLACE
from adjoint.ir.types import PYTHON_NUMBERS, SINGLES, Number, is_single
from adjoint.jitted.route import UNKNOWN, WORD, Function, Route, V
from adjoint.runtime import products

DIVISIONS = {operator.truediv: np.divide, operator.floordiv: np.floor_divide, operator.mod: np.remainder}
WRAPPING: dict[Any, Any] = {operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply}
BITWISE = (operator.and_, operator.or_, operator.xor)
SHIFTS = (operator.lshift, operator.rshift)
SMALL_BITS = 15
"""A constant of no more is a step or a stride, rather than part of a hash."""


def operate(route: Route[V], error_model: str, op: Function, *operands: V) -> V:
    types: Any = [*map(route.type_of, operands)]
    if None in types or op in (operator.matmul, operator.imatmul):
        return route.call(op, *operands)
    if op in IN_PLACE and types[0].array is not False:
        if types[1].array and route.may_overlap(*operands):
            route.refuse(
                "a jitted function updates an array by an overlapping part of it, which Numba does not copy first",
                "write the loop out, or call `.copy()` on the right-hand side.",
            )
        return route.call(op, *operands)
    if any(typ.array is not False for typ in types):
        operands = tuple(for_ufunc(route, operands, types))
        if op is operator.truediv and all(typ.category in "bi" and fits_single(typ) for typ in types):
            operands = tuple(route.call(np.asarray, x, route.constant(np.float32)) for x in operands)
        exponent = route.known(operands[-1])
        if op is operator.pow and all(typ.category == "i" for typ in types):
            op = op if type(exponent) is int and exponent >= 0 else integer_powers
        return route.call(op, *operands)
    op = IN_PLACE.get(op, op)
    is_arithmetic = op in (*IN_PLACE.values(), operator.neg)
    if any(typ.category in "fc" for typ in types) or op is operator.truediv:
        return _on_floats(route, error_model, op, list(operands), types)
    if not is_arithmetic or (op in BITWISE and all(typ.category == "b" for typ in types)):
        return route.call(op, *operands)
    return _on_integers(route, error_model, op, operands, types)


def for_ufunc(route: Route[V], operands: Sequence[V], types: list[Number]) -> list[V]:
    if len(types) == 1:
        return list(operands)
    converted = []
    for x, typ, other in zip(operands, types, types[::-1]):
        is_narrow = any(dtype.itemsize < (16 if dtype.kind == "c" else 8) for dtype in other.dtypes)
        if typ.category in "bi" and is_single(other):  # beside a float, any integer takes its precision
            if not typ.scalars <= PYTHON_NUMBERS:
                x = (
                    route.call(np.asarray, x, route.constant(np.float32))
                    if typ.array
                    else route.call(np.float32, x)
                )
        elif is_narrow and other.category != "b" and typ.scalars & (PYTHON_NUMBERS - {bool}):
            x = route.call(np.result_type(*typ.dtypes).type, x)
        converted.append(x)
    return converted


def widened(route: Route[V], x: V, typ: Number) -> V:
    """A scalar in double precision."""
    if typ.scalars.isdisjoint(SINGLES):
        return x
    return route.call(complex if typ.category == "c" else float, x)


def fits_single(typ: Number) -> bool:
    return is_single(typ) or all(dtype.itemsize <= 2 for dtype in typ.dtypes)


def _on_floats(route: Route[V], error_model: str, op: Function, operands: list[V], types: list[Number]) -> V:
    is_whole_power = op is operator.pow and types[1].category in "bi"
    stays_single = (
        is_single(types[0]) and types[0].category == "f"
        if is_whole_power
        else any(map(is_single, types)) and all(map(fits_single, types))
    )
    if not stays_single:
        operands = [widened(route, x, typ) for x, typ in zip(operands, types)]
    elif is_whole_power:
        operands[1] = _as(route, int, operands[1])
    last = route.known(operands[-1])
    if op in DIVISIONS and (last is UNKNOWN or not last):
        result = _divide(route, error_model, op, *operands)
        return (
            route.call(np.result_type(*types[0].dtypes, *types[1].dtypes).type, result)
            if stays_single
            else result
        )
    if op is not operator.pow:
        return route.call(op, *operands)
    base, exponent = operands
    if is_whole_power and last is not UNKNOWN and last < 0:
        inverse = route.call(products.power, base, route.constant(-int(last)))
        one = route.constant(np.float32(1) if stays_single else 1.0)
        return operate(route, error_model, operator.truediv, one, inverse)
    if is_whole_power and last is UNKNOWN and not stays_single and types[0].category == "f":
        return route.call(whole_power, base, as_word(route, exponent))
    if all(route.type_of(x).scalars & PYTHON_NUMBERS for x in operands):  # type: ignore[union-attr]
        if is_whole_power:
            return route.call(products.power, base, exponent)
        base = route.call(np.complex128 if types[0].category == "c" else np.float64, base)
    return route.call(op, base, exponent)


def _divide(route: Route[V], error_model: str, op: Function, a: V, b: V) -> V:
    types: Any = route.type_of(a), route.type_of(b)
    if error_model == "python" or types[1].category == "c":
        a, b = (
            x if typ.scalars <= PYTHON_NUMBERS else route.call(complex if typ.category == "c" else float, x)
            for x, typ in zip((a, b), types)
        )
    elif all(typ.scalars & PYTHON_NUMBERS for typ in types):
        op = DIVISIONS[op]
    return route.call(op, a, b)


def _as(route: Route[V], cls: type, x: V) -> V:
    return x if getattr(route.type_of(x), "scalars", None) == {cls} else route.call(cls, x)


def is_unsigned(route: Route[V], x: V) -> bool:
    typ: Any = route.type_of(x)
    return all(dtype.kind == "u" for dtype in typ.dtypes) or (typ.scalars == {int} and route.bits(x) > WORD)


def as_word(route: Route[V], x: V) -> V:
    """An integer as an int64 has it."""
    typ: Any = route.type_of(x)
    if typ.scalars <= {int, np.int64} and not is_unsigned(route, x):
        return x
    if np.uint64 in typ.scalars or typ.scalars == {int}:
        x = route.call(np.int64, _as(route, np.uint64, x))
    return route.call(int, x)


def _on_integers(
    route: Route[V], error_model: str, op: Function, operands: Sequence[V], types: list[Number]
) -> V:
    if all(is_unsigned(route, x) for x in operands[: 1 if op in SHIFTS else 2]):
        words = [_as(route, np.uint64, x) for x in operands]
        if op in DIVISIONS and error_model == "python":
            return route.call(np.uint64, route.call(op, *(route.call(int, x) for x in words)))
        return route.call(np.negative if op is operator.neg else WRAPPING.get(op, op), *words)
    if op is operator.neg and types[0].category == "i":  # it is widened only afterwards
        return as_word(route, route.call(op, *operands))
    operands = [as_word(route, x) for x in operands]
    last = route.known(operands[-1])
    if op in DIVISIONS and (last is UNKNOWN or not last):
        if error_model == "python":
            return route.call(op, *(_as(route, int, x) for x in operands))
        return route.call(int, route.call(DIVISIONS[op], *operands))
    if op is operator.pow:
        if last is not UNKNOWN and 0 <= last * max(route.bits(operands[0]), 1) <= WORD:
            return route.call(op, *operands)
        return route.call(integer_power, *operands, route.constant(error_model == "python"))
    if op is operator.lshift and (last is UNKNOWN or route.bits(operands[0]) + last > WORD):
        return route.call(int, route.call(op, _as(route, np.int64, operands[0]), operands[1]))
    if op in WRAPPING and _may_overflow(route, op, operands):
        return route.call(int, route.call(WRAPPING[op], *operands))
    return route.call(op, *operands)


def _may_overflow(route: Route[V], op: Function, operands: list[V]) -> bool:
    """Those of NumPy wrap around by themselves, though with a warning, which is no matter unless it is meant."""
    bits = [*map(route.bits, operands)]
    if (sum(bits) if op is operator.mul else max(bits) + 1) <= WORD:
        return False
    constants = [n for x, n in zip(operands, bits) if route.known(x) is not UNKNOWN]
    if any(n > SMALL_BITS for n in constants):
        return True
    is_numpys = any(route.type_of(x).scalars == {np.int64} for x in operands)  # type: ignore[union-attr]
    return not is_numpys and (op is operator.mul or not constants)


def whole_power(a: float, n: int) -> Any:
    return products.power(a, n) if n >= 0 else 1.0 / float(products.power(a, -n))


def integer_powers(a: np.ndarray, b: np.ndarray) -> Any:
    return np.power(a, abs(b)) * ((b >= 0) | (abs(a) == 1))


def integer_power(a: int, b: int, raises: bool) -> int:
    if b >= 0:
        return int(np.power(a, b))
    if a == 0:
        if raises:
            raise ZeroDivisionError("0 cannot be raised to a negative power")
        return -(2**63 - 1)
    return 0 if abs(a) != 1 else int(a) if b % 2 else 1

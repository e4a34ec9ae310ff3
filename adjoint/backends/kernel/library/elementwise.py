"""Functions of scalars, which arrays apply to each element."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable, Hashable
from typing import TypeAlias

import numpy as np

from adjoint.backends.kernel.library.arithmetic import (
    Rule,
    add,
    conjugate,
    divide,
    exp_share,
    extreme,
    floor_divide,
    identity,
    maximum,
    minimum,
    multiply,
    negative,
    over,
    part,
    power,
    real_power,
    remainder,
    rounding,
    shift_right,
    sign,
    subtract,
    times,
    vectorised,
)
from adjoint.backends.kernel.library.dtypes import dtype_of
from adjoint.backends.kernel.library.table import LOWERINGS, Call, lowers
from adjoint.backends.kernel.loop_ir.nodes import Numeric, Scalar, dims_of, literal
from adjoint.backends.kernel.loop_ir.operations import (
    BOOL,
    FLOAT,
    INT,
    Formula,
    Opcode,
    W,
    X,
    Y,
    Z,
    formula_of,
)
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir.polynomials import ONE
from adjoint.ir.types import PYTHON_NUMBERS, Number
from adjoint.runtime import arrays, products, special, ties

Within: TypeAlias = Callable[[Call, list[Numeric]], np.dtype]
"""Gives the dtype in which a function is computed."""


def result_dtype(call: Call, operands: list[Numeric]) -> np.dtype:
    return call.dtype


def common_dtype(call: Call, operands: list[Numeric]) -> np.dtype:
    """That in which NumPy compares these. Python's numbers adapt, except to narrow integers."""
    types = [arg.type for arg in call.op.args]
    is_weak = [isinstance(typ, Number) and typ.scalars <= PYTHON_NUMBERS for typ in types]
    dtype = np.result_type(
        *(x.dtype.type(0).item() if weak else x.dtype for x, weak in zip(operands, is_weak))
    )
    return INT if dtype.kind in "iu" else dtype


def define(
    functions: Hashable | list[Hashable],
    rule: Rule | Formula | Opcode,
    types: str = "if",
    within: Within = result_dtype,
) -> None:
    """`types` are the categories of dtype that the rule can work in."""
    arity = len({*formula_of(rule).positions}) if isinstance(rule, (Formula, Opcode)) else 0

    def lower(call: Call, *args: object) -> Numeric:
        b, operands = call.b, [*map(call.number, args)]
        dtype, result = within(call, operands), call.dtype
        dtype = INT if dtype.kind in "iu" else dtype
        wanted = getattr(call.op.fn, "nin", None) or arity
        if dtype.kind not in types or len(args) != (wanted or len(args)):
            raise Unsupported(f"`{call.op.fn.__name__}` is not compiled for these operands")

        def element(*scalars: Scalar) -> Scalar:
            scalars = tuple(b.cast(x, dtype) for x in scalars)
            if isinstance(rule, (Formula, Opcode)):
                return vectorised(b, dtype if within is result_dtype else result, rule, *scalars)
            return b.cast(rule(b, dtype, *scalars), result)

        return b.map(result, element, *operands)

    LOWERINGS.update(dict.fromkeys(functions if isinstance(functions, list) else [functions], lower))


def as_inexact(call: Call, operands: list[Numeric]) -> np.dtype:
    return np.result_type(operands[0].dtype, 0.0)


define([operator.add, np.add], add, "bifc")
define([operator.sub, np.subtract], subtract, "ifc")
define([operator.mul, np.multiply], multiply, "bifc")
define([operator.truediv, np.divide, products.divide], divide, "fc")
define([operator.neg, np.negative], negative, "ifc")
define([operator.pos, np.positive], identity, "ifc")
define(products.times, times, "bifc")
define(products.over, over, "fc")
define([operator.floordiv, np.floor_divide], floor_divide)
define([operator.mod, np.remainder], remainder)
define([operator.pow, np.power, np.float_power, math.pow, products.power], power, "ifc")
define(products.real_power, real_power)
define(np.square, lambda b, dtype, x: multiply(b, dtype, x, x), "ifc")
define(np.reciprocal, lambda b, dtype, x: b.let(dtype, Opcode.DIVIDE, literal(1, dtype), x), "fc")
define([abs, operator.abs, np.absolute], Opcode.ABS, "ifc", common_dtype)
define([np.fabs, math.fabs], Opcode.ABS, "f")
define([np.sqrt, math.sqrt], Opcode.SQRT, "fc")
define(np.maximum, maximum)
define(np.minimum, minimum)
define(products.winnings, lambda b, t, x, y: add(b, t, x, multiply(b, t, literal(0.5, t), y)), "f")
define([np.sign, special.real_sign], sign)
define(special.exp_share, exp_share, "f")
define(special.sech_squared, Opcode.VECTOR_SECH_SQUARED, "f")
define(special.quiet_gamma, Opcode.GAMMA, "f")
define(special.quiet_lgamma, Opcode.LGAMMA, "f")
define(special.product_of_others, Opcode.SELECT(W.ne(0), Z / Y, X), "fc")
define(special.log1p_square, Opcode.SELECT(abs(X) < 1e150, Opcode.LOG1P(X * X), 2 * Opcode.LOG(abs(X))), "f")
define([np.conjugate, arrays.conjugate], conjugate, "bifc")
define(np.real, part(Opcode.REAL), "bifc", common_dtype)
define(np.imag, part(Opcode.IMAG), "bifc", common_dtype)
define([np.angle, cmath.phase], Opcode.ATAN2(Opcode.IMAG(X), Opcode.REAL(X)), "c", common_dtype)
define([operator.not_, np.logical_not], Opcode.NOT, "b")
define(np.logical_and, Opcode.AND, "b")
define(np.logical_or, Opcode.OR, "b")
define(np.logical_xor, Opcode.XOR, "b")
define([operator.and_, np.bitwise_and], Opcode.AND, "bi")
define([operator.or_, np.bitwise_or], Opcode.OR, "bi")
define([operator.xor, np.bitwise_xor], Opcode.XOR, "bi")
define([operator.invert, np.invert], lambda b, t, x: -x - 1 if t == INT else b.let(t, Opcode.NOT, x), "bi")
define(operator.lshift, lambda b, t, x, y: multiply(b, t, x, power(b, t, ONE * 2, y)), "i")
define(operator.rshift, shift_right, "i")
define([np.floor, math.floor], rounding(Opcode.FLOOR), "if", common_dtype)
define([np.ceil, math.ceil], rounding(Opcode.CEIL), "if", common_dtype)
define([np.trunc, math.trunc], rounding(Opcode.TRUNC), "if", common_dtype)
define(np.rint, rounding(Opcode.RINT))
define([operator.lt, np.less], Opcode.LESS, "bif", common_dtype)
define([operator.le, np.less_equal], Opcode.LESS_EQUAL, "bif", common_dtype)
define([operator.gt, np.greater], Opcode.GREATER, "bif", common_dtype)
define([operator.ge, np.greater_equal], Opcode.GREATER_EQUAL, "bif", common_dtype)
define([operator.eq, np.equal], Opcode.EQUAL, "bifc", common_dtype)
define([operator.ne, np.not_equal], Opcode.NOT_EQUAL, "bifc", common_dtype)


def _define_namesakes(module: object, names: str, types: str, within: Within = result_dtype) -> None:
    """Functions that are the operation of the same name, whether they say `asin` or `arcsin`."""
    for name in names.split():
        define(getattr(module, name), Opcode[name.replace("arc", "a").upper()], types, within)


_define_namesakes(np, "isnan isinf isfinite", "fc", as_inexact)
_define_namesakes(math, "isnan isinf isfinite", "fc", as_inexact)
_define_namesakes(np, "exp log sin cos sinh cosh arcsin arccos arctan arcsinh arccosh arctanh log10", "fc")
# Of complex numbers, Numba's tan and tanh overflow, and its expm1 and log1p lose small arguments.
_define_namesakes(np, "tan tanh log1p expm1 exp2 log2 cbrt radians degrees", "f")
_define_namesakes(np, "arctan2 hypot copysign logaddexp logaddexp2 fmax fmin fmod", "f")
_define_namesakes(
    math, "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh atan2 copysign fmod", "f"
)
_define_namesakes(math, "exp exp2 expm1 log log2 log10 log1p cbrt erf erfc gamma lgamma radians degrees", "f")
_define_namesakes(cmath, "exp log log10 sqrt sin cos sinh cosh asin acos atan asinh acosh atanh", "c")
define(np.deg2rad, Opcode.RADIANS, "f")
define(np.rad2deg, Opcode.DEGREES, "f")


define(ties.counted, X + Y * Z, "i")


@lowers(pow)
def _builtin_power(call: Call, base: object, exp: object) -> Numeric:
    return LOWERINGS[operator.pow](call, base, exp)


@lowers(min, max)
def _builtin_extreme(call: Call, first: object, second: object, *others: object) -> Numeric:
    b, values = call.b, [*map(call.number, (first, second, *others))]
    if any(map(dims_of, values)) or call.dtype.kind not in "if":
        raise Unsupported(f"`{call.op.fn.__name__}` is not compiled for these operands")
    rule = extreme(is_max=call.op.fn is max, keeps_nan=False)
    return rule(b, call.dtype, *(call.scalar(x, call.dtype) for x in values))


@lowers(round, np.round)
def _round(call: Call, a: object) -> Numeric:
    a = call.number(a)
    if a.dtype.kind != "f":
        raise Unsupported("it rounds something other than a float")
    return call.b.map(a.dtype, lambda x: call.b.let(a.dtype, Opcode.RINT, x), a)


@lowers(np.where)
def _where(call: Call, condition: object, x: object, y: object) -> Numeric:
    b, dtype = call.b, call.dtype

    def element(cond: Scalar, x: Scalar, y: Scalar) -> Scalar:
        return b.let(dtype, Opcode.SELECT, b.cast(cond, BOOL), b.cast(x, dtype), b.cast(y, dtype))

    return b.map(dtype, element, *map(call.number, (condition, x, y)))


@lowers(np.clip)
def _clip(call: Call, a: object, a_min: object, a_max: object) -> Numeric:
    b, dtype = call.b, call.dtype
    limits = [(rule, x) for rule, x in [(maximum, a_min), (minimum, a_max)] if x is not None]

    def element(x: Scalar, *bounds: Scalar) -> Scalar:
        for (rule, _), bound in zip(limits, bounds):
            x = rule(b, dtype, b.cast(x, dtype), b.cast(bound, dtype))
        return x

    if dtype.kind != "f" and dtype != INT:
        raise Unsupported(f"it clips numbers of type {dtype}")
    return b.map(dtype, element, call.number(a), *(call.number(x) for _, x in limits))


@lowers(float, int, bool, np.float64, np.float32, np.int64, np.bool_, np.complex128, np.ndarray.item)
def _convert(call: Call, x: object) -> Numeric:
    b, x = call.b, call.number(x)
    if getattr(call.op.results[0].type, "array", False) is False:
        if dims_of(x) and call.op.fn is not np.ndarray.item:
            raise Unsupported("it converts an array to a number")
        for n in dims_of(x):
            b.same(n, ONE, Opcode.CHECK_VALUE)
        x = b.load(x)
    return b.copy(x, call.dtype)


@lowers(complex)
def _complex(call: Call, real: object, imag: object = None) -> Numeric:
    b = call.b
    if imag is None:
        return _convert(call, real)
    return b.let(call.dtype, Opcode.COMPLEX, call.scalar(real, FLOAT), call.scalar(imag, FLOAT))


@lowers(arrays.cast)
def _cast(call: Call, d: object, dtype: object) -> Numeric:
    b, d, wanted = call.b, call.number(d), dtype_of(call.op.results[0].type)
    if d.dtype.kind == "c" and wanted.kind != "c":
        return b.map(wanted, lambda x: b.cast(part(Opcode.REAL)(b, d.dtype, x), wanted), d)
    return d if d.dtype == wanted else b.copy(d, wanted)

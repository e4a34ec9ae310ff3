"""Functions of scalars, which arrays apply to each element."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.backends.kernel.library.table import LOWERINGS, Call, dtype_of, lowers
from adjoint.backends.kernel.loop_ir.builder import VALUE, Builder, dims_of, literal
from adjoint.backends.kernel.loop_ir.names import BOOL, FLOAT, INT
from adjoint.backends.kernel.loop_ir.nodes import Literal, Unsupported
from adjoint.ir.polynomials import ONE, ZERO, Poly, is_nonnegative
from adjoint.ir.types import PYTHON_NUMBERS, Number
from adjoint.runtime import arrays, products, special

Rule = Callable[..., Any]
"""`rule(builder, dtype, *scalars)`. The scalars already have that dtype."""
LARGEST_FACTOR = 2**31
MOST_PRODUCTS = 16


def result_dtype(call: Call, operands: list[Any]) -> np.dtype[Any]:
    return call.dtype


def common_dtype(call: Call, operands: list[Any]) -> np.dtype[Any]:
    """That in which NumPy compares these. Python's numbers adapt, except to narrow integers."""
    types = [arg.type for arg in call.op.args]
    is_weak = [isinstance(typ, Number) and typ.scalars <= PYTHON_NUMBERS for typ in types]
    dtype = np.result_type(
        *(x.dtype.type(0).item() if weak else x.dtype for x, weak in zip(operands, is_weak))
    )
    return INT if dtype.kind in "iu" else dtype


def define(functions: Any, rule: Rule | str, types: str = "if", within: Any = result_dtype) -> None:
    """`types` are the categories of dtype that the rule can work in."""

    def lower(call: Call, *args: Any) -> Any:
        b, operands = call.b, [*map(call.number, args)]
        dtype, result = within(call, operands), call.dtype
        dtype = INT if dtype.kind in "iu" else dtype
        wanted = getattr(call.op.fn, "nin", None) or (rule.count("{}") if isinstance(rule, str) else 0)
        if dtype.kind not in types or len(args) != (wanted or len(args)):
            raise Unsupported(f"`{call.op.fn.__name__}` is not compiled for these operands")

        def element(*scalars: Any) -> Any:
            scalars = tuple(b.cast(x, dtype) for x in scalars)
            if isinstance(rule, str):
                return b.let(dtype if within is result_dtype else result, rule, *scalars)
            return b.cast(rule(b, dtype, *scalars), result)

        return b.map(result, element, *operands)

    LOWERINGS.update(dict.fromkeys(functions if isinstance(functions, list) else [functions], lower))


def is_bounded(*values: Poly) -> bool:
    return all(
        len(value.terms) <= 6
        and all(abs(factor) < LARGEST_FACTOR for factor in value.terms.values())
        and all(name.is_bounded for name in value.names)
        for value in values
    )


def add(b: Builder, dtype: np.dtype[Any], x: Any, y: Any) -> Any:
    """Python's integers never wrap, so a kernel gives up where its own would."""
    if dtype != INT:
        return b.let(dtype, "{} | {}" if dtype == BOOL else "{} + {}", x, y)
    is_step = any(v.constant is not None and is_bounded(v) for v in (x, y))
    return x + y if is_step or is_bounded(x, y) else b.let(INT, "checked_sum({}, {})", x, y, fails=True)


def negative(b: Builder, dtype: np.dtype[Any], x: Any) -> Any:
    if isinstance(x, Literal):
        return literal(-x.value, dtype)
    return -x if dtype == INT else b.let(dtype, "-{}", x)


def subtract(b: Builder, dtype: np.dtype[Any], x: Any, y: Any) -> Any:
    return add(b, dtype, x, -y) if dtype == INT else b.let(dtype, "{} - {}", x, y)


def multiply(b: Builder, dtype: np.dtype[Any], x: Any, y: Any) -> Any:
    if dtype.kind == "f" and (one := literal(1, dtype)) in (x, y):
        return y if x == one else x
    if dtype != INT:
        return b.let(dtype, "{} & {}" if dtype == BOOL else "{} * {}", x, y)
    if not is_bounded(x, y, x * y) or max(map(len, (x * y).terms), default=0) > 2:
        return b.let(INT, "checked_product({}, {})", x, y, fails=True)
    for name in (x * y).names if b.floor is None else ():
        if name.low is None:  # an argument, which is not bounded by memory or by time
            with b.inside(name.scope):
                b.require(Poly({(name,): 1}) + LARGEST_FACTOR, "check_size")
                b.require(Poly({(name,): -1}) + LARGEST_FACTOR, "check_size")
    return x * y


def times(b: Builder, dtype: np.dtype[Any], x: Any, y: Any) -> Any:
    if dtype.kind in "bi" or any(
        isinstance(v, Literal) and v.value and cmath.isfinite(v.value) for v in (x, y)
    ):
        return multiply(b, dtype, x, y)
    if dtype.kind == "f":
        return b.let(dtype, "exact_product({}, {})", x, y)
    return b.let(dtype, "choose(({0} == 0) | ({1} == 0), {2}, {0} * {1})", x, y, literal(0, dtype))


def over(b: Builder, dtype: np.dtype[Any], x: Any, y: Any) -> Any:
    return b.let(dtype, "choose({0} == 0, {2}, {0} / {1})", x, y, literal(0, dtype))


def dividing(symbol: str) -> Rule:
    def rule(b: Builder, dtype: np.dtype[Any], x: Any, y: Any) -> Any:
        if dtype != INT:
            return b.let(dtype, f"np.{'remainder' if symbol == '%' else 'floor_divide'}({{}}, {{}})", x, y)
        if not y.constant:
            b.ensure(b.let(BOOL, "{} != 0", y))
        elif x.constant is not None:
            return ZERO + (x.offset % y.offset if symbol == "%" else x.offset // y.offset)
        result = b.let(INT, f"{{}} {symbol} {{}}", x, y)
        if is_nonnegative(y) and (symbol == "%" or is_nonnegative(x)):
            result.name.low, result.name.high = ZERO, y - 1 if symbol == "%" else x
            result.name.is_bounded = is_bounded(result.name.high)
        return result

    return rule


def power(b: Builder, dtype: np.dtype[Any], x: Any, y: Any) -> Any:
    exponent: Any = y.value if isinstance(y, Literal) else getattr(y, "constant", None)
    if dtype == INT and exponent is not None and exponent >= 0 and x.constant is not None:
        if abs(whole := x.constant ** min(exponent, 64 + exponent % 2)) >= 2**63:
            raise Unsupported("an integer does not fit in 64 bits")
        return ONE * whole
    if exponent in range(0 if dtype == INT else -MOST_PRODUCTS, MOST_PRODUCTS + 1):
        whole, one = int(exponent.real), literal(1, dtype)
        result = x if whole else one
        for bit in f"{abs(whole):b}"[1:]:
            result = multiply(b, dtype, result, result)
            result = multiply(b, dtype, result, x) if bit == "1" else result
        return b.let(dtype, "{} / {}", one, result) if whole < 0 else result
    if dtype == INT:
        b.ensure(b.let(BOOL, "({1} >= 0) & (abs(float({0})) ** {1} < 9e18)", x, y), "check_size")
    elif dtype.kind == "f" and exponent is not None and abs(exponent) < MOST_PRODUCTS and exponent % 1 == 0.5:
        whole = power(b, dtype, x, literal(abs(exponent) - 0.5, dtype))
        result = multiply(b, dtype, whole, b.let(dtype, "math.sqrt({})", x))
        return result if exponent > 0 else b.let(dtype, "{} / {}", literal(1, dtype), result)
    return b.let(dtype, "{} ** {}", x, y)


def shift_right(b: Builder, dtype: np.dtype[Any], x: Any, y: Any) -> Any:
    if y.constant in range(63):
        return dividing("//")(b, dtype, x, ONE * 2**y.constant)
    if not is_nonnegative(y):
        b.ensure(b.let(BOOL, "{} >= 0", y))
    return b.let(INT, "{} >> min({}, 63)", x, y)  # the processor would take the count modulo 64


def real_power(b: Builder, dtype: np.dtype[Any], x: Any, y: Any) -> Any:
    result = power(b, dtype, x, y)
    if dtype.kind == "f":
        b.ensure(b.let(BOOL, "({0} >= 0) | ({1} == {1})", x, result))
    return result


def vectorised(name: str) -> Rule:
    """Generated loops get a polynomial, which the processor can apply to several elements at once."""

    def rule(b: Builder, dtype: np.dtype[Any], x: Any) -> Any:
        home = "np." if dtype.kind == "c" else "math." if b.floor is None else "vector_"
        return b.let(dtype, f"{home}{name}({{}})", x)

    return rule


def rounding(how: str) -> Rule:
    return lambda b, dtype, x: x if dtype == INT else b.let(dtype, f"np.{how}({{}})", x)


def extreme(sign: str, keeps_nan: bool) -> Rule:
    def pick(b: Builder, dtype: np.dtype[Any], x: Any, y: Any) -> Any:
        test = f"({{1}} {sign} {{0}})" + (" | ({1} != {1})" if keeps_nan and dtype.kind == "f" else "")
        result = b.let(dtype, f"choose({test}, {{1}}, {{0}})", x, y)
        if dtype == INT:
            if (any if sign == ">" else all)(map(is_nonnegative, (x, y))):
                result.name.low = ZERO
            result.name.is_bounded = is_bounded(x, y)
        return result

    return lambda b, dtype, *values: functools.reduce(functools.partial(pick, b, dtype), values)


def logistic(b: Builder, dtype: np.dtype[Any], x: Any) -> Any:
    power = vectorised("exp")(b, dtype, negative(b, dtype, x))
    return b.let(dtype, "{0} / ({0} + {1})", literal(1, dtype), power)


def exp_share(b: Builder, dtype: np.dtype[Any], x: Any, y: Any) -> Any:
    return logistic(b, dtype, b.let(dtype, "choose({0} == {1}, {2}, {0} - {1})", x, y, literal(0, dtype)))


def sign(b: Builder, dtype: np.dtype[Any], x: Any) -> Any:
    units = literal(1, dtype), literal(-1, dtype)
    return b.let(dtype, "choose({0} > 0, {1}, choose({0} < 0, {2}, {0}))", x, *units)


def identity(b: Builder, dtype: np.dtype[Any], x: Any) -> Any:
    return x


def part(name: str) -> Rule:
    def rule(b: Builder, dtype: np.dtype[Any], x: Any) -> Any:
        if dtype.kind == "c":
            return b.let(np.finfo(dtype).dtype, f"({{}}).{name}", x)
        return x if name == "real" else literal(0, dtype)

    return rule


def conjugate(b: Builder, dtype: np.dtype[Any], x: Any) -> Any:
    return b.let(dtype, "({}).conjugate()", x) if dtype.kind == "c" else x


def as_inexact(call: Call, operands: list[Any]) -> np.dtype[Any]:
    return np.result_type(operands[0].dtype, 0.0)


maximum, minimum = extreme(">", True), extreme("<", True)
define([operator.add, np.add], add, "bifc")
define([operator.sub, np.subtract], subtract, "ifc")
define([operator.mul, np.multiply], multiply, "bifc")
define([operator.truediv, np.divide, products.divide], "{} / {}", "fc")
define([operator.neg, np.negative], negative, "ifc")
define([operator.pos, np.positive], identity, "ifc")
define(products.times, times, "bifc")
define(products.over, over, "fc")
define([operator.floordiv, np.floor_divide], dividing("//"))
define([operator.mod, np.remainder], dividing("%"))
define([operator.pow, np.power, np.float_power, math.pow, products.power], power, "ifc")
define(products.real_power, real_power)
define(np.square, lambda b, dtype, x: multiply(b, dtype, x, x), "ifc")
define(np.reciprocal, lambda b, dtype, x: b.let(dtype, "{} / {}", literal(1, dtype), x), "fc")
define([abs, operator.abs, np.absolute], "abs({})", "ifc", common_dtype)
define([np.fabs, math.fabs], "abs({})", "f")
define(
    [np.sqrt, math.sqrt],
    lambda b, t, x: b.let(t, "np.sqrt({})" if t.kind == "c" else "math.sqrt({})", x),
    "fc",
)
define(np.maximum, maximum)
define(np.minimum, minimum)
define(products.winnings, lambda b, t, x, y: add(b, t, x, multiply(b, t, literal(0.5, t), y)), "f")
define([np.sign, special.real_sign], sign)
define(special.exp_share, exp_share, "f")
define(special.sech_squared, "vector_sech_squared({})", "f")
define(special.quiet_gamma, "math.gamma({})", "f")
define(special.quiet_lgamma, "math.lgamma({})", "f")
define(special.product_of_others, "choose({3} != 0, {2} / {1}, {0})", "fc")
define(special.log1p_square, "choose(abs({0}) < 1e150, math.log1p({0} * {0}), 2 * math.log(abs({0})))", "f")
define([np.conjugate, arrays.conjugate], conjugate, "bifc")
define(np.real, part("real"), "bifc", common_dtype)
define(np.imag, part("imag"), "bifc", common_dtype)
define([np.angle, cmath.phase], "math.atan2(({0}).imag, ({0}).real)", "c", common_dtype)
define([operator.not_, np.logical_not], "not {}", "b")
define(np.logical_and, "{} & {}", "b")
define(np.logical_or, "{} | {}", "b")
define(np.logical_xor, "{} ^ {}", "b")
define([operator.and_, np.bitwise_and], "{} & {}", "bi")
define([operator.or_, np.bitwise_or], "{} | {}", "bi")
define([operator.xor, np.bitwise_xor], "{} ^ {}", "bi")
define([operator.invert, np.invert], lambda b, t, x: -x - 1 if t == INT else b.let(t, "not {}", x), "bi")
define(operator.lshift, lambda b, t, x, y: multiply(b, t, x, power(b, t, ONE * 2, y)), "i")
define(operator.rshift, shift_right, "i")
for _name in ("exp", "log", "tanh"):
    define(getattr(np, _name), vectorised(_name), "f" if _name == "tanh" else "fc")
for _name in ("floor", "ceil", "trunc"):
    define([getattr(np, _name), getattr(math, _name)], rounding(_name), "if", common_dtype)
define(np.rint, rounding("rint"))
for _name, _symbol in zip("lt le gt ge eq ne".split(), "< <= > >= == !=".split()):
    _kinds = "bifc" if _name in ("eq", "ne") else "bif"
    define(getattr(operator, _name), f"{{}} {_symbol} {{}}", _kinds, common_dtype)
for _name, _symbol in zip(
    "less less_equal greater greater_equal equal not_equal".split(), "lt le gt ge eq ne".split()
):
    LOWERINGS[getattr(np, _name)] = LOWERINGS[getattr(operator, _symbol)]
for _name in ("isnan", "isinf", "isfinite"):
    define([getattr(np, _name), getattr(math, _name)], f"np.{_name}({{}})", "fc", as_inexact)
for _name in "sin cos sinh cosh arcsin arccos arctan arcsinh arccosh arctanh log10".split():
    define(getattr(np, _name), f"np.{_name}({{}})", "fc")
# Of complex numbers, Numba's tan and tanh overflow, and its expm1 and log1p lose small arguments.
for _name in "tan log1p expm1 exp2 log2 cbrt deg2rad rad2deg radians degrees".split():
    define(getattr(np, _name), f"np.{_name}({{}})", "f")
for _name in "arctan2 hypot copysign logaddexp logaddexp2 fmax fmin fmod".split():
    define(getattr(np, _name), f"np.{_name}({{}}, {{}})", "f")
for _name in """
    exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    erf erfc gamma lgamma radians degrees
    """.split():
    define(getattr(math, _name), f"math.{_name}({{}})", "f")
for _name in ("atan2", "copysign"):
    define(getattr(math, _name), f"math.{_name}({{}}, {{}})", "f")
for _name in ("cbrt", "exp2"):
    define(getattr(math, _name), f"np.{_name}({{}})", "f")
define(math.fmod, "np.fmod({}, {})", "f")
for _name in "exp log log10 sqrt sin cos sinh cosh".split():
    define(getattr(cmath, _name), f"np.{_name}({{}})", "c")


@lowers(min, max)
def _builtin_extreme(call: Call, first: Any, second: Any, *others: Any) -> Any:
    b, values = call.b, [*map(call.number, (first, second, *others))]
    if any(map(dims_of, values)) or call.dtype.kind not in "if":
        raise Unsupported(f"`{call.op.fn.__name__}` is not compiled for these operands")
    rule = extreme(">" if call.op.fn is max else "<", keeps_nan=False)
    return rule(b, call.dtype, *(b.cast(b.load(x), call.dtype) for x in values))


@lowers(round, np.round)
def _round(call: Call, a: Any) -> Any:
    a = call.number(a)
    if a.dtype.kind != "f":
        raise Unsupported("it rounds something other than a float")
    return call.b.map(a.dtype, lambda x: rounding("rint")(call.b, a.dtype, x), a)


@lowers(np.where)
def _where(call: Call, condition: Any, x: Any, y: Any) -> Any:
    b, dtype = call.b, call.dtype

    def element(cond: Any, x: Any, y: Any) -> Any:
        return b.let(dtype, "choose({}, {}, {})", b.cast(cond, BOOL), b.cast(x, dtype), b.cast(y, dtype))

    return b.map(dtype, element, *map(call.number, (condition, x, y)))


@lowers(np.clip)
def _clip(call: Call, a: Any, a_min: Any, a_max: Any) -> Any:
    b, dtype = call.b, call.dtype
    limits = [(rule, x) for rule, x in [(maximum, a_min), (minimum, a_max)] if x is not None]

    def element(x: Any, *bounds: Any) -> Any:
        for (rule, _), bound in zip(limits, bounds):
            x = rule(b, dtype, b.cast(x, dtype), b.cast(bound, dtype))
        return x

    if dtype.kind != "f" and dtype != INT:
        raise Unsupported(f"it clips numbers of type {dtype}")
    return b.map(dtype, element, call.number(a), *(call.number(x) for _, x in limits))


@lowers(float, int, bool, np.float64, np.float32, np.int64, np.bool_, np.complex128, np.ndarray.item)
def _convert(call: Call, x: Any) -> Any:
    b, x = call.b, call.number(x)
    if getattr(call.op.results[0].type, "array", False) is False:
        if dims_of(x) and call.op.fn is not np.ndarray.item:
            raise Unsupported("it converts an array to a number")
        for n in dims_of(x):
            b.same(n, ONE, VALUE)
        x = b.load(x)
    return b.copy(x, call.dtype)


@lowers(complex)
def _complex(call: Call, real: Any, imag: Any = None) -> Any:
    b = call.b
    if imag is None:
        return _convert(call, real)
    return b.let(
        call.dtype, "complex({}, {})", *(b.cast(b.load(call.number(x)), FLOAT) for x in (real, imag))
    )


@lowers(arrays.cast)
def _cast(call: Call, d: Any, dtype: Any) -> Any:
    b, d, wanted = call.b, call.number(d), dtype_of(call.op.results[0].type)
    if d.dtype.kind == "c" and wanted.kind != "c":
        return b.map(wanted, lambda x: b.cast(part("real")(b, d.dtype, x), wanted), d)
    return d if d.dtype == wanted else b.copy(d, wanted)

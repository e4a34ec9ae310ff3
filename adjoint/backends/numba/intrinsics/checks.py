"""The ways in which a kernel gives up, and the integer arithmetic that may make it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

I8, I32, I64, F64 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
Values: TypeAlias = Sequence[ir.Value]
Typed: TypeAlias = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Values], Any]]
"""What an intrinsic gives for its operands' types: its signature, and what writes its instructions."""


class OutOfRoom(MemoryError):
    """The workspace is too small."""


class WrongGuess(ValueError):
    """Something that is usual, and that the kernel assumed, does not hold."""


class WrongLength(ValueError):
    """The kernel was compiled for another length."""


class Mismatch(ValueError):
    """Two lengths differ. NumPy allows that if one is 1."""


def fail_if(
    context: BaseContext, builder: ir.IRBuilder, cond: ir.Value, error: type[Exception], message: str
) -> None:
    with builder.if_then(cond, likely=False):
        context.call_conv.return_user_exc(builder, error, (message,))


def named(name: str, typer: Callable[..., Typed]) -> Callable[..., Any]:
    typer.__name__ = typer.__qualname__ = name
    return intrinsic(typer)


def _failing(error: type[Exception], message: str) -> Callable[..., Typed]:
    def check(typing: Context, holds: types.Type) -> Typed:
        def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
            fail_if(context, builder, builder.not_(args[0]), error, message)

        return types.none(types.boolean), write

    return check


def _check(name: str, error: type[Exception], message: str) -> Callable[..., Any]:
    return named(f"check_{name}", _failing(error, message))


check_index = _check("index", IndexError, "an index is out of bounds")
check_shape = _check("shape", Mismatch, "lengths differ, or an axis of length 1 is broadcast")
check_value = _check("value", ValueError, "a value is out of range, or the function raises")
check_step = _check("step", ValueError, "the step of a slice has an unexpected sign")
check_size = _check("size", OverflowError, "an integer outgrows 64 bits")
check_even = _check("even", ValueError, "the arrays in a list differ in shape")
check_small = _check("small", ValueError, "its matrices are large enough for LAPACK or BLAS")
check_ties = _check("ties", ValueError, "`argsort` meets equal values, and is not told to be stable")
check_knots = _check("knots", ValueError, "the knots of `interp` are not in order")
check_guess = _check("guess", WrongGuess, "a slice is cut short, or the shape of an array changes")
doubt = named("doubt", _failing(WrongGuess, "an angle is very large"))
can_divide = named("can_divide", _failing(ZeroDivisionError, "division by zero"))
in_range = named("in_range", _failing(ValueError, "math domain or range error"))
keeps_precision = named("keeps_precision", _failing(ValueError, "a Python number would be rounded"))
stays_in_range = named(
    "stays_in_range", _failing(ValueError, "a product or a square is near overflow or underflow")
)
check_fixed = _check("fixed", WrongLength, "an argument has an unexpected length")


@intrinsic
def checked_index(typing: Context, index: types.Type, length: types.Type) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        index, length = args
        index = builder.select(builder.icmp_signed("<", index, I64(0)), builder.add(index, length), index)
        fail_if(
            context,
            builder,
            builder.icmp_unsigned(">=", index, length),
            IndexError,
            "an index is out of bounds",
        )
        return index

    return types.int64(types.int64, types.int64), write


@intrinsic
def wrapped(typing: Context, index: types.Type, length: types.Type) -> Typed:
    """`index % length`. A periodic index is nearly always within range, and then needs no division."""

    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        index, length = args
        result = cgutils.alloca_once_value(builder, index)
        is_outside = builder.or_(
            builder.icmp_signed("<", index, I64(0)), builder.icmp_signed(">=", index, length)
        )
        with builder.if_then(is_outside):
            builder.store(context.get_function(operator.mod, signature)(builder, args), result)
        return builder.load(result)

    return types.int64(types.int64, types.int64), write


def _checked(name: str, instruction: str) -> Callable[..., Any]:
    def checked(typing: Context, a: types.Type, b: types.Type) -> Typed:
        def write(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
        ) -> ir.Value:
            pair = getattr(builder, instruction)(*args)
            fail_if(
                context, builder, builder.extract_value(pair, 1), OverflowError, "an integer outgrows 64 bits"
            )
            return builder.extract_value(pair, 0)

        return types.int64(types.int64, types.int64), write

    return named(f"checked_{name}", checked)


checked_sum, checked_product = (
    _checked("sum", "sadd_with_overflow"),
    _checked("product", "smul_with_overflow"),
)

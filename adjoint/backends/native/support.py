"""What the text of a kernel calls. Each helper writes its few instructions in place, so none needs compiling.

A kernel has no arrays, only pointers, so Numba counts no references and wraps no indices. The type of a
pointer has a tag, and LLVM is told that pointers with different tags never overlap. Scratch memory and
stacks are cut from one block, the workspace, which the kernel's caller provides.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.arrayobj import populate_array

I8, I32, I64, F64 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
ALIGNMENT, LEAST_STACK, MOST_ELEMENTS = 64, 512, 2**56
START, HEIGHT, CAPACITY, WORK = range(4)
SLOTS = 256
"""The length of a kernel's `sizes`: the bytes of workspace that it lacked, then those that each stack took."""


class OutOfRoom(MemoryError):
    """The workspace is too small."""


class WrongGuess(ValueError):
    """Something that is usual, and that the kernel assumed, does not hold."""


class WrongLength(ValueError):
    """The kernel was compiled for another length."""


class Mismatch(ValueError):
    """Two lengths differ. NumPy allows that if one is 1."""


class Tagged(types.CPointer):
    def __init__(self, dtype: Any, tag: int) -> None:
        self.dtype, self.tag, self.addrspace = dtype, tag, None
        types.Type.__init__(self, f"{dtype}*{tag}")

    @property
    def key(self) -> Any:
        return self.dtype, self.tag


class StackType(types.Type):
    """The address of four integers: `START`, `HEIGHT`, `CAPACITY` and `WORK`."""

    def __init__(self, dtype: Any, tag: int) -> None:
        self.dtype, self.tag = dtype, tag
        super().__init__(f"stack({dtype}*{tag})")


WORKSPACE = types.CPointer(types.int64)
register_model(Tagged)(models.PointerModel)
register_model(StackType)(lambda manager, kind: models.PrimitiveModel(manager, kind, I64.as_pointer()))


def helper(typer: Any) -> Any:
    return intrinsic(prefer_literal=True)(typer)


def _fail_if(context: Any, builder: Any, cond: Any, error: type[Exception], message: str) -> None:
    with builder.if_then(cond, likely=False):
        context.call_conv.return_user_exc(builder, error, (message,))


def _named(name: str, typer: Any) -> Any:
    typer.__name__ = typer.__qualname__ = name
    return intrinsic(typer)


def _check(name: str, error: type[Exception], message: str) -> Any:
    def check(typing: Any, holds: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
            _fail_if(context, builder, builder.not_(args[0]), error, message)

        return types.none(types.boolean), write

    return _named(f"check_{name}", check)


check_index = _check("index", IndexError, "an index is out of bounds")
check_shape = _check("shape", Mismatch, "lengths differ, or an axis of length 1 is broadcast")
check_value = _check("value", ValueError, "a value is out of range, or the function raises")
check_size = _check("size", OverflowError, "an integer outgrows 64 bits")
check_even = _check("even", ValueError, "the arrays in a list differ in shape")
check_small = _check("small", ValueError, "its matrices are large enough for LAPACK or BLAS")
check_guess = _check("guess", WrongGuess, "a slice is cut short, or the shape of an array changes")
check_fixed = _check("fixed", WrongLength, "an argument has an unexpected length")


# Memory


def _tagged(builder: Any, instruction: Any, tag: int) -> Any:
    module = builder.module
    kind = module.add_metadata([f"memory {tag}", module.add_metadata(["kernel"]), I64(0)])
    instruction.set_metadata("tbaa", module.add_metadata([kind, kind, I64(0)]))
    return instruction


def _load(context: Any, builder: Any, kind: Any, pointer: Any, index: Any) -> Any:
    stored = _tagged(builder, builder.load(builder.gep(pointer, [index], inbounds=True)), kind.tag)
    return context.data_model_manager[kind.dtype].from_data(builder, stored)


def _store(context: Any, builder: Any, kind: Any, pointer: Any, index: Any, value: Any) -> None:
    stored = context.data_model_manager[kind.dtype].as_data(builder, value)
    _tagged(builder, builder.store(stored, builder.gep(pointer, [index], inbounds=True)), kind.tag)


@lower_builtin(operator.getitem, Tagged, types.Integer)
def _get(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _load(context, builder, signature.args[0], *args)


@lower_builtin(operator.setitem, Tagged, types.Integer, types.Any)
def _set(context: Any, builder: Any, signature: Any, args: Any) -> None:
    _store(context, builder, signature.args[0], *args)


def _field(builder: Any, record: Any, k: int) -> Any:
    return builder.gep(record, [I64(k)], inbounds=True)


def _record(builder: Any) -> Any:
    """Four integers that are zero on entering the kernel."""
    with builder.goto_entry_block():
        record = builder.alloca(I64, 4)
        for k in range(4):
            builder.store(I64(0), _field(builder, record, k))
    return record


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


def _mover(module: Any) -> Any:
    """`move(work, start, used, needed, slot)` copies to a larger block. It gives its start, or 0, and its size."""
    if "move_block" in module.globals:
        return module.globals["move_block"]
    pair = ir.LiteralStructType([I64, I64])
    function = ir.Function(module, ir.FunctionType(pair, [I64.as_pointer(), *[I64] * 4]), "move_block")
    function.linkage = "internal"
    function.attributes.add("noinline")
    b, (work, start, used, needed, slot) = ir.IRBuilder(function.append_basic_block()), function.args
    free, end, sizes, first = (b.load(_field(b, work, k)) for k in range(4))
    sizes = b.inttoptr(sizes, I64.as_pointer())
    size = b.select(b.icmp_signed("==", start, I64(0)), needed, b.shl(needed, I64(1)))
    is_stack, hint = b.icmp_signed("!=", slot, I64(0)), b.gep(sizes, [slot])
    size = b.select(is_stack, _larger(b, _larger(b, size, b.load(hint)), I64(LEAST_STACK)), size)
    with b.if_then(is_stack):
        b.store(size, hint)
    # An odd number of cache lines keeps blocks of one size from competing for the same sets.
    after = b.add(free, b.or_(b.and_(b.add(size, I64(ALIGNMENT - 1)), I64(-ALIGNMENT)), I64(ALIGNMENT)))
    with b.if_then(b.icmp_unsigned(">", after, end)):
        b.store(b.sub(after, first), sizes)
        b.ret(pair(None))
    b.store(after, _field(b, work, 0))
    cgutils.raw_memcpy(b, b.inttoptr(free, I8.as_pointer()), b.inttoptr(start, I8.as_pointer()), used, 1)
    b.ret(b.insert_value(b.insert_value(pair(None), free, 0), size, 1))
    return function


def _reserve(
    context: Any, builder: Any, dtype: Any, record: Any, work: Any, used: Any, needed: Any, slot: int
) -> Any:
    """The start of a record's block, once that has room for `needed` elements."""
    size = I64(context.get_abi_sizeof(element := context.get_data_type(dtype)))
    start, capacity = _field(builder, record, START), _field(builder, record, CAPACITY)
    with builder.if_then(builder.icmp_unsigned(">", needed, builder.load(capacity)), likely=False):
        needed = builder.select(
            builder.icmp_unsigned(">", needed, I64(MOST_ELEMENTS)), I64(MOST_ELEMENTS), needed
        )
        sizes = builder.mul(used, size), builder.mul(needed, size)
        moved = builder.call(_mover(builder.module), [work, builder.load(start), *sizes, I64(slot)])
        builder.store(block := builder.extract_value(moved, 0), start)
        builder.store(builder.udiv(builder.extract_value(moved, 1), size), capacity)
        _fail_if(
            context, builder, builder.icmp_signed("==", block, I64(0)), OutOfRoom, "the workspace is full"
        )
    return builder.inttoptr(builder.load(start), element.as_pointer())


@helper
def workspace(typing: Any, memory: Any, sizes: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block, hints = (_data(context, builder, kind, arg) for kind, arg in zip(signature.args, args))
        first, record = builder.ptrtoint(block.data, I64), _record(builder)
        aligned = builder.and_(builder.add(first, I64(ALIGNMENT - 1)), I64(-ALIGNMENT))
        for k, value in enumerate(
            [aligned, builder.add(first, block.nitems), builder.ptrtoint(hints.data, I64), first]
        ):
            builder.store(value, _field(builder, record, k))
        return record

    return WORKSPACE(memory, sizes), write


@helper
def address(typing: Any, array: Any, tag: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _data(context, builder, array, args[0]).data

    return Tagged(array.dtype, tag.literal_value)(array, tag), write


@intrinsic
def advance(typing: Any, pointer: Any, count: Any) -> Any:
    return pointer(pointer, types.int64), lambda context, builder, signature, args: builder.gep(
        args[0], args[1:]
    )


@helper
def local(typing: Any, dtype: Any, tag: Any, size: Any) -> Any:
    """A few elements on the processor's stack, from where LLVM moves them to registers."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            return builder.alloca(context.get_data_type(dtype.dtype), max(size.literal_value, 1))

    return Tagged(dtype.dtype, tag.literal_value)(dtype, tag, size), write


@helper
def scratch(typing: Any, work: Any, dtype: Any, tag: Any, size: Any) -> Any:
    """Memory that belongs to this call in the text: the next pass gets the same, if that is large enough."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _reserve(context, builder, dtype.dtype, _record(builder), args[0], I64(0), args[3], 0)

    return Tagged(dtype.dtype, tag.literal_value)(work, dtype, tag, types.int64), write


def _new_array(context: Any, builder: Any, kind: Any, shape: Any) -> Any:
    dims, array = cgutils.unpack_tuple(builder, shape), context.make_array(kind)(context, builder)
    strides = [I64(context.get_abi_sizeof(element := context.get_data_type(kind.dtype)))]
    for n in reversed(dims):
        strides.insert(0, builder.mul(strides[0], n))
    memory = context.nrt.meminfo_alloc_aligned(builder, strides[0], ALIGNMENT)
    data = builder.bitcast(context.nrt.meminfo_data(builder, memory), element.as_pointer())
    return populate_array(
        array, data=data, shape=dims, strides=strides[1:], itemsize=strides[-1], meminfo=memory
    )


@intrinsic
def new_array(typing: Any, dtype: Any, shape: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _new_array(context, builder, signature.return_type, args[1])._getvalue()

    return types.Array(dtype.dtype, len(shape), "C")(dtype, types.UniTuple(types.int64, len(shape))), write


@intrinsic
def copy_of(typing: Any, pointer: Any, shape: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = _new_array(context, builder, signature.return_type, args[1])
        cgutils.raw_memcpy(builder, array.data, args[0], array.nitems, array.itemsize)
        return array._getvalue()

    return types.Array(pointer.dtype, len(shape), "C")(
        pointer, types.UniTuple(types.int64, len(shape))
    ), write


# Stacks


@helper
def new_stack(typing: Any, work: Any, dtype: Any, tag: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        record = _record(builder)
        builder.store(I64(0), _field(builder, record, HEIGHT))
        builder.store(builder.ptrtoint(args[0], I64), _field(builder, record, WORK))
        return record

    return StackType(dtype.dtype, tag.literal_value)(work, dtype, tag), write


@helper
def stack_over(typing: Any, work: Any, array: Any, tag: Any) -> Any:
    """It has no capacity, so a push moves it to the workspace rather than overwrite the array."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        record, given = _record(builder), _data(context, builder, array, args[1])
        fields = {
            START: builder.ptrtoint(given.data, I64),
            HEIGHT: given.nitems,
            WORK: builder.ptrtoint(args[0], I64),
        }
        for k, value in fields.items():
            builder.store(value, _field(builder, record, k))
        return record

    return StackType(array.dtype, tag.literal_value)(work, array, tag), write


def _extend(context: Any, builder: Any, kind: Any, stack: Any, count: Any) -> Any:
    used = builder.load(height := _field(builder, stack, HEIGHT))
    work = builder.inttoptr(builder.load(_field(builder, stack, WORK)), I64.as_pointer())
    builder.store(needed := builder.add(used, count), height)
    start = _reserve(context, builder, kind.dtype, stack, work, used, needed, 1 + kind.tag % (SLOTS - 1))
    return builder.gep(start, [used], inbounds=True)


def _bottom(context: Any, builder: Any, kind: Any, stack: Any) -> Any:
    start = builder.load(_field(builder, stack, START))
    return builder.inttoptr(start, context.get_data_type(kind.dtype).as_pointer())


def _retract(context: Any, builder: Any, kind: Any, stack: Any, count: Any) -> Any:
    height = _field(builder, stack, HEIGHT)
    builder.store(left := builder.sub(builder.load(height), count), height)
    return builder.gep(_bottom(context, builder, kind, stack), [left], inbounds=True)


@intrinsic
def extend(typing: Any, stack: Any, count: Any) -> Any:
    return Tagged(stack.dtype, stack.tag)(stack, types.int64), lambda c, b, _, args: _extend(
        c, b, stack, *args
    )


@intrinsic
def retract(typing: Any, stack: Any, count: Any) -> Any:
    return Tagged(stack.dtype, stack.tag)(stack, types.int64), lambda c, b, _, args: _retract(
        c, b, stack, *args
    )


@intrinsic
def bottom(typing: Any, stack: Any) -> Any:
    return Tagged(stack.dtype, stack.tag)(stack), lambda c, b, _, args: _bottom(c, b, stack, *args)


@intrinsic
def height(typing: Any, stack: Any) -> Any:
    return types.int64(stack), lambda c, b, _, args: b.load(_field(b, args[0], HEIGHT))


@intrinsic
def clear(typing: Any, stack: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(I64(0), _field(builder, args[0], HEIGHT))

    return types.none(stack), write


@intrinsic
def push(typing: Any, stack: Any, value: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _store(context, builder, stack, _extend(context, builder, stack, args[0], I64(1)), I64(0), args[1])

    return types.none(stack, stack.dtype), write


@intrinsic
def pop(typing: Any, stack: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _load(context, builder, stack, _retract(context, builder, stack, args[0], I64(1)), I64(0))

    return stack.dtype(stack), write


# Integers


@intrinsic
def checked_index(typing: Any, index: Any, length: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index, length = args
        index = builder.select(builder.icmp_signed("<", index, I64(0)), builder.add(index, length), index)
        _fail_if(
            context,
            builder,
            builder.icmp_unsigned(">=", index, length),
            IndexError,
            "an index is out of bounds",
        )
        return index

    return types.int64(types.int64, types.int64), write


def _checked(name: str, instruction: str) -> Any:
    def checked(typing: Any, a: Any, b: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pair = getattr(builder, instruction)(*args)
            _fail_if(
                context, builder, builder.extract_value(pair, 1), OverflowError, "an integer outgrows 64 bits"
            )
            return builder.extract_value(pair, 0)

        return types.int64(types.int64, types.int64), write

    return _named(f"checked_{name}", checked)


checked_sum, checked_product = (
    _checked("sum", "sadd_with_overflow"),
    _checked("product", "smul_with_overflow"),
)


@intrinsic
def search(typing: Any, table: Any, length: Any, value: Any, is_right: Any) -> Any:
    def bisect(table: Any, high: int, value: Any, is_right: bool) -> int:
        low = 0
        while low < high:  # NaN sorts last
            middle = (low + high) // 2
            a, b = (value, table[middle]) if is_right else (table[middle], value)
            if (a < b or (b != b and a == a)) != is_right:
                low = middle + 1
            else:
                high = middle
        return low

    signature = types.int64(table, types.int64, table.dtype, types.boolean)
    return signature, lambda context, builder, _, args: context.compile_internal(
        builder, bisect, signature, args
    )


# Floats


@intrinsic
def choose(typing: Any, cond: Any, a: Any, b: Any) -> Any:
    kind = types.unliteral(a)
    return kind(types.boolean, kind, kind), lambda context, builder, signature, args: builder.select(*args)


@intrinsic
def exact_product(typing: Any, a: Any, b: Any) -> Any:
    """Zero times anything is zero."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = args[0].type(0)
        is_zero = builder.or_(*(builder.fcmp_ordered("==", x, zero) for x in args))
        return builder.select(is_zero, zero, builder.fmul(*args))

    return a(a, a), write


@intrinsic
def running_sum(typing: Any, total: Any, term: Any) -> Any:
    """The one addition that may be reordered. The user's own never are."""
    return total(total, total), lambda context, builder, signature, args: builder.fadd(
        *args, flags=["reassoc"]
    )


def _running(name: str, sign: str) -> Any:
    def running(typing: Any, best: Any, x: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if binding.llvm_version_info >= (18,):  # which vectorises this
                return _call(builder, name, *args)
            wins = builder.or_(
                builder.fcmp_ordered(sign, *args[::-1]), builder.fcmp_unordered("!=", args[1], args[1])
            )
            return builder.select(wins, *args[::-1])

        return best(best, best), write

    return _named(f"running_{name[:3]}", running)


running_max, running_min = _running("maximum", ">"), _running("minimum", "<")


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = args[0].type
    return builder.call(
        builder.module.declare_intrinsic(f"llvm.{name}", [kind], ir.FunctionType(kind, [kind] * len(args))),
        args,
    )


def _polynomial(b: Any, x: Any, factors: list[float]) -> Any:
    """By pairs, and pairs of pairs, so that few steps wait for each other."""
    terms = [F64(factor) for factor in factors]
    while len(terms) > 1:
        pairs = zip(terms[::2], [*terms[1::2], None])
        terms, x = (
            [low if high is None else _call(b, "fmuladd", high, x, low) for low, high in pairs],
            b.fmul(x, x),
        )
    return terms[0]


def _clamp(b: Any, x: Any, sign: str, limit: float) -> Any:
    return b.select(b.fcmp_ordered(sign, x, F64(limit)), F64(limit), x)


LOG2_HIGH = 2977044471 / 2**32  # with few enough bits that its product with any exponent is exact
LOG2_LOW = 1.9082149292705877e-10
ROUNDER = 1.5 * 2**52  # adding it rounds to an integer, and leaves that in the low bits


def _split_exp(b: Any, x: Any) -> tuple[Any, Any]:
    """An integer k and a small m, for which exp(x) is 2**k * (1 + m)."""
    shifted = _call(b, "fmuladd", x, F64(1 / math.log(2)), F64(ROUNDER))
    k = b.fsub(shifted, F64(ROUNDER))
    r = _call(b, "fmuladd", k, F64(-LOG2_LOW), _call(b, "fmuladd", k, F64(-LOG2_HIGH), x))
    series = _polynomial(b, r, [1 / math.factorial(n) for n in range(2, 14)])
    return b.sub(b.bitcast(shifted, I64), b.bitcast(F64(ROUNDER), I64)), _call(
        b, "fmuladd", series, b.fmul(r, r), r
    )


def _power_of_two(b: Any, biased: Any) -> Any:
    return b.bitcast(b.shl(biased, I64(52)), F64)


def _exp(b: Any, x: Any) -> Any:
    k, m = _split_exp(b, _clamp(b, _clamp(b, x, ">", 710.0), "<", -746.0))
    twice = b.add(k, I64(2 * 1023))
    half = b.lshr(twice, I64(1))  # two factors reach infinity and the subnormal numbers
    return b.fmul(b.fmul(b.fadd(m, F64(1)), _power_of_two(b, half)), _power_of_two(b, b.sub(twice, half)))


def _tanh(b: Any, x: Any) -> Any:
    size = _clamp(b, _call(b, "fabs", x), ">", 20.0)
    k, m = _split_exp(b, b.fadd(size, size))
    scale = _power_of_two(b, b.add(k, I64(1023)))
    expm1 = _call(b, "fmuladd", m, scale, b.fsub(scale, F64(1)))
    return _call(b, "copysign", b.fdiv(expm1, b.fadd(expm1, F64(2))), x)


def _log(b: Any, x: Any) -> Any:
    """x is 2**k * (1 + f) with 1 + f within a factor sqrt(2) of 1, and log(1 + f) is 2 atanh(f / (2 + f))."""
    is_tiny = b.fcmp_ordered("<", x, F64(2.0**-1022))
    root, one = (I64(int(np.float64(value).view(np.int64))) for value in (math.sqrt(0.5), 1.0))
    bits = b.add(b.bitcast(b.select(is_tiny, b.fmul(x, F64(2.0**60)), x), I64), b.sub(one, root))
    exponent = b.bitcast(b.or_(b.lshr(bits, I64(52)), b.bitcast(F64(2.0**52), I64)), F64)
    k = b.fsub(exponent, b.select(is_tiny, F64(2.0**52 + 1023 + 60), F64(2.0**52 + 1023)))
    f = b.fsub(b.bitcast(b.add(b.and_(bits, I64(2**52 - 1)), root), F64), F64(1))
    s = b.fdiv(f, b.fadd(f, F64(2)))
    tail = b.fmul(square := b.fmul(s, s), _polynomial(b, square, [2 / n for n in range(3, 23, 2)]))
    small = _call(b, "fmuladd", s, b.fsub(tail, f), b.fmul(k, F64(LOG2_LOW)))
    result = _call(b, "fmuladd", k, F64(LOG2_HIGH), b.fadd(small, f))
    result = b.select(b.fcmp_ordered("<", x, F64(math.inf)), result, x)
    outside = b.select(b.fcmp_ordered("==", x, F64(0)), F64(-math.inf), F64(math.nan))
    return b.select(b.fcmp_ordered(">", x, F64(0)), result, outside)


def _vector(function: Any) -> Any:
    """A function without branches or calls, so that a loop over it can be vectorised."""

    def vector(typing: Any, x: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            result = function(builder, context.cast(builder, args[0], x, types.float64))
            return context.cast(builder, result, types.float64, x)

        return x(x), write

    return _named(f"vector{function.__name__}", vector)


vector_exp, vector_log, vector_tanh = _vector(_exp), _vector(_log), _vector(_tanh)


# Linear algebra


def _routine(function: Any, returns: Any, count: int) -> tuple[Any, Any]:
    """Its `count` pointers lose their tags, so that it is compiled once for all of them."""
    rest = [types.int64] * (function.__code__.co_argcount - count)
    signature = returns(*[types.CPointer(types.float64)] * count, *rest)
    return rest, lambda context, builder, _, args: context.compile_internal(
        builder, function, signature, args
    )


def _eliminate(a: Any, x: Any, n: int, m: int) -> float:
    sign = 1.0
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            if abs(a[i * n + k]) > abs(a[best * n + k]):
                best = i
        if a[best * n + k] == 0:
            return 0.0
        if best != k:
            sign = -sign
            for j in range(k, n):
                a[k * n + j], a[best * n + j] = a[best * n + j], a[k * n + j]
            for j in range(m):
                x[k * m + j], x[best * m + j] = x[best * m + j], x[k * m + j]
        for i in range(k + 1, n):
            factor = a[i * n + k] / a[k * n + k]
            for j in range(k + 1, n):
                a[i * n + j] -= factor * a[k * n + j]
            for j in range(m):
                x[i * m + j] -= factor * x[k * m + j]
    for k in range(n - 1, -1, -1):
        for j in range(m):
            for i in range(k + 1, n):
                x[k * m + j] -= a[k * n + i] * x[i * m + j]
            x[k * m + j] /= a[k * n + k]
    return sign


def _factorise(a: Any, n: int) -> bool:
    for j in range(n):
        for i in range(j, n):
            rest = a[i * n + j]
            for k in range(j):
                rest -= a[i * n + k] * a[j * n + k]
            if i == j and not rest > 0:
                return False
            a[j * n + i] = 0.0
            a[i * n + j] = math.sqrt(rest) if i == j else rest / a[j * n + j]
    return True


@intrinsic
def eliminate(typing: Any, a: Any, x: Any, n: Any, m: Any) -> Any:
    """Overwrites the m columns of `x` with the solutions, and the diagonal of `a` with the pivots."""
    rest, write = _routine(_eliminate, types.float64, 2)
    return types.float64(a, x, *rest), write


@intrinsic
def factorise(typing: Any, a: Any, n: Any) -> Any:
    """Overwrites a matrix with its Cholesky factor. Says whether it has one."""
    rest, write = _routine(_factorise, types.boolean, 1)
    return types.boolean(a, *rest), write


@intrinsic
def gemm(typing: Any, a: Any, turns_a: Any, b: Any, turns_b: Any, c: Any, m: Any, k: Any, n: Any) -> Any:
    """`c = a @ b`. BLAS takes columns for rows, so it is asked for the product of the transposes."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        left, turns_left, right, turns_right, result, rows, inner, columns = args
        element = context.get_data_type(c.dtype)
        one, zero = (cgutils.alloca_once_value(builder, element(value)) for value in (1, 0))
        flags = [builder.select(turns, I8(ord("t")), I8(ord("n"))) for turns in (turns_right, turns_left)]
        steps = builder.select(turns_right, inner, columns), builder.select(turns_left, rows, inner), columns
        ldb, lda, ldc = (_larger(builder, step, I64(1)) for step in steps)
        letter = I8(ord("d" if c.dtype == types.float64 else "s"))
        passed = [letter, *flags, columns, rows, inner, one, right, ldb, left, lda, zero, result, ldc]
        passed = [
            builder.bitcast(x, I8.as_pointer()) if isinstance(x.type, ir.PointerType) else x for x in passed
        ]
        kind = ir.FunctionType(I32, [x.type for x in passed])
        status = builder.call(cgutils.get_or_insert_function(builder.module, kind, "numba_xxgemm"), passed)
        _fail_if(
            context, builder, cgutils.is_not_null(builder, status), ValueError, "SciPy's BLAS is missing"
        )

    return types.none(a, types.boolean, b, types.boolean, c, *[types.int64] * 3), write

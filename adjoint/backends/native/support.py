"""What the text of a kernel calls. Each helper writes its few instructions in place, so none needs compiling.

A kernel has no arrays, only pointers, so Numba counts no references and wraps no indices. The type of a
pointer has a tag, and LLVM is told that pointers with different tags never overlap. Scratch memory and
stacks are cut from one block, the workspace, which the kernel's caller provides.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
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


def fail_if(context: Any, builder: Any, cond: Any, error: type[Exception], message: str) -> None:
    with builder.if_then(cond, likely=False):
        context.call_conv.return_user_exc(builder, error, (message,))


def named(name: str, typer: Any) -> Any:
    typer.__name__ = typer.__qualname__ = name
    return intrinsic(typer)


def _failing(error: type[Exception], message: str) -> Any:
    def check(typing: Any, holds: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
            fail_if(context, builder, builder.not_(args[0]), error, message)

        return types.none(types.boolean), write

    return check


def _check(name: str, error: type[Exception], message: str) -> Any:
    return named(f"check_{name}", _failing(error, message))


check_index = _check("index", IndexError, "an index is out of bounds")
check_shape = _check("shape", Mismatch, "lengths differ, or an axis of length 1 is broadcast")
check_value = _check("value", ValueError, "a value is out of range, or the function raises")
check_size = _check("size", OverflowError, "an integer outgrows 64 bits")
check_even = _check("even", ValueError, "the arrays in a list differ in shape")
check_small = _check("small", ValueError, "its matrices are large enough for LAPACK or BLAS")
check_guess = _check("guess", WrongGuess, "a slice is cut short, or the shape of an array changes")
doubt = named("doubt", _failing(WrongGuess, "an angle is very large"))
"""Unlike a check, it guards no access to memory, so loops may be moved past it."""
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


@intrinsic
def load(typing: Any, pointer: Any, index: Any) -> Any:
    """For kernels with threads, where Numba would take a subscript's memory for dead and drop the stores."""
    return pointer.dtype(pointer, types.int64), _get


@intrinsic
def store(typing: Any, pointer: Any, index: Any, value: Any) -> Any:
    return types.none(pointer, types.int64, pointer.dtype), _set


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


def larger(builder: Any, a: Any, b: Any) -> Any:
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
    size = b.select(is_stack, larger(b, larger(b, size, b.load(hint)), I64(LEAST_STACK)), size)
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
        fail_if(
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
        fail_if(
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

"""Pointers, the workspace, and the arrays that a kernel takes and returns.

A kernel computes on pointers only, so Numba counts no references and wraps no indices. The type of a
pointer has a tag, and LLVM is told that pointers with different tags never overlap. Scratch memory and
stacks are cut from one block, the workspace, which the kernel's caller provides.
"""

from __future__ import annotations

import mmap
import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model

from adjoint.backends.numba.intrinsics.checks import I8, I32, I64, OutOfRoom, Typed, Values, fail_if

ALIGNMENT, LEAST_STACK, MOST_ELEMENTS = 64, 512, 2**56
LEAST_HUGE = 2**22
"""The bytes from which NumPy asks for huge pages."""
START, HEIGHT, CAPACITY, WORK = range(4)
SLOTS = 256
"""The length of a kernel's `sizes`: the bytes of workspace that it wanted, then those that each stack took."""
LIMIT = SLOTS - 1
"""But the last is the most bytes for its tapes; or 0, if its caller would not free their blocks."""
FREE, END, SIZES, FIRST, BLOCKS, HELD, LACKED = range(7)
"""The integers that a workspace begins with. The last two are the bytes that large tapes have, and failed to get."""
HEADER = 64


class Tagged(types.CPointer):
    def __init__(self, dtype: types.Type, tag: int) -> None:
        self.dtype, self.tag, self.addrspace = dtype, tag, None
        types.Type.__init__(self, f"{dtype}*{tag}")

    @property
    def key(self) -> Hashable:
        return self.dtype, self.tag


class OwnWorkspace(types.CPointer):
    """As the kernel itself has it, rather than one of its threads."""


WORKSPACE = types.CPointer(types.int64)
OWN_WORKSPACE = OwnWorkspace(types.int64)
register_model(OwnWorkspace)(models.PointerModel)
register_model(Tagged)(models.PointerModel)


def tagging(typer: Callable[..., Typed]) -> Callable[..., Any]:
    """An intrinsic that sees the value of its tag."""
    return intrinsic(prefer_literal=True)(typer)


def _tagged(builder: ir.IRBuilder, instruction: ir.Instruction, tag: int) -> ir.Instruction:
    module = builder.module
    typ = module.add_metadata([f"memory {tag}", module.add_metadata(["kernel"]), I64(0)])
    instruction.set_metadata("tbaa", module.add_metadata([typ, typ, I64(0)]))
    return instruction


def load_at(
    context: BaseContext, builder: ir.IRBuilder, typ: Tagged, pointer: ir.Value, index: ir.Value
) -> ir.Value:
    stored = _tagged(builder, builder.load(builder.gep(pointer, [index], inbounds=True)), typ.tag)
    return context.data_model_manager[typ.dtype].from_data(builder, stored)


def store_at(
    context: BaseContext,
    builder: ir.IRBuilder,
    typ: Tagged,
    pointer: ir.Value,
    index: ir.Value,
    value: ir.Value,
) -> None:
    stored = context.data_model_manager[typ.dtype].as_data(builder, value)
    _tagged(builder, builder.store(stored, builder.gep(pointer, [index], inbounds=True)), typ.tag)


@lower_builtin(operator.getitem, Tagged, types.Integer)
def _get(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
    return load_at(context, builder, signature.args[0], *args)


@lower_builtin(operator.setitem, Tagged, types.Integer, types.Any)
def _set(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
    store_at(context, builder, signature.args[0], *args)


def field_of(builder: ir.IRBuilder, record: ir.Value, k: int) -> ir.Value:
    return builder.gep(record, [I64(k)], inbounds=True)


def new_record(builder: ir.IRBuilder) -> ir.Value:
    """Four integers that are zero on entering the kernel."""
    with builder.goto_entry_block():
        record = builder.alloca(I64, 4)
        for k in range(4):
            builder.store(I64(0), field_of(builder, record, k))
    return record


def part_of(
    context: BaseContext, builder: ir.IRBuilder, typ: types.Array, array: ir.Value, name: str
) -> ir.Value:
    """Numba's own `make_array` would first copy the whole record to memory, in many instructions."""
    return context.data_model_manager[typ].get(builder, array, name)


def _item_size(dtype: types.Type) -> ir.Value:
    return I64(np.dtype(dtype.name).itemsize)


def larger(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


def forbid_unrolling(latch: ir.Instruction) -> None:
    module = latch.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [hint], name=str(len(module.metadata)))
    loop.operands = loop, hint  # LLVM tells loops apart by this reference to itself
    latch.set_metadata("llvm.loop", loop)


def mover(module: ir.Module) -> ir.Function:
    """`move(work, start, capacity, used, needed, slot)` copies to a new block. Gives its start, or 0, and its size."""
    if "move_block" in module.globals:
        return module.globals["move_block"]
    pair = ir.LiteralStructType([I64, I64])
    function = ir.Function(module, ir.FunctionType(pair, [I64.as_pointer(), *[I64] * 5]), "move_block")
    function.linkage = "internal"
    function.attributes.add("noinline")
    b, (work, start, _, used, needed, slot) = ir.IRBuilder(function.append_basic_block()), function.args
    end, sizes, first = (b.load(field_of(b, work, k)) for k in (END, SIZES, FIRST))
    sizes = b.inttoptr(sizes, I64.as_pointer())
    size = b.select(b.icmp_signed("==", start, I64(0)), needed, b.shl(needed, I64(1)))
    is_stack, hint = b.icmp_signed("!=", slot, I64(0)), b.gep(sizes, [slot])
    size = b.select(is_stack, larger(b, larger(b, size, b.load(hint)), I64(LEAST_STACK)), size)
    with b.if_then(is_stack):
        b.store(size, hint)
    # An odd number of cache lines keeps blocks of one size from competing for the same sets.
    taken = b.or_(b.and_(b.add(size, I64(ALIGNMENT - 1)), I64(-ALIGNMENT)), I64(ALIGNMENT))
    free = b.atomic_rmw("add", field_of(b, work, FREE), taken, "monotonic")  # threads share a workspace
    after = b.add(free, taken)
    with b.if_then(b.icmp_unsigned(">", after, end)):
        b.store(b.sub(after, first), sizes)
        b.ret(pair(None))
    cgutils.raw_memcpy(b, b.inttoptr(free, I8.as_pointer()), b.inttoptr(start, I8.as_pointer()), used, 1)
    b.ret(b.insert_value(b.insert_value(pair(None), free, 0), size, 1))
    return function


def reserve(
    context: BaseContext,
    builder: ir.IRBuilder,
    dtype: types.Type,
    record: ir.Value,
    work: ir.Value,
    used: ir.Value,
    needed: ir.Value,
    slot: int,
    move: Callable[[ir.Module], ir.Function] = mover,
) -> ir.Value:
    """The start of a record's block, once that has room for `needed` elements."""
    size, element = _item_size(dtype), context.get_data_type(dtype)
    start, capacity = field_of(builder, record, START), field_of(builder, record, CAPACITY)
    with builder.if_then(builder.icmp_unsigned(">", needed, builder.load(capacity)), likely=False):
        needed = builder.select(
            builder.icmp_unsigned(">", needed, I64(MOST_ELEMENTS)), I64(MOST_ELEMENTS), needed
        )
        sizes = [builder.mul(count, size) for count in (builder.load(capacity), used, needed)]
        moved = builder.call(move(builder.module), [work, builder.load(start), *sizes, I64(slot)])
        builder.store(block := builder.extract_value(moved, 0), start)
        builder.store(builder.udiv(builder.extract_value(moved, 1), size), capacity)
        fail_if(
            context, builder, builder.icmp_signed("==", block, I64(0)), OutOfRoom, "the workspace is full"
        )
    return builder.inttoptr(builder.load(start), element.as_pointer())


@tagging
def workspace(typing: Context, memory: types.Type, sizes: types.Type) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        first, hints = (
            builder.ptrtoint(part_of(context, builder, typ, arg, "data"), I64)
            for typ, arg in zip(signature.args, args)
        )
        end = builder.add(first, part_of(context, builder, memory, args[0], "nitems"))
        free = builder.and_(builder.add(first, I64(HEADER + ALIGNMENT - 1)), I64(-ALIGNMENT))
        header = builder.inttoptr(first, I64.as_pointer())
        for k, value in {
            FREE: free,
            END: end,
            SIZES: hints,
            FIRST: first,
            HELD: I64(0),
            LACKED: I64(0),
        }.items():
            builder.store(value, field_of(builder, header, k))
        return header

    return OWN_WORKSPACE(memory, sizes), write


@tagging
def address(typing: Context, array: types.Type, tag: types.IntegerLiteral) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        return part_of(context, builder, array, args[0], "data")

    return Tagged(array.dtype, tag.literal_value)(array, tag), write


@tagging
def length_of(typing: Context, array: types.Type, axis: types.IntegerLiteral) -> Typed:
    """It takes a shape too. It compiles in a fraction of the time that a subscript does."""

    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        shape = (
            part_of(context, builder, array, args[0], "shape") if isinstance(array, types.Array) else args[0]
        )
        return builder.extract_value(shape, axis.literal_value)

    return types.int64(array, axis), write


@intrinsic
def advance(typing: Context, pointer: Tagged, count: types.Type) -> Typed:
    return pointer(pointer, types.int64), lambda context, builder, signature, args: builder.gep(
        args[0], args[1:]
    )


@intrinsic
def prefetch(typing: Context, pointer: Tagged, index: types.Type, count: types.Type) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        byte, size = I8.as_pointer(), _item_size(pointer.dtype)
        ask = builder.module.declare_intrinsic(
            "llvm.prefetch", [byte], ir.FunctionType(ir.VoidType(), [byte, I32, I32, I32])
        )
        first = builder.bitcast(builder.gep(args[0], [args[1]]), byte)
        with cgutils.for_range_slice(builder, I64(0), builder.mul(args[2], size), I64(ALIGNMENT)) as (k, _):
            builder.call(ask, [builder.gep(first, [k]), I32(0), I32(3), I32(1)])  # data, to read and to keep
            body = builder.block
        forbid_unrolling(body.terminator)

    return types.none(pointer, types.int64, types.int64), write


@tagging
def local(typing: Context, dtype: types.NumberClass, tag: types.IntegerLiteral, size: types.Type) -> Typed:
    """A few elements on the processor's stack, from where LLVM moves them to registers."""

    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        with builder.goto_entry_block():
            return builder.alloca(context.get_data_type(dtype.dtype), max(size.literal_value, 1))

    return Tagged(dtype.dtype, tag.literal_value)(dtype, tag, size), write


@tagging
def scratch(
    typing: Context, work: types.Type, dtype: types.NumberClass, tag: types.IntegerLiteral, size: types.Type
) -> Typed:
    """Memory that belongs to this call in the text: the next iteration gets the same, if that is large enough."""

    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        return reserve(context, builder, dtype.dtype, new_record(builder), args[0], I64(0), args[3], 0)

    return Tagged(dtype.dtype, tag.literal_value)(work, dtype, tag, types.int64), write


def ask_for_huge_pages(builder: ir.IRBuilder, data: ir.Value, size: ir.Value) -> None:
    """As NumPy does. Faulting in small pages takes several times as long as filling them."""
    if not hasattr(mmap, "MADV_HUGEPAGE"):
        return
    with builder.if_then(builder.icmp_signed(">=", size, I64(LEAST_HUGE)), likely=False):
        page = builder.and_(builder.ptrtoint(data, I64), I64(-mmap.PAGESIZE))
        advise = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(I32, [I64, I64, I32]), "madvise"
        )
        builder.call(advise, [page, size, I32(mmap.MADV_HUGEPAGE)])


def _new_array(context: BaseContext, builder: ir.IRBuilder, typ: types.Array, shape: ir.Value) -> ir.Value:
    counts, size = [I64(1)], _item_size(typ.dtype)
    for n in reversed(cgutils.unpack_tuple(builder, shape)):
        counts.insert(0, builder.mul(counts[0], n))
    memory = context.nrt.meminfo_alloc_aligned(builder, total := builder.mul(counts[0], size), ALIGNMENT)
    data = builder.bitcast(
        context.nrt.meminfo_data(builder, memory), context.get_data_type(typ.dtype).as_pointer()
    )
    ask_for_huge_pages(builder, data, total)
    strides = cgutils.pack_array(builder, [builder.mul(count, size) for count in counts[1:]], I64)
    parts = dict(meminfo=memory, nitems=counts[0], itemsize=size, data=data, shape=shape, strides=strides)
    model, array = context.data_model_manager[typ], context.get_constant_null(typ)
    for name, value in parts.items():
        array = model.set(builder, array, value, name)
    return array


@intrinsic
def new_array(typing: Context, dtype: types.NumberClass, shape: types.Type) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        return _new_array(context, builder, signature.return_type, args[1])

    return types.Array(dtype.dtype, len(shape), "C")(dtype, types.UniTuple(types.int64, len(shape))), write


@intrinsic
def copy_of(typing: Context, pointer: Tagged, shape: types.Type) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        array = _new_array(context, builder, signature.return_type, args[1])
        data, count = (
            part_of(context, builder, signature.return_type, array, name) for name in ("data", "nitems")
        )
        cgutils.raw_memcpy(builder, data, args[0], count, _item_size(pointer.dtype))
        return array

    return types.Array(pointer.dtype, len(shape), "C")(
        pointer, types.UniTuple(types.int64, len(shape))
    ), write

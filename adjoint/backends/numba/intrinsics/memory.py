"""Pointers, the workspace, and the arrays that a kernel takes and returns.

A kernel computes on pointers only, so Numba counts no references and wraps no indices. The type of a
pointer has a tag, and LLVM is told that pointers with different tags never overlap. Scratch memory and
stacks are cut from one block, the workspace, which the kernel's caller provides.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model

from adjoint.backends.numba.intrinsics.checks import I8, I64, OutOfRoom, fail_if

ALIGNMENT, LEAST_STACK, MOST_ELEMENTS = 64, 512, 2**56
START, HEIGHT, CAPACITY, WORK = range(4)
SLOTS = 256
"""The length of a kernel's `sizes`: the bytes of workspace that it lacked, then those that each stack took."""


class Tagged(types.CPointer):
    def __init__(self, dtype: Any, tag: int) -> None:
        self.dtype, self.tag, self.addrspace = dtype, tag, None
        types.Type.__init__(self, f"{dtype}*{tag}")

    @property
    def key(self) -> Any:
        return self.dtype, self.tag


WORKSPACE = types.CPointer(types.int64)
register_model(Tagged)(models.PointerModel)


def tagging(typer: Any) -> Any:
    """An intrinsic that sees the value of its tag."""
    return intrinsic(prefer_literal=True)(typer)


def _tagged(builder: Any, instruction: Any, tag: int) -> Any:
    module = builder.module
    typ = module.add_metadata([f"memory {tag}", module.add_metadata(["kernel"]), I64(0)])
    instruction.set_metadata("tbaa", module.add_metadata([typ, typ, I64(0)]))
    return instruction


def load_at(context: Any, builder: Any, typ: Any, pointer: Any, index: Any) -> Any:
    stored = _tagged(builder, builder.load(builder.gep(pointer, [index], inbounds=True)), typ.tag)
    return context.data_model_manager[typ.dtype].from_data(builder, stored)


def store_at(context: Any, builder: Any, typ: Any, pointer: Any, index: Any, value: Any) -> None:
    stored = context.data_model_manager[typ.dtype].as_data(builder, value)
    _tagged(builder, builder.store(stored, builder.gep(pointer, [index], inbounds=True)), typ.tag)


@lower_builtin(operator.getitem, Tagged, types.Integer)
def _get(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return load_at(context, builder, signature.args[0], *args)


@lower_builtin(operator.setitem, Tagged, types.Integer, types.Any)
def _set(context: Any, builder: Any, signature: Any, args: Any) -> None:
    store_at(context, builder, signature.args[0], *args)


@intrinsic
def load(typing: Any, pointer: Any, index: Any) -> Any:
    """For kernels with threads, where Numba would take a subscript's memory for dead and drop the stores."""
    return pointer.dtype(pointer, types.int64), _get


@intrinsic
def store(typing: Any, pointer: Any, index: Any, value: Any) -> Any:
    return types.none(pointer, types.int64, pointer.dtype), _set


def field_of(builder: Any, record: Any, k: int) -> Any:
    return builder.gep(record, [I64(k)], inbounds=True)


def new_record(builder: Any) -> Any:
    """Four integers that are zero on entering the kernel."""
    with builder.goto_entry_block():
        record = builder.alloca(I64, 4)
        for k in range(4):
            builder.store(I64(0), field_of(builder, record, k))
    return record


def part_of(context: Any, builder: Any, typ: Any, array: Any, name: str) -> Any:
    """Numba's own `make_array` would first copy the whole record to memory, in many instructions."""
    return context.data_model_manager[typ].get(builder, array, name)


def _item_size(dtype: Any) -> Any:
    return I64(np.dtype(dtype.name).itemsize)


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
    free, end, sizes, first = (b.load(field_of(b, work, k)) for k in range(4))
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
    b.store(after, field_of(b, work, 0))
    cgutils.raw_memcpy(b, b.inttoptr(free, I8.as_pointer()), b.inttoptr(start, I8.as_pointer()), used, 1)
    b.ret(b.insert_value(b.insert_value(pair(None), free, 0), size, 1))
    return function


def reserve(
    context: Any, builder: Any, dtype: Any, record: Any, work: Any, used: Any, needed: Any, slot: int
) -> Any:
    """The start of a record's block, once that has room for `needed` elements."""
    size, element = _item_size(dtype), context.get_data_type(dtype)
    start, capacity = field_of(builder, record, START), field_of(builder, record, CAPACITY)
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


@tagging
def workspace(typing: Any, memory: Any, sizes: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, hints = (
            builder.ptrtoint(part_of(context, builder, typ, arg, "data"), I64)
            for typ, arg in zip(signature.args, args)
        )
        end, record = (
            builder.add(first, part_of(context, builder, memory, args[0], "nitems")),
            new_record(builder),
        )
        aligned = builder.and_(builder.add(first, I64(ALIGNMENT - 1)), I64(-ALIGNMENT))
        for k, value in enumerate([aligned, end, hints, first]):
            builder.store(value, field_of(builder, record, k))
        return record

    return WORKSPACE(memory, sizes), write


@tagging
def address(typing: Any, array: Any, tag: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return part_of(context, builder, array, args[0], "data")

    return Tagged(array.dtype, tag.literal_value)(array, tag), write


@tagging
def length_of(typing: Any, array: Any, axis: Any) -> Any:
    """It takes a shape too. It compiles in a fraction of the time that a subscript does."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape = (
            part_of(context, builder, array, args[0], "shape") if isinstance(array, types.Array) else args[0]
        )
        return builder.extract_value(shape, axis.literal_value)

    return types.int64(array, axis), write


@intrinsic
def advance(typing: Any, pointer: Any, count: Any) -> Any:
    return pointer(pointer, types.int64), lambda context, builder, signature, args: builder.gep(
        args[0], args[1:]
    )


@tagging
def local(typing: Any, dtype: Any, tag: Any, size: Any) -> Any:
    """A few elements on the processor's stack, from where LLVM moves them to registers."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            return builder.alloca(context.get_data_type(dtype.dtype), max(size.literal_value, 1))

    return Tagged(dtype.dtype, tag.literal_value)(dtype, tag, size), write


@tagging
def scratch(typing: Any, work: Any, dtype: Any, tag: Any, size: Any) -> Any:
    """Memory that belongs to this call in the text: the next pass gets the same, if that is large enough."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return reserve(context, builder, dtype.dtype, new_record(builder), args[0], I64(0), args[3], 0)

    return Tagged(dtype.dtype, tag.literal_value)(work, dtype, tag, types.int64), write


def _new_array(context: Any, builder: Any, typ: Any, shape: Any) -> Any:
    counts, size = [I64(1)], _item_size(typ.dtype)
    for n in reversed(cgutils.unpack_tuple(builder, shape)):
        counts.insert(0, builder.mul(counts[0], n))
    memory = context.nrt.meminfo_alloc_aligned(builder, builder.mul(counts[0], size), ALIGNMENT)
    data = builder.bitcast(
        context.nrt.meminfo_data(builder, memory), context.get_data_type(typ.dtype).as_pointer()
    )
    strides = cgutils.pack_array(builder, [builder.mul(count, size) for count in counts[1:]], I64)
    parts = dict(meminfo=memory, nitems=counts[0], itemsize=size, data=data, shape=shape, strides=strides)
    model, array = context.data_model_manager[typ], context.get_constant_null(typ)
    for name, value in parts.items():
        array = model.set(builder, array, value, name)
    return array


@intrinsic
def new_array(typing: Any, dtype: Any, shape: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _new_array(context, builder, signature.return_type, args[1])

    return types.Array(dtype.dtype, len(shape), "C")(dtype, types.UniTuple(types.int64, len(shape))), write


@intrinsic
def copy_of(typing: Any, pointer: Any, shape: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = _new_array(context, builder, signature.return_type, args[1])
        data, count = (
            part_of(context, builder, signature.return_type, array, name) for name in ("data", "nitems")
        )
        cgutils.raw_memcpy(builder, data, args[0], count, _item_size(pointer.dtype))
        return array

    return types.Array(pointer.dtype, len(shape), "C")(
        pointer, types.UniTuple(types.int64, len(shape))
    ), write

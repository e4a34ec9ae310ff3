"""Lists and tapes, as stacks that grow in the workspace."""

from __future__ import annotations

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, register_model

from adjoint.backends.numba.intrinsics.blocks import tape_mover
from adjoint.backends.numba.intrinsics.checks import I64, Typed, Values
from adjoint.backends.numba.intrinsics.memory import (
    HEIGHT,
    LIMIT,
    OWN_WORKSPACE,
    START,
    WORK,
    Tagged,
    field_of,
    load_at,
    mover,
    new_record,
    part_of,
    reserve,
    store_at,
    tagging,
)


class StackType(types.Type):
    """The address of four integers: `START`, `HEIGHT`, `CAPACITY` and `WORK`."""

    def __init__(self, dtype: types.Type, tag: int, is_tape: bool = False) -> None:
        self.dtype, self.tag, self.is_tape = dtype, tag, is_tape
        super().__init__(f"{'tape' if is_tape else 'stack'}({dtype}*{tag})")


register_model(StackType)(lambda manager, typ: models.PrimitiveModel(manager, typ, I64.as_pointer()))


def _open(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
    record = new_record(builder)
    builder.store(I64(0), field_of(builder, record, HEIGHT))
    builder.store(builder.ptrtoint(args[0], I64), field_of(builder, record, WORK))
    return record


@tagging
def new_stack(
    typing: Context, work: types.Type, dtype: types.NumberClass, tag: types.IntegerLiteral
) -> Typed:
    return StackType(dtype.dtype, tag.literal_value)(work, dtype, tag), _open


@tagging
def new_tape(typing: Context, work: types.Type, dtype: types.NumberClass, tag: types.IntegerLiteral) -> Typed:
    """A thread's own stays in the workspace, which gets its memory back when the loop ends."""
    return StackType(dtype.dtype, tag.literal_value, work == OWN_WORKSPACE)(work, dtype, tag), _open


@tagging
def stack_over(typing: Context, work: types.Type, array: types.Type, tag: types.IntegerLiteral) -> Typed:
    """It has no capacity, so a push moves it to the workspace rather than overwrite the array."""

    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        record = new_record(builder)
        fields = {
            START: builder.ptrtoint(part_of(context, builder, array, args[1], "data"), I64),
            HEIGHT: part_of(context, builder, array, args[1], "nitems"),
            WORK: builder.ptrtoint(args[0], I64),
        }
        for k, value in fields.items():
            builder.store(value, field_of(builder, record, k))
        return record

    return StackType(array.dtype, tag.literal_value)(work, array, tag), write


def _extend(
    context: BaseContext, builder: ir.IRBuilder, typ: StackType, stack: ir.Value, count: ir.Value
) -> ir.Value:
    used = builder.load(height := field_of(builder, stack, HEIGHT))
    work = builder.inttoptr(builder.load(field_of(builder, stack, WORK)), I64.as_pointer())
    builder.store(needed := builder.add(used, count), height)
    slot, move = 1 + typ.tag % (LIMIT - 1), tape_mover if typ.is_tape else mover
    start = reserve(context, builder, typ.dtype, stack, work, used, needed, slot, move)
    return builder.gep(start, [used], inbounds=True)


def _bottom(context: BaseContext, builder: ir.IRBuilder, typ: StackType, stack: ir.Value) -> ir.Value:
    start = builder.load(field_of(builder, stack, START))
    return builder.inttoptr(start, context.get_data_type(typ.dtype).as_pointer())


def _retract(
    context: BaseContext, builder: ir.IRBuilder, typ: StackType, stack: ir.Value, count: ir.Value
) -> ir.Value:
    height = field_of(builder, stack, HEIGHT)
    builder.store(left := builder.sub(builder.load(height), count), height)
    return builder.gep(_bottom(context, builder, typ, stack), [left], inbounds=True)


@intrinsic
def extend(typing: Context, stack: StackType, count: types.Type) -> Typed:
    return Tagged(stack.dtype, stack.tag)(stack, types.int64), lambda c, b, _, args: _extend(
        c, b, stack, *args
    )


@intrinsic
def retract(typing: Context, stack: StackType, count: types.Type) -> Typed:
    return Tagged(stack.dtype, stack.tag)(stack, types.int64), lambda c, b, _, args: _retract(
        c, b, stack, *args
    )


@intrinsic
def bottom(typing: Context, stack: StackType) -> Typed:
    return Tagged(stack.dtype, stack.tag)(stack), lambda c, b, _, args: _bottom(c, b, stack, *args)


@intrinsic
def height(typing: Context, stack: StackType) -> Typed:
    return types.int64(stack), lambda c, b, _, args: b.load(field_of(b, args[0], HEIGHT))


@intrinsic
def clear(typing: Context, stack: StackType) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        builder.store(I64(0), field_of(builder, args[0], HEIGHT))

    return types.none(stack), write


@intrinsic
def push(typing: Context, stack: StackType, value: types.Type) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        store_at(context, builder, stack, _extend(context, builder, stack, args[0], I64(1)), I64(0), args[1])

    return types.none(stack, stack.dtype), write


@intrinsic
def pop(typing: Context, stack: StackType) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        return load_at(context, builder, stack, _retract(context, builder, stack, args[0], I64(1)), I64(0))

    return stack.dtype(stack), write

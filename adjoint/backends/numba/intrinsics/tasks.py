"""How a kernel starts a parallel loop, and how the function that has the loop's body takes part.

The kernel describes the loop in a *job*, on its own stack: a few integers, and then the values that the body reads.
"""

from __future__ import annotations

from types import SimpleNamespace

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from adjoint.backends.numba.intrinsics.checks import I32, I64, Typed, Values
from adjoint.backends.numba.intrinsics.memory import (
    CAPACITY,
    HEIGHT,
    START,
    WORK,
    WORKSPACE,
    Tagged,
    field_of,
    new_record,
    tagging,
)
from adjoint.backends.numba.intrinsics.signals import must_stop
from adjoint.backends.numba.intrinsics.stacks import StackType

TEAM_SIZE, SHARE, CLAIM = range(3)
"""A team's fields: its threads, and the addresses of two functions in `threads.dispatch`."""
STATUS, ERROR, COUNT, AMOUNT, RUN, STOP, TASKS, TEAM, LOOP, JOB_WORK = range(10)
"""The status comes first, so that a job's address is that of its status."""
CLAIMED, VALUES = 16, 32
"""A bit for each chunk, away from what is only read. Each value takes two integers, as a complex number must."""
RECORD = I64.as_pointer()
TASK_TYPES = (types.uint8[::1], types.int64[::1], types.int64, types.int64)


def _field(builder: ir.IRBuilder, address: ir.Value, k: int) -> ir.Value:
    return builder.load(field_of(builder, builder.inttoptr(address, RECORD), k))


def _call(builder: ir.IRBuilder, address: ir.Value, returns: ir.Type, *args: ir.Value) -> ir.Value:
    typ = ir.FunctionType(returns, [x.type for x in args])
    return builder.call(builder.inttoptr(address, typ.as_pointer()), args)


def _value_at(builder: ir.IRBuilder, job: ir.Value, k: ir.Value, typ: ir.Type) -> ir.Value:
    place = builder.gep(builder.inttoptr(job, RECORD), [builder.add(builder.shl(k, I64(1)), I64(VALUES))])
    return builder.bitcast(place, typ.as_pointer())


def _runner(context: BaseContext, module: ir.Module) -> ir.Function:
    """`run(job, first)` calls the tasks. The first to fail leaves its exception in the job, and no chunk to claim."""
    if "run_tasks" in module.globals:
        return module.globals["run_tasks"]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [RECORD, I64]), "run_tasks")
    function.linkage = "internal"
    b, (job, first) = ir.IRBuilder(function.append_basic_block()), function.args
    typ = context.call_conv.get_function_type(types.none, TASK_TYPES).as_pointer()
    args = [*map(context.get_constant_null, TASK_TYPES[:2]), b.ptrtoint(job, I64), first]
    tasks = b.inttoptr(b.load(field_of(b, job, TASKS)), typ)
    status, _ = context.call_conv.call_function(b, tasks, types.none, TASK_TYPES, args)
    with b.if_then(status.is_error, likely=False):
        b.atomic_rmw("or", field_of(b, job, CLAIMED), I64(-1), "monotonic")
        pair = b.cmpxchg(field_of(b, job, STATUS), I64(0), b.sext(status.code, I64), "monotonic")
        with b.if_then(b.extract_value(pair, 1)):
            b.store(b.ptrtoint(status.excinfoptr, I64), field_of(b, job, ERROR))
    b.ret_void()
    return function


@intrinsic
def in_threads(
    typing: Context,
    work: types.Type,
    tasks: types.Type,
    team: types.Type,
    loop: types.Type,
    count: types.Type,
    amount: types.Type,
    values: types.BaseTuple,
) -> Typed:
    """Runs chunks 0 to `count`, at most 64, of the loop with this number. An amount of work of 0 is unknown."""

    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        b, parts = builder, cgutils.unpack_tuple(builder, args[6], len(values))
        with b.goto_entry_block():
            (job := b.alloca(I64, VALUES + 2 * len(parts))).align = 64
        fields = {
            JOB_WORK: b.ptrtoint(args[0], I64),
            **dict(zip((TASKS, TEAM, LOOP, COUNT, AMOUNT), args[1:])),
        }
        fields[CLAIMED] = b.shl(I64(-2), b.sub(args[4], I64(1)))
        fields.update({RUN: b.ptrtoint(_runner(context, b.module), I64), STATUS: I64(0)})
        fields[STOP] = b.ptrtoint(must_stop(b.module), I64)
        for k, value in fields.items():
            b.store(value, field_of(b, job, k))
        for k, value in enumerate(parts):
            b.store(value, _value_at(b, b.ptrtoint(job, I64), I64(k), value.type))
        _call(b, _field(b, args[2], SHARE), ir.VoidType(), args[2], job)
        code = b.trunc(b.load(field_of(b, job, STATUS)), I32)
        with b.if_then(cgutils.is_not_null(b, code), likely=False):
            error = b.inttoptr(b.load(field_of(b, job, ERROR)), callconv.excinfo_ptr_t)
            context.call_conv.return_status_propagate(b, SimpleNamespace(code=code, excinfoptr=error))

    return types.none(work, *[types.int64] * 5, values), write


@intrinsic
def loop_of(typing: Context, job: types.Type) -> Typed:
    return types.int64(types.int64), lambda c, b, _, args: _field(b, args[0], LOOP)


@intrinsic
def workspace_of(typing: Context, job: types.Type) -> Typed:
    return WORKSPACE(types.int64), lambda c, b, _, args: b.inttoptr(_field(b, args[0], JOB_WORK), RECORD)


def _read(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
    return builder.load(_value_at(builder, args[0], args[1], context.get_value_type(signature.return_type)))


@intrinsic
def shared(typing: Context, job: types.Type, position: types.Type, dtype: types.NumberClass) -> Typed:
    return dtype.dtype(types.int64, types.int64, dtype), _read


@tagging
def shared_pointer(
    typing: Context,
    job: types.Type,
    position: types.Type,
    dtype: types.NumberClass,
    tag: types.IntegerLiteral,
) -> Typed:
    return Tagged(dtype.dtype, tag.literal_value)(types.int64, types.int64, dtype, tag), _read


@intrinsic
def claim(typing: Context, job: types.Type, wanted: types.Type) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        return _call(builder, _field(builder, _field(builder, args[0], TEAM), CLAIM), I64, *args)

    return types.int64(types.int64, types.int64), write


# A chunk's own stacks and memory


def _stack(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
    record = new_record(builder)
    for k, value in zip((START, HEIGHT, CAPACITY, WORK), values):
        builder.store(value, field_of(builder, record, k))
    return record


@tagging
def new_segment(
    typing: Context, work: types.Type, dtype: types.NumberClass, tag: types.IntegerLiteral
) -> Typed:
    return StackType(dtype.dtype, tag.literal_value)(work, dtype, tag), lambda c, b, _, args: _stack(
        b, I64(0), I64(0), I64(0), b.ptrtoint(args[0], I64)
    )


@tagging
def stack_at(
    typing: Context,
    origin: types.Type,
    height: types.Type,
    dtype: types.NumberClass,
    tag: types.IntegerLiteral,
) -> Typed:
    """Its capacity has no limit, so LLVM drops the test from each push."""
    typ = StackType(dtype.dtype, tag.literal_value)
    return typ(types.int64, types.int64, dtype, tag), lambda c, b, _, args: _stack(b, *args[:2], I64(-1))


@intrinsic
def origin_of(typing: Context, stack: StackType) -> Typed:
    return types.int64(stack), lambda c, b, _, args: b.load(field_of(b, args[0], START))


@intrinsic
def mark_of(typing: Context, work: types.Type) -> Typed:
    return types.int64(work), lambda c, b, _, args: b.load(args[0])


@intrinsic
def release_to(typing: Context, work: types.Type, mark: types.Type) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        builder.store(args[1], args[0])

    return types.none(work, types.int64), write

"""Lets a long kernel answer Ctrl-C, and lets a thread see that another has abandoned their loop."""

from __future__ import annotations

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from adjoint.backends.numba.intrinsics.checks import I8, I32, I64, Typed, Values
from adjoint.backends.numba.intrinsics.memory import larger

BETWEEN_POLLS = 10**9
"""The work of about 0.1 s. Taking the GIL can take 5 ms."""
PYTHON_ERROR = -1
"""What a function of Numba's returns if Python's own error is set."""


def must_stop(module: ir.Module) -> ir.Function:
    """It takes the address of a parallel loop's status, or 0. It runs Python's signal handlers, which may raise."""
    if "must_stop" in module.globals:
        return module.globals["must_stop"]
    function = ir.Function(module, ir.FunctionType(I8, [I64]), "must_stop")
    function.linkage = "internal"
    for attribute in ("noinline", "cold", "inaccessiblememonly"):  # so values may stay in registers across it
        function.attributes.add(attribute)
    b = ir.IRBuilder(function.append_basic_block())
    status, is_shared = (
        b.inttoptr(function.args[0], I64.as_pointer()),
        cgutils.is_not_null(b, function.args[0]),
    )

    def python(name: str, returns: ir.Type, *args: ir.Value) -> ir.Value:
        typ = ir.FunctionType(returns, [x.type for x in args])
        return b.call(cgutils.get_or_insert_function(module, typ, name), args)

    with b.if_then(is_shared), b.if_then(cgutils.is_not_null(b, b.load_atomic(status, "monotonic", 8))):
        b.ret(I8(1))
    with b.if_then(cgutils.is_null(b, python("PyGILState_GetThisThreadState", I8.as_pointer()))):
        b.ret(I8(0))  # it is one of our workers
    state = python("PyGILState_Ensure", I32)
    has_raised = cgutils.is_not_null(b, python("PyErr_CheckSignals", I32))
    python("PyGILState_Release", ir.VoidType(), state)
    with b.if_then(b.and_(has_raised, is_shared)):
        b.store_atomic(I64(PYTHON_ERROR), status, "monotonic", 8)
    b.ret(b.zext(has_raised, I8))
    return function


@intrinsic
def poll(typing: Context, done: types.Type, amount: types.Type, status: types.Type) -> Typed:
    """Adds to the work done since the last look for signals. Leaving here leaks any results that are allocated."""

    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        done, before = builder.add(args[0], larger(builder, args[1], I64(1))), builder.block
        with builder.if_then(builder.icmp_unsigned(">", done, I64(BETWEEN_POLLS)), likely=False):
            with builder.if_then(
                cgutils.is_not_null(builder, builder.call(must_stop(builder.module), args[2:]))
            ):
                context.call_conv.return_exc(builder)
            looked = builder.block
        (result := builder.phi(I64)).add_incoming(done, before)
        result.add_incoming(I64(0), looked)
        return result

    return types.int64(*[types.int64] * 3), write

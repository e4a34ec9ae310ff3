"""The function through which Python calls a kernel.

Numba's would take quadratic time over the hundreds of tapes that a long loop may return. This one converts each
type in one place, and only borrows its arguments, so it has nothing to clean up.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext

if TYPE_CHECKING:
    from numba.core.funcdesc import FunctionDescriptor


def wrapper_of(context: BaseContext, kernel: FunctionDescriptor) -> ir.Module:
    module, convention = context.create_module("wrapper"), context.call_conv
    pyobject = context.get_value_type(types.pyobject)

    def define(name: str, result: ir.Type, *params: ir.Type) -> tuple[ir.Function, ir.IRBuilder]:
        function = ir.Function(module, ir.FunctionType(result, params), module.get_unique_name(name))
        function.linkage = "" if name == kernel.llvm_cpython_wrapper_name else "internal"
        return function, ir.IRBuilder(function.append_basic_block())

    @functools.cache
    def unboxer(typ: types.Type) -> ir.Function:
        """It says whether it has failed."""
        function, b = define("unbox", cgutils.bool_t, pyobject, context.get_value_type(typ).as_pointer())
        native = context.subtarget(enable_nrt=False).get_python_api(b).to_native_value(typ, function.args[0])
        b.store(native.value, function.args[1])
        b.ret(native.is_error)
        return function

    @functools.cache
    def boxer(typ: types.Type, pointer: ir.Type) -> ir.Function:
        function, b = define("box", pyobject, pointer)
        value, manager = b.load(function.args[0]), context.get_env_manager(b, return_pyobject=True)
        if value.type != context.get_value_type(typ):
            value = context.get_data_as_value(b, typ, value)
        b.ret(context.get_python_api(b).from_native_return(typ, value, manager))
        return function

    signature = convention.get_function_type(kernel.restype, kernel.argtypes)
    function, b = define(kernel.llvm_cpython_wrapper_name, pyobject, *[pyobject] * 3)
    api, args = context.get_python_api(b), []
    for k, typ in enumerate(kernel.argtypes):  # the dispatcher has counted them, and checked their types
        place = cgutils.alloca_once(b, context.get_value_type(typ))
        with b.if_then(b.call(unboxer(typ), [api.tuple_getitem(function.args[1], k), place]), likely=False):
            b.ret(api.get_null_object())
        args.append(b.load(place))
    with b.goto_entry_block():
        result, exception = (b.alloca(pointer.pointee) for pointer in signature.args[:2])
    passed = context.get_arg_packer(kernel.argtypes).as_arguments(b, args)
    thread = api.save_thread()
    code = b.call(ir.Function(module, signature, kernel.llvm_func_name), [result, exception, *passed])
    api.restore_thread(thread)
    status = convention._get_return_status(b, code, b.load(exception))
    with b.if_then(status.is_error, likely=False):
        convention.raise_error(b, api, status)
        b.ret(api.get_null_object())
    if isinstance(kernel.restype, types.BaseTuple):
        returned = api.tuple_new(len(kernel.restype))
        for k, typ in enumerate(kernel.restype):
            place = cgutils.gep_inbounds(b, result, 0, k)
            api.tuple_setitem(returned, k, b.call(boxer(typ, place.type), [place]))
        b.ret(returned)
    else:
        b.ret(b.call(boxer(kernel.restype, result.type), [result]))
    return module

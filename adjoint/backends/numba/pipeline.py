"""Numba's compiler, less the work that a kernel does not need. None of this changes what a kernel computes."""

from __future__ import annotations

import ast
import functools
import weakref
from types import FunctionType

from llvmlite import binding, ir
from numba import types
from numba.core import compiler
from numba.core.codegen import CodeLibrary

from adjoint.backends.numba.direct.syntax import tree_of
from adjoint.backends.numba.direct.translator import translate
from adjoint.backends.numba.direct.wrapper import wrapper_of
from adjoint.errors import is_strict


def _library(state: compiler.StateDict, name: str) -> CodeLibrary:
    library = state.targetctx.codegen().create_library(name)
    library.enable_object_caching()
    library._optimize_functions = _skip_wrapper
    if hasattr(library.codegen, "_pass_builder"):
        library._optimize_final_module = functools.partial(_optimise, weakref.proxy(library))
    return library


def _optimise(library: CodeLibrary) -> None:
    """Numba would first run other passes, so as to count fewer references. A kernel counts none."""
    builder = library.codegen._pass_builder()
    builder.getModulePassManager().run(library._final_module, builder)


@functools.cache
def _can_mark_functions() -> bool:
    """Older versions of llvmlite put a function's attribute on its result."""
    module = binding.parse_assembly("define i8 @f() { ret i8 0 }")
    module.get_function("f").add_function_attribute("noinline")
    try:
        module.verify()
    except RuntimeError:
        return False
    return True


def _skip_wrapper(module: binding.ModuleRef) -> None:
    """Replaces the passes over each function, which those over the whole module repeat anyway.

    The wrapper that unpacks the arguments is half of the code and none of the time, so it is left as it is.
    """
    for function in module.functions if module.name == "wrapper" and _can_mark_functions() else ():
        if not function.is_declaration:
            function.add_function_attribute("noinline")
            function.add_function_attribute("optnone")


def _take_apart(module: ir.Module) -> None:
    """It is full of cycles, so megabytes of it would wait for the collector, which may be off."""
    blocks = [block for function in module.functions for block in function.blocks]
    for part in [*module.functions, *blocks, *(step for block in blocks for step in block.instructions)]:
        vars(part).clear()


def _translated(
    state: compiler.StateDict, function: FunctionType, tree: ast.FunctionDef
) -> compiler.CompileResult:
    """What Numba's passes would end with."""
    from numba.core import bytecode, environment, funcdesc

    identity, args = bytecode.FunctionIdentity.from_function(function), tuple(state.args)
    library = _library(state, identity.func_qualname)
    description = funcdesc.PythonFunctionDescriptor(
        native=True,
        modname=function.__module__,
        qualname=identity.func_qualname,
        unique_name=identity.unique_name,
        doc="",
        typemap=None,
        restype=types.none,
        calltypes=None,
        args=tuple(identity.arg_names),
        kws=(),
        mangler=state.targetctx.mangler,
        argtypes=args,
        uid=identity.unique_id,
    )
    env = environment.Environment.from_fndesc(description)
    context = state.targetctx.subtarget(environment=env, fndesc=description)
    with context.push_code_library(library):
        module = library.create_ir_module(identity.unique_name)
        context.declare_env_global(module, context.get_env_name(description))
        declared = context.declare_function(module, description)
        description.restype = translate(context, declared, tree, args, function.__globals__)
        context.post_lowering(module, library)
        for part in (module, wrapper_of(context, description)):
            library.add_ir_module(part)
            _take_apart(part)
    entry = context.get_executable(library, description, env)
    context.insert_user_function(entry, description, [library])
    return compiler.compile_result(
        typing_context=state.typingctx,
        target_context=state.targetctx,
        entry_point=entry,
        library=library,
        signature=description.restype(*args),
        objectmode=False,
        lifted=(),
        fndesc=description,
        environment=env,
        metadata=state.metadata,
        reload_init=[],
    )


class Pipeline(compiler.Compiler):
    """It leans on Numba's private names. If those change, the ordinary compiler takes over."""

    def compile_extra(self, function: FunctionType) -> compiler.CompileResult:
        try:
            if (tree := tree_of(function)) is not None:
                with compiler.ConfigStack().enter(self.state.flags.copy()):
                    return _translated(self.state, function, tree)
        except Exception:
            if is_strict():
                raise
        return super().compile_extra(function)

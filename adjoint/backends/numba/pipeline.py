"""Numba's compiler, less the work that a kernel does not need. None of this changes what a kernel computes."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import compiler
from numba.core.codegen import CodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.typing import Context, Signature

NEEDLESS_PASSES = """
    WithLifting InlineClosureLikes MakeFunctionToJitFunction InlineInlinables InlineOverloads
    FindLiterallyCalls LiteralUnroll ReconstructSSA LiteralPropagationSubPipelinePass
    RewriteDynamicRaises PreLowerStripPhis
""".split()
"""They are for what kernels never have: a variable, say, keeps one type."""
_signatures: dict[Hashable, Signature | None] = {}


class RememberingContext:
    """Numba's typing context, which by itself would try every overload again for each `+` in each round."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self.context, name)

    def resolve_function_type(
        self, function: types.Type, args: Sequence[types.Type], keywords: Mapping[str, types.Type]
    ) -> Signature | None:
        key = function, *args, *dict(keywords).items()
        if _signatures.get(key) is None:
            _signatures[key] = self.context.resolve_function_type(function, args, keywords)
        return _signatures[key]


def _library(state: compiler.StateDict) -> CodeLibrary:
    library = state.targetctx.codegen().create_library(state.func_id.func_qualname)
    library.enable_object_caching()
    library._optimize_functions = _skip_wrapper
    return library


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


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        state.typingctx, state.library = RememberingContext(state.typingctx), _library(state)
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        manager.passes = [entry for entry in manager.passes if entry[0].__name__ not in NEEDLESS_PASSES]
        manager.finalize()
        return [manager]

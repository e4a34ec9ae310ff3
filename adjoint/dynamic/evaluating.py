"""Follows `eval` of an expression, as a function of the names in it."""

from __future__ import annotations

import ast
import builtins
import functools
import zlib
from collections import ChainMap
from types import FunctionType

from adjoint.dynamic.calls import Calls, handles
from adjoint.dynamic.library import look_at_frame
from adjoint.dynamic.plain_calls import opaque, plainly
from adjoint.frontend import texts
from adjoint.frontend.callees import Callee
from adjoint.frontend.source import FRAME_READERS

SCOPED = (ast.Lambda, ast.GeneratorExp, ast.NamedExpr, ast.ListComp, ast.SetComp, ast.DictComp)
"""These bind names, or look them up elsewhere or later than the rest of an expression does."""


@functools.lru_cache(maxsize=1024)
def _as_function(text: str) -> FunctionType | None:
    nodes = [*ast.walk(tree := ast.parse(text.lstrip(" \t"), "<string>", "eval"))]
    names = sorted({node.id for node in nodes if isinstance(node, ast.Name)})
    if any(isinstance(node, SCOPED) for node in nodes) or not FRAME_READERS.isdisjoint(names):
        return None
    source = f"lambda {', '.join(names)}: ({ast.unparse(tree)})"
    file = f"<eval {zlib.crc32(source.encode()):08x}>"
    texts.RECEIVED.setdefault(file, set()).add(source)
    return eval(compile(source, file, "eval"), {})


@handles(eval)
def evaluate(calls: Calls, f: Callee, *args: object, **kwargs: object) -> object:
    text, scope, variables, *_ = *args, None, None, None
    if scope is None:
        return look_at_frame(calls, f)
    tables = [table for table in (variables, scope) if table is not None]
    if type(text) is str and not (kwargs or calls.varies(text)) and {*map(type, tables)} == {dict}:
        built_in = scope.get("__builtins__", builtins) or {}  # type: ignore[attr-defined]
        names = ChainMap(*tables, getattr(built_in, "__dict__", built_in))  # type: ignore[arg-type]
        function = _as_function(text)
        if function is not None and all(name in names for name in function.__code__.co_varnames):
            values = [names[name] for name in function.__code__.co_varnames]
            return (
                calls.apply(function, *values)
                if calls.varies(values)
                else plainly(calls, function, values, {})
            )
    return opaque(
        calls, f, args, kwargs, "is followed only for a plain expression, in a text that holds none"
    )

"""Follows `eval` of an expression and `exec` of simple statements, each as a function of the names in it."""

from __future__ import annotations

import ast
import builtins
import functools
import operator
import zlib
from collections import ChainMap
from types import FunctionType
from typing import Any

from adjoint.dynamic.calls import Calls, handles
from adjoint.dynamic.library import look_at_frame
from adjoint.dynamic.plain_calls import opaque, plainly
from adjoint.frontend import texts
from adjoint.frontend.callees import Callee
from adjoint.frontend.source import FRAME_READERS

SCOPED = (ast.Lambda, ast.GeneratorExp, ast.NamedExpr, ast.ListComp, ast.SetComp, ast.DictComp)
"""These bind names, or look them up elsewhere or later than the rest of an expression does."""
SIMPLE = (ast.Assign, ast.AugAssign, ast.Expr)
LIMIT = "is followed only for plain expressions and assignments, in a text that holds no such value"


def _as_function(step: ast.AST) -> FunctionType:
    """An expression's function returns its value, and a statement's the names that it binds."""
    names = [node for node in ast.walk(step) if isinstance(node, ast.Name)]
    updated = step.target if isinstance(step, ast.AugAssign) else None
    read = sorted({name.id for name in names if isinstance(name.ctx, ast.Load) or name is updated})
    bound = ", ".join(f"{name.id!r}: {name.id}" for name in names if isinstance(name.ctx, ast.Store))
    text = ast.unparse(step)
    body = f"return ({text})" if isinstance(step, ast.expr) else f"{text}\n    return {{{bound}}}"
    source = f"def text({', '.join(read)}):\n    {body}\n"
    file = f"<eval {zlib.crc32(source.encode()):08x}>"
    texts.RECEIVED.setdefault(file, set()).add(source)
    scope: dict[str, FunctionType] = {}
    exec(compile(source, file, "exec"), {}, scope)
    return scope["text"]


@functools.lru_cache(maxsize=1024)
def _steps(text: str, mode: str) -> list[tuple[str, FunctionType]]:
    """The text and function of each step, or none if one cannot be followed."""
    text = text.lstrip(" \t") if mode == "eval" else text
    compile(text, "<string>", mode)  # parsing alone lets `yield` pass
    tree: Any = ast.parse(text, "<string>", mode)
    if any(isinstance(node, SCOPED) or getattr(node, "id", "") in FRAME_READERS for node in ast.walk(tree)):
        return []
    steps = [tree.body] if mode == "eval" else tree.body
    if not all(isinstance(step, (ast.expr, *SIMPLE)) for step in steps):
        return []
    return [(ast.unparse(step), _as_function(step)) for step in steps]


@handles(eval, exec)
def evaluate(calls: Calls, f: Callee, *args: Any, **kwargs: object) -> object:
    text, scope, variables, *_ = *args, None, None, None
    if scope is None:
        return look_at_frame(calls, f)
    tables = [table for table in (variables, scope) if table is not None]
    is_plain = type(text) is str and not (kwargs or calls.varies(text)) and {*map(type, tables)} == {dict}
    if not (is_plain and (steps := _steps(text, f.__name__))):
        return opaque(calls, f, args, kwargs, LIMIT)
    built_in = scope.setdefault("__builtins__", vars(builtins)) or {}
    names = ChainMap(*tables, getattr(built_in, "__dict__", built_in))
    for step, function in steps:
        read = function.__code__.co_varnames[: function.__code__.co_argcount]
        if not all(name in names for name in read):
            result = opaque(calls, f, (step, *args[1:]), {}, LIMIT)
        elif calls.varies(values := [names[name] for name in read]):
            result = calls.apply(function, *values)
        else:
            result = plainly(calls, function, values, {})
        if f is eval:
            return result
        for name, value in (result or {}).items():
            calls.apply(operator.setitem, tables[0], name, value)
    return None

"""Copies the source of our own helpers into an exported module."""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from adjoint.export.text import Span, edited, indented, name_span, names_in, span_of
from adjoint.runtime.modules import defining_module

SCOPES = (ast.FunctionDef, ast.Lambda)
CHECKERS_NOTE = re.compile(r"  # (type: ignore|noqa)\b.*")

Resolve = Callable[[ModuleType, str, frozenset[str]], str]
"""How the exported module spells a global of one of ours, where the given names are local."""
Capture = Callable[[object, str, frozenset[str]], str]
"""The same, for a value that a closure holds under a name."""


def is_ours(module_name: object) -> bool:
    return isinstance(module_name, str) and module_name.partition(".")[0] == "adjoint"


@functools.cache
def _parsed(module: ModuleType) -> tuple[list[str], list[ast.stmt]]:
    text = inspect.getsource(module)
    return text.split("\n"), ast.parse(text).body


def names_bound_by(stmt: ast.stmt) -> list[str]:
    if isinstance(stmt, (ast.FunctionDef, ast.ClassDef)):
        return [stmt.name]
    return [
        x.id
        for x in ast.walk(_target(stmt) or ast.Pass())
        if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)
    ]


def _target(stmt: ast.stmt) -> ast.expr | None:
    if isinstance(stmt, ast.Assign):
        return stmt.targets[0]
    return stmt.target if isinstance(stmt, ast.AnnAssign) else None


@functools.cache
def definitions(module: ModuleType) -> dict[str, ast.stmt]:
    return {name: stmt for stmt in _parsed(module)[1] for name in names_bound_by(stmt)}


def origin_of(module: ModuleType, name: str) -> ModuleType:
    """The module of ours that this one imports the name from, or else this one."""
    for stmt in _parsed(module)[1]:
        if isinstance(stmt, ast.ImportFrom) and is_ours(home := stmt.module or ""):
            if any(alias.name == name and not alias.asname for alias in stmt.names):
                return sys.modules[home]
    return module


def registrations(module: ModuleType, definition: ast.stmt) -> Iterator[ast.stmt]:
    """The statements that tell a library about a class, as Numba's `register_model` does."""
    for stmt in _parsed(module)[1] if isinstance(definition, ast.ClassDef) else ():
        calls = [stmt] if isinstance(stmt, ast.Expr) else getattr(stmt, "decorator_list", [])
        if any(names_bound_by(definition)[0] in names_in(call) for call in calls):
            yield stmt


def source_of(
    module: ModuleType, stmt: ast.stmt, new_names: list[str], resolve: Resolve, has_notes: bool
) -> str:
    """A top-level statement, without annotations, and with its globals spelt by `resolve`."""
    first = min(node.lineno for node in [stmt, *getattr(stmt, "decorator_list", ())])
    text = CHECKERS_NOTE.sub("", "\n".join(_parsed(module)[0][first - 1 : stmt.end_lineno]))
    text = text if has_notes else without_calls(text, "note_kink")
    text = edited(text, _without_annotations(ast.parse(text).body[0], text, module))
    stmt = ast.parse(text).body[0]
    edits = list(_globals_spelt(stmt, module, frozenset(), resolve))
    if (target := _target(stmt)) is not None:
        edits.append((span_of(target), ", ".join(new_names)))
    elif isinstance(stmt, (ast.FunctionDef, ast.ClassDef)):
        edits.append((name_span(stmt), new_names[0]))
    return edited(text, edits)


def without_calls(source: str, name: str) -> str:
    """Without the statements that only call this function."""
    calls = (x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.Expr))
    found = [span_of(x) for x in calls if ast.unparse(x).startswith(f"{name}(")]
    return edited(source, [((first, 0, last + 1, 0), "") for first, _, last, _ in found])


def source_of_inner(function: FunctionType, new_name: str, resolve: Resolve, spell: Capture) -> str:
    """A lambda or a closure as a top-level definition, with its cells and defaults written in."""
    code, module = function.__code__, sys.modules[function.__globals__["__name__"]]
    node = copy.deepcopy(_node_of(code, module))
    body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    parameters, local = (
        _plain(node.args),
        frozenset({*code.co_varnames, *code.co_cellvars, *code.co_freevars}),
    )
    parameters.defaults = [ast.Name(spell(x, "", frozenset())) for x in function.__defaults__ or ()]
    given = function.__kwdefaults__ or {}
    parameters.kw_defaults = [
        ast.Name(spell(given[x.arg], "", frozenset())) if x.arg in given else None
        for x in parameters.kwonlyargs
    ]
    text = "\n".join(["def f():", *indented(map(ast.unparse, body))])
    text = edited(text, _without_annotations(ast.parse(text).body[0], text, module))
    text = edited(text, _globals_spelt(ast.parse(text).body[0], module, local, resolve))
    cells = [
        f"{name} = {spell(cell.cell_contents, name, local)}"
        for name, cell in zip(code.co_freevars, function.__closure__ or ())
    ]
    return "\n".join(
        [f"def {new_name}({ast.unparse(parameters)}):", *indented(cells), text.partition("\n")[2]]
    )


@functools.cache
def _functions(module: ModuleType) -> list[Any]:
    return [node for stmt in _parsed(module)[1] for node in ast.walk(stmt) if isinstance(node, SCOPES)]


def _node_of(code: CodeType, module: ModuleType) -> Any:
    """Of several that start on its line, the smallest that holds all of its instructions."""
    points = [(line, column) for line, _, column, end in code.co_positions() if column or end]
    found = [
        node
        for node in _functions(module)
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(x.lineno for x in [node, *getattr(node, "decorator_list", ())]) == code.co_firstlineno
        and all(span_of(node)[:2] <= point < span_of(node)[2:] for point in points)
    ]
    return max(found, key=span_of)


def _plain(parameters: ast.arguments) -> ast.arguments:
    parameters = copy.deepcopy(parameters)
    for parameter in ast.walk(parameters):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return parameters


def _without_annotations(stmt: ast.stmt, text: str, module: ModuleType) -> Iterator[tuple[Span, str]]:
    lines = text.split("\n")
    for decorator in getattr(stmt, "decorator_list", ()):
        if _only_registers(decorator, module):
            yield (decorator.lineno, 0, decorator.end_lineno + 1, 0), ""
    fields = stmt.body if isinstance(stmt, ast.ClassDef) else []
    for node in ast.walk(stmt):
        if isinstance(node, ast.FunctionDef):
            last: Any = node.returns
            end = (
                last.end_lineno
                if last
                else next(k for k, x in enumerate(lines, 1) if k >= node.lineno and x[-1] == ":")
            )
            header = f"def {node.name}({ast.unparse(_plain(node.args))}):"
            yield (node.lineno, node.col_offset, end, len(lines[end - 1].encode())), header
        elif isinstance(node, ast.AnnAssign) and node.value is not None and node not in fields:
            yield (*span_of(node.target)[2:], *span_of(node.annotation)[2:]), ""
        elif isinstance(node, ast.AnnAssign):
            yield span_of(node.annotation), "object"


def _only_registers(decorator: ast.expr, module: ModuleType) -> bool:
    """The decorators of the rule table return the function as it is."""
    callee = decorator.func if isinstance(decorator, ast.Call) else decorator
    value = vars(module).get(getattr(callee, "id", ""))
    return defining_module(value) == "adjoint.ops.registry"


def bound_in(scope: ast.AST) -> Iterator[str]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.ExceptHandler)) and node.name:
            yield node.name
        if not isinstance(node, SCOPES):
            yield from bound_in(node)


def _globals_spelt(
    node: ast.AST, module: ModuleType, local: frozenset[str], resolve: Resolve
) -> Iterator[tuple[Span, str]]:
    def is_global(x: ast.AST) -> bool:
        return (
            isinstance(x, ast.Name)
            and isinstance(x.ctx, ast.Load)
            and x.id not in local
            and x.id in vars(module)
        )

    if isinstance(node, ast.Attribute) and is_global(node.value):
        owner = vars(module)[node.value.id]  # type: ignore[attr-defined]
        if isinstance(owner, ModuleType) and is_ours(owner.__name__):
            yield span_of(node), resolve(owner, node.attr, local)
            return
    if isinstance(node, ast.Name) and is_global(node):
        if (spelt := resolve(module, node.id, local)) != node.id:
            yield span_of(node), spelt
    inner = local | frozenset(bound_in(node)) if isinstance(node, SCOPES) else local
    for child in ast.iter_child_nodes(node):
        is_outside = isinstance(child, ast.arguments) or child in getattr(node, "decorator_list", ())
        yield from _globals_spelt(child, module, local if is_outside else inner, resolve)

"""Rewrites the generated functions for an exported module, whose globals have other names."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from adjoint.backends.python.module import Module, Spell
from adjoint.errors import Position
from adjoint.export.text import Span, edited, name_span, names_in, span_of

WriteCall: TypeAlias = Callable[[list[str]], str]
"""The text of a call, given that of its arguments."""
ReplaceCall: TypeAlias = Callable[[object, Position | None], WriteCall | None]
"""For a callee and the user's line: what to write in place of the call, if anything."""


def own_names(module: Module) -> set[str]:
    """Its functions and their variables."""
    return set().union(*map(names_in, module.functions)) - module.bindings.keys()


def relinked(module: Module, spell: Spell, renamed: Mapping[str, str], replace: ReplaceCall | None) -> str:
    """The functions, with each global as `spell` has it, and with some of them `renamed`.

    The text is edited rather than printed again, so that its lines break where those of `source` do. It is parsed
    only for columns, which the printer does not know, since long lines are broken after it.
    """
    tree, first = ast.parse(module.body), module.header.count("\n")
    calls: dict[ast.Call, WriteCall] = {}
    for node in ast.walk(tree):
        if replace and isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            if write := replace(module.bindings.get(node.func.id), module.lines.get(first + node.lineno)):
                calls[node] = write
    callees = {call.func for call in calls}
    names = [x for x in ast.walk(tree) if isinstance(x, ast.Name) and x not in callees]
    used = sorted({x.id for x in names} & module.bindings.keys())
    spelt = {**{name: spell(module.bindings[name]) for name in used}, **renamed}

    def edits_in(root: ast.AST) -> Iterator[tuple[Span, str]]:
        work = [root]
        for node in work:  # a long chain of `elif` is too deep to recurse through
            if isinstance(node, ast.Name) and node.id in spelt:
                yield span_of(node), spelt[node.id]
            elif isinstance(node, ast.Call) and node in calls:
                call = calls[node]([edited(module.body, edits_in(x), span_of(x)) for x in node.args])
                yield span_of(node), call.replace("\n", "\n" + " " * node.col_offset)
            else:
                work += ast.iter_child_nodes(node)

    edits = [*edits_in(tree)]
    for stmt in tree.body:
        if isinstance(stmt, ast.FunctionDef) and stmt.name in renamed:
            edits.append((name_span(stmt), renamed[stmt.name]))
    return edited(module.body, edits).strip("\n")

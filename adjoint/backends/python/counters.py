"""Counters in generated code. Like assertions, they go into the parsed tree, and the text does not show them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence

from adjoint.ir.guard_text import term_text
from adjoint.ir.guards import Constant, Source
from adjoint.ir.nodes import Block, Var
from adjoint.ir.ops import Local


def mark_of(body: Block, names: Mapping[Var | Local, str]) -> dict[str, object]:
    """The attributes for the node of a loop or a function, given the names on entering its body."""
    return {"counters": (body.counters, dict(names))} if body.counters else {}


def has_counters(marked: Sequence[ast.FunctionDef]) -> bool:
    return any(hasattr(node, "counters") for node in _bodies(marked))


def _bodies(trees: Sequence[ast.AST]) -> Iterator[ast.FunctionDef | ast.For | ast.While]:
    for node in trees:
        if isinstance(node, (ast.FunctionDef, ast.For, ast.While)):
            yield node
        yield from _bodies([*getattr(node, "body", ()), *getattr(node, "orelse", ())])


def add_counters(tree: ast.Module, marked: Sequence[ast.FunctionDef]) -> dict[str, object]:
    """`tree` is parsed from the text of `marked`. Returns the globals that it now needs."""
    scope: dict[str, object] = {}
    for own, node in zip(_bodies(marked), [*_bodies(tree.body)]):
        counters, names = getattr(own, "counters", ((), {}))

        def spell(source: Source, names: Mapping[Var, str] = names) -> str:
            assert isinstance(source, Constant)
            if isinstance(source.value, Var):
                return names[source.value]
            scope[name := f"__count_{len(scope)}__"] = source.value
            return name

        for function, amount in counters:
            (stmt,) = ast.parse(f"{spell(Constant(function))}({term_text(amount, spell)})").body
            for part in ast.walk(stmt):
                ast.copy_location(part, node)
            node.body.insert(0, stmt)
    return scope

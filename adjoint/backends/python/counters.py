"""Counters, watches and gates. Like assertions, they go into the parsed tree, and the text does not show them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from adjoint.ir.guard_text import term_text
from adjoint.ir.guards import Constant, Source
from adjoint.ir.nodes import Block, Loop, Var, is_tape
from adjoint.ir.ops import Local


class Mark(NamedTuple):
    """What the emitter has noted on a statement; that statement once parsed; and the function that has it."""

    notes: dict[str, Any]
    node: Any
    function: Any


def mark_of(body: Block, names: Mapping[Var | Local, str]) -> dict[str, object]:
    """The attributes for the node of a loop or a function, given the names on entering its body."""
    return {"counters": (body.counters, dict(names))} if body.counters else {}


def watch_of(loop: Loop, names: Mapping[Var | Local, str]) -> dict[str, object]:
    if loop.watch is None:
        return {}
    return {"watch": (loop.watch, [names[x] for x in (*loop.watch.shown, *filter(is_tape, loop.params))])}


def rename_in_marks(stmt: ast.AST, old: str, new: str) -> None:
    notes = vars(stmt)
    if "counters" in notes:
        names = notes["counters"][1]
        names.update({var: new for var, name in names.items() if name == old})
    if "watch" in notes:
        shown = notes["watch"][1]
        shown[:] = [new if name == old else name for name in shown]


def has_counters(marked: Sequence[ast.FunctionDef]) -> bool:
    return any(map(_is_marked, _statements(marked)))


def _is_marked(node: ast.AST) -> bool:
    return not vars(node).keys().isdisjoint(("counters", "watch", "gate"))


def _statements(trees: Sequence[ast.AST]) -> Iterator[ast.AST]:
    for node in trees:
        if isinstance(node, (ast.FunctionDef, ast.For, ast.While, ast.Expr)):
            yield node
        yield from _statements([*getattr(node, "body", ()), *getattr(node, "orelse", ())])


def find_marks(tree: ast.Module, marked: Sequence[ast.FunctionDef]) -> list[Mark]:
    """`tree` is parsed from the text of `marked`, and is not yet changed."""
    return [
        Mark(vars(own), node, function)
        for own_function, function in zip(marked, tree.body)
        for own, node in zip(_statements([own_function]), _statements([function]), strict=True)
        if _is_marked(own)
    ]


def add_counters(marks: Iterable[Mark]) -> dict[str, object]:
    """Returns the globals that the tree now needs."""
    scope: dict[str, object] = {}

    def refer(value: object) -> str:
        scope[name := f"__count_{len(scope)}__"] = value
        return name

    for own, node, function in marks:
        counters, names = own.get("counters", ((), {}))

        def spell(source: Source, names: Mapping[Var, str] = names) -> str:
            assert isinstance(source, Constant)
            return names[source.value] if isinstance(source.value, Var) else refer(source.value)

        for count, amount in counters:
            node.body[:0] = _parsed(f"{refer(count)}({term_text(amount, spell)})", node)
        if "watch" in own:
            watch, tapes = own["watch"]
            name = refer(watch.look)
            passes, due = f"{name}passes", f"{name}due"
            function.body[:0] = _parsed(f"{passes} = 0; {due} = {watch.first}", function)
            look = f"{due} = {name}({passes}, {', '.join(tapes)})"
            node.body[:0] = _parsed(f"if ({passes} := {passes} + 1) > {due}: {look}", node)
        if "gate" in own:
            (test,) = _parsed(f"{refer(own['gate'])}()", node)
            node.value = ast.copy_location(ast.BoolOp(ast.And(), [test.value, node.value]), node)
    return scope


def _parsed(text: str, place: ast.AST) -> list[Any]:
    tree = ast.parse(text)
    for part in ast.walk(tree):
        ast.copy_location(part, place)
    return tree.body

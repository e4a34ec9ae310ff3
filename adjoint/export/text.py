"""Edits and lays out Python source as text, so that its comments and line breaks survive."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 110
Span = tuple[int, int, int, int]


def span_of(node: ast.expr | ast.stmt) -> Span:
    assert node.end_lineno is not None and node.end_col_offset is not None
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def name_span(stmt: ast.FunctionDef | ast.ClassDef) -> Span:
    """Where the name is, in a definition at top level."""
    start = len("def " if isinstance(stmt, ast.FunctionDef) else "class ")
    return stmt.lineno, start, stmt.lineno, start + len(stmt.name.encode())


def edited(text: str, edits: Iterable[tuple[Span, str]], within: Span | None = None) -> str:
    """The text, or a part of it, with these changes. They must not overlap. As in `ast`, columns count bytes."""
    data, starts = text.encode(), [0]
    for line in data.split(b"\n"):
        starts.append(starts[-1] + len(line) + 1)

    def offsets(span: Span) -> tuple[int, int]:
        return starts[span[0] - 1] + span[1], starts[span[2] - 1] + span[3]

    pieces, (done, last) = [], offsets(within) if within else (0, len(data))
    for span, new in sorted(edits):
        start, end = offsets(span)
        pieces += [data[done:start], new.encode()]
        done = end
    return b"".join([*pieces, data[done:last]]).decode()


def names_in(tree: ast.AST) -> set[str]:
    """Every variable, parameter and function, whatever its scope."""
    fields = {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name"}
    return {getattr(node, fields[type(node)]) for node in ast.walk(tree) if type(node) in fields}


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {part}" if part else "" for line in lines for part in line.split("\n")]


def bracketed(opening: str, items: Sequence[str], closing: str, room: int = WIDTH - 12) -> str:
    """Items between brackets: on one line if they fit, and otherwise as many to a line as do."""
    flat = f"{opening}{', '.join(items)}{closing}"
    if not items or (len(flat) <= room and "\n" not in flat):
        return flat
    lines: list[str] = []
    for item in items:
        if lines and "\n" not in lines[-1] + item and len(lines[-1]) + len(item) < room - 6:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{item},")
    return "\n".join([opening, *indented(lines), closing.removeprefix(",")])


def tuple_of(items: Sequence[str]) -> str:
    return bracketed("(", items, ",)" if len(items) == 1 else ")")


def function(name: str, parameters: Sequence[str], summary: str, body: Iterable[str]) -> str:
    """`summary` is plain text, whatever it holds."""
    safe = "".join(c if c.isprintable() and c not in '\\"' else "?" for c in summary)
    lines = textwrap.wrap(f'"""{safe}"""', WIDTH - 4, break_long_words=False, break_on_hyphens=False)
    return "\n".join(
        [bracketed(f"def {name}(", parameters, "):"), *indented([*lines * bool(summary), *body])]
    )

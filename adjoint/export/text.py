"""Edits and lays out Python source as text, so that its comments and line breaks survive."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

WIDTH = 110
Span = tuple[int, int, int, int]


def span_of(node: Any) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def edited(text: str, edits: Iterable[tuple[Span, str]]) -> str:
    """The spans must not overlap. As in `ast`, columns count bytes."""
    data, starts = text.encode(), [0]
    for line in data.split(b"\n"):
        starts.append(starts[-1] + len(line) + 1)
    pieces, done = [], 0
    for (line_number, column, last_line, last_column), new in sorted(edits):
        pieces += [data[done : starts[line_number - 1] + column], new.encode()]
        done = starts[last_line - 1] + last_column
    return b"".join([*pieces, data[done:]]).decode()


def renamed(code: str, old: str, new: str) -> str:
    """With another name for a top-level function."""
    edits = [(span_of(x), new) for x in ast.walk(ast.parse(code)) if isinstance(x, ast.Name) and x.id == old]
    return f"\n{edited(code, edits)}".replace(f"\ndef {old}(", f"\ndef {new}(")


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

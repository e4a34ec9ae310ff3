"""Breaks a long line of generated code inside its brackets."""

from __future__ import annotations

import io
import tokenize

WIDEST_LINE = 100
OPERATORS = {"+": 1, "-": 1, "*": 2, "/": 2, "@": 2}
"""A break before one of these is that much worse than one after a comma, and better than one a level deeper."""


def wrapped(line: str) -> list[str]:
    text = line.lstrip(" ")
    if len(line) <= WIDEST_LINE or text.startswith("#"):
        return [line]
    indent = line[: len(line) - len(text)]
    try:
        breaks = _breaks(text)
    except (tokenize.TokenError, SyntaxError):  # it is one line of several
        return [line]
    lines, start, margin = [], 0, indent
    while len(margin) + len(text) - start > WIDEST_LINE:
        room = WIDEST_LINE - len(margin)
        fitting = [(cost, -at) for at, cost in breaks if start + room // 4 < at <= start + room]
        if not fitting:
            break
        end = -min(fitting)[1]
        lines.append(margin + text[start:end].strip())
        start, margin = end, indent + ("        " if text.endswith(":") else "    ")
    return [*lines, margin + text[start:].strip()]


def _breaks(text: str) -> list[tuple[int, int]]:
    """Each column at which the line may break, and how much that would hide its structure."""
    found, depth, follows_operand = [], 0, False
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        symbol = token.string if token.type == tokenize.OP else ""
        if symbol in ("(", "[", "{"):
            depth += 1
            found.append((token.end[1], 4 * depth + 3))
        elif symbol in (")", "]", "}"):
            depth -= 1
        elif depth and symbol == ",":
            found.append((token.end[1], 4 * depth))
        elif depth and follows_operand and symbol in OPERATORS:
            found.append((token.start[1], 4 * depth + OPERATORS[symbol]))
        follows_operand = symbol in ("", ")", "]", "}")
    return found

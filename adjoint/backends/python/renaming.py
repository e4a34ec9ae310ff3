"""Avoids `x = t` at the end of a branch or an iteration, by calling the value `x` from the start."""

from __future__ import annotations

import ast
import re
from typing import Any

from adjoint.backends.python import syntax
from adjoint.backends.python.ast_queries import assigned, mentions, statements_in
from adjoint.backends.python.counters import rename_in_marks

FARTHEST = 60
"""How many statements back the value may have been made, which keeps the search linear."""
MOST_RENAMED = 16
"""At one place. Each takes a search, through statements that may hold whole branches."""


def stem(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def rename(stmts: list[Any], old: str, new: str, is_scalar: bool) -> bool:
    """Says whether it could. Nothing may need the name `old` after these statements."""
    if not re.fullmatch(r"t\d+", old) and stem(old) != stem(new):
        return False  # that name is the user's
    nodes: list[ast.Name] = []
    for k in reversed(range(max(len(stmts) - FARTHEST, 0), len(stmts))):
        is_start = old in assigned(stmts[k])
        found = mentions(stmts[k].targets[0] if is_start else stmts[k])
        may_leave = any(isinstance(inner, ast.Break) for inner in getattr(stmts[k], "body", ()))
        if may_leave or any(node.id == new for node in found):
            return False
        nodes += (node for node in found if node.id == old)
        if is_start:
            break
    else:
        return False
    for node in nodes:
        node.id = new
    for part in statements_in(stmts[k:]):
        for names in (getattr(part, mark) for mark in ("large", "live") if hasattr(part, mark)):
            names[:] = [new if name == old else name for name in names]
        rename_in_marks(part, old, new)
    start = stmts[k]
    if isinstance(start.targets[0], ast.Name):
        if getattr(start.value, "id", None) == new:
            del stmts[k]
        elif isinstance(update := syntax.update(new, start.value, is_scalar), ast.AugAssign):
            update.where, stmts[k] = start.where, update  # type: ignore[attr-defined]
    return True

"""Where `return`, `break` and `continue` can leave a list of statements."""

from __future__ import annotations

import gast

from adjoint.frontend import scopes

EXITS = (gast.Return, gast.Break, gast.Continue)


def exits_in(stmts: list[gast.stmt]) -> set[type]:
    """The types of jump that may leave these statements."""
    found: set[type] = set()
    work = list(stmts)
    while work:
        stmt = work.pop()
        if isinstance(stmt, EXITS):
            found.add(type(stmt))
        elif isinstance(stmt, (gast.For, gast.While)):
            found |= exits_in(stmt.body) & {gast.Return}
            work += stmt.orelse
        elif not isinstance(stmt, scopes.NESTED_SCOPES):
            for field in ("body", "orelse", "finalbody", "handlers", "cases"):
                work += getattr(stmt, field, ())
    return found


def always_exits(stmts: list[gast.stmt]) -> bool:
    last = stmts[-1] if stmts else None
    if isinstance(last, gast.If):
        return always_exits(last.body) and always_exits(last.orelse)
    if isinstance(last, gast.While) and isinstance(last.test, gast.Constant) and last.test.value:
        return gast.Break not in exits_in(last.body)
    return isinstance(last, (*EXITS, gast.Raise))

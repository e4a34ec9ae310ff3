"""From a code object to its IR, which is made once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

import gast

from adjoint.errors import Position
from adjoint.frontend import scopes
from adjoint.frontend.jitted import JittedStatements, dialect_of
from adjoint.frontend.source import NoSource, find_definition
from adjoint.frontend.statements import Statements
from adjoint.ir.nodes import Block, Stmt, Var
from adjoint.runtime.locks import COMPILING


@dataclass(eq=False)
class Lowered:
    code: CodeType
    params: list[Var]
    """One per parameter, then one cell per free variable."""
    body: Block
    where: Position
    loops: dict[Stmt, tuple[int, Position]]
    """Each statement of the source that has a loop in it, under the first IR statement that it became:
    how many IR statements it became, and its position."""

    @property
    def is_generator(self) -> bool:
        return bool(self.code.co_flags & scopes.GENERATOR)


class _Key:
    """Code objects compare equal across files, so the cache goes by identity."""

    def __init__(self, code: CodeType, module_globals: dict[str, Any]) -> None:
        self.code, self.module_globals = code, module_globals

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self.code is other.code


@lru_cache(maxsize=4096)
def _lower(key: _Key) -> Lowered:
    with COMPILING:  # it changes the warning filters
        definition = find_definition(key.code, key.module_globals)
    node = definition.node
    roots: Sequence[gast.AST]
    if isinstance(node, gast.GeneratorExp):
        first, *others = node.generators
        roots = [node.elt, first.target, *first.ifs, *others]
    else:
        roots = [node.body] if isinstance(node, gast.Lambda) else node.body
    builder = Statements if dialect_of(key.code) is None else JittedStatements
    out = builder(key.code, definition, roots, key.module_globals.get("__package__"))
    return Lowered(key.code, *out.function(), definition.position(node), out.looping)


def lower(code: CodeType, module_globals: dict[str, Any]) -> Lowered:
    """The IR of a function, which is shared and must not be changed. Raises `NoSource`."""
    try:
        return _lower(_Key(code, module_globals))
    except RecursionError:
        cause = "an expression in it is too long, or its statements nest too deeply"
        raise NoSource(cause, "split that over several statements or functions.") from None

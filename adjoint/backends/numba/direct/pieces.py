"""Makes statements into a function of the values that they use. Those that differ only in names get one key."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from llvmlite import ir
from numba import types

from adjoint.backends.numba.direct.operations import Value, sees_literals
from adjoint.backends.numba.direct.syntax import Variables, length, names_in
from adjoint.backends.numba.intrinsics.memory import Tagged

SHORTEST_SPLIT, LONGEST_LOOP = 60, 200
"""A block with more lines than the first has its loops outlined, up to the second. A call is little beside it."""
MOST_STRAIGHT, SHORTEST_RUN, LONGEST_RUN = 800, 8, 128
"""A block with more lines than the first outside its loops has those outlined too, so many at a time."""


class Piece(NamedTuple):
    params: dict[str, types.Type]
    stmts: list[ast.stmt]
    results: list[str]
    key: Hashable


@dataclass
class Outliner:
    variables: Variables
    values: Mapping[str, Value]
    namespace: Mapping[str, object]
    formulas: dict[str, ast.Assign] = field(default_factory=dict)
    """The integers that are polynomials in others, none of which changes."""

    def split(self, stmts: Sequence[ast.stmt]) -> Iterator[ast.stmt | Piece]:
        """Each item must be translated before the next is asked for."""
        if sum(map(length, stmts)) <= SHORTEST_SPLIT:
            yield from stmts
            return
        is_huge = sum(length(stmt) for stmt in stmts if not _has_loop(stmt)) > MOST_STRAIGHT
        run: list[ast.stmt] = []
        for stmt in stmts:
            is_straight = is_huge and not _has_loop(stmt) and self.may_move(stmt, LONGEST_RUN)
            if run and (not is_straight or length(stmt) + sum(map(length, run)) > LONGEST_RUN):
                yield from self.straight(run)
                run = []
            if is_straight:
                run.append(stmt)
            elif isinstance(stmt, ast.For) and self.may_move(stmt, LONGEST_LOOP):
                yield self.piece([stmt], takes_all=is_huge) or stmt
            else:
                yield stmt
        yield from self.straight(run)

    def straight(self, run: list[ast.stmt]) -> Sequence[ast.stmt | Piece]:
        piece = self.piece(run, takes_all=True) if sum(map(length, run)) >= SHORTEST_RUN else None
        return [piece] if piece else run

    def may_move(self, stmt: ast.stmt, longest: int) -> bool:
        """What makes memory is given a tag, and that memory belongs to the function that makes it."""
        if length(stmt) > longest or any(sees_literals(self.namespace.get(x.id)) for x in names_in([stmt])):
            return False
        return isinstance(stmt, ast.For) or not any(isinstance(x, ast.Break) for x in ast.walk(stmt))

    def piece(self, stmts: list[ast.stmt], takes_all: bool) -> Piece | None:
        """A stack or a local array leaves the registers once it is passed, so as a rule none is."""
        names = names_in(stmts)
        mentions = Counter(name.id for name in names)
        targets = dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))
        results = [name for name in targets if self.variables.mentions[name] > mentions[name]]
        params: dict[str, types.Type] = {}
        repeated: dict[str, ast.stmt] = {}

        def supply(name: str) -> None:
            if name in self.formulas and name not in repeated:  # LLVM must see how offsets are related
                for inner in names_in([self.formulas[name].value]):
                    supply(inner.id)
                repeated[name] = self.formulas[name]
            elif name in self.values and name not in repeated:
                params[name] = types.unliteral(self.values[name].type)

        for name in mentions:
            supply(name)
        is_plain = all(isinstance(typ, (types.Number, types.Boolean, Tagged)) for typ in params.values())
        if not takes_all and (not is_plain or any(map(self.is_local, params))):
            return None
        if is_plain and all(name in params and not isinstance(params[name], Tagged) for name in results):
            params = _renumbered(params)
        returned = ast.Return(ast.Tuple([ast.Name(name, ast.Load()) for name in results], ast.Load()))
        stmts = [*repeated.values(), *stmts, returned]
        numbers = {name: k for k, name in enumerate({**params, **repeated, **targets})}
        return Piece(params, stmts, results, (*params.values(), _form(stmts, numbers)))

    def is_local(self, name: str) -> bool:
        return isinstance(self.values[name].code, ir.AllocaInstr) and name not in self.variables.changing


def _has_loop(stmt: ast.stmt) -> bool:
    if isinstance(stmt, ast.If):
        return any(map(_has_loop, stmt.body + stmt.orelse))
    return isinstance(stmt, (ast.For, ast.While))


def _renumbered(params: dict[str, types.Type]) -> dict[str, types.Type]:
    """All that matters about tags is which are equal."""
    tags: dict[int, int] = {}
    return {
        name: Tagged(typ.dtype, tags.setdefault(typ.tag, len(tags) + 1)) if isinstance(typ, Tagged) else typ
        for name, typ in params.items()
    }


def _form(node: object, numbers: Mapping[str, int]) -> Hashable:
    if isinstance(node, ast.Name):
        return numbers.get(node.id, node.id)
    if isinstance(node, ast.AST):
        return type(node), *(_form(part, numbers) for _, part in ast.iter_fields(node))
    return tuple([_form(item, numbers) for item in node]) if isinstance(node, list) else repr(node)

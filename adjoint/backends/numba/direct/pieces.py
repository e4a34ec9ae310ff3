"""Makes a loop into a function of the values that it uses. Loops that differ only in their names get one key."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from llvmlite import ir
from numba import types

from adjoint.backends.numba.direct.operations import Value, sees_literals
from adjoint.backends.numba.direct.syntax import Variables, length, names_in
from adjoint.backends.numba.intrinsics.memory import Tagged

LONGEST_PIECE = 200


class Piece(NamedTuple):
    params: dict[str, types.Type]
    stmts: list[ast.stmt]
    results: list[str]
    key: Hashable


def piece_of(
    loop: ast.For,
    variables: Variables,
    values: Mapping[str, Value],
    formulas: Mapping[str, ast.Assign],
    namespace: Mapping[str, object],
) -> Piece | None:
    """None for a loop that makes memory or uses a stack, whose records must stay in its caller's registers."""
    if length(loop) > LONGEST_PIECE:
        return None
    names = names_in([loop])
    mentions = Counter(name.id for name in names)
    if any(sees_literals(namespace.get(name)) for name in mentions):
        return None
    targets = dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))
    results = [name for name in targets if variables.mentions[name] > mentions[name]]
    params: dict[str, types.Type] = {}
    repeated: dict[str, ast.stmt] = {}

    def supply(name: str) -> None:
        if name in formulas and name not in repeated:  # LLVM must see how offsets are related
            for inner in names_in([formulas[name].value]):
                supply(inner.id)
            repeated[name] = formulas[name]
        elif name in values and name not in repeated:
            params[name] = types.unliteral(values[name].type)

    for name in mentions:
        supply(name)
    tags: dict[int, int] = {}
    for name, typ in params.items():
        is_local = isinstance(values[name].code, ir.AllocaInstr) and name not in variables.changing
        if isinstance(typ, Tagged) and name not in results and not is_local:
            params[name] = Tagged(typ.dtype, tags.setdefault(typ.tag, len(tags) + 1))
        elif not isinstance(typ, (types.Number, types.Boolean)):
            return None
    if not params.keys() >= {*results}:
        return None
    returned = ast.Return(ast.Tuple([ast.Name(name, ast.Load()) for name in results], ast.Load()))
    stmts = [*repeated.values(), loop, returned]
    numbers = {name: k for k, name in enumerate({**params, **repeated, **targets})}
    return Piece(params, stmts, results, (*params.values(), _form(stmts, numbers)))


def _form(node: object, numbers: Mapping[str, int]) -> Hashable:
    if isinstance(node, ast.Name):
        return numbers.get(node.id, node.id)
    if isinstance(node, ast.AST):
        return type(node), *(_form(part, numbers) for _, part in ast.iter_fields(node))
    return tuple([_form(item, numbers) for item in node]) if isinstance(node, list) else repr(node)

"""Lists of numbers, for the interpreter: which may hold Python's floats, and a quick way to fill one."""

from __future__ import annotations

import operator
from collections import defaultdict

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.activity import joins, reachable
from adjoint.analysis.aliasing import has_memory
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Function,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    bound_inside,
    is_tape,
    operands_of,
    variables,
    walk,
)
from adjoint.ir.types import Seq

BY_ITEM = (operator.getitem, ops.set_item, ops.add_item, ops.append, ops.pop, len)


def _is_list(atom: Atom) -> bool:
    return isinstance(atom.type, Seq) and not is_tape(atom)


def _holds_only(atom: Atom, *types: type) -> bool:
    item = getattr(atom.type, "item", None)
    return item is None or (item.array is False and item.scalars.issubset(types))


def private_lists(functions: list[Function]) -> set[Var]:
    """The lists of float64 that are made here and used only an item at a time, so no one sees what they hold."""
    links: dict[Var, list[Var]] = defaultdict(list)
    found: set[Var] = set()
    seen = [var for function in functions for var in (*function.params, *variables(function.body.outs))]
    for stmt in (stmt for function in functions for stmt in walk(function.body)):
        pairs = list(joins(stmt))
        if isinstance(stmt, Loop):
            seen += variables([stmt.over] if stmt.over else [])
        elif isinstance(stmt, Op) and stmt.fn in BY_ITEM and _is_list(stmt.args[0]):
            pairs = [(stmt.args[0], result) for result in stmt.results if _is_list(result)]
            is_slicing = stmt.fn in ops.SUBSCRIPTS and not inference.is_integer(stmt.args[1])
            # A derivative's plain 0.0 stands for a float64. One of the user's must stay as it is.
            is_mixed = not (stmt.generated or _holds_only(stmt.args[0], np.float64))
            seen += variables(stmt.args if is_slicing or is_mixed else stmt.args[1:])
        elif isinstance(stmt, Op):
            is_new = stmt.fn is list or (stmt.fn is ops.bind and isinstance(stmt.args[0], Pack))
            seen += [*variables(operands_of(stmt)), *([] if is_new else stmt.results)]
        found.update(filter(_is_list, stmt.results))
        for source, target in pairs:
            if isinstance(source, Var) and (_is_list(source) or _is_list(target)):
                found.update((source, target))
                links[source].append(target)
                links[target].append(source)
    seen += (var for var in found if not (_is_list(var) and _holds_only(var, np.float64, float)))
    return found - reachable(seen, links)


def repeat_items(block: Block) -> None:
    """A loop that only appends one number to an empty list is `[x] * n`."""
    empty: set[Atom] = set()
    stmts: list[Stmt] = []
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            repeat_items(inner)
        if isinstance(stmt, Op) and stmt.fn is ops.bind and _is_empty(stmt.args[0]):
            empty.update(stmt.results)
        elif isinstance(stmt, Loop) and len(stmt.inits) == 1:
            if stmt.inits[0] in empty or _is_empty(stmt.inits[0]):
                stmt = _repetition(stmt) or stmt
        stmts.append(stmt)
    block.stmts = stmts


def _is_empty(atom: Atom) -> bool:
    return isinstance(atom, Pack) and atom.cls is list and not atom.items


def _repetition(loop: Loop) -> Op | None:
    over, push = loop.over, loop.body.stmts[0] if len(loop.body.stmts) == 1 else None
    if not (isinstance(over, Pack) and over.cls is range and len(over.items) == 1 and loop.stop is None):
        return None
    if not (isinstance(push, Op) and push.fn is ops.append and push.results == loop.body.outs):
        return None
    item, (count,) = push.args[1], over.items
    if (
        push.args[0] is not loop.params[0]
        or isinstance(item, Pack)
        or has_memory(item)
        or item in bound_inside(loop)
    ):
        return None
    if getattr(count.type, "scalars", None) != {int} or is_tape(push.args[0]):
        return None
    return Op(loop.results, operator.mul, [Pack(list, (item,)), count], where=loop.where, generated=True)

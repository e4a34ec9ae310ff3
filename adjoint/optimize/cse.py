"""Computes each pure expression once, and drops the carried values that never change."""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from adjoint.analysis.activity import joins, reachable
from adjoint.analysis.aliasing import Aliasing, has_memory
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    map_exits,
    map_operands,
    operands_of,
    variables,
    walk,
)
from adjoint.ir.types import Seq
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.runtime import arrays, language

NEVER_MERGED = (ops.begin, ops.keep, ops.bind, arrays.own)
"""The compiler writes these only to have a variable, or memory, of its own."""


def key_of(atom: Atom) -> Any:
    """Equal for operands that are written alike."""
    if isinstance(atom, Const):
        return (
            (type(atom.value), repr(atom.value))
            if isinstance(atom.value, (int, float, complex, str))
            else id(atom.value)
        )
    return (atom.cls, *map(key_of, atom.items)) if isinstance(atom, Pack) else atom


def needing_own_memory(function: Function) -> set[Var]:
    """An array that is written to, or returned, keeps memory of its own. So do views of one."""
    aliasing = Aliasing(function, set(), set())
    leaving = variables(function.body.outs) + [
        var for op in walk(function.body) if isinstance(op, Op) for var in _listed(op)
    ]
    return aliasing.clobbered | reachable(filter(has_memory, leaving), aliasing.lenders)


def merge_common(function: Function) -> None:
    distinct = needing_own_memory(function)
    replacements: dict[Var, Atom] = {}
    known: dict[Any, Op] = {}
    computed_with = functools.cache(lambda: _computed_with(function.body))

    def change(var: Var) -> Atom:
        return replacements.get(var, var)

    def visit(block: Block, owner: Stmt | None) -> None:
        added, kept = [], []
        for stmt in block.stmts:
            map_operands(stmt, change)
            if not isinstance(stmt, Op):
                _forward_unchanged(stmt, replacements, computed_with)
                for inner in blocks_of(stmt):
                    visit(inner, stmt)
                if isinstance(stmt, If):
                    _forward_unchanged(stmt, replacements, computed_with)
            elif (key := _signature(stmt)) is not None and distinct.isdisjoint(stmt.results):
                if (earlier := known.get(key) or _commuted(stmt, key, known)) is not None:
                    earlier.generated &= stmt.generated
                    earlier.exact |= stmt.exact
                    replacements.update(zip(stmt.results, earlier.results))
                    continue
                known[key] = stmt
                added.append(key)
            kept.append(stmt)
        block.stmts = kept
        map_exits(owner, block, change)
        for key in added:
            del known[key]

    visit(function.body, None)


def _listed(op: Op) -> list[Var]:
    """What the user puts in a list, which may be returned, or in an object from outside."""
    if op.fn in (setattr, operator.setitem, list.append):
        return variables(op.args)
    return (
        variables(op.args)
        if op.results
        and isinstance(op.results[0].type, Seq)
        and op.effect is Effect.WRITE
        and not op.generated
        else []
    )


def _signature(op: Op) -> Any:
    if op.effect not in (Effect.PURE, Effect.VIEW) or op.fn in NEVER_MERGED:
        return None
    return id(op.fn), *map(key_of, op.args), *((name, key_of(arg)) for name, arg in op.kwargs.items())


def _commuted(op: Op, key: tuple[Hashable, ...], known: dict[Hashable, Op]) -> Op | None:
    """The same with its operands swapped. One of the two must be ours, since the user's may be of lists."""
    earlier = known.get((key[0], key[2], key[1])) if len(key) == 3 and has(op.fn, Trait.COMMUTATIVE) else None
    return earlier if earlier is not None and (op.generated or earlier.generated) else None


def _forward_unchanged(
    stmt: Stmt, replacements: dict[Var, Atom], computed_with: Callable[[], set[Var]]
) -> None:
    if isinstance(stmt, Loop):
        for param, init, out, result in zip(stmt.params, stmt.inits, stmt.body.outs, stmt.results):
            if out is param and not has_memory(param):
                replacements[param] = replacements[result] = init
    elif isinstance(stmt, If):
        for result, a, b in zip(stmt.results, stmt.then.outs, stmt.orelse.outs):
            if key_of(a) == key_of(b) and not has_memory(result):
                replacements[result] = replacements.get(a, a) if isinstance(a, Var) else a
            elif (key_of(a), key_of(b)) == (key_of(Const(True)), key_of(Const(False))) and _is_bool(
                stmt.cond
            ):
                # NumPy's bool tests like Python's, but adds differently.
                if getattr(stmt.cond.type, "scalars", None) == {bool} or result not in computed_with():
                    replacements[result] = stmt.cond


def _computed_with(body: Block) -> set[Var]:
    """The variables that are used for more than their truth."""
    found = variables(body.outs)
    sources: dict[Var, list[Var]] = defaultdict(list)
    for stmt in walk(body):
        if isinstance(stmt, Op) and stmt.fn not in (operator.not_, language.check_bound):
            found += variables(operands_of(stmt))
        for source, target in joins(stmt):
            sources[target] += variables([source])
    return reachable(found, sources)


def _is_bool(atom: Atom) -> bool:
    return getattr(atom.type, "category", None) == "b" and not has_memory(atom)

"""A value is active if it depends on a differentiated input and can reach a differentiated result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from adjoint.errors import NotStatic
from adjoint.ir import ops
from adjoint.ir.calls import is_call
from adjoint.ir.dynamic_calls import DynamicCall
from adjoint.ir.nodes import Atom, Block, Effect, If, Loop, Op, Stmt, Var, operands_of, variables, walk
from adjoint.ir.types import Seq, is_inexact
from adjoint.ops.registry import Constant, rule_for

T = TypeVar("T")


def joins(stmt: Stmt) -> Iterator[tuple[Atom, Var]]:
    """Each value that a branch or a loop passes on, and the variable that receives it."""
    if isinstance(stmt, If):
        for block in (stmt.then, stmt.orelse):
            yield from zip(block.outs, stmt.results)
    elif isinstance(stmt, Loop):
        yield from zip(stmt.inits, stmt.params)
        yield from zip(stmt.body.outs, stmt.params)
        yield from zip(stmt.params, stmt.results)


def flows(stmt: Stmt) -> Iterator[tuple[Var, Var]]:
    """Each variable that a result may vary with, and that result."""
    if not isinstance(stmt, Op):
        yield from ((source, target) for source, target in joins(stmt) if isinstance(source, Var))
    elif stmt.fn is ops.begin:
        yield from ((a, result) for a, result in zip(stmt.args, stmt.results) if isinstance(a, Var))
    elif stmt.fn is ops.detach:
        return
    elif is_call(stmt) and stmt.fn.sources is not None and stmt.effect is not Effect.OPAQUE:
        for result, positions in zip(stmt.results, stmt.fn.sources):
            yield from ((source, result) for source in variables(stmt.args[k] for k in sorted(positions)))
    elif type(stmt.fn) is DynamicCall or (
        stmt.effect is not Effect.OPAQUE and not isinstance(rule_for(stmt.fn), Constant)
    ):
        for source in variables(operands_of(stmt)):
            yield from ((source, result) for result in stmt.results)


def reachable(start: Iterable[T], edges: dict[T, list[T]]) -> set[T]:
    found = set(start)
    work = list(found)
    while work:
        for var in edges.get(work.pop(), ()):
            if var not in found:
                found.add(var)
                work.append(var)
    return found


def active_variables(block: Block, inputs: list[Var], outputs: list[Var]) -> set[Var]:
    forward: dict[Var, list[Var]] = defaultdict(list)
    backward: dict[Var, list[Var]] = defaultdict(list)
    nested = []
    for stmt in walk(block):
        for source, target in flows(stmt):
            if is_inexact(source.type) and is_inexact(target.type):
                forward[source].append(target)
                backward[target].append(source)
            elif isinstance(source.type, Seq) and isinstance(stmt, Op) and stmt.fn is ops.append:
                nested += [source] if source is stmt.args[1] else []
    maybe_active = reachable(inputs, forward)
    if maybe_active.intersection(nested):
        raise NotStatic("a list is saved inside a loop")
    return maybe_active & reachable(outputs, backward)

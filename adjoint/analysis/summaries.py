"""What a caller may assume of a callee without looking inside it."""

from __future__ import annotations

import operator
from collections import defaultdict

from adjoint.analysis.activity import flows, joins, reachable
from adjoint.analysis.aliasing import Aliasing, has_memory, stored_in_list
from adjoint.ir import ops
from adjoint.ir.calls import returned_by
from adjoint.ir.nodes import Effect, Function, Op, Var, free_variables, variables, walk
from adjoint.ir.types import Number, is_inexact
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait


def writes_to_inputs(function: Function) -> bool:
    """Whether it overwrites what it has not made. `check-writes` finds the writes through a view."""
    return not Aliasing(function, set(), set()).written.isdisjoint(free_variables(function.body))


def returns_own_memory(function: Function) -> bool:
    """Whether each result is writable, and shares its memory with no operand, no other result and no list."""
    results = [x for x in returned_by(function) if has_memory(x)]
    if not results:
        return True
    origins: dict[Var, list[Var]] = defaultdict(list)
    foreign = set(free_variables(function.body))
    for stmt in walk(function.body):
        for source, target in joins(stmt):
            origins[target] += [var for var in variables([source]) if has_memory(var)]
        if not isinstance(stmt, Op):
            continue
        foreign.update(stored_in_list(stmt))
        if stmt.effect is Effect.WRITE or (stmt.effect is Effect.VIEW and _is_part(stmt)):
            origins[stmt.results[0]] += variables(stmt.args[:1])
            foreign.update(stmt.results[1:])
        elif stmt.effect is not Effect.PURE:
            foreign.update(stmt.results)
    for result in results:
        if not isinstance(result, Var) or not foreign.isdisjoint(found := reachable([result], origins)):
            return False
        foreign |= found
    return True


def _is_part(op: Op) -> bool:
    """Whether a view is as writable as its base, and has no element twice."""
    is_plain = op.fn in (operator.getitem, ops.bind) or has(op.fn, Trait.REARRANGES)
    return is_plain and isinstance(op.args[0], Var) and isinstance(op.args[0].type, Number)


def find_sources(functions: list[Function]) -> None:
    """Fills in `sources`, for functions that may call one another."""
    for function in functions:
        function.sources = [frozenset() for _ in returned_by(function)]
    is_settled = False
    while not is_settled:
        is_settled = True
        for function in functions:
            backward: dict[Var, list[Var]] = defaultdict(list)
            for source, target in (pair for stmt in walk(function.body) for pair in flows(stmt)):
                if is_inexact(source.type) and is_inexact(target.type):
                    backward[target].append(source)
            reached = (reachable(variables([x]), backward) for x in returned_by(function))
            sources = [frozenset(k for k, p in enumerate(function.params) if p in found) for found in reached]
            is_settled &= sources == function.sources
            function.sources = sources

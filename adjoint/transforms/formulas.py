"""Inlines a rule's formula, or calls it where that cannot be done."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from adjoint.analysis.activity import flows, reachable
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Atom, Block, Effect, Op, Var, pack, variables, walk
from adjoint.ir.types import Number, Type
from adjoint.runtime import products
from adjoint.specialize.formulas import Inliner


def apply_formula(
    inliner: Inliner,
    function: object,
    args: list[Atom],
    kwargs: dict[str, Atom],
    like: Type | Sequence[Type],
    is_linear: bool = True,
) -> Atom:
    """`like` types the results if it stays a call. `is_linear` says that the first argument is a derivative."""
    builder, found = inliner.builder, list[Atom]()

    def inline() -> None:
        start = len(builder.stmts)
        found.append(inliner.inline(function, args, kwargs))
        new = Block(builder.stmts[start:])
        _protect_products(new, args[:1] if is_linear else [])
        _check_own_writes(builder, new)
        if not all(isinstance(stmt, Op) for stmt in new.stmts) and any(
            isinstance(var.type, Number) and var.type.shape is None for var in variables(args)
        ):
            builder.give_up("a formula depends on an unknown rank")

    if inliner.attempt(inline):
        return found[0]
    if isinstance(like, Sequence):
        return pack(*builder.emit_several(function, args, kwargs, like, Effect.VIEW))
    return builder.emit_several(function, args, kwargs, [like], Effect.VIEW)[0]


def _protect_products(formula: Block, derivatives: list[Atom]) -> None:
    """A zero-safe product that involves no derivative was chosen by the formula, so it must stay as it is."""
    edges: dict[Var, list[Var]] = defaultdict(list)
    for stmt in walk(formula):
        for source, target in flows(stmt):
            edges[source].append(target)
    linear = reachable(variables(derivatives), edges)
    for op in walk(formula):
        if isinstance(op, Op) and op.fn in (products.times, products.over):
            op.exact = linear.isdisjoint(op.results)


def _check_own_writes(builder: Builder, formula: Block) -> None:
    """A formula's writes are treated as pure, which is sound only if no view of the array is used."""
    for op in walk(formula):
        if isinstance(op, Op) and op.effect is Effect.WRITE:
            source = builder.defs.get(op.args[0])
            if source is not None and source.effect is Effect.VIEW:
                builder.give_up("a formula writes through a view")

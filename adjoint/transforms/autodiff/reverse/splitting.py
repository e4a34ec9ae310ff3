"""Cuts a differentiated function in two at its boundary."""

from __future__ import annotations

from dataclasses import replace

from adjoint.ir import ops
from adjoint.ir.calls import returned_by, returning
from adjoint.ir.nodes import (
    Block,
    Effect,
    Function,
    Op,
    Pack,
    Var,
    free_variables,
    is_tape,
    pack,
    pack_items,
    substitute,
)
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.transforms.autodiff.callees import Derived


def split(function: Function, boundary: Op, seeds: list[Var]) -> tuple[Function, Function, list[Var]]:
    """The primal, the pullback, and the values that one saves for the other."""
    stmts, outs = function.body.stmts, function.body.outs[0]
    assert isinstance(outs, Pack)
    position, (value, derivatives) = stmts.index(boundary), outs.items
    back = Block(stmts[position + 1 :], [derivatives])
    remove_dead_code(back)
    saved = [var for var in free_variables(back) if var not in seeds]
    bundle = Var(name="saved")
    if saved:
        back.stmts.insert(0, Op(list(saved), ops.project, [bundle], {}, Effect.OPAQUE, None, True))
    params = [param for param in function.params if param not in seeds]
    primal = Function(f"{function.name}_primal", params, Block(stmts[:position], [pack(value, pack(*saved))]))
    pullback = Function(f"{function.name}_pullback", [bundle, *seeds], back, commented=True, is_pullback=True)
    return primal, pullback, saved


def split_callee(derived: Derived) -> None:
    """Its pullback pops from copies of the tapes, since it may be run more than once."""
    primal, pullback, saved = split(derived.function, derived.boundary, derived.seeds)
    values, bundle = returned_by(primal)
    derived.function.name, derived.function.params = primal.name, primal.params
    derived.function.body = Block(primal.body.stmts, [pack(*pack_items(values), bundle)])
    back = derived.pullback
    back.params, back.commented, back.is_pullback = pullback.params, True, True
    back.body = Block(pullback.body.stmts, returning(returned_by(pullback)))
    copies = {tape: replace(tape) for tape in saved if is_tape(tape)}
    substitute(back.body, {**copies})
    back.body.stmts[1:1] = [Op([copy], list, [tape], generated=True) for tape, copy in copies.items()]

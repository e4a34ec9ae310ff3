"""Cuts a differentiated function in two at its boundary."""

from __future__ import annotations

from adjoint.ir import ops
from adjoint.ir.nodes import Block, Effect, Function, Op, Pack, Var, free_variables, pack
from adjoint.optimize.dead_code import remove_dead_code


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

"""Peels the first iteration off a loop, where that gives its variables one rank and one precision.

In `total = 0` and then `total += row`, the total is a number in the first iteration and an array afterwards.
NumPy does not mind, but a kernel needs to know every rank. Likewise if the rows are float32.

The plan asks for it too, where a variable that is read starts as a placeholder of quite another sort.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from adjoint.ir import ops
from adjoint.ir.guards import Apply, present_value
from adjoint.ir.nodes import Atom, Const, Loop, Stmt, blocks_of, uses
from adjoint.ir.types import BOOL, Number, has_two_precisions, may_be_rounded
from adjoint.specialize.core.known_values import given_integer
from adjoint.specialize.core.plans import Form, site_of
from adjoint.specialize.core.regions import emit_branch
from adjoint.specialize.core.state import Specialiser


def has_unknown_rank(atom: Atom) -> bool:
    return isinstance(atom.type, Number) and atom.type.shape is None


def changes_rank(loop: Stmt) -> bool:
    """Whether this is a loop that reads a variable whose rank is known only before it."""
    if not isinstance(loop, Loop):
        return False
    lost = {
        p for p, init in zip(loop.params, loop.inits) if has_unknown_rank(p) and not has_unknown_rank(init)
    }
    return bool(lost) and not lost.isdisjoint(uses(loop.body))


def has_unknown_precision(atom: Atom) -> bool:
    return may_be_rounded(atom.type) or has_two_precisions(atom.type)


def settles_precision(loop: Stmt) -> bool:
    """Whether this is a loop whose first iteration changes the precision of a variable for good."""
    return isinstance(loop, Loop) and any(
        has_unknown_precision(param) and not has_unknown_precision(init) and not may_be_rounded(out.type)
        for param, init, out in zip(loop.params, loop.inits, loop.body.outs)
    )


def is_checkpointed(loop: Stmt) -> bool:
    return any(
        getattr(s, "fn", None) is ops.checkpoint_iteration for body in blocks_of(loop) for s in body.stmts
    )


def has_iteration(s: Specialiser, k: int, count: Atom) -> Atom:
    """`k < count`. The guard checks that if it can, so that ranks and keys are known after the loop too."""
    if isinstance(count, Const):
        return Const(k < count.value)
    if (integer := given_integer(s, count)) is None:
        return s.emit(operator.lt, [Const(k), count], BOOL, generated=True)
    s.compiled_in[Apply(operator.lt, k, integer)] = holds = k < present_value(integer)
    return Const(holds)


def loop_or_peel(
    s: Specialiser,
    whole: Callable[[], None],
    runs: Callable[[], Atom],
    first: Callable[[], Atom],
    rest: Callable[[], None],
) -> None:
    """`whole` writes the loop. It is the same as `if runs() and not first(): rest()`."""

    def later_iterations() -> None:
        rest()
        if any(map(changes_rank, s.stmts[-1:])):
            s.give_up("a rank changes after the first iteration")

    def peeled(later: Callable[[], None] = later_iterations) -> None:
        emit_branch(s, runs(), lambda: emit_branch(s, first(), lambda: None, later), lambda: None)

    if s.plan.wishes and s.plan.has(Form.PEELED, site_of(s.where)):
        return peeled(rest)
    restore, count = s.restorer(), len(s.stmts)
    whole()
    loops = [loop for loop in s.stmts[count:][-1:] if s.peels and not is_checkpointed(loop)]
    if any(changes_rank(loop) or settles_precision(loop) for loop in loops):
        restore()
        if not s.attempt(peeled):
            whole()

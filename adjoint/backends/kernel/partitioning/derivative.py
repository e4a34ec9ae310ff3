"""Cuts the kernels out of all the functions of one derivative."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from adjoint.backends.kernel.library.list_groups import group_lists
from adjoint.backends.kernel.lowering.precision import uses_derivatives
from adjoint.backends.kernel.partitioning.outlining import FUSED, Outliner
from adjoint.errors import Position
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    Op,
    Pack,
    Remark,
    Stmt,
    Var,
    pack,
    substitute,
    variables,
)
from adjoint.ir.types import Number, Other
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.transforms.ties.counting import count_ties


class Partition:
    """Making one changes the functions, so that they call the kernels."""

    def __init__(
        self,
        functions: list[Function],
        writable: set[Var],
        parallel: bool | None,
        result: Atom | None = None,
        escapes: Sequence[Atom] = (),
    ) -> None:
        """`result` is the value of a function whose gradient is wanted, if that is known to be a real number.

        `escapes` are the results that go to general code.
        """
        pullback = _take_over_pullback(functions[0], functions[1], result) if result is not None else []
        self.is_merged = result is not None
        count_ties(functions[0].body)
        groups = group_lists(functions)
        outliners = [Outliner(function, groups, writable, parallel) for function in functions]
        outliners[0].facts.escaping = outliners[0].aliasing.sharing(set(variables(escapes)))
        is_nested = any(map(uses_derivatives, functions))
        for outliner in outliners:
            outliner.facts.uses_derivatives = is_nested
            outliner.visit(outliner.function.body, None, False)
        _silence(functions[0], pullback)
        self.cuts = [cut for outliner in outliners for cut in reversed(outliner.cuts)]
        # A loop of the user's has one in the primal and one in the pullback. The first reason speaks for both.
        found = [remark for outliner in outliners for remark in reversed(outliner.remarks)]
        first: dict[Position | None, Remark] = {}
        for remark in sorted(found, key=lambda remark: (remark.topic != "python", remark.text == FUSED)):
            first.setdefault(remark.where, remark)
        self.remarks = sorted(first.values(), key=lambda remark: remark.where.line if remark.where else 0)
        hot = {loop.where for outliner in outliners for loop in outliner.slow}
        self.slow = [remark for remark in self.remarks if remark.where in hot]

    @property
    def fallbacks(self) -> list[Function]:
        return [cut.fallback for cut in self.cuts]

    @property
    def notes(self) -> list[str]:
        return [
            f"The loop at line {remark.where.line if remark.where else '?'} stays in Python: {remark.text}."
            for remark in self.remarks
            if remark.topic == "python"
        ]


def real_result(primal: Function, has_aux: bool) -> Atom | None:
    """The value that is differentiated, if it is sure to be one real number."""
    result = primal.body.outs[0].items[0]  # type: ignore[union-attr]
    if has_aux:
        result = result.items[0] if isinstance(result, Pack) and len(result.items) == 2 else None
    typ = getattr(result, "type", None)
    return result if isinstance(typ, Number) and typ.shape == () and typ.category == "f" else None


def _take_over_pullback(primal: Function, pullback: Function, result: Atom) -> list[Stmt]:
    """A gradient's seed is 1, so the primal can go straight on. Kernels then span both, and save little."""
    assert isinstance(result.type, Number)
    value, saved = primal.body.outs[0].items  # type: ignore[union-attr]
    (bundle, seed), back = pullback.params, pullback.body
    known: dict[Var, Atom] = {seed: Const(result.type.common_dtype.type(1))}
    for stmt in back.stmts:
        if isinstance(stmt, Op) and stmt.fn is ops.project and stmt.args == [bundle]:
            known.update(zip(stmt.results, saved.items))
            back.stmts = [other for other in back.stmts if other is not stmt]
    substitute(back, {var: atom for var, atom in known.items() if atom is not var})
    primal.body, primal.commented = (
        Block(primal.body.stmts + back.stmts, [pack(value, pack(*back.outs))]),
        True,
    )
    first = Op([gradient := Var()], operator.getitem, [bundle, Const(0)], effect=Effect.VIEW, generated=True)
    pullback.body, pullback.commented = Block([first], [gradient]), False
    remove_dead_code(primal.body)
    return back.stmts


def _silence(primal: Function, pullback: list[Stmt]) -> None:
    """What NumPy still does of a pullback must add no warnings."""
    stmts, moved = primal.body.stmts, set(pullback)
    starts = [k for k, s in enumerate(stmts) if s in moved and getattr(s, "effect", None) is not Effect.VIEW]
    if starts:
        manager = Var(Other(np.errstate))
        stmts[starts[0] : starts[0]] = [
            Op([manager], np.errstate, [], {"all": Const("ignore")}, Effect.OPAQUE, None, True),
            Op([], ops.enter, [manager], {}, Effect.OPAQUE, None, True),
        ]
        stmts.append(Op([], ops.leave, [], {}, Effect.OPAQUE, None, True))

"""What the compiler asks of the Numba back end."""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from adjoint.backends.kernel.loop_ir.nodes import Unsupported
from adjoint.backends.kernel.lowering.boundary import Fixed, Source
from adjoint.backends.kernel.lowering.list_stacks import group_lists
from adjoint.backends.kernel.partitioning.outlining import FUSED, Cut, Outliner
from adjoint.backends.numba.intrinsics import checks, memory, routines, stacks, vectors
from adjoint.backends.numba.launching import Kernel
from adjoint.backends.python.module import Module, print_module
from adjoint.backends.python.printer import comment_text
from adjoint.backends.python.symbols import Symbols
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Block,
    Const,
    Effect,
    Function,
    Op,
    Pack,
    Remark,
    Var,
    pack,
    substitute,
    variables,
)
from adjoint.ir.types import Number, Other
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.transforms.ties.counting import count_ties

HELPERS: dict[str, Any] = {
    **{
        name: x
        for module in (checks, memory, routines, stacks, vectors)
        for name, x in vars(module).items()
        if isinstance(x, numba.core.extending._Intrinsic)
    },
    **{"np": np, "math": math, "prange": numba.prange},
}
WORDS = re.compile(r"#.*|(?<![\w.])\w+")


class NumbaBackend:
    """Cuts the kernels out of a derivative's functions."""

    def __init__(
        self,
        functions: list[Function],
        writable: set[Var],
        parallel: bool,
        result: Any = None,
        escapes: Any = (),
    ) -> None:
        """`result` is the value of a function whose gradient is wanted, if that is known to be a real number.

        `escapes` are the results that go to general code.
        """
        pullback = _take_over_pullback(functions[0], functions[1], result) if result is not None else []
        self.is_merged = result is not None
        count_ties(functions[0].body)
        families = group_lists(functions)
        outliners = [Outliner(function, families, writable, parallel) for function in functions]
        outliners[0].facts.escaping = outliners[0].aliasing.sharing(set(variables(escapes)))
        for outliner in outliners:
            outliner.visit(outliner.function.body, None, False)
        _silence(functions[0], pullback)
        self.cuts = [cut for outliner in outliners for cut in reversed(outliner.cuts)]
        # A loop of the user's has one in the primal and one in the pullback. The first reason speaks for both.
        found = [remark for outliner in outliners for remark in reversed(outliner.remarks)]
        first: dict[Any, Remark] = {}
        for remark in sorted(found, key=lambda remark: (remark.topic != "python", remark.text == FUSED)):
            first.setdefault(remark.where, remark)
        self.remarks = sorted(first.values(), key=lambda remark: remark.where.line if remark.where else 0)
        hot = {loop.where for outliner in outliners for loop in outliner.slow}
        self.slow = [remark for remark in self.remarks if remark.where in hot]

    @property
    def fallbacks(self) -> list[Function]:
        return [cut.fallback for cut in self.cuts]

    def render(self, functions: list[Function], notes: Sequence[str]) -> Module:
        own = [
            f"The loop at line {remark.where.line if remark.where else '?'} stays in Python: {remark.text}."
            for remark in self.remarks
            if remark.topic == "python"
        ]
        return print_module([*self.fallbacks, *functions], [*notes, *own], self.text)

    def text(self, symbols: Symbols) -> str:
        return "".join(_definition(cut, symbols) for cut in self.cuts)

    def attach(self, namespace: dict[str, Any]) -> None:
        for cut in self.cuts:
            kernel = namespace[cut.fallback.name]
            kernel.vary = functools.partial(variant_of, cut.source)
            for k, var in enumerate(cut.source.params):
                dims = getattr(var.type, "shape", None) or getattr(var.type, "dims", None) or ()
                kernel.constants.update((k, axis) for axis, n in enumerate(dims) if isinstance(n, int))


def _definition(cut: Cut, symbols: Symbols) -> str:
    def spell(match: re.Match[str]) -> str:
        word = match[0]
        return renamed.get(word, f"{word}_" if word in renamed.values() else word)

    listing, name = cut.listing, cut.fallback.name
    used = [word for word in dict.fromkeys(WORDS.findall(listing.text)) if word in HELPERS]
    renamed = {word: getattr(symbols.refer(HELPERS[word]), "id", word) for word in used}
    native = symbols.unique(f"{name}_native")
    body = WORDS.sub(spell, listing.text[listing.text.index("(") :])
    where = next((loop.where for loop in cut.loops if loop.where), None)
    options = [native, name, f"takes={tuple(listing.takes)!r}", f"gives={tuple(listing.gives)!r}"]
    options += [f"loop={(where.file, where.line)!r}"] if where else []
    call = "".join(f"    {option},\n" for option in options)
    note = comment_text(f"`{name}` as scalar loops, for Numba. The NumPy above runs only if this gives up.")
    return f"\n\n{note}\ndef {native}{body}\n\n{name} = {symbols.refer(Kernel).id}(\n{call})\n"  # type: ignore[attr-defined]


def variant_of(source: Source, fixed: Fixed, guesses: bool) -> tuple[Callable[..., Any], Any, Any]:
    try:
        listing = source.listing(fixed, guesses)
    except Unsupported as reason:
        raise ValueError(str(reason)) from None
    exec(compile(listing.text, f"<adjoint {source.name}>", "exec"), namespace := dict(HELPERS))
    return namespace[source.name], tuple(listing.takes), tuple(listing.gives)


def real_result(primal: Function, has_aux: bool) -> Any:
    """The value that is differentiated, if it is sure to be one real number."""
    result = primal.body.outs[0].items[0]  # type: ignore[union-attr]
    if has_aux:
        result = result.items[0] if isinstance(result, Pack) and len(result.items) == 2 else None
    typ = getattr(result, "type", None)
    return result if isinstance(typ, Number) and typ.shape == () and typ.category == "f" else None


def _take_over_pullback(primal: Function, pullback: Function, result: Any) -> list[Any]:
    """A gradient's seed is 1, so the primal can go straight on. Kernels then span both, and save little."""
    value, saved = primal.body.outs[0].items  # type: ignore[union-attr]
    (bundle, seed), back = pullback.params, pullback.body
    known: dict[Var, Any] = {seed: Const(result.type.common_dtype.type(1))}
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


def _silence(primal: Function, pullback: list[Any]) -> None:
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

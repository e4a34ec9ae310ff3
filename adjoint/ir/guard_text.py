"""Prints a guard's term as a Python expression. The caller says how to spell what it starts from."""

from __future__ import annotations

import operator
from collections.abc import Callable

from adjoint.ir.guards import Activity, Apply, Constant, Source, Term, both, either, expanded, list_of
from adjoint.ir.nodes import is_name
from adjoint.ir.polynomials import Poly

OR, AND, COMPARISON, SUM, PRODUCT, ATOM = range(6)
INFIX: dict[Callable[..., object], tuple[str, int]] = {
    either: ("or", OR),
    both: ("and", AND),
    operator.is_: ("is", COMPARISON),
    operator.eq: ("==", COMPARISON),
    operator.lt: ("<", COMPARISON),
    operator.contains: ("in", COMPARISON),
    operator.add: ("+", SUM),
    operator.sub: ("-", SUM),
    operator.mul: ("*", PRODUCT),
    operator.floordiv: ("//", PRODUCT),
}


def term_text(term: Term, spell: Callable[[Source], str], needed: int = OR) -> str:
    """It is in parentheses if it binds less tightly than is `needed`."""
    if isinstance(term, Apply):
        text, precedence = _applied(term, spell)
        return text if precedence >= needed else f"({text})"
    if isinstance(term, Poly):
        return term_text(expanded(term), spell, needed)
    if isinstance(term, Activity):
        return f"active({term_text(term.of, spell)})"
    return repr(term) if isinstance(term, int) else spell(term)


def _applied(term: Apply, spell: Callable[[Source], str]) -> tuple[str, int]:
    function, args = term.function, term.args
    if function in INFIX:
        symbol, precedence = INFIX[function]
        left, right = args[::-1] if function is operator.contains else args
        first = term_text(left, spell, precedence + (precedence == COMPARISON))  # comparisons would chain
        return f"{first} {symbol} {term_text(right, spell, precedence + 1)}", precedence
    if function is operator.not_:
        return f"not {term_text(args[0], spell, COMPARISON)}", AND
    if function is operator.getitem:
        return f"{term_text(args[0], spell, ATOM)}[{term_text(args[1], spell)}]", ATOM
    if function is getattr and isinstance(args[1], Constant) and is_name(args[1].value):
        return f"{term_text(args[0], spell, ATOM)}.{args[1].value}", ATOM
    callee = None if function is list_of else spell(Constant(function))
    items = ", ".join([term_text(arg, spell) for arg in args])
    return f"[{items}]" if callee is None else f"{callee}({items})", ATOM

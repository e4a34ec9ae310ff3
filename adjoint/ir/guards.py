"""Integers that a guard can compute: polynomials in the lengths and integers that exist before a call."""

from __future__ import annotations

import operator

from adjoint.ir.polynomials import Call, Poly, Symbol, evaluate
from adjoint.ir.types import broadcast_length


class Given(Symbol):
    """A length or an integer that the guard reads as `text`. `value` is what it is in the call at hand."""

    def __init__(self, text: str, value: int) -> None:
        super().__init__()
        self.text, self.value = text, value


def present_value(integer: Poly) -> int:
    return evaluate(integer, operator.attrgetter("value"))


def guard_text(integer: Poly) -> str:
    """A Python expression that never raises. If a divisor is zero, it is left to the function to do so."""
    terms = []
    for term, factor in integer.terms.items():
        factors = [str(factor)] * (factor != 1 or not term) + [*map(_symbol_text, term)]
        terms.append(" * ".join(factors))
    return " + ".join(terms).replace("+ -", "- ") or "0"


def _symbol_text(symbol: Given | Call) -> str:
    if isinstance(symbol, Given):
        return symbol.text
    args = [*map(guard_text, symbol.args)]
    if symbol.fn is operator.floordiv:
        return f"(({args[0]}) // {args[1] if symbol.args[1].constant else f'({args[1]} or 1)'})"
    if symbol.fn is operator.mul:
        return f"({args[0]}) * ({args[1]})"
    if symbol.fn is broadcast_length:
        return f"max({{{', '.join(args)}}} - {{1}}, default=1)"
    return f"{symbol.fn.__name__}({', '.join(args)})"

"""Whether two accesses to an array can touch the same element, in one iteration of a loop or in two.

An access has a subscript for each of its first axes: a polynomial whose symbols range between their bounds, or None
if it could be any element. Two accesses are apart if, along some axis, one is proved to lie beyond the other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from adjoint.ir.polynomials import Poly, Symbol, is_nonnegative, poly, substitute

Subscripts: TypeAlias = Sequence[Poly | None]


def may_overlap(a: Subscripts, b: Subscripts) -> bool:
    """Whether they could meet, where each symbol has the same value in both."""
    return not any(x and y and (is_nonnegative(x - y - 1) or is_nonnegative(y - x - 1)) for x, y in zip(a, b))


def may_meet_across(
    a: Subscripts, b: Subscripts, counter: Symbol, is_inner: Callable[[Symbol], bool]
) -> bool:
    """Whether they could meet in two different iterations. The inner symbols are those that the loop defines."""
    later = {counter: poly(Symbol(poly(counter) + 1, counter.high))}

    def in_later_iteration(symbol: Symbol) -> Poly:
        if symbol not in later:
            low, high = (
                bound and substitute(bound, in_later_iteration) for bound in (symbol.low, symbol.high)
            )
            varies = is_inner(symbol) or (low, high) != (symbol.low, symbol.high)
            later[symbol] = poly(Symbol(low, high) if varies else symbol)
        return later[symbol]

    return any(
        may_overlap(first, [x and substitute(x, in_later_iteration) for x in second])
        for first, second in ([(a, b)] if a == b else [(a, b), (b, a)])
    )

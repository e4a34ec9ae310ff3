"""What later stages ask of the specialiser: to inline a formula of ours, on operands that they already have."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from adjoint.analysis.typed_builder import TypedBuilder
from adjoint.ir.nodes import FALSE, Atom, Const, Pack, Var
from adjoint.specialize.core.regions import emit_loop
from adjoint.specialize.core.values import Box, Unreachable
from adjoint.specialize.data.operands import as_atom
from adjoint.specialize.evaluator import Evaluator


class Inliner:
    """A builder, and a way to inline a Python function at the place where that is writing."""

    def __init__(self, generated: bool = True, expands_parts: bool = False) -> None:
        """`expands_parts` also inlines the functions that have a rule only for the sake of the next derivative."""
        self._s = Evaluator(None)
        self._s.generated, self._s.expands_parts = generated, expands_parts
        self.builder: TypedBuilder = self._s

    def inline(self, function: object, args: Sequence[Atom], kwargs: Mapping[str, Atom]) -> Atom:
        """Raises `NotStatic` if the function cannot be followed, or is sure to raise."""
        s = self._s
        s.budget.renew()
        try:
            value = s.call(Const(function), [*map(s.wrap, args)], {k: s.wrap(x) for k, x in kwargs.items()})
        except Unreachable:
            s.give_up("a formula raises")
        return as_atom(s, value)

    def attempt(self, write: Callable[[], None]) -> bool:
        """Whether `write` has succeeded. If it gives up, what it has written is taken out again."""
        if succeeded := self._s.attempt(write):
            self._s.log.clear()
        return succeeded

    def fill(self, empty: Var, count: Atom, item: Callable[[Atom], Atom]) -> Atom:
        """Writes a loop that appends `item(k)` to a list, for each k below `count`."""
        s, items = self._s, Box(empty, list)

        def add(k: Atom) -> Atom:
            s.append(items, s.wrap(item(k)))
            return FALSE

        emit_loop(s, add, Pack(range, (count,)))
        return as_atom(s, items.state)

"""Compiles for the present value of a length or a count, where nothing else would do.

Such an integer is *pinned*: it becomes a constant, and the guard checks it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from adjoint.errors import NotStatic
from adjoint.ir.nodes import Const, Pack, Var
from adjoint.ir.types import Dim, Number, Size
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.core.regions import Regions
from adjoint.specialize.core.values import Value

COUNTING = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.neg, min, max, int)


class Pins(Regions):
    def __init__(self, externals: Externals | None) -> None:
        super().__init__()
        self._externals = externals
        """None where a rule's formula is inlined, since that has no guard."""
        self.pins: dict[str, int] = {}
        """The guard's expressions for the integers that have been compiled in, and their values."""

    @property
    def externals(self) -> Externals:
        return self._externals or self.give_up("a rule reads something that may change")

    def restorer(self) -> Callable[[], None]:
        """A function that puts everything back as it is now."""
        start, count, where = self.now(), len(self.stmts), self.where
        pins, rows, absorbed = dict(self.pins), set(self.rows), len(self.absorbed)

        def restore() -> None:
            self.pins, self.rows = pins, rows
            while len(self.absorbed) > absorbed:
                box = self.absorbed.pop()
                box.frozen = box.is_absorbed = False
            self.undo(start)
            del self.stmts[count:]
            self.where = where

        return restore

    def attempt(self, action: Callable[[], object]) -> bool:
        """Runs `action`, or leaves everything as it was."""
        restore = self.restorer()
        try:
            action()
        except NotStatic:
            restore()
            return False
        return True

    def pinned(self, x: Value) -> Const | None:
        """An integer as a constant, if it follows from what exists before the call."""
        if isinstance(x, Const):
            return x
        needed: dict[str, int] = {}
        if (value := self.example_of(x, needed)) is None:
            return None
        self.pins |= needed
        return Const(value)

    def is_unit(self, dim: Dim) -> bool | None:
        """Whether a length is 1, if that follows from what exists before the call."""
        needed: dict[str, int] = {}
        if (length := self.example_of_size(dim, needed)) is None:
            return None
        if isinstance(dim, Size) and not dim.minus:
            needed = {f"({expression} == 1)": value == 1 for expression, value in needed.items()}
        elif needed:
            return None
        self.pins |= needed
        return length == 1

    def example_of(self, x: Value, needed: dict[str, int]) -> int | None:
        """What an integer is in the call at hand. `needed` gains the facts from which that follows."""
        if isinstance(x, Const):
            return x.value if type(x.value) is int else None
        if not (isinstance(x, Var) and isinstance(x.type, Number) and x.type.scalars == {int}):
            return None
        if self._externals is None:
            return None
        if (value := self.example_of_size(x.type.size, needed)) is not None or x not in self.defs:
            return value
        op = self.defs[x]
        if op.fn is len and (found := self._externals.sizes.get(op.args[0])) is not None:
            needed.update([found])
            return found[1]
        is_span = op.fn is len and isinstance(op.args[0], Pack) and op.args[0].cls is range
        if not (is_span or op.fn in COUNTING) or op.kwargs:
            return None
        values = [self.example_of(arg, needed) for arg in (op.args[0].items if is_span else op.args)]  # type: ignore[union-attr]
        try:
            return None if None in values else len(range(*values)) if is_span else op.fn(*values)  # type: ignore[arg-type]
        except (ArithmeticError, ValueError):
            return None

    def example_of_size(self, dim: Dim, needed: dict[str, int]) -> int | None:
        if isinstance(dim, frozenset):
            values = {self.example_of_size(size, needed) for size in dim}
            return None if None in values else max(values - {1}, default=1)  # type: ignore[type-var]
        if not isinstance(dim, Size):
            return dim
        if self._externals is None or (found := self._externals.sizes.get(dim.symbol)) is None:
            return None
        needed.update([found])
        return max(found[1] - dim.minus, 0) if dim.minus else found[1]

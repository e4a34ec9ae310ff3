"""Prints a guard as a function. That runs at every call, so it is straight-line code with one local for each read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from adjoint.driver.meters import Meter
from adjoint.ir.guard_text import term_text
from adjoint.ir.guards import Argument, Constant, Guard, Read, Source, Term

MISSING = (LookupError, AttributeError, ValueError)
"""What a read raises if its part is missing. An empty cell raises the last."""


class GuardPrinter:
    """Its functions take `(is_active, f, values)`, and give None if the call does not fit."""

    def __init__(self, guard: Guard, count: int) -> None:
        """`count` is the number of `values`."""
        self.scope: dict[str, Any] = {"MISSING": MISSING}
        self.constants: dict[int, str] = {}
        self.locals: dict[Read, str] = {}
        self.lines = [f"[{self._items(Argument(k + 1) for k in range(count))}] = values"]
        self.reads, self.conditions = self.lines[:], dict[str, None]()
        for step in guard.steps:
            if isinstance(step, Read):
                self.lines.append(f"v{len(self.locals)} = {self._spell(step)}")
                self.reads.append(self.lines[-1])
                self.locals[step] = f"v{len(self.locals)}"
            elif (condition := term_text(step.condition(), self._spell)) not in self.conditions:
                self.conditions[condition] = None
                self.lines.append(f"if not ({condition}): return None")

    def reading(self) -> Callable[..., Any]:
        """It gives all that the guard reads, and the outcome of each check."""
        return self._function(f"[{', '.join([*self.locals.values(), *self.conditions])}]", self.reads)

    def returning_tuples(
        self, *groups: Sequence[Source] | None, meters: Iterable[Meter] = ()
    ) -> Callable[..., Any]:
        """It counts each call on the meters. One that this empties may turn the call away."""
        items = ["None, " if group is None else f"({self._items(group)}), " for group in groups]
        lines = self.lines[:]
        for meter in meters:
            name = self._spell(Constant(meter))
            lines += [f"{name}.calls += 1"] * bool(meter.estimate.counters)
            lines.append(f"{name}.left -= {term_text(meter.estimate.upfront, self._spell)}")
            lines.append(f"if {name}.left < 0 and {name}.on_empty({name}): return None")
        return self._function(f"({''.join(items)})", lines)

    def computing(self, term: Term) -> Callable[..., Any]:
        """It is printed only if it is called."""
        return lambda *call: self._function(term_text(term, self._spell), self.reads)(*call)

    def returning_list(self, sources: Sequence[Source]) -> Callable[..., Any]:
        return self._function(f"[{self._items(sources)}]")

    def _function(self, result: str, lines: list[str] | None = None) -> Callable[..., Any]:
        body = "".join(f"        {line}\n" for line in [*(lines or self.lines), f"return {result}"])
        exec(
            f"def guard(active, a0, values):\n    try:\n{body}    except MISSING:\n        return None",
            self.scope,
        )
        return self.scope.pop("guard")

    def _items(self, sources: Iterable[Source]) -> str:
        return "".join(f"{self._spell(source)}, " for source in sources)

    def _spell(self, source: Source) -> str:
        if isinstance(source, Argument):
            return f"a{source.position}"
        if isinstance(source, Read):
            return self.locals.get(source) or term_text(source.term(), self._spell)
        if source.value is None or type(source.value) is bool:
            return repr(source.value)
        name = self.constants.setdefault(id(source.value), f"c{len(self.constants)}")
        self.scope[name] = source.value
        return name

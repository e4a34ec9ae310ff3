"""What each value is called in one generated function.

A variable takes its hinted name if the last holder of that name is dead, so the versions of one of the
user's variables share its name, and most copies at the ends of branches and loops vanish.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from adjoint.backends.python.renaming import stem
from adjoint.backends.python.symbols import Symbols
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Const, Function, Op, Var, walk
from adjoint.ir.ops import Local


class Names:
    def __init__(self, function: Function, symbols: Symbols) -> None:
        self.function, self.symbols, self.large = function, symbols, function.released
        self.names: dict[Var | Local, str] = {}
        self.holders: dict[str, Var | Local] = {}
        self.last_holders: dict[str, Var | Local] = {}
        self.spent: set[str] = set()
        """The names of large values that are dead."""

    def name(self, var: Var | Local, wanted: str | None = None) -> str:
        wanted = wanted or var.name
        if wanted is None or wanted in self.holders:
            wanted = self.symbols.unique(wanted or "t", numbered=True)
        self.names[var], self.holders[wanted] = wanted, var
        self.last_holders[wanted] = var
        self.spent.discard(wanted)
        if isinstance(var, Var):
            var.name = wanted  # so that a pullback calls a saved value what its primal did
        return wanted

    def successor(self, var: Var, sources: Iterable[Atom]) -> str | None:
        """If its own name is taken, a value may follow an earlier version of itself under that one's."""
        if var.name in self.holders and not self.function.nests_calls:
            for name in (self.names.get(source) for source in sources):  # type: ignore[arg-type]
                if name and name not in self.holders and stem(name) == var.name:
                    return name
        return None

    def measure_name(self, var: Var, node: Any) -> str | None:
        """`x_shape` for an otherwise nameless `x.shape`."""
        if var.name is None and getattr(node, "attr", None) in ("shape", "size"):
            if isinstance(node.value, ast.Name):
                return self.symbols.unique(f"{node.value.id}_{node.attr}")
        return None

    def release(self, dead: Iterable[Var]) -> None:
        for var in dead:
            if self.holders.get(name := self.names.get(var, "")) is var:
                del self.holders[name]
                if var in self.large:
                    self.spent.add(name)

    def revive(self, live: Iterable[Var]) -> None:
        self.holders.update((self.names[var], var) for var in live if var in self.names)

    def name_slots(self) -> None:
        """A slot keeps one name throughout: that of the parameter which it starts as, if there is one."""
        for stmt in walk(self.function.body):
            if isinstance(stmt, Op) and stmt.fn in ops.SLOT_OPS and isinstance(slot := stmt.args[0], Const):
                if slot.value not in self.names:
                    first = stmt.args[-1]
                    if isinstance(first, Var) and first in self.function.params:
                        self.release([first])
                    self.name(slot.value)

    def local(self, atom: Atom) -> str:
        assert isinstance(atom, Const)
        return self.names[atom.value]

    def tape_name(self, atom: Atom) -> str | None:
        """A tape is one list throughout, so it keeps its name even where another had the same hint."""
        return self.names.get(atom) if getattr(atom.type, "is_tape", False) else None  # type: ignore[arg-type]

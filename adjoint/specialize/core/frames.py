"""The variables of one call that is being inlined."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from adjoint.errors import Position
from adjoint.ir import ops
from adjoint.ir.nodes import FALSE, Block, Stmt, Var, walk
from adjoint.ir.ops import Local
from adjoint.specialize.core.values import UNBOUND, Box, Value, Visit, serials


@dataclass(eq=False)
class Frame:
    """One call that is being inlined."""

    scope: dict[str, Any]
    is_ours: bool
    """Whether the function is a rule or a part of the prelude, rather than the user's."""
    visit: Visit | None = None
    """What a generator does with each item."""
    values: dict[Var, Value] = field(default_factory=dict)
    slots: dict[Local, Box] = field(default_factory=dict)
    serial: int = field(default_factory=lambda: next(serials))
    caller: Position | None = None
    closed: Box = field(default_factory=lambda: Box(FALSE, name="done"))
    """Whether a generator's consumer has stopped."""
    error: Value | None = None
    """The exception that is being handled."""

    def slot(self, local: Local) -> Box:
        if local not in self.slots:
            name = None if self.is_ours or local.is_temporary else local.name
            self.slots[local] = Box(UNBOUND, name=name, is_temporary=local.is_temporary, serial=self.serial)
        return self.slots[local]


def yields(stmt: Stmt) -> bool:
    return any(getattr(inner, "fn", None) is ops.yield_ for inner in walk(Block([stmt])))

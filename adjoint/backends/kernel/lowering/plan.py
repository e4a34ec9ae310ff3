"""What lowering knows before it starts."""

from __future__ import annotations

from dataclasses import dataclass, field

from adjoint.backends.kernel.library.list_groups import ListGroup
from adjoint.ir.nodes import Block, Op, Var
from adjoint.ir.types import may_be_rounded


class RestartLowering(Exception):
    """The plan has changed, so lowering must start over."""


@dataclass
class Facts:
    """What the analyses know of the code around a kernel."""

    groups: dict[Var, ListGroup]
    visible: set[Var]
    """The variables that may be in memory whose changes f's caller can see."""
    written: set[Var]
    """Those that the user writes to, at once or later."""
    moves: set[Var]
    escaping: set[Var] = field(default_factory=set)
    """Those whose memory general code may go on to write to, so that a copy is not as good as an alias."""
    primal: set[Var] = field(default_factory=set)
    """Those that f itself computes, whose precision must be f's."""
    powers: set[Var] = field(default_factory=set)
    """See `powers_of_integers`."""
    uses_derivatives: bool = True
    """Whether f itself may rely on how a derivative is rounded."""
    has_fallback: bool = True
    """Whether a kernel that gives up is run again as NumPy."""

    def has_shadow(self, var: Var) -> bool:
        """See `precision`."""
        return var in self.primal and may_be_rounded(var.type)


@dataclass
class Plan:
    """What earlier attempts have found out."""

    resized: set[Var] = field(default_factory=set)
    """The carried arrays whose shapes change."""
    overwritten: set[Var] = field(default_factory=set)
    """The arguments that are written to."""
    expanded: dict[Op, Block | None] = field(default_factory=dict)
    """The calls that have been inlined. Each attempt must meet the same variables in them."""

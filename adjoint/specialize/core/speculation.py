"""What one attempt at speculative code may assume, and what it has assumed so far."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from adjoint.analysis.profile import Profile
from adjoint.errors import NotStatic
from adjoint.ir.nodes import Block, Var
from adjoint.ir.types import Number
from adjoint.specialize.core.values import Box

ORDER = Number(frozenset({float}), maybe_active=True)


class NeedsConstant(NotStatic):
    """A failure that unrolling a loop may cure."""


class Exit(NamedTuple):
    """An arm that has been left out, and why."""

    block: Block
    reason: NotStatic


@dataclass
class Speculation:
    profile: Profile
    spare_steps: int = 0
    """How much may be spent on the arms that the profile has not seen run. Small ones save compiling again."""
    may_call: bool = False
    """Whether a call that cannot be followed may be dynamic."""
    exits: list[Exit] = field(default_factory=list)
    exits_on_error: bool = False
    """Whether handlers have been left out, so that any exception is a side exit."""
    route: Var | None = None
    """The first operand of every dynamic call."""
    order: Box | None = None
    """A float that each dynamic call takes and gives. Objects carry derivatives from one such call to the next,
    out of the analyses' sight, so this makes all of them active and keeps their pullbacks in order."""
    first_order: Var | None = None
    retained: set[Box] = field(default_factory=set)
    """The containers of which a dynamic call has kept a copy."""
    has_unseen_calls: bool = False
    """Whether a library runs the user's functions out of sight."""

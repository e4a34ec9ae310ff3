"""The functions that are compiled once and called, rather than inlined."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import CodeType

from adjoint.ir.guards import Term
from adjoint.ir.nodes import Const, Effect, Function, Var
from adjoint.ir.polynomials import Symbol
from adjoint.ir.types import Type
from adjoint.specialize.core.values import Box, External, Template

Pattern = Var | Const | Type
"""What a callee assumes of one operand: that it is this very one, or else its type, which makes it a parameter."""


class NewCallPlan(Exception):
    """The plan has changed, so specialising starts again."""


@dataclass
class CallPlan:
    """What earlier attempts at one program have learnt."""

    keeps_helpers: bool = False
    """Whether a function that is not recursive may be called."""
    wants_kernels: bool = False
    """Whether to turn recursion into loops for their sake."""
    recursive: set[CodeType] = field(default_factory=set)
    repeated: set[CodeType] = field(default_factory=set)
    """The helpers that are large, and are called more than once."""
    layers: set[CodeType] = field(default_factory=set)
    """Those of them that are so large that they are called inside a loop too."""
    has_layers: bool = False
    """Whether one of those is repeated, as by a list of layers, which is then better held as columns."""
    varying: set[tuple[CodeType, int, int | None]] = field(default_factory=set)
    """Which operands of a helper differ between its calls: along an axis, or with None in value."""
    has_learnt: bool = False
    """Whether the latest attempt has compiled a helper twice, which the next would avoid."""
    reviews: int = 0

    def review(self, needs_loops: bool) -> None:
        """After an attempt that has succeeded. `needs_loops` if each of its calls would have to become a loop."""
        has_learnt, self.has_learnt = self.has_learnt, False
        self.reviews += 1
        if (needs_loops and self.drop_helpers()) or (has_learnt and self.reviews < 3):
            raise NewCallPlan

    def drop_helpers(self) -> bool:
        """Has them all inlined from here on. Says whether that changes anything."""
        had_any, self.keeps_helpers, self.repeated = bool(self.repeated), False, set()
        self.has_layers = False
        return had_any


@dataclass(eq=False)
class CompiledCallee:
    function: Function
    code: CodeType
    key: tuple[object, ...]
    """All that it assumes other than `patterns`."""
    patterns: list[Pattern]
    frames: int
    """How many calls were open around it."""
    since: Symbol = field(default_factory=Symbol)
    """Later symbols are lengths inside one call."""
    result: Template | None = None
    """While it is open, that is an assumption, or None until a path has returned."""
    effect: Effect = Effect.PURE
    changeable: dict[int, Box] = field(default_factory=dict)
    """Its own copy of each array, list or variable of its caller's that it may change, by operand."""
    changes: list[int] = field(default_factory=list)
    """Those that it does change. It then returns its value and their new states."""
    is_stale: bool = False
    """It is open, and a recursive call has widened `patterns`."""
    is_reentered: bool = False
    captured: list[Var] | None = None
    """The callers' variables that it reads, which follow its other operands. None while a cycle is still open."""
    compiled_in: dict[Term, int] = field(default_factory=dict)
    rows: set[str] = field(default_factory=set)
    """These two are the specialiser's, and hold wherever it is called."""

    @property
    def is_guess(self) -> bool:
        """Whether the round at hand serves only to find its types."""
        return self.is_stale or (self.is_reentered and self.result is None)


@dataclass
class Callees:
    plan: CallPlan = field(default_factory=CallPlan)
    open: list[CompiledCallee] = field(default_factory=list)
    finished: list[CompiledCallee] = field(default_factory=list)
    declined: set[CodeType] = field(default_factory=set)
    """These could not be compiled on their own, and so are inlined."""
    changing: set[CodeType] = field(default_factory=set)
    """The recursive functions that may change their arguments, since they could not be compiled otherwise."""
    linked: set[type] = field(default_factory=set)
    """The classes of the objects from outside that a recursion walks through."""
    canonical: dict[int, External] = field(default_factory=dict)
    """For each function or cell from outside, the first way by which it was reached."""
    large: list[CodeType] = field(default_factory=list)
    """The helper of each inlining that has written enough to be worth a call."""
    seen: set[CodeType] = field(default_factory=set)
    repeated: set[CodeType] = field(default_factory=set)
    """Those inlined outside loops; and those inlined so twice, with the others inside them."""
    sizes: dict[Function, int] = field(default_factory=dict)
    """How much each callee would write, if it were inlined."""
    duplicated: int = 0
    """How much code repeats an earlier inlining."""
    batches: int = 0
    """How many batches the present statement is inside."""

    @property
    def is_guessing(self) -> bool:
        """Whether a recursive call ends its path, since what it returns is not known yet."""
        return any(callee.is_guess for callee in self.open)

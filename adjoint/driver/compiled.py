"""What compiling one call gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from adjoint.analysis.lines import Role, Saved
from adjoint.analysis.profile import Profile
from adjoint.backends.python.module import Module
from adjoint.driver.meters import Meter
from adjoint.driver.settings import Settings
from adjoint.errors import NotStatic, Position
from adjoint.ir.guards import Check, Read
from adjoint.ir.nodes import Remark
from adjoint.runtime.budgets import Depth
from adjoint.runtime.exits import OutputGate
from adjoint.specialize.core.speculation import Exit
from adjoint.specialize.entry import Path, Program

IsActive: TypeAlias = Callable[[object], bool]
"""For a call that general code makes: whether a value depends on what is differentiated."""
GuardArgs: TypeAlias = tuple[IsActive | None, object, Sequence[object]]
Compile: TypeAlias = Callable[[Settings], "Version"]
"""Compiles the call at hand."""


def fits_nothing(is_active: IsActive | None, f: object, values: Sequence[object]) -> None:
    return None


def changes_nothing(is_active: IsActive | None, f: object, values: Sequence[object]) -> list[Any]:
    return []


class Dynamic(NamedTuple):
    """What a version's dynamic calls need. The functions are like its guard."""

    mode: str
    settings: Settings
    readings: Callable[..., list[object] | None]
    """The value of each step of the guard."""
    containers: Callable[..., list[object]]
    """The arrays and lists from outside that compiled code reads."""
    changes_outside: bool
    tabled: frozenset[type]


@dataclass(eq=False, slots=True)
class Version:
    """The code for the calls that its guard accepts; or the reason why those get the general translation."""

    guard: Any = fits_nothing
    """`guard(is_active, f, values)`, with the keywords' values last, gives None if the call does not fit."""
    checked: Sequence[Read | Check] = ()
    """The steps of the guard."""
    difference: str | None = None
    """Why the call that it was compiled for did not fit the version before it."""
    reason: NotStatic | None = None
    primal: Any = None
    pullback: Any = None
    text: str = ""
    module: Module | None = None
    """Its trees are large, so it is kept only for code that may be exported."""
    program: Program | None = None
    takes_function: bool = False
    has_derivative: bool = True
    writes: bool = False
    exchanged: list[int] = field(default_factory=list)
    is_pure: bool = False
    prints: bool = False
    is_quiet: bool = False
    is_nested: bool = False
    has_notes: bool = False
    """Whether it may note a tie."""
    may_make_nan: bool = False
    """Whether a product of its derivative may be 0 times infinity, although f's value is finite."""
    is_watched: bool = field(init=False)
    """Whether a run of it may have to be settled."""
    needs_variant: bool = False
    """Whether a probe needs other code than this."""
    objects: Callable[[IsActive | None, object, Sequence[object]], list[Any]] = changes_nothing
    """Like the guard. It gives what a call may change: arrays and objects from outside, and random generators."""
    exits: Sequence[Exit] = ()
    """The arms that have been left out. To reach one is to take a side exit."""
    exits_on_error: bool = False
    dynamic: Dynamic | None = None
    is_speculative: bool = False
    """Whether a call may be cut short by a `SideExit`."""
    needs_undoing: bool = False
    """Whether that may leave a trace. A pure call that has outgrown its version can simply start again."""
    profile: Profile | None = None
    former_guard: Any = None
    """Of a version that has been retired. A call that passes it is compiled again, with the same profile."""
    successor: Callable[[Compile, GuardArgs], Version] | None = None
    """Of one that has been retired for the sake of other settings: how to compile its replacement."""
    settings: Settings = Settings()
    meters: list[Meter] = field(default_factory=list)
    overhead: Callable[..., Sequence[int]] = lambda is_active, f, values: (0, 0)
    """Like the guard. It estimates the time that a call spends in Python: the part that is known, and the whole."""
    kernels: Sequence[Any] = ()
    tape_limit: int | None = None
    """The most bytes that a kernel's tapes may take, if the guard cannot tell that they fit."""
    watched_at: Position | None = None
    """The first loop of which that is so."""
    next_depth: Depth | None = None
    """The `checkpoint_depth` for a call that outgrows its budget. With None, that is refused."""
    gate: OutputGate | None = None
    rank: int = 0
    """The highest of any array in the function itself."""
    uses_floats: bool = False
    tapes: list[int] = field(default_factory=list)
    input_paths: list[Path] = field(default_factory=list)
    output_paths: list[Path] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    roles: dict[Position, Role] = field(default_factory=dict)
    saved: list[Saved] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.is_watched = self.has_notes or self.may_make_nan or self.reason is not None

    def retire(self) -> None:
        if self.guard is not fits_nothing:
            self.former_guard, self.guard = self.guard, fits_nothing

    def replace_by(self, successor: Callable[[Compile, GuardArgs], Version]) -> None:
        self.successor = successor
        self.retire()

    def recompile_with(self, settings: Settings) -> None:
        self.replace_by(lambda compile_for, call: compile_for(settings))

    def arguments(self, f: object, args: Iterable[object], kwargs: Mapping[str, object]) -> tuple[Any, ...]:
        return (f, *args, *kwargs.values()) if self.takes_function else (*args, *kwargs.values())

    def pull(self, saved: Any, seeds: Iterable[object]) -> Any:
        """Runs the pullback, and leaves `saved` fit for another run."""
        if self.tapes:
            saved = list(saved)
            for k in self.tapes:
                saved[k] = saved[k].copy()
        return self.pullback(saved, *seeds)

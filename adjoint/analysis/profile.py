"""What runs of the general translation have shown of a function: the branches taken, and what each call returned.

All of it is only a hint. Code that is compiled from it checks each assumption, and takes a side exit if one fails.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from adjoint.errors import NotStatic, Position
from adjoint.ir.nodes import Block, Stmt
from adjoint.ir.result_forms import Form, form_of, joined
from adjoint.runtime.subclasses import is_subclassed

MOST_EXITS = 16
"""After so many, compiling again is given up."""
SAMPLE = 32
"""A statement's result is looked at so many times, and then once in so many."""
WORK_WORTH_COMPILING = 1_000_000
WORK_OF_A_STEP, FREE_STEPS = 10, 150_000
"""A step of specialising takes as long as following so many calls; and what callees may take before any has paid."""


@dataclass
class Allowance:
    """The steps that may still go into specialising the callees of a general function.

    Each run adds its own length, so a large program is compiled a part at a time, and no call waits for all of it.
    """

    steps: int


@dataclass(eq=False)
class Profile:
    """Blocks and statements of lowered code go by their `id`, which generated code can write as a number."""

    reached: set[int] = field(default_factory=set)
    """The arms, `try` bodies and handlers that have been seen to run."""
    exited: set[int] = field(default_factory=set)
    """Those that compiled code has met. That says nothing of the other arm."""
    forms: dict[int, Form | None] = field(default_factory=dict)
    """None where no one form fits."""
    counts: defaultdict[int, int] = field(default_factory=lambda: defaultdict(int))
    retaining: set[int] = field(default_factory=set)
    """The dynamic calls that keep hold of an argument."""
    barred: set[int] = field(default_factory=set)
    """The calls that cannot be dynamic, since they do something that compiled code would miss."""
    irreversible: set[Position] = field(default_factory=set)
    """The lines whose calls have printed, or done anything else that cannot be undone."""
    oversized: set[object] = field(default_factory=set)
    """The blocks that have proved too large to inline, even so."""
    work: int = 0
    """The sum of the counts."""
    has_many_branches: bool = False
    """Whether that is why it is being taken."""
    runs: int = 0
    exits: int = 0
    errors: int = 0
    """How many of the exits were exceptions."""
    callee_visits: defaultdict[object, int] = field(default_factory=lambda: defaultdict(int))
    on_run: Callable[[], None] = lambda: None
    allowance: Allowance = field(default_factory=lambda: Allowance(FREE_STEPS))
    """Callees share their caller's."""

    def observe(self, statement: int, value: object, is_active: Callable[[object], bool]) -> None:
        self.work += 1
        count = self.counts[statement] = self.counts[statement] + 1
        if count <= SAMPLE or not count % SAMPLE:
            self.widen(statement, form_of(value, is_active))
            if any(is_subclassed(x) and is_active(x) for x in (value if type(value) is tuple else [value])):
                self.barred.add(statement)  # it is neither a number nor an object that hides its numbers

    def widen(self, statement: int, form: Form) -> None:
        known = self.forms.setdefault(statement, form)
        self.forms[statement] = None if known is None else joined(known, form)

    def has_reached(self, block: Block) -> bool:
        return id(block) in self.reached or id(block) in self.exited

    def has_skipped(self, block: Block, other: Block) -> bool:
        """Whether a branch has run, and has always taken the other arm."""
        return id(other) in self.reached and not self.has_reached(block)

    def form(self, statement: Stmt) -> Form | None:
        is_barred = id(statement) in self.barred or statement.where in self.irreversible
        return None if is_barred else self.forms.get(id(statement))

    def as_hints(self) -> Profile:
        """For a callee or a probe, which has side exits of its own."""
        return replace(self, exited=set(self.exited), exits=0, on_run=lambda: None)

    @cached_property
    def so_far(self) -> Profile:
        """For the callees of a long run that is still adding to it."""
        return replace(self, runs=1)

    @property
    def may_compile_callees(self) -> bool:
        """A long run may be far longer without them: its work is counted only until they are compiled."""
        return self.allowance.steps >= 0 or self.work > WORK_WORTH_COMPILING

    def pay_for_run(self) -> None:
        self.allowance.steps += self.work // (WORK_OF_A_STEP * max(self.runs, 1))

    def note_error(self) -> None:
        self.errors += 1

    def note_run(self) -> None:
        self.runs += 1
        self.on_run()


class Profiled(NotStatic):
    """A failure of a function that has a profile. The general run that follows compiles its callees from that."""

    def __init__(self, failure: NotStatic, profile: Profile) -> None:
        super().__init__(failure.reason, failure.where, failure.oversized)
        self.profile = profile


class Unprofiled(Profiled):
    """One that more of a profile may cure, so that run adds to it."""

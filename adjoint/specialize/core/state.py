"""The specialiser's state. The rest of this package is functions over it, whose first parameter is `s`."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from adjoint.analysis.profile import Profile
from adjoint.analysis.typed_builder import TypedBuilder
from adjoint.errors import NotStatic
from adjoint.frontend.lower import Lowered
from adjoint.ir import ops
from adjoint.ir.guards import Guard, Term
from adjoint.ir.nodes import Atom, Block, Const, If, Loop, Op, Pack, Remark, Var
from adjoint.ir.types import Number, Seq
from adjoint.specialize.core.budget import Budget
from adjoint.specialize.core.callees import Callees
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.core.frames import Frame
from adjoint.specialize.core.plans import Plan, Replan, Wish, pooling
from adjoint.specialize.core.speculation import Speculation
from adjoint.specialize.core.values import (
    CONFLICT,
    Array,
    Box,
    External,
    Template,
    Value,
    View,
    Visit,
    serials,
)


class Moment(NamedTuple):
    logged: int
    """How many changes had been logged."""
    serial: int
    """The boxes that existed have lower serials than this."""


class Either(NamedTuple):
    """The two types that an array may have, as the list that it comes from has items or none."""

    filled: Number
    empty: Number


class Specialiser(TypedBuilder, ABC):
    def __init__(
        self, externals: Externals | None, peels: bool = False, prefers_unrolling: bool = False
    ) -> None:
        super().__init__()
        self.guard_scope = externals
        """What exists before the call. None where a rule's formula is inlined, since that has no guard."""
        self.peels = peels
        """Whether to peel the first iteration off a loop, where that settles a rank or a precision."""
        self.prefers_unrolling = prefers_unrolling
        """Whether to unroll the short loops that fill containers, so that those keep a known length."""
        self.expands_parts = False
        """Whether to inline the functions that have a rule only for the sake of the next derivative."""
        self.remarks: list[Remark] = []
        self.speculation: Speculation | None = None
        self.may_gain_by_speculating = False
        """Whether the user's code has had a branch that is decided at run time, or a `try`."""
        self.profile: Profile | None = None
        """If a library function may guess, where it would otherwise lose a rank. That takes a side exit."""
        self.has_guessed = False
        self.is_in_space = False
        """Whether the vectors of the cross product at hand are guessed to have three components."""
        self.budget = Budget()
        self.callees = Callees()
        if externals is not None:
            self.budget.oversized, self.callees.plan = externals.oversized, externals.call_plan

        # Where the interpreter is
        self.inlining: list[tuple[Lowered, int]] = []
        """The calls that are open, and how many branches and loops were open around each."""
        self.recursive_calls = 0
        self.in_rule = False
        """Whether the statement at hand is one of ours rather than the user's."""
        self.levels: list[ops.Level] = []
        """The derivatives that the present statement is inside, outermost first."""
        self.trials = 0
        """How many `try` bodies are being tried out."""
        self.tried: set[Op] = set()
        """The operations that are opaque only because they belong to a trial."""

        # Branches and loops
        self.log: list[tuple[Box, Value]] = []
        """Each change to a box, with the state that it had before."""
        self.facts: dict[Atom, bool] = {}
        """The conditions of the branches that are open."""
        self.depth = 0
        """How many branches and loops are open."""
        self.regions: dict[Atom, If | Loop] = {}
        """The branch or loop that each of their results belongs to."""
        self.iteration_began = -2
        """Boxes older than this outlive an iteration of the innermost open loop."""
        self.unrollable = 0
        """How many of the open loops will be tried again, unrolled, if this attempt fails."""
        self.unrolling = 0
        """How many of the open loops are being unrolled, and are past their first iteration."""
        self.steps_unrolled = 0
        self.could_unroll = 0
        """The length of the longest short loop that has filled a container. If any has, unrolling is worth a try."""
        self.compiled_in: dict[Term, int] = {}
        """Integers and conditions from outside that have been taken as constants, and their values."""

        # Lists
        self.rows: set[str] = set()
        """Whether any list inside a list has been "shared", and whether any has been "written"."""
        self.absorbed: list[Box] = []
        self.either: dict[Atom, Either] = {}
        self.filled: set[Atom] = set()
        """Lists from outside that the guard takes only if they have items."""
        self.plan = Plan()
        self.first_clashes: dict[Box, list[Wish]] = {}
        """For what a loop's first iteration replaces by another sort of value: the wish to peel that off."""
        self.remedies: dict[Box, list[Wish]] = {}
        """For a box that is frozen, or whose states on two paths could not be merged, what would put that right."""
        self.regions_began = 0
        """Boxes older than this were made outside all the open branches and loops."""

        # Effects on what exists before the call
        self.changed: dict[External, None] = {}
        self.stores_active = False
        self.prints = False
        self.output: set[Op] = set()
        """The operations that print or log."""
        self.escaped: dict[Var, Var] = {}
        """The arrays that have been stored outside, and so must not change, each with the copy that was stored."""
        self.copies: set[Var] = set()

    @property
    def guard(self) -> Guard:
        return self.externals.guard

    @property
    def externals(self) -> Externals:
        return self.guard_scope or self.give_up("a rule reads something that may change")

    # Python's semantics are recursive: even a subscript may call the user's code. These five are how the lower
    # modules reach the higher ones without importing them. `evaluator` supplies them.

    @abstractmethod
    def call(self, function: Value, args: list[Value], kwargs: dict[str, Value]) -> Value: ...

    @abstractmethod
    def statements(self, frame: Frame, block: Block, finish: Callable[[], object] = lambda: None) -> None: ...

    @abstractmethod
    def each(self, x: Value, visit: Visit) -> None: ...

    @abstractmethod
    def append(self, box: Value, item: Value) -> None: ...

    @abstractmethod
    def in_columns(self, template: Pack, state: Template) -> Template: ...

    # Boxes, and the log of their changes

    def wish(self, *wishes: Wish) -> None:
        """Starts again with these in the plan. It returns if they are there already, or unrolling may yet help."""
        if self.plan.may_grow and not self.unrollable and (new := set(wishes) - self.plan.wishes):
            raise Replan(new)

    def unless_in_conflict(self, box: Box, part: Value) -> Value:
        """A part of a box's state that is about to be used."""
        if part is CONFLICT or (isinstance(part, Box) and part.state is CONFLICT):
            self.wish(*self.remedies.get(box, ()), *(pooling(box) if box.frozen else ()))
            self.wish(*self.first_clashes.get(box, ()))
        return part

    def pooled_lists(self) -> list[Wish]:
        """What would let the lists inside other lists change freely."""
        return [wish for box in self.absorbed if box.cls is list for wish in pooling(box)]

    def note_rows(self, fact: str) -> None:
        """An inner list is copied into columns. That is wrong only if it is both "shared" and "written"."""
        self.rows.add(fact)
        if self.rows == {"shared", "written"}:
            self.wish(*self.pooled_lists())
            self.give_up("a list inside a list is changed, and may have a second name")

    def absorb(self, box: Box, is_repeated: bool = False) -> None:
        """Notes that a box's contents have been copied into a list's columns, so that it must not change."""
        if box.frozen or is_repeated:
            self.note_rows("shared")
        self.absorbed += [] if box.frozen else [box]
        box.frozen = box.is_absorbed = True

    def known(self, cond: Atom) -> Atom:
        """A constant, if an open branch has decided the condition."""
        return Const(self.facts[cond]) if cond in self.facts else cond

    @contextmanager
    def region(
        self, block: Block | None = None, cond: Atom | None = None, holds: bool = True
    ) -> Iterator[Block]:
        facts = self.facts
        while cond is not None:
            self.facts = self.facts | {cond: holds}
            op = self.defs.get(cond)
            cond, holds = op.args[0] if op and op.fn is operator.not_ else None, not holds
        if not self.depth:
            self.regions_began = next(serials)
        self.depth += 1
        try:
            with self.block(block) as block:
                yield block
        finally:
            self.facts, self.depth = facts, self.depth - 1

    def put(self, box: Box, state: Value, resizes: bool = True) -> None:
        if box.frozen:
            self.wish(*pooling(box), *self.remedies.get(box, ()))
            self.give_up("a container that came from outside, or that has two possible origins, is changed")
        box.resizes += resizes
        self.log.append((box, box.state))
        box.state = state

    def now(self) -> Moment:
        return Moment(len(self.log), next(serials))

    def changed_since(self, start: Moment) -> list[Box]:
        """Of the boxes that existed then."""
        return [box for box, _ in self.log[start.logged :] if box.serial < start.serial]

    def undo(self, start: Moment) -> dict[Box, Value]:
        """Restores the boxes that existed then, and returns what they had come to hold."""
        changes = {box: box.state for box in self.changed_since(start)}
        for box, state in reversed(self.log[start.logged :]):
            if box in changes:
                box.state = state
        del self.log[start.logged :]
        return changes

    def redo(self, changes: dict[Box, Value]) -> None:
        for box, state in changes.items():
            self.log.append((box, box.state))
            box.state = state

    def restorer(self) -> Callable[[], None]:
        """A function that puts everything back as it is now."""
        start, count, where = self.now(), len(self.stmts), self.where
        compiled_in, rows, absorbed = dict(self.compiled_in), set(self.rows), len(self.absorbed)

        def restore() -> None:
            self.compiled_in, self.rows = compiled_in, rows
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

    def contents(self, x: Array | View) -> Var:
        """The variable for an array as it is now."""
        if isinstance(x, Array):
            return x.state
        base = self.contents(x.base)
        if base is x.taken_from:
            return x.var
        again = self.subscript(base, *x.args) if x.function is None else self.apply(x.function, base, *x.args)
        assert isinstance(again, Var)
        self.defs[again].generated = True
        return again

    def flag(self, box: Box) -> Atom:
        """The condition that a box holds. Merging the paths may have made an array of it, or failed."""
        if isinstance(state := box.state, (Var, Const)):
            return state
        return state.state if isinstance(state, Array) else self.give_up("a condition has no one type")

    def wrap(self, atom: Atom) -> Value:
        """An operation's result as a value: what is mutable gets a box."""
        if isinstance(atom, Pack):
            items = Pack(atom.cls, tuple(map(self.wrap, atom.items)))
            return Box(items, atom.cls) if atom.cls in (list, dict) else items
        if isinstance(atom, Var) and isinstance(atom.type, Number) and atom.type.array is not False:
            return Array(atom)
        return Box(atom, list) if isinstance(atom, Var) and isinstance(atom.type, Seq) else atom

"""Branches and loops: whatever boxes they change become their results.

Every change to a box is logged. After a region has run, its changes are undone, and compared with those of the
other arm or of the pass before. That gives a template (see `templates`), from which the boxes get new states.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from adjoint.analysis.typed_builder import TypedBuilder
from adjoint.ir.builder import placeholder
from adjoint.ir.nodes import TRUE, Atom, Block, Const, If, Loop, Pack, Var, is_name, substitute
from adjoint.ir.types import INT, Number, Seq, forget_sizes, fresh_size, with_sizes
from adjoint.specialize.core.columns import column_names, is_split
from adjoint.specialize.core.templates import PARTIAL, absorbed_by, generalise
from adjoint.specialize.core.values import (
    CONFLICT,
    UNBOUND,
    Array,
    Box,
    Held,
    Phi,
    Unreachable,
    Value,
    View,
    serials,
)

MOST_PASSES = 40


class Moment(NamedTuple):
    logged: int
    """How many changes had been logged."""
    serial: int
    """The boxes that existed have lower serials than this."""


class Regions(TypedBuilder):
    def __init__(self) -> None:
        super().__init__()
        self.log: list[tuple[Box, Value]] = []
        """Each change to a box, with the state that it had before."""
        self.facts: dict[Atom, bool] = {}
        """The conditions of the branches that are open."""
        self.depth = 0
        """How many branches and loops are open."""
        self.rows: set[str] = set()
        """Whether any list inside a list has been "shared", and whether any has been "written"."""
        self.absorbed: list[Box] = []
        self.regions: dict[Atom, If | Loop] = {}
        """What each variable is a result of, where that is no operation."""
        self.pass_began = -2
        """Boxes older than this outlive a pass of the innermost open loop."""

    def note_rows(self, fact: str) -> None:
        """What goes into columns is copied. Only a write that a second name would have seen can tell."""
        self.rows.add(fact)
        if self.rows == {"shared", "written"}:
            self.give_up("a list inside a list is changed, and may have a second name")

    def absorb(self, box: Box, is_repeated: bool = False) -> None:
        """Notes that a box's contents have been copied into a list's columns, so that it must not change."""
        if box.frozen or is_repeated:
            self.note_rows("shared")
        self.absorbed += [] if box.frozen else [box]
        box.frozen = box.is_absorbed = True

    def absorb_all(self, template: Value, *paths: Value) -> None:
        earlier: set[Box] = set()
        for path in paths:
            boxes = absorbed_by(template, path)
            for box in boxes:
                if box not in earlier or boxes.count(box) > 1:
                    self.absorb(box)
            earlier.update(boxes)

    def in_columns(self, template: Pack, state: Value) -> Value:
        raise NotImplementedError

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
        self.depth += 1
        try:
            with self.block(block) as block:
                yield block
        finally:
            self.facts, self.depth = facts, self.depth - 1

    def put(self, box: Box, state: Value, resizes: bool = True) -> None:
        if box.frozen:
            self.give_up("a container that came from outside, or that has two possible origins, is changed")
        box.resizes += resizes
        self.log.append((box, box.state))
        box.state = state

    def now(self) -> Moment:
        return Moment(len(self.log), next(serials))

    def changed_since(self, start: Moment) -> list[Box]:
        """Of the boxes that existed then."""
        return [box for box, _ in self.log[start.logged :] if box.serial < start.serial]

    def has_lasting_changes(self, start: Moment) -> bool:
        return any(not box.is_temporary for box in self.changed_since(start))

    def undo(self, start: Moment) -> dict[Box, Value]:
        """Restores the boxes that existed then, and returns what they had come to hold."""
        changes = {box: box.state for box in self.changed_since(start)}
        for box, state in reversed(self.log[start.logged :]):
            if box in changes:
                box.state = state
        del self.log[start.logged :]
        return changes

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

    def wrap(self, atom: Any) -> Value:
        """An operation's result as a value: what is mutable gets a box."""
        if isinstance(atom, Pack):
            items = Pack(atom.cls, tuple(map(self.wrap, atom.items)))
            return Box(items, atom.cls) if atom.cls in (list, dict) else items
        if isinstance(atom, Var) and isinstance(atom.type, Number) and atom.type.array is not False:
            return Array(atom)
        return Box(atom, list) if isinstance(atom, Var) and isinstance(atom.type, Seq) else atom

    def hold(self, x: Value, ancestors: tuple[Box, ...] = ()) -> Value:
        """A value as it is now, whatever happens to its boxes later."""
        if isinstance(x, (Array, View)):
            return Held(x, self.contents(x))
        if isinstance(x, Pack):
            return Pack(x.cls, tuple(self.hold(item, ancestors) for item in x.items))
        if isinstance(x, Box) and x.cls is not None and x not in ancestors:
            return Held(x, self.hold(x.state, (*ancestors, x)), x.cls)
        return x

    def incoming(self, template: Value, x: Value) -> Iterator[Atom]:
        """One path's atom for each `Phi` of a template."""
        if isinstance(template, Phi):
            if x is UNBOUND:
                yield placeholder(self, template.type)
            elif isinstance(x, Pack):
                yield self.new_list([item.state if isinstance(item, Held) else item for item in x.items])
            else:
                yield x.state if isinstance(x, Held) else x
        elif isinstance(template, Pack):
            count = len(template.items)
            if is_split(template) and not is_split(x) and x is not UNBOUND:
                x = self.in_columns(template, x)
            view = PARTIAL.get(template.cls)
            items = view(x) if view else [x] * count if x is UNBOUND else x.items
            for part, item in zip(template.items, items):
                yield from self.incoming(part, item)
        elif isinstance(template, Held) and template.box is None:
            yield from self.incoming(template.state, x if x is UNBOUND else x.state)

    def instantiate(self, template: Value, made: list[Var], name: str | None, bare: bool = False) -> Value:
        """A template's value, with a new variable for each `Phi`. Those are added to `made`."""
        if isinstance(template, Phi):
            made.append(var := Var(with_sizes(template.type), name))
            return var if bare or isinstance(var.type, Seq) else self.wrap(var)
        if isinstance(template, Pack):
            names = (
                [name and f"{name}_is_set", name] if template.cls in PARTIAL else [name] * len(template.items)
            )
            if is_split(template):
                names = column_names(template, name)
            if template.cls is dict:
                names[1::2] = [key.value if is_name(key.value) else name for key in template.items[::2]]
            return Pack(
                template.cls, tuple(self.instantiate(t, made, n) for t, n in zip(template.items, names))
            )
        if isinstance(template, Held):
            state = template.box or self.instantiate(template.state, made, name)
            return template.box or Box(state, template.cls, frozen=True, is_absorbed=bool(self.absorbed))
        return template

    def enter(self, templates: dict[Box, Value], names: dict[Box, str | None]) -> list[Var]:
        """Gives each box an instance of its template, and returns the new variables."""
        made: list[Var] = []
        for box, template in templates.items():
            self.log.append((box, box.state))
            box.state = self.instantiate(template, made, names.get(box), isinstance(box, Array))
        return made

    def states(self, boxes: Any) -> dict[Box, Value]:
        return {box: box.state if isinstance(box, Array) else self.hold(box.state) for box in boxes}

    def names_of(self, boxes: Any) -> dict[Box, str | None]:
        return {box: box.name or (box.state.name if isinstance(box, Array) else None) for box in boxes}

    def branch(self, cond: Atom, then: Callable[[], Any], orelse: Callable[[], Any]) -> None:
        if isinstance(cond := self.known(cond), Const):
            then() if cond.value else orelse()
            return
        start, arms = self.now(), []
        for arm, holds in ((then, True), (orelse, False)):
            is_alive = True
            with self.region(None, cond, holds) as block:
                try:
                    arm()
                except Unreachable:
                    is_alive = False
            arms.append((block, self.undo(start), is_alive))
        alive = [(block, changes) for block, changes, is_alive in arms if is_alive]
        if len(alive) < 2:  # what follows is simply the rest of the path that survives
            blocks = [Block() if is_alive else block for block, _, is_alive in arms]
            self.stmts.append(If([], cond, blocks[0], blocks[1], self.where))
            if not alive:
                raise Unreachable
            self.stmts += alive[0][0].stmts
            self.redo(alive[0][1])
            return

        boxes, ends = alive[0][1] | alive[1][1], []
        for block, changes in alive:
            self.redo(changes)
            with self.block(block):
                ends.append(self.states(boxes))
            self.undo(start)
        templates = {
            box: generalise(ends[0][box], ends[1][box], lambda typ: typ, start.serial) for box in boxes
        }
        for box in boxes:
            self.absorb_all(templates[box], ends[0][box], ends[1][box])
        for (block, _), end in zip(alive, ends):
            with self.block(block):
                block.outs = [atom for box in boxes for atom in self.incoming(templates[box], end[box])]
        results = self.enter(templates, self.names_of(boxes))
        self.stmts.append(stmt := If(results, cond, alive[0][0], alive[1][0], self.where))
        self.regions.update(dict.fromkeys(results, stmt))

    def redo(self, changes: dict[Box, Value]) -> None:
        for box, state in changes.items():
            self.log.append((box, box.state))
            box.state = state

    def choose(self, cond: Atom, then: Value, orelse: Value) -> Value:
        chosen = Box(UNBOUND)
        self.branch(cond, lambda: self.put(chosen, then), lambda: self.put(chosen, orelse))
        if chosen.state is CONFLICT:
            self.give_up("this chooses between different sorts of value")
        return chosen.state

    def loop(
        self,
        body: Callable[[Any], Atom],
        over: Atom | None = None,
        backwards: bool = False,
        test: Callable[[], Atom] | None = None,
    ) -> None:
        """`body(item)` returns whether to stop. It runs until the types of what it carries are settled."""
        start = self.now()
        forget = partial(
            forget_sizes, since=fresh_size().symbol
        )  # lengths found inside differ from pass to pass
        templates: dict[Box, Value] = {}
        entry: dict[Box, Value] = {}
        for _ in range(MOST_PASSES):
            names = self.names_of(templates)
            loop = Loop(
                [], self.enter(templates, names), [], Block(), None, over, backwards, where=self.where
            )
            loop.item = None if over is None else Var(with_sizes(INT))
            self.counters.add(loop.item)
            if test is not None:
                before_test = Moment(len(self.log), start.serial)
                with self.block() as loop.test:
                    try:
                        cond = test()
                    except Unreachable:
                        self.give_up("the test of this loop always raises")
                loop.test.outs = [cond]
                if self.has_lasting_changes(before_test):
                    self.undo(start)
                    return self.loop(lambda _: self.tested_pass(test, body))
                if isinstance(cond, Const) and not cond.value and not templates:
                    self.stmts += loop.test.stmts
                    return None
            with self.region(loop.body):
                outer, self.pass_began = self.pass_began, start.serial
                try:
                    stop = body(loop.item)
                except Unreachable:
                    self.give_up("every pass of this loop raises")
                finally:
                    self.pass_began = outer
                boxes = dict.fromkeys([*templates, *self.changed_since(start)])
                end = self.states(boxes)
            self.undo(start)
            entry |= self.states([box for box in boxes if box not in entry])
            before = entry | templates
            wider = {box: generalise(before[box], end[box], forget, start.serial) for box in boxes}
            widened = [box for box in boxes if wider[box] is not before[box]]
            if not widened:
                loop.stop = None if isinstance(stop, Const) and not stop.value else stop
                return self.close(loop, templates, entry, end, names)
            for box in widened:
                self.absorb_all(wider[box], before[box])
            templates = {box: wider[box] for box in boxes if box in templates or box in widened}
        self.give_up("the types in this loop do not settle")

    def tested_pass(self, test: Callable[[], Atom], body: Callable[[Any], Atom]) -> Atom:
        """A test that changes something belongs to the body."""
        stop = Box(TRUE)
        self.branch(test(), lambda: self.put(stop, body(None)), lambda: None)
        return stop.state

    def close(self, loop: Loop, templates: Any, entry: Any, end: Any, names: Any) -> None:
        """Writes a loop whose templates have settled. `entry` and `end` are the states before and after a pass."""
        for box in templates:
            self.absorb_all(templates[box], end[box])
        loop.inits = [atom for box in templates for atom in self.incoming(templates[box], entry[box])]
        with self.block(loop.body):
            loop.body.outs = [atom for box in templates for atom in self.incoming(templates[box], end[box])]
        loop.results = self.enter(templates, names)
        self.stmts.append(loop)
        self.regions.update(dict.fromkeys(loop.results, loop))
        # A box may turn out not to change once others are carried. Its variable must not count as moved.
        unchanged = {p: k for k, (p, out) in enumerate(zip(loop.params, loop.body.outs)) if p is out}
        for box in templates:
            if isinstance(box, Array) and end[box] in unchanged:
                box.state = loop.inits[unchanged[end[box]]]
                substitute(Block([loop]), {end[box]: box.state})

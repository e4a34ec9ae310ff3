"""Branches and loops: whatever boxes they change become their results.

After a region has run, its changes are undone and compared. A *template* says what the paths have in
common: it is a value with a `Phi` wherever they differ.
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from adjoint.analysis.inference import item_kind
from adjoint.ir.kinds import INT, Kind, Number, Other, Seq, forget_sizes, fresh_size, join, with_sizes
from adjoint.ir.nodes import FALSE, TRUE, Atom, Block, Const, If, Loop, Pack, Var, is_name, substitute
from adjoint.specialize.core.builder import Builder, placeholder
from adjoint.specialize.core.columns import (
    boxes_in,
    column_names,
    column_of,
    is_list_state,
    is_split,
    join_columns,
)
from adjoint.specialize.core.values import (
    CONFLICT,
    UNBOUND,
    Array,
    Box,
    External,
    Held,
    Layout,
    Maybe,
    Nullable,
    Phi,
    Unreachable,
    Value,
    View,
    serials,
)

MOST_PASSES = 40


def _kind(x: Value) -> Kind | None:
    """The kind of what can go through a `Phi` whole."""
    if isinstance(x, Held):
        return x.state.kind if x.cls is None else None
    if isinstance(x, Pack) and x.cls is list:
        kinds = [_kind(item) for item in x.items]
        return Seq(item_kind([*map(Var, kinds)])) if all(isinstance(k, Number) for k in kinds) else None  # type: ignore[arg-type]
    return x.kind if isinstance(x, (Var, Const, Phi)) else None


def _as_maybe(x: Value) -> tuple[Value, Value]:
    return x.items if isinstance(x, Pack) and x.cls is Maybe else (FALSE if x is UNBOUND else TRUE, x)


def _as_nullable(x: Value) -> tuple[Value, Value]:
    if isinstance(x, Const) and x.value is None:
        return FALSE, UNBOUND
    return x.items if isinstance(x, Pack) and x.cls is Nullable else (UNBOUND if x is UNBOUND else TRUE, x)


PARTIAL: dict[Any, Any] = {Maybe: _as_maybe, Nullable: _as_nullable}
"""The values that only some paths have, and how to see any value as one of them."""


def _exported(x: Value, born: int) -> Value:
    """The template for a value that only one path has. The other passes a placeholder, of any length."""
    if isinstance(x, Pack):
        return Pack(x.cls, tuple(_exported(item, born) for item in x.items))
    if isinstance(x, (Const, External, Phi)) or x is UNBOUND:
        return x
    if isinstance(x, Held) and isinstance(x.box, Box) and x.box.serial < born:
        return x  # both paths have it, so it stays one object
    kind = _kind(x)
    return CONFLICT if kind is None else Phi(forget_sizes(kind))


def _is_same(a: Value, b: Value) -> bool:
    if isinstance(a, Const) and isinstance(b, Const) and type(a.value) is type(b.value):
        return a.value is b.value or (
            type(a.value) in (int, float, str, Layout) and repr(a.value) == repr(b.value)
        )
    return a is b or (isinstance(a, Held) and isinstance(b, Held) and a.box is not None and a.box is b.box)


def generalise(a: Value, b: Value, forget: Callable[[Kind], Kind], born: int) -> Value:
    """A template that covers both. It is `a` itself if that already does. The region began at `born`."""
    if _is_same(a, b) or a is CONFLICT:
        return a
    if b is CONFLICT:
        return b
    for cls, view in PARTIAL.items():
        (flag, value), (other_flag, other) = view(a), view(b)
        if value is a is not UNBOUND and other is b is not UNBOUND:
            continue
        if value is UNBOUND or other is UNBOUND:
            merged = _exported(other if value is UNBOUND else value, born)
            merged = value if _covers(value, merged) else merged
        else:
            merged = generalise(value, other, forget, born)
        if merged is CONFLICT and cls is Nullable:
            return CONFLICT
        merged_flag = generalise(flag, other_flag, forget, born)
        is_covered = isinstance(a, Pack) and a.cls is cls and merged is value and merged_flag is flag
        return a if is_covered else Pack(cls, (merged_flag, merged))
    if isinstance(a, Pack) and isinstance(b, Pack) and a.cls is b.cls and len(a.items) == len(b.items):
        keys = (
            slice(0, None, 2) if a.cls is dict else slice(int(is_split(a) and isinstance(a.items[0], Const)))
        )
        if not all(map(_is_same, a.items[keys], b.items[keys])):
            return CONFLICT
        items = tuple(generalise(x, y, forget, born) for x, y in zip(a.items, b.items))
        if is_split(a) and CONFLICT in items:
            return CONFLICT
        return a if all(x is y for x, y in zip(items, a.items)) else Pack(a.cls, items)
    if isinstance(a, Held) and isinstance(b, Held) and a.cls is b.cls is not None:
        for held in (a, b):
            if held.box is not None:
                held.box.frozen = True
        state = generalise(a.state, b.state, forget, born)
        return a if a.box is None and state is a.state else Held(None, state, a.cls)
    first, second = _kind(a), _kind(b)
    kind = first and second and join(first, second)
    if first == second and isinstance(first, Other) and issubclass(first.cls or object, enum.Enum):
        kind = first
    if kind is None:
        if not (is_list_state(a) and is_list_state(b)):
            return CONFLICT
        return join_columns(column_of(a), column_of(b), forget)
    return a if isinstance(a, Phi) and forget(kind) == a.kind else Phi(forget(kind))


def _absorbed(template: Value, x: Value) -> list[Box]:
    """The boxes whose contents a template copies, into columns or into a box of its own."""
    if is_split(template):
        return list(boxes_in(x))
    if isinstance(template, Held) and isinstance(x, Held):
        return [] if template.box else _absorbed(template.state, x.state)
    if isinstance(template, Pack) and isinstance(x, Pack):
        return [box for pair in zip(template.items, x.items) for box in _absorbed(*pair)]
    return []


def _covers(template: Value, exported: Value) -> bool:
    if isinstance(template, Pack) and isinstance(exported, Pack):
        return all(map(_covers, template.items, exported.items))
    return template is exported


class Regions(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.log: list[tuple[Box, Value]] = []
        self.facts: dict[Atom, bool] = {}
        """The conditions of the branches that are open."""
        self.depth = 0
        """How many branches and loops are open."""
        self.rows: set[str] = set()
        self.absorbed: list[Box] = []
        self.pass_began = -2
        """Boxes older than this outlive a pass of the innermost open loop."""

    def note_rows(self, fact: str) -> None:
        """What goes into columns is copied. Only a write that a second name would have seen can tell."""
        self.rows.add(fact)
        if self.rows == {"shared", "written"}:
            self.give_up("a list inside a list is changed, and may have a second name")

    def absorb(self, box: Box, is_repeated: bool = False) -> None:
        if box.frozen or is_repeated:
            self.note_rows("shared")
        self.absorbed += [] if box.frozen else [box]
        box.frozen = box.is_absorbed = True

    def absorb_all(self, template: Value, *paths: Value) -> None:
        earlier: set[Box] = set()
        for path in paths:
            boxes = _absorbed(template, path)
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

    def undo(self, mark: int, born: int) -> dict[Box, Value]:
        """Restores the boxes older than `born`, and returns what they had come to hold."""
        changes = {box: box.state for box, _ in self.log[mark:] if box.serial < born}
        for box, state in reversed(self.log[mark:]):
            if box.serial < born:
                box.state = state
        del self.log[mark:]
        return changes

    def contents(self, x: Array | View) -> Var:
        if isinstance(x, Array):
            return x.state
        base = self.contents(x.base)
        if base is x.taken_from:
            return x.var
        again = self.subscript(base, *x.args) if x.function is None else self.apply(x.function, base, *x.args)
        assert isinstance(again, Var)
        self.defs[again].derived = True
        return again

    def wrap(self, atom: Any) -> Value:
        if isinstance(atom, Pack):
            items = Pack(atom.cls, tuple(map(self.wrap, atom.items)))
            return Box(items, atom.cls) if atom.cls in (list, dict) else items
        if isinstance(atom, Var) and isinstance(atom.kind, Number) and atom.kind.array is not False:
            return Array(atom)
        return Box(atom, list) if isinstance(atom, Var) and isinstance(atom.kind, Seq) else atom

    def hold(self, x: Value, ancestors: tuple[Box, ...] = ()) -> Value:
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
                yield placeholder(self, template.kind)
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
        if isinstance(template, Phi):
            made.append(var := Var(with_sizes(template.kind), name))
            return var if bare or isinstance(var.kind, Seq) else self.wrap(var)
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
        born, arms = next(serials), []
        for arm, holds in ((then, True), (orelse, False)):
            mark, is_alive = len(self.log), True
            with self.region(None, cond, holds) as block:
                try:
                    arm()
                except Unreachable:
                    is_alive = False
            arms.append((block, self.undo(mark, born), is_alive))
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
            mark = len(self.log)
            self.redo(changes)
            with self.block(block):
                ends.append(self.states(boxes))
            self.undo(mark, born)
        templates = {box: generalise(ends[0][box], ends[1][box], lambda kind: kind, born) for box in boxes}
        for box in boxes:
            self.absorb_all(templates[box], ends[0][box], ends[1][box])
        for (block, _), end in zip(alive, ends):
            with self.block(block):
                block.outs = [atom for box in boxes for atom in self.incoming(templates[box], end[box])]
        results = self.enter(templates, self.names_of(boxes))
        self.stmts.append(If(results, cond, alive[0][0], alive[1][0], self.where))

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
        """`body(item)` returns whether to stop. It runs until the kinds of what it carries are settled."""
        born, newest = next(serials), fresh_size().symbol
        templates: dict[Box, Value] = {}
        entry: dict[Box, Value] = {}
        for _ in range(MOST_PASSES):
            mark, names = len(self.log), self.names_of(templates)
            loop = Loop(
                [], self.enter(templates, names), [], Block(), None, over, backwards, where=self.where
            )
            loop.item = None if over is None else Var(with_sizes(INT))
            if test is not None:
                before_test = len(self.log)
                with self.block() as loop.test:
                    try:
                        cond = test()
                    except Unreachable:
                        self.give_up("the test of this loop always raises")
                loop.test.outs = [cond]
                if any(box.serial < born and not box.is_temporary for box, _ in self.log[before_test:]):
                    self.undo(mark, born)
                    return self.loop(lambda _: self.tested_pass(test, body))
                if isinstance(cond, Const) and not cond.value and not templates:
                    self.stmts += loop.test.stmts
                    return None
            with self.region(loop.body):
                outer, self.pass_began = self.pass_began, born
                try:
                    stop = body(loop.item)
                except Unreachable:
                    self.give_up("every pass of this loop raises")
                finally:
                    self.pass_began = outer
                boxes = dict.fromkeys([*templates, *(box for box, _ in self.log[mark:] if box.serial < born)])
                end = self.states(boxes)
            self.undo(mark, born)
            entry |= self.states([box for box in boxes if box not in entry])
            wider = {
                box: generalise(
                    templates.get(box, entry[box]), end[box], lambda k: forget_sizes(k, newest), born
                )
                for box in boxes
            }
            if all(wider[box] is templates.get(box, entry[box]) for box in boxes):
                loop.stop = None if isinstance(stop, Const) and not stop.value else stop
                return self.close(loop, templates, entry, end, names)
            for box in boxes:
                if wider[box] is not (before := templates.get(box, entry[box])):
                    self.absorb_all(wider[box], before)
            templates = {box: wider[box] for box in boxes if box in templates or wider[box] is not entry[box]}
        self.give_up("the kinds in this loop do not settle")

    def tested_pass(self, test: Callable[[], Atom], body: Callable[[Any], Atom]) -> Atom:
        """A test that changes something belongs to the body."""
        stop = Box(TRUE)
        self.branch(test(), lambda: self.put(stop, body(None)), lambda: None)
        return stop.state

    def close(self, loop: Loop, templates: Any, entry: Any, end: Any, names: Any) -> None:
        for box in templates:
            self.absorb_all(templates[box], end[box])
        loop.inits = [atom for box in templates for atom in self.incoming(templates[box], entry[box])]
        with self.block(loop.body):
            loop.body.outs = [atom for box in templates for atom in self.incoming(templates[box], end[box])]
        loop.results = self.enter(templates, names)
        self.stmts.append(loop)
        # A box may turn out not to change once others are carried. Its variable must not count as moved.
        unchanged = {p: k for k, (p, out) in enumerate(zip(loop.params, loop.body.outs)) if p is out}
        for box in templates:
            if isinstance(box, Array) and end[box] in unchanged:
                box.state = loop.inits[unchanged[end[box]]]
                substitute(Block([loop]), {end[box]: box.state})

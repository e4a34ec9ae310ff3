"""Branches and loops: whatever boxes they change become their results.

Every change to a box is logged. After a region has run, its changes are undone, and compared with those of the
other arm or of the previous iteration. That gives a template (see `templates`), from which the boxes get new states.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from adjoint.frontend import records
from adjoint.ir import ops
from adjoint.ir.builder import placeholder
from adjoint.ir.calls import is_call, operations_under
from adjoint.ir.nodes import (
    NONE,
    TRUE,
    Atom,
    Block,
    Const,
    If,
    Loop,
    Op,
    Pack,
    Var,
    is_name,
    pack_items,
    substitute,
    walk,
)
from adjoint.ir.polynomials import Symbol
from adjoint.ir.types import INT, Seq, forget_sizes, with_sizes
from adjoint.specialize.core.clashes import note_clash
from adjoint.specialize.core.columns import column_names, is_split
from adjoint.specialize.core.opening import opened
from adjoint.specialize.core.plans import Form, site_of
from adjoint.specialize.core.state import Moment, Specialiser
from adjoint.specialize.core.tables import LONGEST_UNROLLED
from adjoint.specialize.core.templates import PARTIAL, absorbed_by, generalise
from adjoint.specialize.core.values import (
    CONFLICT,
    UNBOUND,
    Array,
    Box,
    Choice,
    External,
    Held,
    Phi,
    Ref,
    Template,
    Unreachable,
    Value,
    View,
    is_pack,
)

MOST_WIDENINGS = 40
States = dict[Box, Template]
Names = dict[Box, str | None]


def absorb_all(s: Specialiser, template: Template, *paths: Template) -> None:
    earlier: set[Box] = set()
    for path in paths:
        boxes = absorbed_by(template, path)
        for box in boxes:
            if box not in earlier or boxes.count(box) > 1:
                s.absorb(box)
        earlier.update(boxes)


def conflicts(x: Template) -> int:
    return sum(map(conflicts, x.items)) if isinstance(x, Pack) else int(x is CONFLICT)


def has_lasting_changes(s: Specialiser, start: Moment) -> bool:
    return any(not box.is_temporary for box in s.changed_since(start))


def hold(s: Specialiser, x: Value, ancestors: tuple[Box, ...] = ()) -> Template:
    """A value as it is now, whatever happens to its boxes later."""
    if isinstance(x, External) and (type(x.value) is tuple or records.is_named_tuple(type(x.value))):
        x = opened(s, x) if len(x.value) <= LONGEST_UNROLLED else x
    if isinstance(x, (Array, View)):
        return Held(x, s.contents(x))
    if isinstance(x, Ref):
        if x.draft is not None:
            x.draft.has_escaped = True
        return Pack(Ref, (Const(x.pool), x.index))
    if isinstance(x, Choice):
        return Pack(Choice, (Const(x.kinds), x.tag, x.index))
    if isinstance(x, Pack):
        return Pack(x.cls, tuple(hold(s, item, ancestors) for item in x.items))
    if isinstance(x, Box) and x.cls is not None and x not in ancestors:
        return Held(x, hold(s, x.state, (*ancestors, x)), x.cls)
    return x


def incoming_atoms(s: Specialiser, template: Template, x: Template) -> Iterator[Atom]:
    """One path's atom for each `Phi` of a template."""
    if isinstance(template, Phi):
        if x is UNBOUND:
            yield placeholder(s, template.type)
        elif isinstance(x, Pack):
            yield s.new_list([*map(_operand, x.items)])
        else:
            yield _operand(x)
    elif isinstance(template, Pack):
        count = len(template.items)
        if is_split(template) and not is_pack(x, template.cls) and x is not UNBOUND:
            x = s.in_columns(template, x)
        if template.cls is Choice and is_pack(x, Ref):
            x = Pack(Choice, (NONE, Const(s.plan.tag(x.items[0].value)), x.items[1]))
        view = PARTIAL.get(template.cls)
        items = view(x) if view else [x] * count if x is UNBOUND else pack_items(x)
        for part, item in zip(template.items, items):
            yield from incoming_atoms(s, part, item)
    elif isinstance(template, Held) and template.box is None:
        yield from incoming_atoms(s, template.state, x.state if isinstance(x, Held) else x)


def _operand(x: Template) -> Atom:
    x = x.state if isinstance(x, Held) else x
    assert isinstance(x, (Var, Const))
    return x


def instantiate(
    s: Specialiser, template: Template, made: list[Var], name: str | None, bare: bool = False
) -> Value:
    """A template's value, with a new variable for each `Phi`. Those are added to `made`."""
    if isinstance(template, Phi):
        made.append(var := Var(with_sizes(template.type), name))
        return var if bare or isinstance(var.type, Seq) else s.wrap(var)
    if isinstance(template, Pack):
        names = [name and f"{name}_is_set", name] if template.cls in PARTIAL else [name] * len(template.items)
        if is_split(template):
            names = column_names(template, name)
        if template.cls is dict:
            names[1::2] = [key.value if is_name(key.value) else name for key in template.items[::2]]
        return released(template.cls, [instantiate(s, t, made, n) for t, n in zip(template.items, names)])
    if isinstance(template, Held):
        state = template.box or instantiate(s, template.state, made, name)
        return template.box or Box(state, template.cls, frozen=True, is_absorbed=bool(s.absorbed))
    return template


def released(cls: type, parts: list[Value]) -> Value:
    """The value that `hold` turns into a `Pack` of this class."""
    whole = Pack(cls, tuple(parts))
    return cls(whole.items[0].value, *whole.items[1:]) if cls in (Ref, Choice) else whole


def instantiate_all(s: Specialiser, templates: States, names: Names) -> list[Var]:
    """Gives each box an instance of its template, and returns the new variables."""
    made: list[Var] = []
    for box, template in templates.items():
        s.log.append((box, box.state))
        box.state = instantiate(s, template, made, names.get(box), isinstance(box, Array))
    return made


def states_of(s: Specialiser, boxes: Iterable[Box]) -> States:
    return {box: box.state if isinstance(box, Array) else hold(s, box.state) for box in boxes}


def names_of(s: Specialiser, boxes: Iterable[Box]) -> Names:
    return {box: box.name or (box.state.name if isinstance(box, Array) else None) for box in boxes}


def emit_branch(s: Specialiser, cond: Atom, then: Callable[[], object], orelse: Callable[[], object]) -> None:
    if isinstance(cond := s.known(cond), Const):
        then() if cond.value else orelse()
        return
    start, arms = s.now(), []
    for arm, holds in ((then, True), (orelse, False)):
        is_alive = True
        with s.region(None, cond, holds) as block:
            try:
                arm()
            except Unreachable:
                is_alive = False
        arms.append((block, s.undo(start), is_alive))
    alive = [(block, changes) for block, changes, is_alive in arms if is_alive]
    if len(alive) < 2:  # what follows is simply the rest of the path that survives
        blocks = [Block() if is_alive else block for block, _, is_alive in arms]
        s.stmts.append(If([], cond, blocks[0], blocks[1], s.where))
        if not alive:
            raise Unreachable
        s.stmts += alive[0][0].stmts
        s.redo(alive[0][1])
        return

    boxes, ends = alive[0][1] | alive[1][1], []
    for block, changes in alive:
        s.redo(changes)
        with s.block(block):
            ends.append(states_of(s, boxes))
        s.undo(start)
    templates = {box: generalise(ends[0][box], ends[1][box], lambda typ: typ, start.serial) for box in boxes}
    for box in boxes:
        absorb_all(s, templates[box], ends[0][box], ends[1][box])
        note_clash(s, box, templates[box], ends[0][box], ends[1][box])
    for (block, _), end in zip(alive, ends):
        with s.block(block):
            block.outs = [atom for box in boxes for atom in incoming_atoms(s, templates[box], end[box])]
    results = instantiate_all(s, templates, names_of(s, boxes))
    s.stmts.append(stmt := If(results, cond, alive[0][0], alive[1][0], s.where))
    s.regions.update(dict.fromkeys(results, stmt))


def choose(s: Specialiser, cond: Atom, then: Value, orelse: Value) -> Value:
    chosen = Box(UNBOUND)
    emit_branch(s, cond, lambda: s.put(chosen, then), lambda: s.put(chosen, orelse))
    if s.unless_in_conflict(chosen, chosen.state) is CONFLICT:
        s.give_up("this chooses between different sorts of value")
    return chosen.state


def emit_loop(
    s: Specialiser,
    body: Callable[[Atom], Atom],
    over: Atom | None = None,
    backwards: bool = False,
    test: Callable[[], Atom] | None = None,
) -> None:
    """`body(item)` returns whether to stop. It runs until the types of what it carries are settled."""
    start = s.now()
    forget = partial(forget_sizes, since=Symbol())  # lengths found inside differ between iterations
    templates: States = {}
    entry: States = {}
    for _ in range(MOST_WIDENINGS):
        names = names_of(s, templates)
        loop = Loop(
            [], instantiate_all(s, templates, names), [], Block(), None, over, backwards, where=s.where
        )
        loop.item = None if over is None else Var(with_sizes(INT))
        s.counters.add(loop.item)
        if test is not None:
            before_test = Moment(len(s.log), start.serial)
            with s.block() as loop.test:
                try:
                    cond = test()
                except Unreachable:
                    s.give_up("the test of this loop always raises")
            loop.test.outs = [cond]
            if has_lasting_changes(s, before_test):
                s.undo(start)
                return emit_loop(s, lambda _: tested_iteration(s, test, body))
            if isinstance(cond, Const) and not cond.value and not templates:
                s.stmts += loop.test.stmts
                return None
        with s.region(loop.body):
            s.regions_began = min(s.regions_began, start.serial)  # what the loop carries does not outlive it
            outer, s.iteration_began = s.iteration_began, start.serial
            try:
                stop = body(loop.item or NONE)
            except Unreachable:
                if s.callees.is_guessing:  # the path on which it does not run shows what is returned
                    s.undo(start)
                    return None
                s.give_up("every iteration of this loop raises")
            finally:
                s.iteration_began = outer
            boxes = dict.fromkeys([*templates, *s.changed_since(start)])
            end = states_of(s, boxes)
        s.undo(start)
        entry |= states_of(s, [box for box in boxes if box not in entry])
        before = entry | templates
        wider = {box: generalise(before[box], end[box], forget, start.serial) for box in boxes}
        widened = [box for box in boxes if wider[box] is not before[box]]
        if not widened:
            loop.stop = None if isinstance(stop, Const) and not stop.value else stop
            return close_loop(s, loop, templates, entry, end, names)
        for box in widened:
            absorb_all(s, wider[box], before[box])
            note_clash(s, box, wider[box], before[box], end[box])
            if box not in templates and conflicts(wider[box]) > max(map(conflicts, (before[box], end[box]))):
                if not any(getattr(stmt, "fn", None) is ops.checkpoint_iteration for stmt in loop.body.stmts):
                    s.first_clashes.setdefault(box, []).append((Form.PEELED, site_of(loop.where)))
        templates = {box: wider[box] for box in boxes if box in templates or box in widened}
    s.give_up("the types in this loop do not settle")


def tested_iteration(s: Specialiser, test: Callable[[], Atom], body: Callable[[Atom], Atom]) -> Atom:
    """One iteration of a `while` loop whose test has effects, and so must run inside the body."""
    stop = Box(TRUE)
    emit_branch(s, test(), lambda: s.put(stop, body(NONE)), lambda: None)
    return s.flag(stop)


def close_loop(
    s: Specialiser, loop: Loop, templates: States, entry: States, end: States, names: Names
) -> None:
    """Writes a loop whose templates have settled. `entry` has the states before it, `end` after its body."""
    for box in templates:
        absorb_all(s, templates[box], end[box])
    loop.inits = [atom for box in templates for atom in incoming_atoms(s, templates[box], entry[box])]
    with s.block(loop.body):
        loop.body.outs = [atom for box in templates for atom in incoming_atoms(s, templates[box], end[box])]
    loop.results = instantiate_all(s, templates, names)
    s.stmts.append(loop)
    s.regions.update(dict.fromkeys(loop.results, loop))
    # An array that the body turns out not to change keeps its variable, or alias analysis would see a move.
    unchanged = {p: init for p, init, out in zip(loop.params, loop.inits, loop.body.outs) if p is out}
    for box in templates:
        if isinstance(box, Array) and isinstance(last := end[box], Var) and last in unchanged:
            if isinstance(init := unchanged[last], Var):
                box.state = init
                substitute(Block([loop]), {last: init})


@contextmanager
def catching(s: Specialiser) -> Iterator[None]:
    """Around statements that have a handler. A test that leads there chooses a path, so a tie in it matters."""
    count = len(s.stmts)
    yield
    for stmt in walk(Block(s.stmts[count:])):
        for op in operations_under(stmt.fn) if is_call(stmt) else [stmt]:
            if isinstance(op, Op) and op.fn is ops.raise_:
                op.may_be_caught = True

"""An outlined loop of general code, as a callee: it takes the variables that it reads, and returns those it assigns."""

from __future__ import annotations

import copy
from collections import defaultdict

from adjoint.analysis.activity import reachable
from adjoint.analysis.aliasing import Aliasing
from adjoint.frontend.outlined_loops import OutlinedLoop, Unset
from adjoint.ir.nodes import FALSE, NONE, TRUE, Atom, Block, Const, Function, Pack, Var, pack, variables
from adjoint.ir.types import Other
from adjoint.runtime import trees
from adjoint.specialize.core.columns import is_split
from adjoint.specialize.core.externals import Leaf
from adjoint.specialize.core.frames import Frame
from adjoint.specialize.core.opening import opened
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import LONGEST_UNROLLED
from adjoint.specialize.core.values import (
    CONFLICT,
    UNBOUND,
    Array,
    Box,
    External,
    Maybe,
    Nullable,
    Value,
    is_pack,
)
from adjoint.specialize.data.queries import class_of
from adjoint.specialize.data.results import materialise
from adjoint.specialize.interpreter.calls import call_known, handles


@handles(OutlinedLoop)
def run_outlined_loop(s: Specialiser, loop: OutlinedLoop, args: list[Value]) -> Value:
    """Returns its outputs, its changes to objects, and any numbers that cannot be found in those by a path."""
    frame, entering = Frame(loop.scope, False), {}
    for local, x in zip(loop.inputs, args):
        if not (isinstance(x, Const) and x.value is Unset):
            entering[local] = frame.slot(local).state = reassignable(s, x) if local in loop.outputs else x
    s.budget.allow_for(loop.body)
    s.statements(frame, loop.body)
    private = [x for local, x in zip(loop.inputs, args) if isinstance(x, External) and loop.is_private(local)]
    if any(owner not in private for owner in s.changed):
        allow_for_undoing(s)
    results = Results(s)
    states = [frame.slot(local).state for local in loop.outputs]
    states = [
        UNBOUND if state is entering.get(local) else state for local, state in zip(loop.outputs, states)
    ]
    outputs = pack(*map(results.variable, states))
    changes = pack(
        *(pack(owner, Const(how), value) for owner in s.changed for how, value in results.changes(owner))
    )
    return pack(outputs, changes, pack(*results.columns))


def allow_for_undoing(s: Specialiser) -> None:
    """An exception would lose changes that the caller can see. So the loop is then undone, and run generally."""
    if s.prints:
        s.give_up("a loop prints, and changes a container from outside")
    s.externals.generators = s.externals.changeable()


def reassignable(s: Specialiser, x: Value) -> Value:
    """What a variable starts as, in a form that can be merged with what the loop assigns to it."""
    if not isinstance(x, External):
        return x
    if is_immutable(cls := type(x.value)):
        return call_known(s, copy.copy, [x], {})
    return (
        opened(s, x) if cls is list and len(x.value) <= LONGEST_UNROLLED or s.externals.as_numbers(x) else x
    )


def is_immutable(cls: type | None) -> bool:
    options = getattr(cls, "__dataclass_params__", None)
    return cls is not None and options is not None and options.frozen and trees.is_record_class(cls)


def exchanged(s: Specialiser, written: list[Leaf], results: list[Atom]) -> list[int]:
    """The written arrays that need not be outputs: they stay constant, or are sure to be among the results.

    Once an array has been moved into a loop's variables, its box does not show the later writes to it.
    """
    aliasing = Aliasing(Function("", [], Block(s.stmts)), set(), set())
    states = [leaf.contents for leaf in written]
    moved = [k for k, state in enumerate(states) if state in aliasing.consumed]
    constant = [k for k, state in enumerate(states) if k not in moved and not state.type.maybe_active]
    steps = [pair for pair in aliasing.passed if pair[1] in aliasing.moves]
    steps += [(old, op.results[0]) for op in aliasing.writes for old in variables(op.args[:1])]
    links = defaultdict(list)
    for a, b in steps:
        links[a].append(b)
        links[b].append(a)
    group = reachable([states[k] for k in moved], links)
    origins = group - {target for _, target in steps}
    ends = group.intersection([*results, *states]) - aliasing.consumed
    are_returned = origins <= {leaf.var for leaf in written} and len(origins) == len(ends)
    return moved + constant if are_returned else constant


class Results:
    def __init__(self, s: Specialiser) -> None:
        self.s = s
        self.columns: list[Value] = []
        self.seen: set[Box] = set()

    def variable(self, state: Value) -> Value:
        """Whether it has been assigned, whether it is other than None, and its value."""
        is_set, x = state.items if is_pack(state, Maybe) else (TRUE, state)
        is_given, x = x.items if is_pack(x, Nullable) else (TRUE, x)
        return pack(FALSE, FALSE, NONE) if x is UNBOUND else pack(is_set, is_given, self.value(x))

    def changes(self, owner: External) -> list[tuple[str, Value]]:
        """By an attribute's name; or "[]" for new contents, and "+" for items to append."""
        found = [(name, self.variable(slot.state)) for name, slot in owner.slots.items()]
        if owner.opened is not None:
            found.append(("[]", self.value(opened(self.s, owner))))
        elif owner.added is not None:
            found.append(("+", self.value(owner.added)))
        return found

    def value(self, x: Value) -> Value:
        s = self.s
        if x is CONFLICT:
            s.give_up(f"a variable {CONFLICT.name}")
        if isinstance(x, Pack):
            return Pack(class_of(s, x) or tuple, tuple(map(self.value, x.items)))
        if not isinstance(x, Box) or isinstance(x, Array):
            return x
        if is_split(x.state):
            self.add_columns(x.state)
            whole = materialise(s, x, self.seen)
            assert isinstance(whole, Var)
            whole.type = Other(list)
            return whole
        if x in self.seen and not is_immutable(x.cls):
            s.give_up("a container is returned under two names")
        self.seen.add(x)
        return Box(self.value(x.state), x.cls, frozen=x.frozen and not is_immutable(x.cls))

    def add_columns(self, state: Value) -> None:
        if isinstance(state, Var):
            self.columns.append(Box(state, list))
        elif is_split(state):
            for part in state.items:
                self.add_columns(part)
        elif not isinstance(state, Const):
            self.s.give_up("a list of unknown length holds unlike things")

"""Inlines the prelude's definitions in place of the functions that they define."""

from __future__ import annotations

from adjoint.ir.nodes import Const
from adjoint.ops.registry import decline
from adjoint.specialize import prelude
from adjoint.specialize.core.opening import opened
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Callee, Generator, Indexed, Row, Value, View, Visit
from adjoint.specialize.data.iteration import listed
from adjoint.specialize.data.operands import call_prelude
from adjoint.specialize.data.queries import class_of, is_stand_in, number_type
from adjoint.specialize.interpreter.calls import handles


@handles(*prelude.DEFINITIONS)
def by_definition(s: Specialiser, f: Callee, *args: Value, **kwargs: Value) -> Value:
    definition = prelude.DEFINITIONS[f]
    if f not in (*prelude.POOLING, *prelude.BUFFERING):
        return call_prelude(s, definition, *args, **kwargs)
    pools = [as_pool(s, x, f in prelude.POOLING) for x in args]
    states = {box: box.state for x in pools if isinstance(box := base_of(opened(s, x)), Box)}
    iterator = call_prelude(s, definition, *pools, **kwargs)

    def run(visit: Visit) -> None:
        s.each(iterator, visit)
        if any(box.state is not state for box, state in states.items()):
            s.give_up("a container changes while it is iterated over")

    return Generator(run)


def as_pool(s: Specialiser, x: Value, may_run_ahead: bool) -> Value:
    """Something whose subscripts give the items that iterating over x would."""
    cls = class_of(s, x)
    if number_type(s, x) or isinstance(x, Const) or issubclass(cls or object, (list, tuple, range)):
        return x
    if not (may_run_ahead or cls is dict or isinstance(x, Indexed) or is_stand_in(x)):
        s.give_up("an iterator that may never end is read by position")
    return listed(s, x)


def base_of(x: Value) -> Value:
    return base_of(x.base) if isinstance(x, View) else x.table if isinstance(x, Row) else x


@handles(decline)
def give_up(s: Specialiser, f: object, reason: Const) -> Value:
    s.give_up(reason.value)

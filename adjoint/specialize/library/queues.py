"""Rearranges a list of unknown length. The items stay where they are, and only their positions move.

So the work has no derivative, and takes as long for a record as for a number.
"""

from __future__ import annotations

from adjoint.analysis.aliasing import later_versions
from adjoint.ir import ops
from adjoint.ir.nodes import NONE, Block, Const, Effect, Op, Pack, Var, pack_items, walk
from adjoint.ir.types import INT, Seq
from adjoint.runtime import tables
from adjoint.specialize import prelude
from adjoint.specialize.core.columns import is_empty, is_split
from adjoint.specialize.core.opening import read_state
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Columns, Layout, Mixed, Partial, Rows, Value
from adjoint.specialize.data.iteration import length_of
from adjoint.specialize.data.list_columns import UNLIKE, mixed_item, settle
from adjoint.specialize.data.lists import as_mixed
from adjoint.specialize.data.operands import as_atom, call_prelude
from adjoint.specialize.data.outside import mutable_box
from adjoint.specialize.data.queries import class_of
from adjoint.specialize.data.subscripts import get_item
from adjoint.specialize.interpreter.calls import handles

HANDLE = Const(Layout(tuple, (0, 1)))
AT_ONCE = {prelude.queues.shift_out: tables.without, prelude.queues.shift_in: tables.last_moved}
"""Python copies a list of integers far faster than a loop could shift them. Native code has only the loop."""


@handles(prelude.queues.rearranged)
def rearranged(s: Specialiser, f: object, items: Value, how: Const, *args: Value) -> Value:
    if class_of(s, items) is not list:
        s.give_up("a heap is not a plain list")
    settle(s, box := mutable_box(s, items))
    if is_empty(read_state(s, box)):
        return NONE
    state = as_mixed(s, box.state)
    kinds, *columns, column = state.items
    if how.value in AT_ONCE and not s.peels:
        operands = [as_atom(s, x) for x in args]
        columns = [s.emit(AT_ONCE[how.value], [x, *operands], Seq(INT), generated=True) for x in columns]
    else:
        handles, before, start = Box(Pack(Columns, (HANDLE, *columns)), list), box.state, len(s.stmts)
        call_prelude(s, how.value, handles, Partial(Const(item_for), [Box(state, list)], {}), *args)
        if box.state is not before:
            s.give_up("a comparison changes the heap")
        _never_raise(s, start, columns)
        columns = [*pack_items(handles.state)[1:]]
    s.put(box, Pack(Mixed, (kinds, *columns, column)))
    return NONE


def _never_raise(s: Specialiser, start: int, columns: list[Var]) -> None:
    """A handle's position is in range. So the tags go, if the items are all of one kind."""
    work = Block(s.stmts[start:])
    versions = later_versions(work, set(columns))
    for op in walk(work):
        if isinstance(op, Op) and op.fn in (*ops.SUBSCRIPTS, ops.pop) and op.args[0] in versions:
            op.generated = True


def item_for(items: object, handle: object) -> object:
    """What a handle stands for."""


@handles(item_for)
def read_handle(s: Specialiser, f: object, items: Box, handle: Pack) -> Value:
    assert isinstance(items.state, Pack)
    return mixed_item(s, items.state, *handle.items)


def pop_at(s: Specialiser, x: Box, index: Value | None) -> Value:
    """`x.pop(index)`, where the length or the index is known only at run time."""
    settle(s, x)
    if index is None and isinstance(state := read_state(s, x), Var) and not is_empty(state):
        rest, last = _popped(s, state)
        s.put(x, rest)
        return s.wrap(last)
    k = call_prelude(s, prelude.queues.check_pop, index or Const(-1), length_of(s, x))
    item = get_item(s, x, k)
    if index is None:
        s.put(x, _shortened(s, x.state))
    else:
        rearranged(s, None, x, Const(prelude.queues.shift_out), k)
    return item


def insert_at(s: Specialiser, x: Box, index: Value, item: Value) -> None:
    k = call_prelude(s, prelude.list_methods.bound, index, length_of(s, x), NONE)
    s.append(x, item)
    rearranged(s, None, x, Const(prelude.queues.shift_in), k)


def _popped(s: Specialiser, state: Var) -> list[Var]:
    assert isinstance(state.type, Seq)
    results = s.emit_several(ops.pop, [state], {}, [state.type, state.type.item], Effect.WRITE)
    results[0].name = state.name
    return results


def _shortened(s: Specialiser, state: Value) -> Value:
    """Without its last item."""
    if isinstance(state, Var):
        s.defs[rest := _popped(s, state)[0]].generated = True
        return rest
    if not is_split(state):
        s.give_up(UNLIKE)
    own = range(2) if state.cls is Rows else range(1, 3 if state.cls is Mixed else len(state.items))
    return Pack(state.cls, tuple(_shortened(s, x) if k in own else x for k, x in enumerate(state.items)))

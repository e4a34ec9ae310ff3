"""Objects that exist at run time. A *pool* has a list for each attribute, and an object is an index into those."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import NoReturn

import numpy as np

from adjoint.ir import ops
from adjoint.ir.nodes import FALSE, TRUE, Atom, Const, Op, Pack, Var, is_name
from adjoint.ir.types import INT, Seq
from adjoint.specialize.core.choices import has_tag
from adjoint.specialize.core.opening import NO_ITEMS
from adjoint.specialize.core.plans import Form
from adjoint.specialize.core.regions import emit_branch
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import outside_column
from adjoint.specialize.core.values import (
    ABSENT,
    BEFORE_THE_CALL,
    CONFLICT,
    UNBOUND,
    Array,
    Box,
    Draft,
    External,
    Mixed,
    Pool,
    Ref,
    Shared,
    Value,
    View,
    is_pack,
    table,
)
from adjoint.specialize.data.assignment import assigned
from adjoint.specialize.data.list_columns import UNLIKE, item_at, mixed_item
from adjoint.specialize.data.lists import appended
from adjoint.specialize.data.operands import as_atom, loop_arithmetic
from adjoint.specialize.data.outside_pools import change_member
from adjoint.specialize.data.queries import class_of, members_of


def lasting_list(name: str | None) -> Box:
    return Box(NO_ITEMS, list, name=name if is_name(name) else None, serial=BEFORE_THE_CALL)


def pool_for(s: Specialiser, key: Hashable, cls: type) -> Pool:
    if key not in s.plan.pools:
        s.plan.pools[key] = Pool(cls, Box(Const(0), name="count", serial=BEFORE_THE_CALL))
    return s.plan.pools[key]


def allocate(s: Specialiser, pool: Pool, initialise: Callable[[Ref], object]) -> Ref:
    if pool.drafts:
        s.give_up(f"`{pool.cls.__name__}.__init__` makes another object of its class")
    index = as_atom(s, pool.count.state)
    pool.drafts.append(draft := Draft(Box(table({}), pool.cls), index))
    ref = Ref(pool, index, draft)
    try:
        initialise(ref)
    finally:
        pool.drafts.pop()
        ref.draft = None
    if draft.has_escaped and draft.may_be_missed:
        s.give_up("an object may be used through another name before its `__init__` has ended")
    given = members_of(s, draft.attributes)
    optional = s.plan.optional_attributes(pool.cls)
    values: dict[str, Value] = dict.fromkeys(optional, ABSENT) | given
    if pool.is_laid_out and (odd := values.keys() ^ pool.fields.keys()):
        _wish_optional(s, pool, *odd)
    pool.is_laid_out = True
    for name, value in values.items():
        column = pool.fields.setdefault(name, lasting_list(name))
        state = s.new_list([]) if column.state is NO_ITEMS else column.state
        s.put(column, appended(s, state, _kept(s, pool, name, value)))
    s.put(pool.count, loop_arithmetic(s, operator.add, index, Const(1)))
    return ref


def _wish_optional(s: Specialiser, pool: Pool, *names: str) -> NoReturn:
    s.wish(*((Form.OPTIONAL, (pool.cls, name)) for name in names))
    s.give_up(f"objects of the class `{pool.cls.__name__}` differ in their attributes")


def _kept(s: Specialiser, pool: Pool, name: str, value: Value) -> Value:
    """What many objects are given, such as their owner, stays itself. Anything else is copied into the list."""
    if value is CONFLICT or value is UNBOUND:
        s.give_up(f"an attribute {value.name}")
    if s.plan.has(Form.WRITTEN, (pool.cls, name)) and not pool.is_outside:
        return _place_for(s, pool, name, value)
    if s.depth and s.iteration_began >= 0:
        if isinstance(value, Box) and value.serial < s.regions_began and not value.frozen:
            return Shared(value)
        if isinstance(value, External) and type(value.value) in (list, dict):
            return Shared(value)
    return value


def _place_for(s: Specialiser, pool: Pool, name: str, array: Value) -> Atom:
    """The position of an array in the attribute's list of them. `check_owners` proves that it has no other name."""
    if name not in pool.arrays:
        s.plan.owners.add(
            empty := s.externals.on_entry(Var(Seq(None), name if is_name(name) else None), list)
        )
        pool.arrays[name] = Array(empty, serial=BEFORE_THE_CALL)
    owner = pool.arrays[name]
    if isinstance(array, View) and array.base is owner:
        return array.args[0]
    if class_of(s, array) is not np.ndarray or as_atom(s, array) in s.escaped:
        s.give_up(f"the attribute {name!r} is written to as an array, but may hold something else")
    place = s.emit(len, [owner.state], INT, generated=True)
    s.put(owner, s.write(ops.append, owner.state, as_atom(s, array)))
    return place


def _column(s: Specialiser, ref: Ref, name: str) -> Box | None:
    for draft in ref.pool.drafts:
        draft.may_be_missed = True
    if ref.pool.is_outside and name not in ref.pool.fields:
        state = outside_column(s, ref.pool.cls, name)
        ref.pool.fields[name] = lasting_list(name)
        ref.pool.fields[name].state = state
    return ref.pool.fields.get(name)


def read_field(s: Specialiser, ref: Ref, name: str, otherwise: Callable[[], Value]) -> Value | None:
    """None if no object has the attribute. `otherwise` is for those that lack it, if only some do."""
    if name in ref.pool.shared:
        return ref.pool.shared[name]
    if ref.draft is not None:
        return members_of(s, ref.draft.attributes).get(name)
    if (column := _column(s, ref, name)) is None:
        return None
    if column.state is CONFLICT:
        s.give_up(UNLIKE)
    count = len(s.stmts)
    if not (is_pack(state := column.state, Mixed) and ABSENT in state.items[0].value):
        value = item_at(s, column, 0, ref.index)
        if (owner := ref.pool.arrays.get(name)) is not None:
            place = as_atom(s, value)
            value = View(owner, None, [place], s.subscript(owner.state, place), owner.state)
        elif isinstance(value, Array) and not ref.pool.is_outside:
            s.remedies[value] = [(Form.WRITTEN, (ref.pool.cls, name))]
        _never_raise(s, count)
        return value
    if not (kinds := tuple(kind for kind in state.items[0].value if kind != ABSENT)):
        return None
    position, tag = (s.subscript(part, ref.index) for part in state.items[1:3])
    present, result = Pack(Mixed, (Const(kinds), *state.items[1:])), Box(UNBOUND)
    emit_branch(
        s,
        has_tag(s, tag, ABSENT),
        lambda: s.put(result, otherwise()),
        lambda: s.put(result, mixed_item(s, present, position, tag)),
    )
    return s.give_up(UNLIKE) if result.state is CONFLICT else result.state


def has_field(s: Specialiser, ref: Ref, name: str) -> Atom:
    if ref.draft is not None:
        return Const(name in members_of(s, ref.draft.attributes))
    if (column := _column(s, ref, name)) is None or column.state is CONFLICT:
        return FALSE if column is None else s.give_up(UNLIKE)
    if not (is_pack(state := column.state, Mixed) and ABSENT in state.items[0].value):
        return TRUE
    return has_tag(s, s.subscript(state.items[2], ref.index), ABSENT, operator.ne)


def write_field(s: Specialiser, ref: Ref, name: str, value: Value) -> None:
    if ref.draft is not None:
        box = ref.draft.attributes
        return s.put(box, table(members_of(s, box) | {name: value}))
    if (column := _column(s, ref, name)) is None:
        _wish_optional(s, ref.pool, name)
    count, kept = len(s.stmts), _kept(s, ref.pool, name, value)
    read = s.defs.get(kept) if isinstance(kept, Var) else None
    if read is not None and read.fn is operator.getitem and read.args == [column.state, ref.index]:
        return None  # as in the second half of `x.position += ...`
    s.put(column, assigned(s, column.state, ref.index, kept), resizes=False)
    _never_raise(s, count)
    return change_member(s, ref, name, value, column) if ref.pool.is_outside else None


def _never_raise(s: Specialiser, start: int) -> None:
    """An object's index is in range, so an attribute that is not needed costs nothing."""
    for stmt in s.stmts[start:]:
        if isinstance(stmt, Op) and stmt.fn in ops.SUBSCRIPTS:
            stmt.generated = True

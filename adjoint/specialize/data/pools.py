"""Objects that exist at run time. A *pool* has a list for each attribute, and an object is an index into those."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import NoReturn

from adjoint.ir import ops
from adjoint.ir.nodes import FALSE, TRUE, Atom, Const, Op, Pack, is_name
from adjoint.specialize.core.choices import has_tag
from adjoint.specialize.core.opening import NO_ITEMS
from adjoint.specialize.core.plans import Form
from adjoint.specialize.core.regions import emit_branch
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    BEFORE_THE_CALL,
    CONFLICT,
    MISSING,
    UNBOUND,
    Box,
    Draft,
    External,
    Mixed,
    Pool,
    Ref,
    Shared,
    Value,
    is_pack,
    table,
)
from adjoint.specialize.data.assignment import assigned
from adjoint.specialize.data.list_columns import UNLIKE, item_at, mixed_item
from adjoint.specialize.data.lists import appended
from adjoint.specialize.data.operands import as_atom, loop_arithmetic
from adjoint.specialize.data.queries import members_of

ABSENT = Shared(MISSING)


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
        s.put(column, appended(s, state, _kept(s, value)))
    s.put(pool.count, loop_arithmetic(s, operator.add, index, Const(1)))
    return ref


def _wish_optional(s: Specialiser, pool: Pool, *names: str) -> NoReturn:
    s.wish(*((Form.OPTIONAL, (pool.cls, name)) for name in names))
    s.give_up(f"objects of the class `{pool.cls.__name__}` differ in their attributes")


def _kept(s: Specialiser, value: Value) -> Value:
    """What many objects are given, such as their owner, stays itself. Anything else is copied into the list."""
    if value is CONFLICT or value is UNBOUND:
        s.give_up(f"an attribute {value.name}")
    if s.depth and s.iteration_began >= 0:
        if isinstance(value, Box) and value.serial < s.regions_began and not value.frozen:
            return Shared(value)
        if isinstance(value, External) and type(value.value) in (list, dict):
            return Shared(value)
    return value


def _column(s: Specialiser, ref: Ref, name: str) -> Box | None:
    for draft in ref.pool.drafts:
        draft.may_be_missed = True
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
        _never_raise(s, count)
        return value
    if not (kinds := tuple(kind for kind in state.items[0].value if kind != ABSENT)):
        return otherwise()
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
    count = len(s.stmts)
    s.put(column, assigned(s, column.state, ref.index, _kept(s, value)), resizes=False)
    return _never_raise(s, count)


def _never_raise(s: Specialiser, start: int) -> None:
    """An object's index is in range, so an attribute that is not needed costs nothing."""
    for stmt in s.stmts[start:]:
        if isinstance(stmt, Op) and stmt.fn in ops.SUBSCRIPTS:
            stmt.generated = True

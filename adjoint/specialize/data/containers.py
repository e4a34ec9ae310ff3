"""Makes the lists, dicts and objects of the user's program, in the form that the plan gives them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adjoint.ir.nodes import NONE, Const, Pack, pack
from adjoint.specialize import prelude
from adjoint.specialize.core.plans import Form, site_of
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Ref, Value, table
from adjoint.specialize.data.operands import call_prelude, dict_key
from adjoint.specialize.data.pools import allocate, lasting_list, pool_for, read_field


def new_object(s: Specialiser, cls: type, initialise: Callable[[Value], object]) -> Value:
    if s.plan.has(Form.POOLED, cls):
        return allocate(s, pool_for(s, cls, cls), initialise)
    initialise(instance := Box(table({}), cls, is_lasting=not s.depth))
    return instance


def fill(s: Specialiser, x: Value, attributes: dict[str, Value]) -> None:
    """Gives a new object its attributes, without running any of its class's code."""
    assert isinstance(x, (Box, Ref))
    box = x if isinstance(x, Box) else x.draft and x.draft.attributes
    assert isinstance(box, Box)
    s.put(box, table(attributes))


def copy_member(s: Specialiser, x: Ref) -> Ref:
    """`copy.copy`."""
    if x.draft is not None or s.plan.optional_attributes(x.pool.cls):
        s.give_up("an object that may lack attributes is copied")
    attributes = {name: read_field(s, x, name, lambda: NONE) or NONE for name in x.pool.fields}
    return allocate(s, x.pool, lambda new: fill(s, new, attributes))


def new_list(s: Specialiser, items: Sequence[Value]) -> Value:
    if not (s.plan.wishes and s.plan.has(Form.LISTS, site := site_of(s.where))):
        return Box(Pack(list, tuple(items)), list, origin=s.where)
    cls = prelude.pooled.List
    pool = pool_for(s, site, cls)
    pool.shared.setdefault("store", lasting_list("items"))
    made = allocate(s, pool, lambda ref: call_prelude(s, cls.__init__, ref))
    for item in items:
        call_prelude(s, cls.append, made, item)
    return made


def new_dict(s: Specialiser, keys: Sequence[Value], values: Sequence[Value]) -> Value:
    if s.plan.wishes and s.plan.has(Form.KEYED, site_of(s.where)):
        made = call_prelude(s, prelude.keyed.Keyed, Const(s.plan.has(Form.SHRINKING, site_of(s.where))))
        assert isinstance(made, Box)
        made.origin = s.where
        for key, value in zip(keys, values):
            call_prelude(s, prelude.keyed.Keyed.__setitem__, made, key, value)
        return made
    box = Box(table({}), dict, origin=s.where)
    items = {dict_key(s, box, key): value for key, value in zip(keys, values)}
    if items and s.plan.has(Form.RECORDS, names := tuple(items)) and all(type(key) is str for key in names):
        pool = pool_for(s, names, prelude.pooled.Record)
        pool.shared["names"] = pack(*map(Const, names))
        attributes = {prelude.pooled.PREFIX + name: value for name, value in items.items()}
        return allocate(s, pool, lambda new: fill(s, new, attributes))
    box.state = table(items)
    return box

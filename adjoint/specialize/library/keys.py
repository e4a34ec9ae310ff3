"""What the prelude's dicts ask about keys that only the running program knows."""

from __future__ import annotations

import operator

from adjoint.ir.nodes import FALSE, NONE, Atom, Const, Effect, Pack, pack
from adjoint.ir.types import INT, Other
from adjoint.runtime import keys
from adjoint.specialize import prelude
from adjoint.specialize.core.columns import is_empty
from adjoint.specialize.core.opening import opened
from adjoint.specialize.core.plans import Form, pooling, site_of
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.texts import is_text
from adjoint.specialize.core.values import Box, Choice, Kind, Pool, Ref, Value, is_pack
from adjoint.specialize.data.operands import are_fixed, as_atom, fail, static_key
from adjoint.specialize.data.queries import class_member, class_of, members_of, number_type
from adjoint.specialize.interpreter.calls import handles
from adjoint.specialize.library.operators import binary


def as_key(s: Specialiser, x: Value) -> Atom:
    """An operand that is equal to another only where the keys are."""
    x = opened(s, x)
    if isinstance(x, Pack) and issubclass(x.cls, tuple) and x.cls.__eq__ is tuple.__eq__:
        return pack(*(as_key(s, item) for item in x.items))
    if isinstance(x, Ref) and _is_hashed_by_identity(s, x.pool):
        return pack(Const(keys.Identity), Const(s.plan.tag(x.pool)), x.index)
    if isinstance(x, Choice) and all(_is_hashed_by_identity(s, kind) for kind in x.kinds):
        return pack(Const(keys.Identity), x.tag, x.index)
    if isinstance(x, Box) and x.cls not in (list, dict):
        s.wish(*pooling(x))
    typ = number_type(s, x)
    is_integer = typ is not None and typ.array is False and typ.category in "bi"
    if not (is_integer or is_text(x) or (isinstance(x, Const) and x.value == x.value)):
        s.give_up("a key is known only at run time, and is not made of integers, texts and plain objects")
    return as_atom(s, x)


def _is_hashed_by_identity(s: Specialiser, kind: Kind) -> bool:
    if not isinstance(kind, Pool) or issubclass(kind.cls, prelude.stand_ins.StandIn):
        return False
    return all(class_member(s, kind.cls, name).value is vars(object)[name] for name in ("__eq__", "__hash__"))


@handles(prelude.keyed.lacks)
def lacks(s: Specialiser, f: object, key: Value) -> Value:
    is_data = are_fixed(s, [key])
    fail(s, KeyError, as_atom(s, key) if is_data else as_key(s, key))


@handles(prelude.keyed.new_slots)
def new_slots(s: Specialiser, f: object) -> Value:
    return s.emit(keys.new_slots, [], Other(), Effect.OPAQUE, generated=True)


@handles(prelude.keyed.slot_of)
def slot_of(s: Specialiser, f: object, slots: Atom, key: Value, count: Atom, adds: Const) -> Value:
    function, effect = (keys.claim, Effect.OPAQUE) if adds.value else (keys.find, Effect.PURE)
    return s.emit(function, [slots, as_key(s, key), count], INT, effect, generated=True)


@handles(prelude.keyed.is_key)
def is_key(s: Specialiser, f: object, key: Value, wanted: Value) -> Value:
    first, second = as_key(s, key), as_key(s, wanted)
    sorts = {Pack if isinstance(x, Pack) else str if is_text(x) else int for x in (first, second)}
    if len(sorts) > 1 and all(
        isinstance(x, Pack) or is_text(x) or number_type(s, x) for x in (first, second)
    ):
        return FALSE
    return binary(s, operator.eq, first, second)


@handles(prelude.keyed.is_used)
def is_used(s: Specialiser, f: object, items: Box) -> Value:
    return Const(not (is_empty(items.state) or (is_pack(items.state, list) and not items.state.items)))


@handles(prelude.keyed.allow_deletion)
def allow_deletion(s: Specialiser, f: object, table: Box) -> Value:
    if not static_key(s, members_of(s, table)["shrinks"]):
        s.wish((Form.SHRINKING, site_of(table.origin)))
        s.give_up("a dict whose keys are known only at run time loses one")
    return NONE


@handles(prelude.stand_ins.is_mapping)
def is_mapping(s: Specialiser, f: object, x: Value) -> Value:
    return Const(hasattr(class_of(s, x), "keys"))

"""What the paths through a branch or a loop have in common.

A *template* is a value with a `Phi` wherever the paths differ. Each `Phi` becomes a result of the branch, or a
variable that the loop carries. `CONFLICT` stands for what cannot be merged, which matters only if it is read.
"""

from __future__ import annotations

import enum
from collections.abc import Callable

from adjoint.analysis.inference import item_type
from adjoint.ir.nodes import FALSE, TRUE, Const, Pack, Var, pack_items
from adjoint.ir.types import INT, Number, Other, Seq, Type, forget_sizes, join
from adjoint.specialize.core.columns import (
    boxes_in,
    column_of,
    is_list_state,
    is_split,
    join_columns,
    kind_of,
)
from adjoint.specialize.core.values import (
    CONFLICT,
    UNBOUND,
    Box,
    Choice,
    Columns,
    External,
    Held,
    Layout,
    Maybe,
    Mixed,
    Nullable,
    Phi,
    Ref,
    Template,
    is_none,
    is_pack,
)


def _type(x: Template) -> Type | None:
    """The type of what can go through a `Phi` whole."""
    if isinstance(x, Held):
        return _type(x.state) if x.cls is None else None
    if is_pack(x, list):
        numbers = [Var(typ) for item in x.items if isinstance(typ := _type(item), Number)]
        return Seq(item_type([*numbers])) if len(numbers) == len(x.items) else None
    return x.type if isinstance(x, (Var, Const, Phi)) else None


def _as_maybe(x: Template) -> tuple[Template, Template]:
    return x.items if is_pack(x, Maybe) else (FALSE if x is UNBOUND else TRUE, x)


def _as_nullable(x: Template) -> tuple[Template, Template]:
    if is_none(x):
        return FALSE, UNBOUND
    return x.items if is_pack(x, Nullable) else (UNBOUND if x is UNBOUND else TRUE, x)


PARTIAL: dict[type, Callable[[Template], tuple[Template, Template]]] = {
    Maybe: _as_maybe,
    Nullable: _as_nullable,
}
"""The values that only some paths have, and how to see any value as one of them."""


def _exported(x: Template, born: int) -> Template:
    """The template for a value that only one path has. The other passes a placeholder, of any length."""
    if isinstance(x, Pack):
        return Pack(x.cls, tuple(_exported(item, born) for item in x.items))
    if isinstance(x, (Const, External, Phi)) or x is UNBOUND:
        return x
    if isinstance(x, Held) and isinstance(x.box, Box) and x.box.serial < born:
        return x  # both paths have it, so it stays one object
    typ = _type(x)
    return CONFLICT if typ is None else Phi(forget_sizes(typ))


def _is_same(a: Template, b: Template) -> bool:
    if isinstance(a, Const) and isinstance(b, Const) and type(a.value) is type(b.value):
        return a.value is b.value or (
            type(a.value) in (int, float, str, Layout) and repr(a.value) == repr(b.value)
        )
    return a is b or (isinstance(a, Held) and isinstance(b, Held) and a.box is not None and a.box is b.box)


def _keys(x: Pack) -> tuple[Template, ...]:
    """The items that say what the others are, and so must be the same on every path."""
    return x.items[::2] if x.cls is dict else x.items[:1] if x.cls in (Columns, Ref) else ()


def generalise(a: Template, b: Template, forget: Callable[[Type], Type], born: int) -> Template:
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
            merged = generalise(value, other, forget_sizes, born)  # some path passes a placeholder
        if merged is CONFLICT and cls is Nullable:
            return CONFLICT
        merged_flag = generalise(flag, other_flag, forget, born)
        is_covered = is_pack(a, cls) and merged is value and merged_flag is flag
        return a if is_covered else Pack(cls, (merged_flag, merged))
    if is_pack(a, Choice) or is_pack(b, Choice):
        return _either_class(a, b)
    if is_pack(a, Mixed) and is_pack(b, Mixed) and a.items[0].value != b.items[0].value:
        return join_columns(column_of(a), column_of(b), forget)
    if is_pack(a, Mixed) and is_pack(b, Mixed):
        b = Pack(Mixed, (a.items[0], *b.items[1:]))
    if isinstance(a, Pack) and isinstance(b, Pack) and a.cls is b.cls and len(a.items) == len(b.items):
        if a.cls is Ref and a.items[0].value is not b.items[0].value:
            return _either_class(a, b)
        if not all(map(_is_same, _keys(a), _keys(b))):
            return CONFLICT
        items = tuple(generalise(x, y, forget, born) for x, y in zip(a.items, b.items))
        if is_split(a) and CONFLICT in items:
            return CONFLICT
        return a if all(x is y for x, y in zip(items, a.items)) else Pack(a.cls, items)
    if isinstance(a, Held) and isinstance(b, Held) and a.cls is b.cls is not None:
        for held in (a, b):
            if isinstance(held.box, Box):
                held.box.frozen = True
        state = generalise(a.state, b.state, forget, born)
        return a if a.box is None and state is a.state else Held(None, state, a.cls)
    first, second = _type(a), _type(b)
    typ = first and second and join(first, second)
    if first == second and isinstance(first, Other) and issubclass(first.cls or object, enum.Enum):
        typ = first
    if typ is None:
        if not (is_list_state(a) and is_list_state(b)):
            return CONFLICT
        return join_columns(column_of(a), column_of(b), forget)
    return a if isinstance(a, Phi) and forget(typ) == a.type else Phi(forget(typ))


def _either_class(a: Template, b: Template) -> Template:
    """The template for an object of one of several pools."""
    if not all(is_pack(x, Ref) or is_pack(x, Choice) for x in (a, b)):
        return CONFLICT
    first, second = (pack_items(x)[0].value if is_pack(x, Choice) else (kind_of(x),) for x in (a, b))
    kinds = tuple(dict.fromkeys(first + second))
    if is_pack(a, Choice) and kinds == first and all(isinstance(part, Phi) for part in a.items[1:]):
        return a
    return Pack(Choice, (Const(kinds), Phi(INT), Phi(INT)))


def absorbed_by(template: Template, x: Template) -> list[Box]:
    """The boxes whose contents a template copies, into columns or into a box of its own."""
    if is_split(template):
        return list(boxes_in(x))
    if isinstance(template, Held) and isinstance(x, Held):
        return [] if template.box else absorbed_by(template.state, x.state)
    if isinstance(template, Pack) and isinstance(x, Pack):
        return [box for pair in zip(template.items, x.items) for box in absorbed_by(*pair)]
    return []


def _covers(template: Template, exported: Template) -> bool:
    if isinstance(template, Pack) and isinstance(exported, Pack):
        return all(map(_covers, template.items, exported.items))
    return template is exported

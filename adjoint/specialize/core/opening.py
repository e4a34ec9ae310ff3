"""Looks inside the containers that exist before the call."""

from __future__ import annotations

from adjoint.frontend import records
from adjoint.ir.guards import Apply, Equal
from adjoint.ir.nodes import Pack, Var, pack
from adjoint.runtime import tables
from adjoint.specialize.core.columns import is_split
from adjoint.specialize.core.known_values import LARGEST_COMPILED_IN
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import LONGEST_UNROLLED, as_columns, as_input, has_objects
from adjoint.specialize.core.values import BEFORE_THE_CALL, Box, External, Value, table

NO_ITEMS = Pack(list, ())
OUTSIDE = "a container that came from outside is changed"


def opened(s: Specialiser, x: Value) -> Value:
    """A sequence from outside, or a shape, as a `Pack` or a list box. Anything else, as it is."""
    if isinstance(x, Var) and (lengths := s.lengths(x)) is not None:
        return pack(*lengths)
    if isinstance(x, Box):
        read_state(s, x)
    if not isinstance(x, External):
        return x
    cls = type(x.value)
    if cls in (range, slice):
        parts = (s.externals.part(x, n, True, by_value=n == "step") for n in ("start", "stop", "step"))
        return Pack(cls, tuple(parts))
    if not (cls in (list, tuple, dict) or records.is_named_tuple(cls)):
        return x
    x.opened = items = x.opened or s.externals.as_numbers(x) or _open(s, x, cls)
    if x.added is not None:
        if not s.externals.defers:
            s.give_up("a list that came from outside is read, and appended to")
        if x.added.state is not NO_ITEMS and isinstance(items, Box):
            s.each(x.added, lambda item: s.append(adopted(s, x, items), item))
            s.put(x.added, NO_ITEMS)
    return items


def opened_box(s: Specialiser, x: Value) -> Box:
    """`opened`, for a list or a dict."""
    return box if isinstance(box := opened(s, x), Box) else s.give_up("a list or a dict is needed here")


def read_state(s: Specialiser, box: Box) -> Value:
    """To read a box that has been copied into a list's columns is to use a second name for it."""
    if box.is_absorbed:
        s.note_rows("shared")
    return box.state


def _open(s: Specialiser, x: External, cls: type) -> Box | Pack:
    externals = s.externals
    are_layers = s.callees.plan.has_layers and cls is list and len(x.value) > 1
    if x.is_differentiated and s.plan.may_split_inputs and (len(x.value) > LONGEST_UNROLLED or are_layers):
        if (columns := as_input(s, x)) is not None:
            return columns
    if cls is list and LARGEST_COMPILED_IN < len(x.value) <= LONGEST_UNROLLED and _may_pool(s, x):
        if (columns := as_columns(s, x)) is not None:
            s.plan.is_bold = True
            return columns
    if len(x.value) > LONGEST_UNROLLED and not x.is_differentiated:
        return as_columns(s, x) or s.give_up(
            f"a long {cls.__name__} from outside holds more than plain numbers"
        )
    if cls is dict:
        if not all(type(key) in (str, int, tuple) for key in x.value):
            s.give_up("a dict has keys other than strings and integers")
        s.guard.require(Equal(Apply(list, x.source), list(x.value)))
        return Box(table({key: externals.part(x, key, False) for key in x.value}), dict, frozen=True)
    s.guard.require(Equal(Apply(len, x.source), len(x.value)))
    hints = getattr(cls, "_fields", None) or [None] * len(x.value)
    items = Pack(cls, tuple(externals.part(x, k, False, hint) for k, hint in enumerate(hints)))
    return Box(items, list, frozen=True) if cls is list else items


def _may_pool(s: Specialiser, x: External) -> bool:
    """Code for each object of a list, let alone for each pair, soon grows long."""
    is_free = s.plan.may_grow and not x.is_differentiated and not s.externals.defers
    return is_free and has_objects(tables.form_of(x.value))


def adopted(s: Specialiser, x: External, box: Box) -> Box:
    """Lets an outlined loop change the box of a container from outside."""
    if box.frozen and is_split(box.state):
        s.give_up(OUTSIDE)
    if box.frozen:
        box.frozen, box.serial = False, BEFORE_THE_CALL
        if isinstance(box.state, Var):  # the list itself stays as it is until the loop has ended
            box.state = s.externals.on_entry(Var(box.state.type, box.state.name), list, box.state)
    s.changed[x] = None
    return box

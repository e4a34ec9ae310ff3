"""Values that leave the compiled code: those that are returned, and those that are stored outside."""

from __future__ import annotations

import operator

from adjoint.analysis.aliasing import has_memory
from adjoint.ir.nodes import Atom, Const, Effect, Pack, Var, pack
from adjoint.ir.types import Other
from adjoint.runtime import arrays, language
from adjoint.specialize.core.columns import is_split
from adjoint.specialize.core.opening import OUTSIDE
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.texts import all_texts
from adjoint.specialize.core.values import (
    Array,
    Box,
    Callee,
    External,
    Mixed,
    Place,
    Rows,
    Shared,
    Value,
    View,
)
from adjoint.specialize.data.operands import as_atom, as_seq
from adjoint.specialize.data.queries import class_of, has_columns, is_permuted_numbers, is_stand_in, state_of


def materialise(s: Specialiser, x: Value, seen: set[Box]) -> Atom:
    """A value that leaves the compiled code, as a real object."""
    if (copy := stored_copy(s, x)) is not None:
        return copy
    if has_columns(x):
        return _materialise_columns(s, x, seen)
    if isinstance(x, External):
        return x.var()
    if is_stand_in(x):
        s.give_up("a container of the standard library is returned")
    if isinstance(x, Pack) and class_of(s, x):
        return Pack(x.cls, tuple(materialise(s, item, seen) for item in x.items))
    if isinstance(x, Box) and x.cls is not None:
        if x in seen or (x.frozen and isinstance(x.state, Pack)):
            s.give_up("a container is returned under two names")
        seen.add(x)
        state = materialise(s, state_of(s, x), seen)
        if x.cls in (list, dict):
            return state
        return s.emit(language.assemble, [Const(x.cls), state], Other(x.cls), Effect.VIEW, generated=True)
    return as_atom(s, x)


def _materialise_columns(s: Specialiser, x: Value, seen: set[Box]) -> Atom:
    if not isinstance(x, Box) or x in seen or x.frozen:
        s.give_up("a container is returned under two names")
    seen.add(x)
    s.note_rows("written")  # by the caller, perhaps
    return gathered_columns(s, x.state)


def gathered_columns(s: Specialiser, state: Value) -> Atom:
    if not is_split(state):
        return as_seq(s, Box(state, list))
    function: Callee
    if is_permuted_numbers(state):
        return state_of(s, Box(state, list))
    if state.cls is Mixed:
        return _gathered_mixed(s, state)
    if state.cls is Rows:
        function, args = language.from_rows, [gathered_columns(s, x) for x in state.items]
    else:
        layout = state.items[0].value
        function = language.from_columns
        columns = [gathered_columns(s, x) for x in state.items[1:]]
        args = [Const(layout.cls), pack(*map(Const, layout.keys)), *columns]
    return s.emit(function, args, Other(list, any(arg.type.maybe_active for arg in args)), Effect.VIEW, True)


def _gathered_mixed(s: Specialiser, state: Pack) -> Atom:
    (kinds, positions, tags, column), sources = state.items, []
    for kind in kinds.value:
        if isinstance(kind, Shared) and isinstance(kind.value, (Const, External)):
            source: Atom = pack(materialise(s, kind.value, set()))
        elif kind is Place.TEXTS:
            source = s.emit(operator.getitem, [all_texts(s), Const(1)], Other(list), Effect.VIEW, True)
        elif kind is Place.COLUMN:
            source = gathered_columns(s, column)
        else:
            s.give_up("objects that may have several names are returned")
        sources += [Const(s.plan.tag(kind)), source]
    args = [positions, tags, Pack(dict, tuple(sources))]
    return s.emit(language.from_kinds, args, Other(list, args[2].type.maybe_active), Effect.VIEW, True)


def leaving(s: Specialiser, x: Value) -> Atom:
    """A value that something outside is given at once."""
    if isinstance(x, Array) and not x.is_outside:
        s.escaped[x.state] = stored_copy(s, x) or fit_to_store(s, x.state)
        return s.escaped[x.state]
    if isinstance(x, Box) and x.cls in (list, dict) and isinstance(x.state, Pack) and not x.frozen:
        if x.serial < s.iteration_began:
            s.give_up(OUTSIDE)
        s.absorb(x)
        x = x.state
    if isinstance(x, Pack) and class_of(s, x):
        return Pack(x.cls, tuple(leaving(s, item) for item in x.items))
    if isinstance(x, (Var, Const, Array, External)):
        return materialise(s, x, set())
    s.give_up(f"{'a view' if isinstance(x, View) else 'an object'} is stored outside the function")


def fit_to_store(s: Specialiser, array: Var) -> Var:
    """A copy, since the function's own memory may be reused. A view of an outside array must stay one."""
    base = viewed_array(s, array)
    if any(leaf.box is not None and leaf.box.state is base for leaf in s.externals.leaves):
        return array
    s.copies.add(copy := s.emit(arrays.snapshot, [array], array.type, generated=True))
    return copy


def viewed_array(s: Specialiser, array: Var) -> Var:
    """The array of which this may be a view; or else itself."""
    op = s.defs.get(array)
    if op is None or op.effect is not Effect.VIEW or len(op.results) > 1 or not op.args:
        return array
    return viewed_array(s, op.args[0]) if isinstance(op.args[0], Var) and has_memory(op.args[0]) else array


def stored_copy(s: Specialiser, x: Value) -> Var | None:
    """The copy of an array that this block has stored already. Its other names outside get the same."""
    copy = s.escaped.get(x.state) if isinstance(x, Array) else None
    return copy if copy is not None and s.defs.get(copy) in s.stmts else None

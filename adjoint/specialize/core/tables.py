"""Loads a long list or dict from outside as columns, if its items are alike. The objects in it go into pools."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np

from adjoint.ir.guards import Activity, Apply, Constant, Equal, Holds, Term, list_of
from adjoint.ir.nodes import FALSE, NONE, Atom, Const, Pack, Var, is_name, pack
from adjoint.ir.types import INT, Number, Seq, with_sizes
from adjoint.runtime import census, keys, tables
from adjoint.specialize.core.known_values import LARGEST_COMPILED_IN
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.texts import all_texts
from adjoint.specialize.core.values import (
    ABSENT,
    Box,
    Callee,
    Columns,
    External,
    Kind,
    Layout,
    Mixed,
    Place,
    Pool,
    Ref,
    Rows,
    Shared,
    Value,
    table,
)

Form: TypeAlias = tuple[Any, Any]
"""See `tables.form_of`."""
LONGEST_UNROLLED = 64
"""The most items of a container that are given a variable each."""
LARGEST_INDEXED = 2_000
"""A dict is read whole on each call, which a few look-ups in a larger one would not repay."""


def _required_form(s: Specialiser, items: list[Any], term: Term) -> Any:
    if (form := tables.form_of(items)) is not None:
        s.guard.require(Equal(Apply(tables.form_of, term), form, "the form of a long list's items"))
    return form


def _is_fixed(s: Specialiser, x: External) -> bool:
    if s.externals.is_active is None:
        return True
    s.guard.require(Holds(Activity(Apply(list_of, x.source)), is_active := s.externals.is_active([x.value])))
    return not is_active


def as_columns(s: Specialiser, x: External) -> Box | None:
    if type(x.value) is not list or not _is_fixed(s, x) or not (form := _required_form(s, x.value, x.source)):
        return None
    _add_root(s, x, form)
    return _whole_list(s, x, form)


def _whole_list(s: Specialiser, x: External, form: Form) -> Box:
    measured = state = loaded(s, form, list, x.var())
    while isinstance(measured, Pack):
        measured = measured.items[1]
    s.filled.update([measured] if isinstance(measured, Var) else [])
    return Box(state, list, frozen=True)


def as_input(s: Specialiser, x: External) -> Box | None:
    """A list that is differentiated. Each item counts as a copy, so objects are taken by value."""
    form = tables.form_of(x.value, True) if type(x.value) is list else None
    return _by_value(s, x, form) if form is not None and _is_differentiable(form) else None


def as_originals(s: Specialiser, x: External) -> Box | None:
    """A list that is about to be copied deeply, and so needs no identities."""
    form = tables.form_of(x.value, True) if _is_fixed(s, x) else None
    if form is None or has_objects(form):
        return None
    s.externals.listed.add(list)
    return _by_value(s, x, form)


def _by_value(s: Specialiser, x: External, form: Form) -> Box:
    term = Apply(tables.form_of, x.source, Constant(True))
    s.guard.require(Equal(term, form, "the form of a long list's items"))
    s.plan.is_bold = True
    return _whole_list(s, x, form)


def _is_differentiable(form: Form) -> bool:
    """Whether each column has a derivative for all of its items, or for none."""
    cls, detail = form
    if cls is None:
        return {np.dtype(scalar).kind for scalar in detail[0]} in ({"f"}, {"i"}, {"b"})
    if cls is tables.Mixed:
        return detail[0] <= {str} and detail[2] is None
    if cls is list:
        return _is_differentiable(detail)
    is_filled = any(
        isinstance(getattr(cls, str(name), None), functools.cached_property) for name in detail[0]
    )
    return not is_filled and all(map(_is_differentiable, detail[1]))


def as_keyed(s: Specialiser, x: External, stand_in: type) -> Value | None:
    """A dict that is only read, by keys that only the running program knows."""
    if "keyed" not in x.parts:
        if not (LARGEST_COMPILED_IN < len(x.value) <= LARGEST_INDEXED and _is_fixed(s, x)):
            return None
        if not (form := _required_form(s, tables.values(x.value), Apply(tables.values, x.source))):
            return None
        _add_root(s, x, form)
        entries = Box(loaded(s, form, tables.values, x.var()), list, frozen=True)
        slots = s.externals.on_entry(Var(name="slots"), keys.slots_of, x.var())
        x.parts["keyed"] = Box(table({"slots": slots, "entries": entries, "shrinks": FALSE}), stand_in)
    return x.parts["keyed"]


def as_entries(s: Specialiser, x: External) -> tuple[Box, Box] | None:
    """The keys and the values of a long dict that is only read."""
    is_long = len(x.value) > LARGEST_COMPILED_IN and x.opened is None and not x.is_differentiated
    if not (is_long and s.plan.may_grow and _is_fixed(s, x)):
        return None
    names, items = tables.form_of(list(x.value)), tables.form_of(tables.values(x.value))
    if (
        not (names and items)
        or has_objects(names)
        or not (len(x.value) > LONGEST_UNROLLED or has_objects(items))
    ):
        return None
    _required_form(s, list(x.value), Apply(list, x.source))
    _required_form(s, tables.values(x.value), Apply(tables.values, x.source))
    _add_root(s, x, items)
    s.plan.is_bold, x.parts["entries"] = True, NONE
    states = loaded(s, names, list, x.var()), loaded(s, items, tables.values, x.var())
    return Box(states[0], list, frozen=True), Box(states[1], list, frozen=True)


def loaded(s: Specialiser, form: Form, function: Callee, *args: Atom) -> Value:
    """The state of the list that this call gives."""
    cls, detail = form
    if cls is None:
        types, rank = detail
        s.externals.has_listed_arrays |= rank is not None
        item = Number(types, (None,) * (rank or 0), rank is not None) if types else None
        key = getattr(args[-1], "value", None) if function is tables.column else None
        return s.externals.on_entry(Var(Seq(item), key if is_name(key) else None), function, *args)
    items = s.externals.on_entry(Var(), function, *args)
    if cls is tables.Mixed:
        return _loaded_mixed(s, items, *detail)
    s.externals.listed.add(cls)
    if cls is list:
        bounds = (_integers(s, tables.bounds, items, Const(k)) for k in (0, 1))
        return Pack(Rows, (*bounds, loaded(s, detail, tables.joined, items)))
    if cls is not dict and not issubclass(cls, tuple):
        items = s.externals.on_entry(Var(), tables.as_dicts, items)
    columns = (loaded(s, field, tables.column, items, Const(name)) for name, field in zip(*detail))
    return Pack(Columns, (Const(Layout(cls, detail[0])), *columns))


def _integers(s: Specialiser, function: Callee, *args: Atom) -> Var:
    return s.externals.on_entry(Var(Seq(INT)), function, *args)


def _loaded_mixed(
    s: Specialiser,
    items: Var,
    classes: frozenset[type],
    constants: frozenset[tuple[type, Any]],
    rest: Form | None,
) -> Value:
    by_class: dict[type, Kind] = {
        cls: Place.TEXTS if cls is str else outside_pool(s, cls) for cls in sorted(classes, key=repr)
    }
    by_value = [
        (x, ABSENT if x is tables.Absent else Shared(Const(x))) for _, x in sorted(constants, key=repr)
    ]
    kinds = (*by_class.values(), *(kind for _, kind in by_value), *[Place.COLUMN] * (rest is not None))
    numbered = Pack(dict, tuple(Const(x) for cls, kind in by_class.items() for x in (cls, s.plan.tag(kind))))
    known = Pack(list, tuple(pack(Const(x), Const(s.plan.tag(kind))) for x, kind in by_value))
    tags = _integers(s, tables.tags, items, numbered, known, Const(s.plan.tag(Place.COLUMN)))
    objects, texts = s.plan.survey.var if classes - {str} else NONE, all_texts(s) if str in classes else NONE
    column = (
        loaded(s, rest, tables.plain_items, items) if rest else s.externals.on_entry(Var(Seq(None)), list)
    )
    return Pack(Mixed, (Const(kinds), _integers(s, census.positions, objects, texts, items), tags, column))


# Objects


def has_objects(form: Form | None) -> bool:
    if form is None or form[0] is None:
        return False
    cls, detail = form
    if cls is tables.Mixed:
        return bool(detail[0] - {str}) or has_objects(detail[2])
    return has_objects(detail) if cls is list else any(map(has_objects, detail[1]))


def _add_root(s: Specialiser, x: External, form: Form) -> None:
    if has_objects(form):
        s.plan.survey.roots[x] = None


def outside_pool(s: Specialiser, cls: type) -> Pool:
    if (census, cls) not in s.plan.pools:
        s.plan.pools[census, cls] = Pool(cls, Box(NONE), is_outside=True)
    return s.plan.pools[census, cls]


def as_member(s: Specialiser, x: External) -> Value:
    if not _is_fixed(s, x):
        s.give_up("an object in a long list from outside holds a differentiated value")
    s.plan.survey.roots[x] = None
    index = s.externals.on_entry(Var(with_sizes(INT)), census.index_of, s.plan.survey.var, x.var())
    return Ref(outside_pool(s, type(x.value)), index)


def outside_column(s: Specialiser, cls: type, name: str) -> Value:
    """The state of the list of one attribute of the objects from outside."""
    survey = s.plan.survey
    roots, attribute = [x.value for x in survey.roots], (cls, name)
    (form,) = census.forms_in(census.Census(survey.links, *roots), [attribute])
    if has_objects(form):
        survey.links.append(attribute)
        (form,) = census.forms_in(census.Census(survey.links, *roots), [attribute])
    if form is None:
        s.give_up(f"the objects of a long list from outside hold unlike things in {name!r}")
    survey.forms[attribute] = form
    survey.columns[attribute] = loaded(s, form, census.attribute_of_each, survey.var, Const(cls), Const(name))
    return survey.columns[attribute]

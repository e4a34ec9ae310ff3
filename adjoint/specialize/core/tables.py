"""Loads a long list or dict from outside as columns, if its items are alike and none is differentiated."""

from __future__ import annotations

from typing import Any

from adjoint.ir.guards import Activity, Apply, Equal, Holds, Term
from adjoint.ir.nodes import FALSE, Atom, Const, Pack, Var
from adjoint.ir.types import INT, Number, Seq
from adjoint.runtime import keys, tables
from adjoint.specialize.core.known_values import LARGEST_COMPILED_IN
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.texts import all_texts
from adjoint.specialize.core.values import (
    Box,
    Callee,
    Columns,
    External,
    Layout,
    Mixed,
    Place,
    Rows,
    Value,
    table,
)

LARGEST_INDEXED = 2_000
"""A dict is read whole on each call, which a few look-ups in a larger one would not repay."""


def _required_form(s: Specialiser, items: list[Any], term: Term) -> Any:
    if (form := tables.form_of(items)) is not None:
        s.guard.require(Equal(Apply(tables.form_of, term), form, "the form of a long list's items"))
    return form


def _is_fixed(s: Specialiser, x: External) -> bool:
    if s.externals.is_active is None:
        return True
    s.guard.require(Holds(Activity(x.source), is_active := s.externals.is_active(x.value)))
    return not is_active


def as_columns(s: Specialiser, x: External) -> Box | None:
    if type(x.value) is not list or not _is_fixed(s, x) or not (form := _required_form(s, x.value, x.source)):
        return None
    return Box(loaded(s, form, list, x.var()), list, frozen=True)


def as_keyed(s: Specialiser, x: External, stand_in: type) -> Value | None:
    """A dict that is only read, by keys that only the running program knows."""
    if "keyed" not in x.parts:
        if not (LARGEST_COMPILED_IN < len(x.value) <= LARGEST_INDEXED and _is_fixed(s, x)):
            return None
        if not (form := _required_form(s, tables.values(x.value), Apply(tables.values, x.source))):
            return None
        entries = Box(loaded(s, form, tables.values, x.var()), list, frozen=True)
        slots = s.externals.on_entry(Var(name="slots"), keys.slots_of, x.var())
        x.parts["keyed"] = Box(table({"slots": slots, "entries": entries, "shrinks": FALSE}), stand_in)
    return x.parts["keyed"]


def loaded(s: Specialiser, form: tuple[type | None, Any], function: Callee, *args: Atom) -> Value:
    """The state of the list that this call gives."""
    externals, (cls, detail) = s.externals, form

    def load(function: Callee, *args: Atom, item: Number | None = None) -> Var:
        return externals.on_entry(Var(Seq(item)) if item else Var(), function, *args)

    if cls is None:
        types, rank = detail
        externals.has_listed_arrays |= rank is not None
        return load(function, *args, item=Number(types, (None,) * (rank or 0), rank is not None))
    items = load(function, *args)
    if cls is str:
        codes = load(keys.codes_of, all_texts(s), items, item=INT)
        tags = load(tables.repeated, Const(s.plan.tag(Place.TEXTS)), items, item=INT)
        empty = externals.on_entry(Var(Seq(None)), list)
        return Pack(Mixed, (Const((Place.TEXTS,)), codes, tags, empty))
    externals.listed.add(cls)
    if cls is list:
        bounds = (load(tables.bounds, items, Const(k), item=INT) for k in (0, 1))
        return Pack(Rows, (*bounds, loaded(s, detail, tables.joined, items)))
    names, fields = detail if cls is dict else (tuple(range(len(detail))), detail)
    columns = (loaded(s, field, tables.column, items, Const(name)) for name, field in zip(names, fields))
    return Pack(Columns, (Const(Layout(cls, names)), *columns))

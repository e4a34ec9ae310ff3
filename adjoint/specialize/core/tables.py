"""Loads a long list from outside as columns, if its items are alike and none is differentiated."""

from __future__ import annotations

from typing import Any

from adjoint.ir.guards import Activity, Apply, Equal, Holds
from adjoint.ir.nodes import Atom, Const, Pack, Var
from adjoint.ir.types import INT, Number, Seq
from adjoint.runtime import tables
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.core.values import Box, Callee, Columns, External, Layout, Rows, Value


def as_columns(externals: Externals, x: External) -> Box | None:
    form = tables.form_of(x.value) if type(x.value) is list else None
    if form is None or (externals.is_active is not None and externals.is_active(x.value)):
        return None
    externals.guard.require(Equal(Apply(tables.form_of, x.source), form, "the form of a long list's items"))
    if externals.is_active is not None:
        externals.guard.require(Holds(Activity(x.source), False))

    def load(function: Callee, *args: Atom, item: Number | None = None) -> Var:
        return externals.on_entry(Var(Seq(item)) if item else Var(), function, *args)

    def state(form: tuple[type | None, Any], function: Callee, *args: Atom) -> Value:
        """For the list that this call gives."""
        cls, detail = form
        if cls is None:
            types, rank = detail
            externals.has_listed_arrays |= rank is not None
            return load(function, *args, item=Number(types, (None,) * (rank or 0), rank is not None))
        items = load(function, *args)
        if cls is list:
            externals.has_listed_rows = True
            bounds = (load(tables.bounds, items, Const(k), item=INT) for k in (0, 1))
            return Pack(Rows, (*bounds, state(detail, tables.joined, items)))
        columns = (state(field, tables.column, items, Const(k)) for k, field in enumerate(detail))
        return Pack(Columns, (Const(Layout(cls, tuple(range(len(detail))))), *columns))

    return Box(state(form, list, x.var()), list, frozen=True)

"""The functions of pandas that choose rows by their values or by chance, or that put values in bins."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from adjoint.adapters.common import Operations, named, varies
from adjoint.adapters.pandas.columns import unsupported
from adjoint.adapters.pandas.table_memory import Table, as_array, columns_of, like, moved
from adjoint.adapters.protocols import Function
from adjoint.dynamic.calls import Calls

OPERATIONS = Operations()
defines = OPERATIONS.defines


@defines("to_numeric merge_asof")
def move(calls: Calls, f: Function, /, *args: object, **kwargs: object) -> Any:
    if kwargs.get("downcast") is not None:
        unsupported(calls, f.__name__)
    return moved(calls, f.__name__, f, args, kwargs)


@defines("sample drop_duplicates")
def choose_rows(calls: Calls, f: Function, table: Table, /, *args: object, **kwargs: object) -> Any:
    """pandas chooses once, among numbered rows."""
    given = named(f, (table, *args), kwargs)
    weights = given.get("weights")
    if given.get("axis") in (1, "columns") or isinstance(weights, (str, pd.Series)) or varies(calls, weights):
        unsupported(calls, f.__name__)
    options = {name: x for name, x in kwargs.items() if name != "ignore_index"}
    order = f(table.reset_index(drop=True), *args, **options).index.to_numpy()
    if f.__name__ == "drop_duplicates" and len(order) < len(table):
        note_repeats(calls, table)
    chosen = calls.apply(table.take, order)
    return calls.apply(chosen.reset_index, drop=True) if given["ignore_index"] else chosen


def note_repeats(calls: Calls, table: Table) -> None:
    """Equal values that are merged are a tie."""
    for column in columns_of(table):
        if varies(calls, column.values):
            calls.apply(np.unique, as_array(calls, column))


@defines("unique")
def unique(calls: Calls, f: Function, values: Any, /) -> Any:
    values = values if isinstance(values, pd.Series) else calls.apply(pd.Series, values)
    return calls.apply(np.array, as_array(calls, calls.apply(values.drop_duplicates)))


@defines("cut qcut")
def put_in_bins(calls: Calls, f: Function, /, *args: Any, **kwargs: object) -> Any:
    """The bins are piecewise constant, unless they are named by edges that move with the values."""
    given = named(f, args, kwargs)
    x, bins = [*given.values()][:2]
    edges_move = f.__name__ == "qcut" or np.isscalar(bins) or varies(calls, bins)
    if varies(calls, given["labels"]) or (edges_move and (given["labels"] is None or given["retbins"])):
        calls.refuse(
            f"the edges of the bins of `{f.__name__}` have no derivative rule",
            "pass `labels`, and no `retbins`.",
        )
    return f(*args, **kwargs)


@defines("corrwith")
def correlate_with(calls: Calls, f: Function, table: Table, /, other: Table) -> Any:
    if not isinstance(other, pd.Series):
        unsupported(calls, "corrwith")
    values = [calls.apply(column.corr, other) for column in columns_of(table)]
    return like(calls, calls.apply(np.array, values), f(table, other), "corrwith", 1.0)

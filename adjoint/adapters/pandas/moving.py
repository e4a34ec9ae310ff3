"""The methods of tables that only move values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from adjoint.adapters.common import Operations, take, varies
from adjoint.adapters.pandas.table_memory import Table, as_if_a_view, columns_of, memories_for, moved, update
from adjoint.adapters.protocols import Function
from adjoint.dynamic.calls import Calls
from adjoint.ops.hooks import DECLINED

OPERATIONS = Operations()
defines = OPERATIONS.defines
HAS_VIEWS = pd.__version__.startswith("2.")
"""From pandas 3 on, no table sees the writes to another."""
ALONG_ROWS = (1, "columns")


@defines(
    """copy __copy__ __deepcopy__ head tail T transpose shift reindex reindex_like align dropna fillna ffill bfill
    where mask replace combine_first drop take get xs filter select_dtypes truncate between_time at_time asfreq
    sort_index reset_index set_index set_axis rename rename_axis add_prefix add_suffix droplevel swaplevel
    reorder_levels tz_localize tz_convert to_period to_timestamp infer_objects to_frame squeeze concat merge join
    stack unstack pivot melt item repeat from_dict from_records"""
)
def move(calls: Calls, f: Function, /, *args: object, **kwargs: object) -> Any:
    args = args[:1] if f.__name__ == "__deepcopy__" else args  # pandas ignores the memo
    result = moved(calls, f.__name__, f, args, kwargs)
    return as_if_a_view(calls, args[0], result) if HAS_VIEWS and f.__name__ in ("T", "transpose") else result


@defines("__get__")
def open_accessor(calls: Calls, f: Function, /, *args: object) -> Any:
    """An accessor hands the table to the class that was registered for it, whose code is followed."""
    return DECLINED


@defines("round")
def round_values(
    calls: Calls, f: Function, table: Table, /, decimals: Any = 0, *args: Any, **kwargs: Any
) -> Any:
    """It is piecewise constant, but copies the columns for which it is given no number of decimals."""
    result = f(table, decimals, *args, **kwargs)
    if table.ndim == 2 and isinstance(decimals, (dict, pd.Series)):
        columns = {k: x.values for k, x in enumerate(columns_of(table)) if table.columns[k] not in decimals}
        kept = {
            k: x
            for k, x in columns.items()
            if varies(calls, x) and not varies(calls, result.iloc[:, k].values)
        }
        for memory, x in zip(memories_for(calls, result, kept), kept.values()):
            calls.apply(operator.setitem, memory, ..., x)
    return result


@defines("sort_values nlargest nsmallest")
def sort_values(calls: Calls, f: Function, table: Table, /, *args: object, **kwargs: object) -> Any:
    if kwargs.get("axis") in ALONG_ROWS:
        calls.refuse("`sort_values` of pandas sorts the columns", "sort the transpose.")
    numbered = {name: x for name, x in kwargs.items() if name != "ignore_index"}
    order = f(table.reset_index(drop=True), *args, **numbered).index.to_numpy()
    index = f(table, *args, **kwargs).index
    return moved(calls, f.__name__, lambda x: x.iloc[order].set_axis(index), (table,), {})


def put_together(method: Function, owner: object, results: list[Any], **options: object) -> Any:
    """What a method such as `apply` makes of the results that its function has given."""
    remaining = iter(results)
    return method(owner, lambda _: next(remaining), **options)


def become(calls: Calls, table: Table, wanted: Table, change: Callable[[], object]) -> None:
    """`change` makes the table equal to `wanted`, in place."""
    wanted = moved(calls, "copy", type(wanted).copy, (wanted,), {})  # it may be a view of the table
    update(calls, table, change, wanted, range(len(columns_of(wanted))))


@defines("insert update")
def change_in_place(calls: Calls, f: Function, table: Table, /, *args: object, **kwargs: object) -> None:
    def changed(table: Table, *args: object, **kwargs: object) -> Table:
        f(result := table.copy(), *args, **kwargs)
        return result

    wanted = moved(calls, f.__name__, changed, (table, *args), kwargs)
    become(calls, table, wanted, lambda: f(table, *args, **kwargs))


@defines("pop __delitem__")
def pop(calls: Calls, f: Function, table: Table, /, item: object) -> Any:
    result = take(calls, table, item)
    become(calls, table, calls.apply(table.drop, item, axis=table.ndim - 1), lambda: f(table, item))
    return result


@defines("iterrows")
def each_row(calls: Calls, f: Function, table: Table) -> Iterator[tuple[object, Any]]:
    return ((label, take(calls, table.iloc, k)) for k, label in enumerate(table.index))


def _items(calls: Calls, table: Table) -> list[list[Any]]:
    return [calls.apply(column.tolist) for column in columns_of(table)]


@defines("itertuples")
def each_tuple(calls: Calls, f: Function, table: Table, /, *args: object, **kwargs: object) -> Any:
    rows = zip(f(table, *args, **kwargs), zip(*_items(calls, table)))
    return (tuple.__new__(type(real), (*real[: len(real) - len(row)], *row)) for real, row in rows)


@defines("to_dict")
def to_dict(calls: Calls, f: Function, table: Table, /, orient: str = "dict") -> Any:
    items = _items(calls, table)
    if table.ndim == 1:
        return dict(zip(table.index, items[0]))
    if orient in ("dict", "list"):
        parts = (dict(zip(table.index, x)) if orient == "dict" else x for x in items)
        return dict(zip(table.columns, parts))
    if orient not in ("records", "index"):
        calls.refuse(f"`to_dict` of pandas is given {orient!r}", 'use "dict", "list", "records" or "index".')
    records = [dict(zip(table.columns, row)) for row in zip(*items)]
    return records if orient == "records" else dict(zip(table.index, records))

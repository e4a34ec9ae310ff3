"""A differentiated Series or DataFrame is pandas' own object, whose memory is active.

pandas computes each result, which gives its labels and dtypes. Values that were computed with rules are then
written over its floats, provided that they agree. A result that is a view is active already, and is left as it
is, so that it shares memory just as it does in f.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from adjoint.adapters.common import checked_against, take, varies
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.dynamic.calls import Calls
from adjoint.runtime import trees

Table: TypeAlias = pd.Series | pd.DataFrame

TABLES = (pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray)
WAY_OUT = "take `.to_numpy()` first, and write this step with NumPy."
FLOAT_COLUMNS = "keep them in float columns."
FIRST_LABEL = 2.0**40 + 0.25
"""Labels count up from a number that no data is likely to hold."""


def columns_of(table: Table) -> list[Any]:
    return [table.iloc[:, k] for k in range(table.shape[1])] if table.ndim == 2 else [table]


def is_float(column: Table | np.ndarray) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "fc"


def memory_of(column: Table) -> np.ndarray:
    view = np.asarray(column).view()
    view.flags.writeable = True
    return view


def memories_for(
    calls: Calls, table: Table, chosen: Collection[int], is_new: bool = True
) -> list[np.ndarray]:
    """Those of the columns that are to become active. Others leave their blocks, so as to stay constant."""
    arrays = [np.asarray(column) if is_float(column) else None for column in columns_of(table)]
    memories = [memory_of(arrays[k]) for k in chosen]
    blocks = {id(calls.store.root(memory)) for memory in memories if not varies(calls, memory)}
    for k, array in enumerate(arrays):
        if k not in chosen and array is not None and id(calls.store.root(array)) in blocks:
            table.isetitem(k, array.copy())
            note_split(calls, table)
            if not is_new:  # there may be views of it
                calls.store.note_copies(array, np.asarray(table.iloc[:, k]))
    return memories


def _blocks(calls: Calls, table: Table) -> list[np.ndarray]:
    return [calls.store.root(np.asarray(column)) for column in columns_of(table) if is_float(column)]


def note_split(calls: Calls, table: Table) -> None:
    """Remembers a frame that may have fewer blocks in f than here."""
    calls.memos.setdefault(note_split, {}).update((id(block), block) for block in _blocks(calls, table))


def is_split(calls: Calls, x: object) -> bool:
    known = calls.memos.get(note_split, {})
    return bool(known) and isinstance(x, pd.DataFrame) and any(id(b) in known for b in _blocks(calls, x))


def size_of(*arrays: np.ndarray) -> Any:
    """The product of their largest finite magnitudes."""
    return math.prod(np.max(np.abs(x), initial=0, where=np.isfinite(x)) for x in arrays)


def as_array(calls: Calls, x: Any) -> Any:
    """`x`, with an array in place of each table."""
    if type(x) in (list, tuple):
        return type(x)(as_array(calls, item) for item in x)
    if not isinstance(x, TABLES):
        return x
    array = np.asarray(x)
    if x.ndim == 2 and varies(calls, x) and not (is_float(array) and varies(calls, array)):
        return as_if_a_view(calls, x, calls.apply(np.stack, [as_array(calls, c) for c in columns_of(x)], 1))
    if array.dtype.kind != "O":
        return array
    if varies(calls, array):
        calls.refuse("differentiated values are in a pandas column of dtype object", FLOAT_COLUMNS)
    try:
        return x.to_numpy(float, na_value=np.nan) if hasattr(x, "iloc") else array
    except (TypeError, ValueError):
        cause = "differentiated values are computed with a pandas column that holds no numbers"
        return calls.refuse(cause, "select the numeric columns first.")


def as_if_a_view(calls: Calls, table: Table, result: object) -> Any:
    """In f, the array, transpose or row of a frame with one block is a view. Here a write to either is refused."""
    if is_split(calls, table) and len(set(table.dtypes)) == 1:
        array = np.asarray(result)
        for column in map(np.asarray, columns_of(table)) if is_float(array) else ():
            if not np.may_share_memory(array, column):
                calls.store.note_copies(column, array)
    return result


def like(calls: Calls, values: Any, real: Any, name: str, scale: float = 0.0) -> Any:
    """`values`, in the form of pandas' result. `scale` is the size of any terms that may have cancelled."""
    if isinstance(real, (tuple, list)):
        parts = [like(calls, x, part, name, scale) for x, part in zip(values, real)]
        return tuple.__new__(type(real), parts) if isinstance(real, tuple) else parts
    if not isinstance(real, TABLES):
        return checked_against(calls, values, real, name, scale) if trees.is_inexact(real) else real
    if not varies(calls, values) or all(is_float(c) and varies(calls, c.values) for c in columns_of(real)):
        return real
    values = checked_against(calls, values, as_array(calls, real.copy()), name, scale)
    is_fit = all(
        column.dtype == values.dtype and not varies(calls, column.values) for column in columns_of(real)
    )
    result = real if is_fit else real.astype(values.dtype).copy()
    for column, part in zip(columns_of(result), calls.iterate(values.T) if real.ndim == 2 else [values]):
        calls.apply(operator.setitem, memory_of(column), ..., part)
    return result


def copied(x: Any, change: Callable[[Any], Any]) -> Any:
    """The lists, tuples and dicts of a call's arguments again, with each table and number changed."""
    if type(x) in (list, tuple):
        return type(x)(copied(item, change) for item in x)
    return {key: copied(item, change) for key, item in x.items()} if type(x) is dict else change(x)


class Labels:
    """Follows an operation that only moves values, by running it again with serial numbers for the active ones."""

    def __init__(self, calls: Calls, name: str) -> None:
        self.calls, self.name, self.count = calls, name, 0
        self.parts: list[Any] = []

    def of(self, x: Any) -> Any:
        calls = self.calls
        if not varies(calls, x):
            return x.copy() if isinstance(x, (pd.Series, pd.DataFrame)) else x
        if trees.is_inexact(x):
            self.parts.append(calls.apply(np.ravel, x))
            labels = FIRST_LABEL + np.arange(self.count, self.count + np.size(x)).reshape(np.shape(x))
            self.count += np.size(x)
            gaps = np.nan if np.iscomplexobj(x) else x  # `fillna` and `replace` look for them
            return np.where(np.isfinite(x), labels, gaps)[()]
        if isinstance(x, pd.Series) and is_float(x):
            return pd.Series(self.of(np.asarray(x)), x.index, name=x.name)
        if not isinstance(x, pd.DataFrame):
            self.refuse()
        result = x.copy()
        for k, column in enumerate(columns_of(x)):
            if varies(calls, column.values):
                result.isetitem(k, self.of(column).to_numpy())
        return result

    def refuse(self) -> Any:
        self.calls.refuse(
            f"`{self.name}` of pandas does more with differentiated values than move them", WAY_OUT
        )

    def check_axes(self, labelled: Table, real: Table) -> None:
        if type(labelled) is not type(real) or not all(map(pd.Index.equals, labelled.axes, real.axes)):
            self.refuse()

    def resolved(self, labelled: Any, real: Any) -> Any:
        if isinstance(real, tuple):
            return tuple(map(self.resolved, labelled, real))
        if isinstance(real, (pd.Series, pd.DataFrame)):
            self.check_axes(labelled, real)
            copies = {}
            for k, (labels, column) in enumerate(zip(columns_of(labelled), columns_of(real))):
                if labels.equals(column):
                    continue
                if not (is_float(column) and is_float(labels)):
                    self.refuse()
                if not varies(self.calls, column.values):
                    copies[k] = labels.to_numpy()
            for memory, labels in zip(memories_for(self.calls, real, copies), copies.values()):
                self.fill(memory, labels)
        elif trees.is_inexact(real):
            if isinstance(real, np.ndarray) and (varies(self.calls, real) or np.array_equal(labelled, real)):
                return real
            array = self.fill(np.array(real), np.asarray(labelled))
            return array if isinstance(real, np.ndarray) else take(self.calls, array, ())
        elif not (labelled is real or np.array_equal(labelled, real)):
            self.refuse()
        return real

    def fill(self, array: np.ndarray, labels: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            numbers = np.real(labels).astype(float) - FIRST_LABEL
            is_label = (numbers >= 0) & (numbers < self.count) & (numbers == np.floor(numbers))
        if not is_label.all() and not np.allclose(
            labels[~is_label], array[~is_label], 1e-6, 0, equal_nan=True
        ):
            self.refuse()
        if is_label.any():
            if len(self.parts) > 1:
                self.parts = [self.calls.apply(np.concatenate, self.parts)]
            values = take(self.calls, self.parts[0], numbers[is_label].astype(np.intp))
            if not np.array_equal(values.astype(array.dtype), array[is_label]):
                self.refuse()
            self.calls.apply(operator.setitem, array, is_label, values)
        return array


def moved(calls: Calls, name: str, f: Function, args: Args, kwargs: Kwargs) -> Any:
    """`f` must not change its arguments."""
    labels = Labels(calls, name)
    stand_ins, keywords = copied((args, kwargs), labels.of)
    real = f(*args, **kwargs)
    return labels.resolved(f(*stand_ins, **keywords), real)


def update(
    calls: Calls, table: Table, change: Callable[[], Any], wanted: Table, touched: Collection[int]
) -> None:
    """Lets pandas change a table, in its memory or in new. `wanted` is the outcome, with its derivative."""
    before = [np.asarray(column) for column in columns_of(table) if is_float(column)]
    change()
    sources = {}
    for k, (column, source) in enumerate(zip(columns_of(table), columns_of(wanted))):
        if not is_float(column):
            continue
        is_active = varies(calls, array := np.asarray(column))
        if any(np.may_share_memory(array, old) for old in before):
            is_needed = k in touched and (is_active or varies(calls, source.values))
            if k in touched:
                calls.store.invalidate_copies(array)
        else:  # if it is active already, it is a view of what was assigned
            is_needed = not is_active and varies(calls, source.values)
        if is_needed:
            sources[k] = as_array(calls, source)
    for memory, source in zip(memories_for(calls, table, sources, is_new=False), sources.values()):
        calls.apply(operator.setitem, memory, ..., source)

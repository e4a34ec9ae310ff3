"""A differentiated Series or DataFrame is pandas' own object, whose memory is active.

pandas computes each result, which gives its labels and dtypes. Values that were computed with rules are then
written over its floats, provided that they agree.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from adjoint.dispatch.calls import Calls
from adjoint.dispatch.science.common import agreeing, take, varies
from adjoint.runtime import trees

TABLES = (pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray)
WAY_OUT = "take `.to_numpy()` first, and write this step with NumPy."
FLOAT_COLUMNS = "keep them in float columns."
FIRST_LABEL = 2.0**40 + 0.25
"""Labels count up from a number that no data is likely to hold."""


def columns_of(table: Any) -> list[Any]:
    return [table.iloc[:, k] for k in range(table.shape[1])] if table.ndim == 2 else [table]


def is_float(column: Any) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "fc"


def memory_of(column: Any) -> np.ndarray:
    view = np.asarray(column).view()
    view.flags.writeable = True
    return view


def own_memory(table: Any, k: int) -> np.ndarray:
    """Takes column k out of the block that it shares with others, which would become active with it."""
    if table.ndim == 1:
        return memory_of(table)
    table.isetitem(k, table.iloc[:, k].to_numpy(copy=True))
    return memory_of(table.iloc[:, k])


def as_array(calls: Calls, x: Any) -> Any:
    """`x`, with an array in place of each table."""
    if type(x) in (list, tuple):
        return type(x)(as_array(calls, item) for item in x)
    if not isinstance(x, TABLES):
        return x
    if x.ndim == 2 and varies(calls, x):
        return calls.apply(np.stack, [as_array(calls, column) for column in columns_of(x)], 1)
    array = np.asarray(x)
    if array.dtype.kind != "O":
        return array
    if varies(calls, array):
        calls.refuse("differentiated values are in a pandas column of dtype object", FLOAT_COLUMNS)
    try:
        return x.to_numpy(float, na_value=np.nan) if hasattr(x, "iloc") else array
    except (TypeError, ValueError):
        cause = "differentiated values are computed with a pandas column that holds no numbers"
        return calls.refuse(cause, "select the numeric columns first.")


def like(calls: Calls, values: Any, real: Any, name: str) -> Any:
    """`values`, in the form of pandas' result."""
    if isinstance(real, (tuple, list)):
        parts = [like(calls, x, part, name) for x, part in zip(values, real)]
        return tuple.__new__(type(real), parts) if isinstance(real, tuple) else parts
    if not isinstance(real, TABLES):
        return agreeing(calls, values, real, name) if trees.is_inexact(real) else real
    if not varies(calls, values):
        return real
    values = agreeing(calls, values, as_array(calls, real.copy()), name)
    result = real.astype(values.dtype).copy()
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
            return np.where(np.isnan(x), np.nan, labels)[()]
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

    def check_axes(self, labelled: Any, real: Any) -> None:
        if type(labelled) is not type(real) or not all(map(pd.Index.equals, labelled.axes, real.axes)):
            self.refuse()

    def resolved(self, labelled: Any, real: Any) -> Any:
        if isinstance(real, tuple):
            return tuple(map(self.resolved, labelled, real))
        if isinstance(real, (pd.Series, pd.DataFrame)):
            self.check_axes(labelled, real)
            real = real.copy()
            for k, (labels, column) in enumerate(zip(columns_of(labelled), columns_of(real))):
                if is_float(column) and is_float(labels):
                    memory = memory_of(column) if labels.equals(column) else own_memory(real, k)
                    self.fill(memory, labels.to_numpy())
                elif not labels.equals(column):
                    self.refuse()
        elif trees.is_inexact(real):
            array = self.fill(np.array(real), np.asarray(labelled))
            return array if isinstance(real, np.ndarray) else take(self.calls, array, ())
        elif not (labelled is real or np.array_equal(labelled, real)):
            self.refuse()
        return real

    def fill(self, array: np.ndarray, labels: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            numbers = np.real(labels).astype(float) - FIRST_LABEL
            is_label = (numbers >= 0) & (numbers < self.count) & (numbers % 1 == 0)
        if not np.allclose(labels[~is_label], array[~is_label], 1e-6, 0, equal_nan=True):
            self.refuse()
        if is_label.any():
            if len(self.parts) > 1:
                self.parts = [self.calls.apply(np.concatenate, self.parts)]
            values = take(self.calls, self.parts[0], numbers[is_label].astype(np.intp))
            if not np.array_equal(values.astype(array.dtype), array[is_label]):
                self.refuse()
            self.calls.apply(operator.setitem, array, is_label, values)
        return array


def moved(calls: Calls, name: str, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    labels = Labels(calls, name)
    copies, keywords = copied(
        (args, kwargs), lambda x: x.copy() if isinstance(x, (*TABLES, np.ndarray)) else x
    )
    stand_ins, labelled_keywords = copied((args, kwargs), labels.of)
    real = f(*copies, **keywords)
    return labels.resolved(f(*stand_ins, **labelled_keywords), real)

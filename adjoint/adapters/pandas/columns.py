"""Statistics of differentiated columns, of their windows and of their groups, which are computed column by column."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from adjoint.adapters.common import Operations, checked_against, named, take, varies
from adjoint.adapters.pandas.table_memory import WAY_OUT, Table, as_array, like, memories_for, size_of
from adjoint.adapters.protocols import Function
from adjoint.dynamic.calls import Calls

OPERATIONS = Operations()
defines = OPERATIONS.defines
STATISTICS = {name: getattr(np, f"nan{name}") for name in "sum mean var std min max prod median".split()}
Compute = Callable[[np.ndarray, np.ndarray], Any]
"""From the values of a column, and pandas' result for it, that result with its derivative."""


def unsupported(calls: Calls, name: str) -> Any:
    calls.refuse(f"`{name}` of pandas has no derivative rule for these arguments", WAY_OUT)


def by_column(calls: Calls, table: Table, real: Table, name: str, compute: Compute, *others: object) -> Any:
    """Gives the derivative to a result that has some of the table's columns. `others` are what else it depends on."""

    def computed(column: pd.Series, result: pd.Series) -> Any:
        x, known = as_array(calls, column), result.to_numpy(copy=True)
        scale = 0.0 if name == "prod" else size_of(x, x) if name == "var" else size_of(x)
        return checked_against(calls, compute(x, known), known, name, scale)

    if table.ndim != real.ndim:
        unsupported(calls, name)
    if table.ndim == 1:
        return like(calls, computed(table, real), real, name, size_of(as_array(calls, table)))
    if not (table.columns.is_unique and real.columns.isin(table.columns).all()):
        unsupported(calls, name)
    chosen = [k for k, label in enumerate(real.columns) if varies(calls, table[label].values, others)]
    parts = [computed(table[real.columns[k]], real.iloc[:, k]) for k in chosen]
    real = real.copy()
    for memory, part in zip(memories_for(calls, real, chosen), parts):
        calls.apply(operator.setitem, memory, ..., part)
    return real


def filled(calls: Calls, known: np.ndarray, rows: np.ndarray, values: object) -> np.ndarray:
    calls.apply(operator.setitem, result := known.copy(), rows, values)
    return result


def of_members(
    calls: Calls, name: str, x: np.ndarray, members: np.ndarray, known: np.ndarray, ddof: object
) -> Any:
    """A statistic of each row of positions, in which -1 is none. Where pandas gives NaN, it stays."""
    is_member = (members >= 0) & ~np.isnan(x)[members]
    rows = np.flatnonzero(is_member.any(1) & ~np.isnan(known))
    members, is_member = members[rows], is_member[rows]
    if not len(rows):
        return known
    if name in ("first", "last"):
        places = is_member.argmax(1) if name == "first" else -1 - is_member[:, ::-1].argmax(1)
        return filled(calls, known, rows, take(calls, x, members[np.arange(len(rows)), places]))
    samples = calls.apply(np.where, is_member, take(calls, x, members), np.nan)
    options = {"ddof": ddof} if name in ("var", "std") else {}
    return filled(calls, known, rows, calls.apply(STATISTICS[name], samples, axis=1, **options))


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A row of consecutive positions from each start, padded with -1."""
    steps = np.arange(lengths.max(initial=1))
    return np.where(steps < lengths[:, None], starts[:, None] + steps, -1)


@defines("agg aggregate")
def aggregate(calls: Calls, f: Function, table: Table, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(function) is list and all(isinstance(name, str) for name in function):
        parts = [calls.apply(getattr(table, name)) for name in function]
        if table.ndim == 1:
            return calls.apply(pd.Series, parts, function, name=table.name)
        return calls.apply(calls.apply(pd.concat, parts, axis=1, keys=function).transpose)
    if (
        table.ndim == 2
        and type(function) is dict
        and all(isinstance(name, str) for name in function.values())
    ):
        parts = [calls.apply(getattr(take(calls, table, label), name)) for label, name in function.items()]
        if all(map(np.isscalar, parts)):
            return calls.apply(pd.Series, parts, [*function])
    if not isinstance(function, str):
        unsupported(calls, f.__name__)
    return calls.apply(getattr(table, function), *args, **kwargs)


@defines("cummax cummin")
def running_extreme(calls: Calls, f: Function, table: Table, /) -> Any:
    ufunc = np.maximum if f.__name__ == "cummax" else np.minimum

    def compute(x: np.ndarray, known: np.ndarray) -> Any:
        rows = ~np.isnan(x)
        return filled(calls, known, rows, calls.apply(ufunc.accumulate, take(calls, x, rows)))

    return by_column(calls, table, f(table), f.__name__, compute)


@defines("interpolate")
def interpolate(calls: Calls, f: Function, table: Table, /, *args: object, **kwargs: object) -> Any:
    given, real = named(f, (table, *args), kwargs), f(table, *args, **kwargs)
    if given["method"] not in ("linear", "time", "index", "values") or given["axis"] not in (0, "index"):
        unsupported(calls, "interpolate")
    places = np.arange(len(table)) if given["method"] == "linear" else np.asarray(table.index.values)
    places = (places - places[:1]).astype(float)

    def compute(x: np.ndarray, known: np.ndarray) -> Any:
        has_value = np.flatnonzero(~np.isnan(x))
        knots, gaps = has_value[np.argsort(places[has_value])], np.isnan(x) & ~np.isnan(known)
        result = calls.apply(np.copy, x)
        if gaps.any():
            between = calls.apply(np.interp, places[gaps], places[knots], take(calls, x, knots))
            calls.apply(operator.setitem, result, gaps, between)
        return result

    return by_column(calls, table, real, "interpolate", compute)


@defines("quantile")
def quantile(calls: Calls, f: Function, table: Table, /, q: object = 0.5, **options: Any) -> Any:
    real, x = f(table, q, **options), as_array(calls, table)
    how = {
        "axis": int(options.get("axis") in (1, "columns")),
        "method": options.get("interpolation", "linear"),
    }
    if options.get("method", "single") != "single":
        unsupported(calls, "quantile")
    values = calls.apply(np.nanquantile if np.isnan(x).any() else np.quantile, x, q, **how)
    return like(calls, values, real, "quantile", size_of(x))


@defines("describe")
def describe(calls: Calls, f: Function, table: Table, /) -> Any:
    def compute(x: np.ndarray, known: np.ndarray) -> Any:
        return calls.apply(summary, take(calls, x, ~np.isnan(x)))

    return by_column(calls, table, f(table), "describe", compute)


def summary(x: np.ndarray) -> np.ndarray:
    return np.append([len(x), np.mean(x), np.std(x, ddof=1)], np.quantile(x, [0, 0.25, 0.5, 0.75, 1]))


@defines("skew kurt kurtosis")
def shape_statistic(calls: Calls, f: Function, table: Table, /) -> Any:
    x = as_array(calls, table)
    values = calls.apply(standard_moment, x, np.isnan(x), f.__name__ == "skew")
    return like(calls, values, f(table), f.__name__, 1.0)


def standard_moment(x: np.ndarray, is_gap: np.ndarray, is_third: bool) -> Any:
    """The skewness or the excess kurtosis of each column, corrected for bias."""
    n = np.sum(~is_gap, 0)
    centred = np.where(is_gap, 0, x - np.nanmean(x, 0))
    z = centred / np.sqrt(np.sum(centred**2, 0) / (n - 1))
    if is_third:
        return n / ((n - 1) * (n - 2)) * np.sum(z**3, 0)
    return (n * (n + 1) / (n - 1) * np.sum(z**4, 0) - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3))


@defines("sem")
def standard_error(calls: Calls, f: Function, table: Table, /, *, ddof: int = 1) -> Any:
    return calls.apply(operator.truediv, calls.apply(table.std, ddof=ddof), table.count() ** 0.5)


@defines("cov corr")
def covariance(calls: Calls, f: Function, table: Table, /, *args: object, **kwargs: object) -> Any:
    given, real = named(f, (table, *args), kwargs), f(table, *args, **kwargs)
    if given.get("method") in ("spearman", "kendall"):  # ranks are piecewise constant
        return real
    if callable(given.get("method")):
        unsupported(calls, f.__name__)
    function, options = (np.cov, {"ddof": given["ddof"]}) if f.__name__ == "cov" else (np.corrcoef, {})

    def of_pair(x: np.ndarray, **options: object) -> Any:
        return take(
            calls, calls.apply(function, take(calls, x, ~np.isnan(x).any(1)), rowvar=False, **options), (0, 1)
        )

    if table.ndim == 1:
        x = calls.apply(np.stack, as_array(calls, calls.apply(table.align, given["other"], join="inner")), 1)
        values = of_pair(x, **options)
    elif not np.isnan(
        x := as_array(calls, take(calls, table, real.columns) if given["numeric_only"] else table)
    ).any():
        values = calls.apply(np.atleast_2d, calls.apply(function, x, rowvar=False, **options))
    else:  # each pair has its own rows, and pandas then ignores `ddof`
        values = np.full(real.shape, np.nan)
        for i, j in np.argwhere(np.triu(real.notna())):
            calls.apply(operator.setitem, values, ([i, j], [j, i]), of_pair(take(calls, x, (..., [i, j]))))
    return like(calls, values, real, f.__name__, size_of(x, x) if function is np.cov else 1.0)

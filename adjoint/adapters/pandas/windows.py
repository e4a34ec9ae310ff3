"""`rolling`, `expanding`, `resample` and `ewm`. The same call on the rows' numbers tells where each window lies."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adjoint.adapters.common import Operations, named, take, varies
from adjoint.adapters.pandas.columns import STATISTICS, by_column, filled, of_members, spans, unsupported
from adjoint.adapters.pandas.table_memory import Labels, Table, as_array, columns_of, is_float, moved
from adjoint.adapters.protocols import Function, Kwargs
from adjoint.dynamic.calls import Calls

OPERATIONS = Operations()
SLIDING = (pd.api.typing.Rolling, pd.api.typing.Expanding)
WINDOWS = (*SLIDING, pd.api.typing.ExponentialMovingWindow, pd.api.typing.Resampler)
RECIPE = "_adjoint_recipe"
REFUSED_OPTIONS = ("on", "level", "win_type", "times")


class Recipe(NamedTuple):
    """How pandas' object for some windows was made."""

    table: Table
    method: str
    options: Kwargs


def _remember(windows: object, recipe: Recipe) -> Any:
    vars(windows)[RECIPE] = recipe
    return windows


def recipe_of(windows: object) -> Recipe | None:
    return vars(windows).get(RECIPE) if isinstance(windows, WINDOWS) else None


@OPERATIONS.defines("rolling expanding resample ewm")
def make_windows(calls: Calls, f: Function, table: Table, /, *args: object, **kwargs: object) -> Any:
    name, options = f.__name__, named(f, (table, *args), kwargs)
    del options["self"]
    is_plain = all(options.get(key) is None for key in REFUSED_OPTIONS) and options.get("axis") not in (
        1,
        "columns",
    )
    if not is_plain or (name != "ewm" and varies(calls, options)):
        unsupported(calls, name)
    if name == "resample" and not table.index.is_monotonic_increasing:
        calls.refuse("`resample` of pandas is given rows that are out of order", "call `sort_index()` first.")
    windows = f(table, *args, **kwargs)
    if windows.obj is not table:  # it has gathered the columns in a copy
        (labels := Labels(calls, name)).resolved(labels.of(table), windows.obj)
    return _remember(windows, Recipe(table, name, options))


def by_window(calls: Calls, f: Function, recipe: Recipe, windows: Any, /, *args: Any, **kwargs: Any) -> Any:
    table, method, options = recipe
    name = f.__name__
    if name in ("__getitem__", "__getattr__"):
        return _remember(f(windows, *args), recipe._replace(table=take(calls, table, args[0])))
    if name in ("agg", "aggregate") and args and isinstance(args[0], str):
        return calls.apply(getattr(windows, args[0]), *args[1:], **kwargs)
    if method != "resample" and _has_infinities(table):  # pandas takes them for gaps
        recipe = recipe._replace(table=(table := calls.apply(table.replace, [np.inf, -np.inf], np.nan)))
    if name == "apply" and isinstance(windows, SLIDING):
        return apply(calls, f, windows, recipe, named(f, (windows, *args), kwargs))
    if method == "resample" and name in ("asfreq", "ffill", "bfill", "nearest"):
        return moved(
            calls, name, lambda x, *a, **k: f(x.resample(**options), *a, **k), (table, *args), kwargs
        )
    if method == "resample" and name == "interpolate":
        values = calls.apply(calls.apply(windows.asfreq).interpolate, *args, **kwargs)
        if not table.index.isin(values.index).all():
            unsupported(calls, "resample().interpolate")
        return values
    if name in ("agg", "aggregate") and table.ndim == 1 and len(args) == 1 and type(args[0]) is list:
        if all(isinstance(x, str) for x in args[0]):
            return calls.apply(
                pd.concat, [calls.apply(getattr(windows, x)) for x in args[0]], axis=1, keys=args[0]
            )
    if (
        name not in (("mean", "var", "std") if method == "ewm" else (*STATISTICS, "first", "last"))
        or "skipna" in kwargs
    ):
        unsupported(calls, f"{method}().{name}")
    real = f(windows, *args, **kwargs)
    if method == "ewm":
        return _smooth(calls, table, real, options, name, named(f, (windows, *args), kwargs).get("bias"))
    numbered = _numbered(recipe)
    first, last = numbered.min().fillna(0).to_numpy(int), numbered.max().fillna(-1).to_numpy(int)
    ddof = named(f, (windows, *args), kwargs).get("ddof")

    def compute(x: np.ndarray, known: np.ndarray) -> Any:
        if method != "expanding" or name not in ("sum", "mean"):
            return of_members(calls, name, x, spans(first, last + 1 - first), known, ddof)
        rows = ~np.isnan(known)  # their windows would take memory in the square of the length
        counts = np.cumsum(~np.isnan(x))[rows] if name == "mean" else 1
        totals = take(calls, calls.apply(np.nancumsum, x), rows)
        return filled(calls, known, rows, calls.apply(operator.truediv, totals, counts))

    return by_column(calls, table, real, name, compute)


def _has_infinities(table: Table) -> bool:
    return any(np.isinf(column.values).any() for column in columns_of(table) if is_float(column))


def apply(calls: Calls, f: Function, windows: Any, recipe: Recipe | None, given: Kwargs) -> Any:
    """The function is called once for each window that pandas would give it. With no recipe those are constant."""
    if windows.obj.ndim != 1:
        unsupported(calls, "apply")
    parts: list[Any] = []
    counts = f(windows, lambda x: parts.append(x.copy()) or len(x), given["raw"])  # type: ignore[func-returns-value]
    rows = counts.notna().to_numpy()
    if recipe is not None:
        source = as_array(calls, recipe.table) if given["raw"] else recipe.table.iloc
        ends = _numbered(recipe).max().to_numpy()[rows].astype(int) + 1
        parts = [take(calls, source, slice(end - len(x), end)) for x, end in zip(parts, ends)]
    results = [calls.apply(given["func"], x, *given["args"] or (), **given["kwargs"] or {}) for x in parts]
    values = filled(calls, counts.to_numpy(), rows, calls.apply(np.array, results, float))
    return calls.apply(pd.Series, values, counts.index, name=counts.name)


def _numbered(recipe: Recipe) -> Any:
    numbers = pd.Series(np.arange(len(recipe.table)), recipe.table.index, float)
    return getattr(numbers, recipe.method)(**recipe.options)


def smoothing_factor(com: Any, span: Any, halflife: Any, alpha: Any) -> Any:
    if alpha is not None:
        return alpha
    if halflife is not None:
        return 1 - np.exp(-math.log(2) / halflife)
    return 2 / (span + 1) if com is None else 1 / (1 + com)


def weighted_means(x: np.ndarray, is_gap: np.ndarray, alpha: float, adjust: bool, ignore_na: bool) -> Any:
    means, mean, weight = np.zeros(len(x)), 0.0, 0.0
    for k in range(len(x)):
        if not (is_gap[k] and ignore_na):
            weight = weight * (1 - alpha)
        if not is_gap[k]:
            new = 1.0 if adjust else alpha
            mean = (weight * mean + new * x[k]) / (weight + new)
            weight = weight + new if adjust else 1.0
        means[k] = mean
    return means


def weighted_variances(
    x: np.ndarray, is_gap: np.ndarray, alpha: float, adjust: bool, ignore_na: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The biased variances, and the sums of the squares of the normalised weights, which correct them."""
    variances, shares = np.zeros(len(x)), np.ones(len(x))
    mean = variance = weight = share = 0.0
    for k in range(len(x)):
        if not (is_gap[k] and ignore_na):
            weight = weight * (1 - alpha)
        if not is_gap[k]:
            new = 1.0 if adjust else alpha
            part, step = new / (weight + new), x[k] - mean
            mean, variance = mean + part * step, (1 - part) * (variance + part * step * step)
            share, weight = (1 - part) ** 2 * share + part * part, weight + new if adjust else 1.0
        variances[k], shares[k] = variance, share
    return variances, shares


def spreads(variances: np.ndarray, shares: np.ndarray, rows: np.ndarray, bias: bool, is_root: bool) -> Any:
    values = variances[rows] if bias else variances[rows] / (1 - shares[rows])
    return np.sqrt(values) if is_root else values


def _smooth(calls: Calls, table: Table, real: Table, options: Kwargs, name: str, bias: bool | None) -> Any:
    alpha = calls.apply(smoothing_factor, *map(options.get, ("com", "span", "halflife", "alpha")))

    def compute(x: np.ndarray, known: np.ndarray) -> Any:
        args, rows = (x, np.isnan(x), alpha, options["adjust"], options["ignore_na"]), ~np.isnan(known)
        if name == "mean":
            return filled(calls, known, rows, take(calls, calls.apply(weighted_means, *args), rows))
        rows &= np.cumsum(~np.isnan(x)) > 1  # one value has no spread, wherever it moves
        values = calls.apply(spreads, *calls.apply(weighted_variances, *args), rows, bias, name == "std")
        return filled(calls, known, rows, values)

    return by_column(calls, table, real, "var" if name == "var" else "ewm", compute, alpha)

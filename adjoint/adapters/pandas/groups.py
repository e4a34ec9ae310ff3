"""The groups of a differentiated table."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from adjoint.adapters.common import take
from adjoint.adapters.pandas.columns import STATISTICS, by_column, filled, of_members, spans, unsupported
from adjoint.adapters.pandas.moving import put_together
from adjoint.adapters.pandas.table_memory import Labels, Table, as_array, copied, like, moved, size_of
from adjoint.adapters.protocols import Function
from adjoint.dynamic.calls import Calls
from adjoint.runtime import arrays

Groups: TypeAlias = "pd.api.typing.SeriesGroupBy | pd.api.typing.DataFrameGroupBy"
BY_EACH_GROUP = "cumsum cumprod cummax cummin shift diff pct_change ffill bfill quantile sem skew".split()
"""They do to each group what a column's method of that name does."""


def group(calls: Calls, f: Function, /, *args: object, **kwargs: object) -> Any:
    labels, groups = Labels(calls, "groupby"), f(*args, **kwargs)
    stand_ins, keywords = copied((args, kwargs), labels.of)
    labelled = f(*stand_ins, **keywords)
    labels.check_axes(labelled.size(), groups.size())  # the keys must be constants
    if groups.obj is not args[0]:  # a `Grouper` has sorted a copy
        labels.resolved(labelled.obj, groups.obj)
    return groups


def by_group(calls: Calls, f: Function, groups: Groups, /, *args: Any, **kwargs: Any) -> Any:
    if f.__name__ in ("__getitem__", "__getattr__"):
        return f(groups, *args)
    codes, count = places_of(groups)
    if f.__name__ == "__iter__":
        keyed = list(groups)
        return zip([key for key, _ in keyed], _parts(calls, groups, codes, [real for _, real in keyed]))
    if f.__name__ == "get_group":
        real, rows = f(groups, *args, **kwargs), groups.indices[args[0] if args else kwargs["name"]]
        part = take(calls, groups.obj.iloc, rows)
        return part if part.ndim == 1 else take(calls, part, real.columns)
    if f.__name__ in ("agg", "aggregate") and groups.obj.ndim == 2:
        if not args or type(args[0]) is dict:
            return _by_label(calls, f, groups, *args, **kwargs)
        if callable(args[0]) and not args[1:] and not kwargs:  # it is given one column at a time
            return _by_label(calls, f, groups, dict.fromkeys(groups.count().columns, args[0]))
    if f.__name__ in ("apply", "transform", "agg", "aggregate") and args and not isinstance(args[0], str):
        return _with_function(calls, f, groups, codes, *args, **kwargs)
    is_named = f.__name__ in ("transform", "agg", "aggregate") and args
    name, is_transform = str(args[0]) if is_named else f.__name__, f.__name__ == "transform"
    if name in BY_EACH_GROUP and not is_transform and groups.obj.ndim == 1:
        method = operator.methodcaller(name, *args[bool(is_named) :], **kwargs)
        combine = type(groups).agg if name in ("quantile", "sem", "skew") else type(groups).transform
        result = _with_function(calls, combine, groups, codes, method)
        return like(
            calls, as_array(calls, result), f(groups, *args, **kwargs), name, size_of(np.asarray(result))
        )
    if name not in (*STATISTICS, "first", "last") or "skipna" in kwargs or len(args) > bool(is_named):
        if name in ("count", "size", "rank", "idxmax", "idxmin"):
            return f(groups, *args, **kwargs)
        unsupported(calls, f"groupby().{name}")

    def compute(x: np.ndarray, known: np.ndarray) -> Any:
        kept = (codes >= 0) & ~np.isnan(x)
        sizes = np.bincount(codes[kept], minlength=count)
        if is_transform:
            known, each = np.full(count, np.nan), known
            known[codes[codes >= 0]] = each[codes >= 0]
        if name in ("sum", "mean"):
            rows = ~np.isnan(known)
            sums = take(calls, calls.apply(arrays.scatter, take(calls, x, kept), codes[kept], (count,)), rows)
            values = filled(
                calls, known, rows, calls.apply(np.divide, sums, sizes[rows]) if name == "mean" else sums
            )
        else:
            order = np.append(np.flatnonzero(kept)[np.argsort(codes[kept], kind="stable")], -1)
            members = order[spans(np.cumsum(sizes) - sizes, sizes)]
            values = of_members(calls, name, x, members, known, kwargs.get("ddof", 1))
        return (
            calls.apply(np.where, codes >= 0, take(calls, values, codes), np.nan) if is_transform else values
        )

    return by_column(calls, groups.obj, f(groups, *args, **kwargs), name, compute)


def _parts(calls: Calls, groups: Groups, codes: np.ndarray, reals: list[Table]) -> Iterator[Table]:
    """The groups as pandas has handed them out, but with their derivatives."""
    order = np.flatnonzero(codes >= 0)[np.argsort(codes[codes >= 0], kind="stable")]
    for real, end in zip(reals, np.cumsum([len(real) for real in reals])):
        part = take(calls, groups.obj.iloc, rows := order[end - len(real) : end])
        part = part if part.ndim == 1 else take(calls, part, real.columns)
        if len(set(codes[rows])) > 1 or not part.equals(real):
            unsupported(calls, "groupby")
        yield part


def _with_function(
    calls: Calls, f: Function, groups: Groups, codes: np.ndarray, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """The function is called once for each group, and pandas then puts the results together."""
    if groups.obj.ndim == 1 and type(function) is list and all(isinstance(name, str) for name in function):
        parts = [calls.apply(f, groups, name) for name in function]
        if all(part.ndim == 1 for part in parts):
            return calls.apply(pd.concat, parts, axis=1, keys=function)
    if not callable(function) or (groups.obj.ndim == 2 and f.__name__ != "apply"):
        unsupported(calls, f"groupby().{f.__name__}")
    options = {name: kwargs.pop(name) for name in kwargs.keys() & {"include_groups"}}
    seen: list[tuple[Any, Table]] = []
    f(groups, lambda real: seen.append((real.name, real)) or 0.0, **options)  # type: ignore[func-returns-value]
    results = []
    for (key, _), part in zip(seen, _parts(calls, groups, codes, [real for _, real in seen])):
        object.__setattr__(part, "name", key)
        results.append(calls.apply(function, part, *args, **kwargs))
    return moved(calls, f.__name__, lambda x: put_together(f, groups, x, **options), (results,), {})


def _by_label(calls: Calls, f: Function, groups: Groups, /, *args: Any, **kwargs: Any) -> Any:
    """`agg({column: name})`, or `agg(label=(column, name))`."""
    wanted = {column: (column, name) for column, name in args[0].items()} if args else kwargs
    wanted = {key: x if isinstance(x, tuple) else (x.column, x.aggfunc) for key, x in wanted.items()}
    if not groups.as_index or any(isinstance(how, list) for _, how in wanted.values()):
        unsupported(calls, f"groupby().{f.__name__}")
    parts = [calls.apply(groups[column].agg, how) for column, how in wanted.values()]
    return calls.apply(pd.concat, parts, axis=1, keys=list(wanted))


def places_of(groups: Groups) -> tuple[np.ndarray, int]:
    """Where each row's group is in a result, or -1; and that result's length."""
    codes, count = groups.ngroup().fillna(-1).to_numpy(int, copy=True), len(groups.size())
    observed = np.count_nonzero(np.bincount(codes[codes >= 0]))
    if observed < count:  # a result lists unobserved categories, and `ngroup` may not
        numbered = pd.Series(codes, groups.obj.index, float)
        found = numbered.groupby(groups._grouper, observed=False, sort=groups.sort).first().to_numpy()
        places = np.full(count + 1, -1)
        places[found[found >= 0].astype(int)] = np.flatnonzero(found >= 0)
        codes = places[codes]
    return codes, count

"""The sums and means of a differentiated column's groups."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from adjoint.adapters.common import take
from adjoint.adapters.pandas.table_memory import WAY_OUT, Labels, as_array, copied, like, size_of
from adjoint.adapters.protocols import Function
from adjoint.dynamic.calls import Calls
from adjoint.runtime import arrays

Groups: TypeAlias = "pd.api.typing.SeriesGroupBy | pd.api.typing.DataFrameGroupBy"


def group(calls: Calls, f: Function, /, *args: object, **kwargs: object) -> Any:
    labels, groups = Labels(calls, "groupby"), f(*args, **kwargs)
    stand_ins, keywords = copied((args, kwargs), labels.of)
    labels.check_axes(f(*stand_ins, **keywords).size(), groups.size())  # the keys must be constants
    return groups


def by_group(calls: Calls, f: Function, groups: Groups, /, *args: object, **kwargs: object) -> Any:
    if f.__name__ in ("__getitem__", "__getattr__"):
        return f(groups, *args)
    is_transform = f.__name__ == "transform"
    name = str(args[0]) if f.__name__ in ("transform", "agg", "aggregate") and args else f.__name__
    if name not in ("sum", "mean") or groups.obj.ndim != 1:
        calls.refuse("only the `sum` and the `mean` of one column's groups have a rule", WAY_OUT)
    x, (codes, count) = as_array(calls, groups.obj), places_of(groups)
    kept = (codes >= 0) & ~np.isnan(x)
    values = calls.apply(arrays.scatter, take(calls, x, kept), codes[kept], (count,))
    if name == "mean":
        with np.errstate(all="ignore"):
            values = calls.apply(np.divide, values, np.bincount(codes[kept], minlength=count))
    if is_transform:
        values = calls.apply(np.where, codes >= 0, take(calls, values, codes), np.nan)
    return like(calls, values, f(groups, *args, **kwargs), name, size_of(x))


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

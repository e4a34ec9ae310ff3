"""What is done with differentiated tables: rearranging, arithmetic, reductions and groups."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from adjoint.adapters.common import Operations, named, varies
from adjoint.adapters.pandas import columns, moving, rows, windows
from adjoint.adapters.pandas.groups import by_group, group
from adjoint.adapters.pandas.moving import ALONG_ROWS, HAS_VIEWS
from adjoint.adapters.pandas.table_memory import (
    FLOAT_COLUMNS,
    TABLES,
    WAY_OUT,
    Table,
    as_array,
    as_if_a_view,
    columns_of,
    is_float,
    is_split,
    like,
    memories_for,
    moved,
    note_split,
    size_of,
    update,
)
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.overrides import is_pythonic
from adjoint.ops.hooks import DECLINED
from adjoint.ops.registry import Composite, Rule
from adjoint.runtime.modules import defining_module

OPERATIONS = Operations(columns.OPERATIONS | moving.OPERATIONS | rows.OPERATIONS | windows.OPERATIONS)
defines = OPERATIONS.defines
defines("groupby")(group)

# They give no floats, or views of the same memory, or floats that are piecewise constant.
AS_THEY_ARE = set(
    """shape ndim size dtype dtypes name empty axes keys loc iloc at iat hasnans count isna isnull notna notnull
    any all idxmax idxmin argmax argmin argsort between isin equals rank __round__ __len__ __contains__
    __bool__ __int__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__ eq ne lt le gt ge __floordiv__ __rfloordiv__
    nunique is_unique duplicated is_monotonic_increasing is_monotonic_decreasing searchsorted first_valid_index
    last_valid_index ngroup ngroups cumcount __new__ __finalize__""".split()
)
TESTS_OF_TYPES = ("pandas.api.types", "pandas.core.dtypes")
FOLLOWED = {"pivot_table", "internal_pivot_table", "autocorr"}
"""These are written in terms of the methods that have rules."""
SHOWING = {"__repr__", "__str__", "to_string"}
ARITHMETIC = {name: getattr(operator, name) for name in "add sub mul truediv pow mod".split()}
ARITHMETIC |= {
    "subtract": operator.sub,
    "multiply": operator.mul,
    "div": operator.truediv,
    "divide": operator.truediv,
}
PRODUCTS = (np.dot, np.matmul, np.inner, np.vdot)
REDUCTIONS = "sum mean var std min max prod median cumsum cumprod".split()
SKIPPING_NAN = {getattr(np, name): getattr(np, f"nan{name}") for name in REDUCTIONS if name != "median"}
SKIPPING_NAN |= {np.amax: np.nanmax, np.amin: np.nanmin}


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    name = f.__name__
    if name in SHOWING:
        calls.store.set_text_active(text := f(*args, **kwargs))
        return text
    if name == "__new__" and issubclass(args[0], pd.Index) and varies(calls, args[1:], kwargs):
        calls.refuse("differentiated values become the labels of a pandas index", FLOAT_COLUMNS)
    if name in AS_THEY_ARE or (name.startswith("is_") and defining_module(f).startswith(TESTS_OF_TYPES)):
        return f(*args, **kwargs)
    if name.lstrip("_") in FOLLOWED:
        return DECLINED
    is_grouped = args and isinstance(args[0], (pd.api.typing.SeriesGroupBy, pd.api.typing.DataFrameGroupBy))
    if is_grouped:
        return by_group(calls, f, *args, **kwargs)
    if args and (recipe := windows.recipe_of(args[0])) is not None:
        return windows.by_window(calls, f, recipe, *args, **kwargs)
    if name == "apply" and args and isinstance(args[0], windows.SLIDING) and not varies(calls, args[0]):
        return windows.apply(calls, f, args[0], None, named(f, args, kwargs))
    if defining_module(f) == "pandas.core.nanops" and name[3:] in REDUCTIONS and kwargs.keys() <= {"axis"}:
        options = {"ddof": 1} if name in ("nanvar", "nanstd") else {}
        values = without_nan(calls, getattr(np, name[3:]), *as_array(calls, args), **kwargs, **options)
        return like(calls, values, f(*args, **kwargs), name, terms_of(name[3:], as_array(calls, args[0])))
    if name not in OPERATIONS or ".window" in defining_module(type(args[0] if args else f)):
        columns.unsupported(calls, name)
    if kwargs.get("inplace"):
        wanted = adapt(calls, f, args, kwargs | {"inplace": False})
        return moving.become(calls, args[0], wanted, lambda: f(*args, **kwargs))
    result = OPERATIONS.run(calls, f, args, kwargs)
    if isinstance(result, pd.DataFrame) and args and is_split(calls, table_of(args[0])):
        note_split(calls, result)
    return result


def apply_rule(calls: Calls, rule: Rule, f: Function, args: Args, kwargs: Kwargs) -> Any:
    """A function that has a rule is given a table."""
    if isinstance(rule, Composite) and is_pythonic(f):
        return calls.apply(rule.definition, *args, **kwargs)
    # NumPy leaves these two to methods that align labels.
    if f is np.clip and is_table(args[0]) and len(args) == 3 and not kwargs:
        return calls.apply(args[0].clip, *args[1:])
    if f is np.matmul and all(map(is_table, args)) and not kwargs:
        return calls.apply(operator.matmul, *args)
    is_ufunc = isinstance(f, np.ufunc)
    writes = (
        getattr(rule, "writes", False)
        or kwargs.get("out") is not None
        or (isinstance(f, np.ufunc) and len(args) > f.nin)
    )
    if writes and isinstance(kwargs.get("out", args[0] if args and not is_ufunc else None), TABLES):
        calls.refuse("NumPy writes differentiated values into a pandas object", WAY_OUT)
    # These may hand the call to pandas, which aligns labels, skips NaN and returns a table.
    may_defer = (is_ufunc or type(f) is type(np.sum)) and not writes
    real = f(*args, **kwargs) if may_defer else None
    if isinstance(f, np.ufunc) and len(args) == 2 and f.signature is None:
        args = aligned(calls, *args)
    is_reduction = f in SKIPPING_NAN and args and isinstance(args[0], (pd.Series, pd.DataFrame))
    args, kwargs = as_array(calls, tuple(args)), {key: as_array(calls, x) for key, x in kwargs.items()}
    if is_reduction:
        values = without_nan(calls, f, *args, **kwargs)
    else:
        values = calls.apply(f, *args, **kwargs)
    scale = terms_of(f.__name__, args[0]) if is_reduction else size_of(*args[:2]) if f in PRODUCTS else 0.0
    return like(calls, values, real, f.__name__, scale) if may_defer else values


def terms_of(reduction: str, x: np.ndarray) -> Any:
    """The size of what may cancel."""
    return 0.0 if "prod" in reduction else size_of(x, x) if reduction == "var" else size_of(x)


def updated(calls: Calls, op: Function, array: np.ndarray, table: Table) -> Any:
    """What `array += table` leaves in the name: a table over the memory of the array."""
    with np.errstate(all="ignore"):
        real = op(array.copy(), table)
    if not isinstance(real, (pd.Series, pd.DataFrame)):
        return array
    return type(real)(array, *real.axes, copy=False, **({"name": real.name} if real.ndim == 1 else {}))


# Arrays


@defines("values to_numpy __array__")
def to_numpy(calls: Calls, f: Function, table: Table, /, *args: object, **kwargs: object) -> Any:
    real = f(table, *args, **kwargs)
    if is_float(real) and varies(calls, real):
        return real
    array = moved(calls, f.__name__, f, (table, *args), kwargs)
    return array if named(f, (table, *args), kwargs).get("copy") else as_if_a_view(calls, table, array)


@defines("__iter__")
def iterate(calls: Calls, f: Function, table: Table) -> Any:
    if table.ndim == 2 or not varies(calls, table.values):
        return iter(table)
    array = as_array(calls, table)
    return (calls.apply(complex if np.iscomplexobj(array) else float, x) for x in calls.iterate(array))


@defines("tolist to_list")
def to_list(calls: Calls, f: Function, table: Table) -> Any:
    return list(iterate(calls, f, table))


@defines("items")
def items(calls: Calls, f: Function, table: Table) -> Any:
    return f(table) if table.ndim == 2 else zip(table.index, iterate(calls, f, table))


# Converting, selecting and assigning


@defines("astype")
def convert(calls: Calls, f: Function, table: Table, /, *args: object, **kwargs: object) -> Any:
    result, sources = f(table, *args, **kwargs), {}
    for k, (source, column) in enumerate(zip(columns_of(table), columns_of(result))):
        if not varies(calls, source.values) or (is_float(column) and varies(calls, column.values)):
            continue
        if is_float(column):
            sources[k] = as_array(calls, source)
        elif column.dtype.kind not in "biu":
            calls.refuse(
                f"differentiated values become a pandas column of dtype {column.dtype}", FLOAT_COLUMNS
            )
    for memory, source in zip(memories_for(calls, result, sources), sources.values()):
        calls.apply(operator.setitem, memory, ..., source)
    return result


def table_of(owner: Any) -> Any:
    """The table itself, for its `loc`, `iloc`, `at` or `iat`."""
    return owner.obj if defining_module(type(owner)) == "pandas.core.indexing" else owner


def is_table(x: object) -> bool:
    return isinstance(x, TABLES)


@defines("__getitem__ __getattr__")
def get_item(calls: Calls, f: Function, owner: Any, key: object) -> Any:
    if isinstance(owner, pd.DataFrame) and isinstance(key, Hashable) and not callable(key):
        if isinstance(column := f(owner, key), pd.Series):
            return column  # a view
    if is_table(owner):
        return moved(calls, "[]", f, (owner, key), {})
    result = moved(
        calls, owner.name, lambda table, key: getattr(table, owner.name)[key], (owner.obj, key), {}
    )
    return as_if_a_view(calls, owner.obj, result) if HAS_VIEWS and np.isscalar(key) else result


@defines("__setitem__")
def set_item(calls: Calls, f: Function, owner: Any, key: object, value: object) -> None:
    touched: set[int] = set()

    def changed(table: Table, key: object, value: object) -> Any:
        result = table.copy()
        (result if is_table(owner) else getattr(result, owner.name))[key] = value
        pairs = itertools.zip_longest(columns_of(result), columns_of(table))
        touched.update(k for k, (new, old) in enumerate(pairs) if not new.equals(old))
        return result.copy()

    table = table_of(owner)
    wanted = moved(calls, "[]", changed, (table, key, value), {})
    update(calls, table, lambda: f(owner, key, value), wanted, touched)


@defines("__setattr__")
def set_attribute(calls: Calls, f: Function, table: Table, name: str, value: object) -> None:
    if name in ("name", "index", "columns") and not varies(calls, value):
        return f(table, name, value)
    if name not in table.keys():
        calls.refuse(
            "an attribute of a differentiated pandas object is assigned", "assign a column with `[]`."
        )
    calls.apply(operator.setitem, table, name, value)


@defines("__init__")
def construct(calls: Calls, f: Function, table: Table, /, *args: object, **kwargs: object) -> None:
    def made(*args: object, **kwargs: object) -> Any:
        f(new := object.__new__(type(table)), *args, **kwargs)
        return new

    if not isinstance(table, (pd.Series, pd.DataFrame)):
        calls.refuse(f"`{type(table).__name__}` of pandas has no derivative rule", WAY_OUT)
    f(table, moved(calls, type(table).__name__, made, args, kwargs))


@defines("assign")
def assign(calls: Calls, f: Function, table: Table, /, **values: object) -> Any:
    table = calls.apply(table.copy)
    for name, value in values.items():
        calls.apply(operator.setitem, table, name, calls.apply(value, table) if callable(value) else value)
    return table


@defines("pipe")
def pipe(
    calls: Calls, f: Function, table: Table, function: Function, /, *args: object, **kwargs: object
) -> Any:
    return calls.apply(function, table, *args, **kwargs)


@defines("apply map")
def apply(
    calls: Calls, f: Function, table: Table, function: Function, /, args: Args = (), **kwargs: object
) -> Any:
    if isinstance(table, pd.Series) and not callable(function) and not varies(calls, table):
        return moved(calls, f.__name__, f, (table, function), kwargs)  # a lookup, as of a group's parameter
    if table.ndim == 2 and callable(function) and kwargs in ({}, {"axis": 0}, {"axis": "index"}):
        each = function if f.__name__ == "apply" else operator.methodcaller("map", function)
        parts = [calls.apply(each, column, *args) for column in columns_of(table)]
        return moved(calls, f.__name__, moving.put_together, (pd.DataFrame.apply, table, parts), {})
    if isinstance(table, pd.Series) and callable(function) and not kwargs:
        items = iterate(calls, f, table)
    elif f.__name__ == "apply" and kwargs in [{"axis": axis} for axis in ALONG_ROWS]:
        items = (calls.apply(operator.getitem, table.iloc, k) for k in range(len(table)))
    else:
        columns.unsupported(calls, f.__name__)
    results = [calls.apply(function, item, *args) for item in items]
    if table.ndim == 2 and all(isinstance(x, pd.Series) for x in results):
        return moved(calls, f.__name__, partial(moving.put_together, f, axis=1), (table, results), {})
    if not all(map(np.isscalar, results)):
        calls.refuse(f"the function given to `{f.__name__}` returns more than a number", WAY_OUT)
    return calls.apply(pd.Series, results, table.index, name=table.name if table.ndim == 1 else None)


# Arithmetic


def aligned(calls: Calls, a: Any, b: object, axis: object = 1, level: object = None) -> tuple[Any, Any]:
    """As arrays that broadcast as pandas matches labels. A Series meets a DataFrame along `axis`."""
    if isinstance(a, pd.Series) and isinstance(b, pd.DataFrame):
        return aligned(calls, b, a, axis, level)[::-1]
    axis = int(axis in (*ALONG_ROWS, None)) if np.ndim(a) == 2 else 0
    if isinstance(a, (pd.Series, pd.DataFrame)) and isinstance(b, (pd.Series, pd.DataFrame)):
        if not all(map(pd.Index.equals, a.axes if a.ndim == b.ndim else [a.axes[axis]], b.axes)):
            a, b = calls.apply(a.align, b, axis=None if a.ndim == b.ndim else axis, level=level)
    x, y = (calls.apply(np.asarray, z) if np.ndim(z) else z for z in as_array(calls, (a, b)))
    return x, y[:, None] if isinstance(a, pd.DataFrame) and np.ndim(y) == 1 and not axis else y


@defines(*(f"{name} r{name} __{name}__ __r{name}__ __i{name}__" for name in ARITHMETIC))
def arithmetic(calls: Calls, f: Function, a: Table, /, *args: object, **kwargs: object) -> Any:
    name, given = f.__name__.strip("_"), named(f, (a, *args), kwargs)
    op, b = ARITHMETIC.get(name) or ARITHMETIC[name[1:]], given["other"]
    if name[0] == "i":
        wanted = moved(calls, name, type(a).reindex_like, (calls.apply(op, a, b), a.isna()), {})
        update(calls, a, lambda: f(a, b), wanted, range(len(columns_of(a))))
        return a
    if (real := f(a, *args, **kwargs)) is NotImplemented:
        return real
    x, y = aligned(calls, a, b, given.get("axis"), given.get("level"))
    if given.get("fill_value") is not None:
        gaps = np.isnan(x) ^ np.isnan(y)
        x, y = (calls.apply(np.where, gaps & np.isnan(z), given["fill_value"], z) for z in (x, y))
    with np.errstate(all="ignore"):
        return like(calls, calls.apply(op, *((y, x) if name[0] == "r" else (x, y))), real, name)


@defines("__neg__ __pos__ __abs__ abs")
def unary(calls: Calls, f: Function, table: Table) -> Any:
    op = getattr(operator, f.__name__.strip("_"))
    return like(calls, calls.apply(op, as_array(calls, table)), f(table), f.__name__)


@defines("clip")
def clip(
    calls: Calls, f: Function, table: Table, lower: object = None, upper: object = None, **kwargs: object
) -> Any:
    real = f(table, lower, upper, **kwargs)
    bounds = [aligned(calls, table, bound, kwargs.get("axis"))[1] for bound in (lower, upper)]
    for k, end in enumerate((-np.inf, np.inf)):  # a missing bound is none
        if bounds[k] is not None and np.isnan(bounds[k]).any():
            bounds[k] = calls.apply(np.where, np.isnan(bounds[k]), end, bounds[k])
    if np.isscalar(lower) and np.isscalar(upper) and calls.apply(operator.lt, upper, lower):
        bounds.reverse()
    return like(calls, calls.apply(np.clip, as_array(calls, table), *bounds), real, "clip")


@defines("diff pct_change")
def difference(calls: Calls, f: Function, /, *args: object, **kwargs: object) -> Any:
    given = named(f, args, kwargs)
    table, options = (
        given["self"],
        given.get("kwargs", {}) | {k: given[k] for k in given.keys() & {"axis", "freq"}},
    )
    fill = given.get("fill_method")
    if options.get("freq") is not None or fill in ("bfill", "backfill") or type(given.get("limit")) is int:
        calls.refuse(
            "`pct_change` of pandas is given `freq`, `limit` or a backward fill", "write it with `shift`."
        )
    real = f(*args, **kwargs)
    if fill is not None:  # the default before pandas 3
        table = calls.apply(table.ffill, axis=options.get("axis", 0))
    before = calls.apply(table.shift, given["periods"], **options)
    if f.__name__ == "diff":
        change = calls.apply(operator.sub, table, before)
    else:
        change = calls.apply(operator.sub, calls.apply(operator.truediv, table, before), 1)
    return like(calls, as_array(calls, change), real, f.__name__)


@defines("dot __matmul__ __rmatmul__")
def product(calls: Calls, f: Function, a: Table, other: object) -> Any:
    real = f(a, other)
    if isinstance(other, (pd.Series, pd.DataFrame)) and not other.index.equals(a.axes[-1]):
        other = calls.apply(other.reindex, a.axes[-1])
    operands = as_array(calls, (other, a) if f.__name__ == "__rmatmul__" else (a, other))
    return like(calls, calls.apply(np.matmul, *operands), real, "dot", size_of(*operands))


def without_nan(calls: Calls, f: Function, x: np.ndarray, /, *args: object, **kwargs: object) -> Any:
    if not (gaps := np.isnan(x)).any():
        return calls.apply(f, x, *args, **kwargs)
    values = calls.apply(SKIPPING_NAN.get(f, np.nanmedian), x, *args, **kwargs)
    return calls.apply(np.where, gaps, np.nan, values) if f in (np.cumsum, np.cumprod) else values


@defines(*REDUCTIONS)
def reduce(calls: Calls, f: Function, table: Table, /, *args: object, **kwargs: object) -> Any:
    name, given = f.__name__, named(f, (table, *args), kwargs)
    axis = {"index": 0, "rows": 0, "columns": 1}.get(given["axis"], given["axis"])
    options = {"axis": 0 if table.ndim == 1 else axis} | {key: given[key] for key in given.keys() & {"ddof"}}
    numbers = table
    if given.get("numeric_only") and table.ndim == 2:
        numbers = moved(calls, name, pd.DataFrame.select_dtypes, (table, ["number", "bool"]), {})
    function, x = getattr(np, name), as_array(calls, numbers)
    values = (
        without_nan(calls, function, x, **options) if given["skipna"] else calls.apply(function, x, **options)
    )
    return like(calls, values, f(table, *args, **kwargs), name, terms_of(name, x))

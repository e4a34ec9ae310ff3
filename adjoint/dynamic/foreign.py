"""Recognises the objects of other libraries that hold numbers, such as pandas' tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from adjoint.dynamic.calls import Calls
from adjoint.errors import a_kind_of
from adjoint.frontend.callees import python_method
from adjoint.ops.hooks import adapter_for
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module
from adjoint.runtime.subclasses import PLAIN_ARRAYS


def _is_foreign(cls: type) -> bool:
    """Whether NumPy treats instances otherwise than it does plain arrays."""
    if issubclass(cls, np.ndarray):
        return cls not in PLAIN_ARRAYS
    if python_method(cls, "__array__") and defining_module(cls).partition(".")[0] not in ("numpy", "scipy"):
        return True
    hooks = ("__array_ufunc__", "__array_function__", "__array_wrap__")
    return not issubclass(cls, np.generic) and any(getattr(cls, name, None) for name in hooks)


is_foreign: Callable[[Any], bool] = lru_cache(maxsize=1024)(_is_foreign)


def foreign_among(values: Iterable[Any]) -> Any:
    """The first such object in some arguments or their lists, or None."""
    for x in values:
        cls = type(x)
        if cls is list or cls is tuple:
            if (found := foreign_among(x)) is not None:
                return found
        elif is_foreign(cls):
            return x
    return None


def meets_foreign(calls: Calls, values: Sequence[object]) -> bool:
    """Whether there are active values among these, and an array of another class that has no adapter."""
    found = foreign_among(values)
    return found is not None and for_table(found) is None and calls.store.reaches(*values)


def replaced(change: Callable[[Any], object], x: Any) -> Any:
    """Some arguments, with each such object changed."""
    cls = type(x)
    if cls is list or cls is tuple:
        return x if foreign_among(x) is None else cls(replaced(change, item) for item in x)
    if cls is dict:
        return {name: replaced(change, item) for name, item in x.items()}
    return change(x) if is_foreign(cls) else x


def is_overridden(a: object, b: object) -> bool:
    """Whether an operator on these follows NumPy's protocols for other classes."""
    return (is_foreign(type(a)) or is_foreign(type(b))) and not (for_table(a) or for_table(b))


def for_table(x: object) -> Any:
    """The adapter for pandas, if `x` is one of its objects."""
    is_table = any(defining_module(cls).partition(".")[0] == "pandas" for cls in type(x).__mro__)
    return adapter_for("pandas") if is_table else None


def as_result(calls: Calls, value: object, has_aux: bool) -> Any:
    """A function's result, with an array for each differentiated table: only floats and arrays get derivatives."""
    if has_aux and isinstance(value, (tuple, list)) and len(value) == 2:
        result = as_result(calls, value[0], False)
        return value if result is value[0] else (result, value[1])

    def is_hidden(x: object) -> bool:
        holds_numbers = defining_module(type(x)).startswith("scipy.sparse") or is_foreign(type(x))
        holds_numbers |= isinstance(x, (set, frozenset))
        return holds_numbers and not isinstance(x, np.ndarray) and calls.store.reaches(x)

    def converted(x: object) -> Any:
        if not is_hidden(x):
            return x
        if (tables := for_table(x)) is None:
            calls.refuse(f"the result is {a_kind_of(x)}", "return its values, as an array of floats.")
        return calls.apply(np.array, tables.as_array(calls, x))

    return trees.map_leaves(converted, value) if any(map(is_hidden, trees.leaves(value))) else value

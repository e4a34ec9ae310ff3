"""The functions of Python's own library that compute with their arguments."""

import copy
import functools
import math
import operator
from typing import Any

import numpy as np

from adjoint.ops.registry import available, composite, method
from adjoint.ops.traits import Trait
from adjoint.runtime import copying, trees
from adjoint.runtime.subclasses import is_subclassed

MISSING: Any = object()


@composite(sum, writes=True)
def add_up(items: Any, /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return total


@composite(math.fsum, writes=True)
def add_up_exactly(items: Any, /) -> Any:
    """Neumaier's summation, so that what cancels in `fsum` cancels here."""
    total = lost = 0.0
    for item in items:
        new = total + float(item)
        if math.isfinite(new):
            lost += (total - new) + item if abs(total) >= abs(item) else (item - new) + total
        total = new
    return float(total + lost)


@composite(math.prod, writes=True, traits=Trait.DENSE)
def multiply_out(items: Any, /, *, start: Any = 1) -> Any:
    product = start
    for item in items:
        product = product * item
    return product


@composite(*available(math, "sumprod"), writes=True)
def add_up_products(p: Any, q: Any, /) -> Any:
    return sum([x * y for x, y in zip(p, q, strict=True)])


@composite(*available(math, "fma"))
def multiply_and_add(x: Any, y: Any, z: Any, /) -> Any:
    return float(x) * float(y) + float(z)


@composite(functools.reduce, writes=True)
def reduce(function: Any, items: Any, initial: Any = MISSING, /) -> Any:
    value = initial
    for item in items:
        value = item if value is MISSING else function(value, item)
    if value is MISSING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return value


@composite(operator.call, writes=True)
def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


@method("__copy__")
@composite(np.ndarray.__copy__)
def copy_array(a: Any) -> Any:
    return np.copy(a) if isinstance(a, np.ndarray) else a


@composite(copy.deepcopy, writes=True)
def deep_copy(x: Any, memo: Any = None) -> Any:
    """Copies each array and container once. Floats are immutable, so the copy shares them."""
    memo = {} if memo is None else memo
    if id(x) in memo:
        return memo[id(x)]
    if isinstance(x, (int, float, complex, str, bytes, np.generic, type, type(None), type(call), np.ufunc)):
        return x
    if isinstance(x, np.ndarray) and not is_subclassed(x):
        result: Any = np.copy(x)
        for index in np.ndindex(x.shape) if x.dtype == object else ():
            result[index] = deep_copy(x[index], memo)
    elif hasattr(x, "__deepcopy__"):
        result = x.__deepcopy__(memo)
    elif copying.has_hooks(type(x)):
        recipe = x.__reduce_ex__(4)
        result = x if isinstance(recipe, str) else copy._reconstruct(x, memo, *recipe)  # type: ignore[attr-defined]
    elif isinstance(x, tuple):
        result = tuple.__new__(type(x), [deep_copy(item, memo) for item in x])
    else:
        result = memo[id(x)] = copy.copy(x)
        fill_with_copies(result, memo)
    memo[id(x)] = result
    memo.setdefault(id(memo), []).append(x)
    return result


def fill_with_copies(shallow: Any, memo: Any) -> None:
    if isinstance(shallow, dict):
        for key in list(shallow):
            shallow[key] = deep_copy(shallow[key], memo)
    elif hasattr(shallow, "append") and type(shallow).__module__ in ("builtins", "collections"):
        for k in range(len(shallow)):
            shallow[k] = deep_copy(shallow[k], memo)
    for name, value in trees.attributes(shallow).items():
        if name in getattr(shallow, "__dict__", ()):  # a property may have the same name
            vars(shallow)[name] = deep_copy(value, memo)
        else:
            object.__setattr__(shallow, name, deep_copy(value, memo))

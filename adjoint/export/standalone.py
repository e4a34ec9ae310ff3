"""What an exported module does in place of the operators and the guard. It carries only what it uses."""

from __future__ import annotations

import importlib
import inspect
import operator
import os
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from adjoint.runtime.arrays import conform


class Unsupported(TypeError, ValueError):
    """This module cannot give the derivative of this call."""


def refuse(cause: str, way_out: str) -> NoReturn:
    raise Unsupported(f"{cause}\nWay out: {way_out}")


def is_strict() -> bool:
    return False


# Checks


def mismatch(problem: str) -> NoReturn:
    refuse(problem, "pass what this module was exported for, or export it again with another --example.")


def describe(x: object) -> str:
    if type(x) is np.ndarray:
        return f"a {x.ndim}-dimensional array of {x.dtype}"
    return repr(x) if x is None or type(x) in (bool, str) else f"of type {type(x).__name__}"


def expect(holds: object, assumption: str) -> None:
    if not holds:
        mismatch(f"this derivative holds only if {assumption}")


def is_same(x: object, y: object) -> bool:
    return type(x) is type(y) and x == y


def expect_equal(x: object, name: str, wanted: object) -> None:
    if x != wanted:
        mismatch(f"{name} must be {wanted!r}, but is {x!r}")


def expect_same(x: object, name: str, wanted: object) -> None:
    if x is not wanted:
        found = getattr(x, "__name__", None) or (repr(x) if type(x) is type(wanted) else describe(x))
        mismatch(f"{name} must be {getattr(wanted, '__name__', repr(wanted))}, but is {found}")


def expect_type(x: object, name: str, *classes: type) -> None:
    if type(x) not in classes:
        mismatch(f"{name} must be of type {classes[0].__name__}, but is {describe(x)}")


def expect_list(x: list[object], name: str, *classes: type) -> None:
    if not x or not set(map(type, x)).issubset(classes):
        mismatch(f"{name} must hold one or more items, all of type {classes[0].__name__}")


def expect_array(x: object, name: str, dtype: type | str, ndim: int | None = None) -> None:
    if type(x) is not np.ndarray or x.dtype != dtype or ndim not in (None, x.ndim):
        rank = "an" if ndim is None else f"a {ndim}-dimensional"
        mismatch(f"{name} must be {rank} array of {np.dtype(dtype)}, but is {describe(x)}")


def expect_number(x: object, name: str, *dtypes: type) -> None:
    if (x.dtype if type(x) is np.ndarray else type(x)) not in dtypes:
        mismatch(f"{name} must be a {dtypes[0].__name__} or an array of them, but is {describe(x)}")


def expect_function(
    x: FunctionType, name: str, module: str, definition: str, line: int | None = None
) -> None:
    code, home = x.__code__, x.__globals__ is getattr(loaded(module), "__dict__", None)
    if not home or code.co_qualname != definition or line not in (None, code.co_firstlineno):
        mismatch(f"{name} must be {module}.{definition}, whose code was compiled in")


# Arguments and seeds


def as_floats(x: Any) -> Any:
    """Integers that are differentiated are taken as float64."""
    if isinstance(x, (np.ndarray, np.integer)) and x.dtype.kind in "iu":
        return x.astype(float)
    if type(x) in (list, tuple) and all(type(item) is int for item in x):
        return type(x)(map(float, x))
    return float(x) if type(x) is int else x


def as_int(x: object) -> Any:
    return int(x) if type(x) is np.int64 else x


def as_numpy(x: object) -> Any:
    """Python's floats as NumPy's."""
    if type(x) is tuple:
        return tuple(map(as_numpy, x))
    if type(x) is dict:
        return {key: as_numpy(item) for key, item in x.items()}
    return np.float64(x) if type(x) is float else x


def unit(result: np.ndarray | np.generic | complex) -> Any:
    """The cotangent that a gradient starts from."""
    if np.ndim(result):
        refuse(f"a gradient needs a scalar result, not {describe(result)}", "export it with --mode vjp.")
    one = np.result_type(result, 0.0).type(1)
    return np.asarray(one) if isinstance(result, np.ndarray) else one


def outline(x: object) -> Any:
    """Containers as they are now, whatever the caller does to them later."""
    if isinstance(x, dict):
        return {key: outline(item) for key, item in x.items()}
    return [outline(item) for item in x] if isinstance(x, (tuple, list)) else x


def seed(like: Any, given: Any, name: str, *path: Any) -> Any:
    """The part of a tangent or cotangent for one number, array or list of numbers. None stands for zero."""
    for key in path:
        is_indexed = isinstance(like, (tuple, list, dict))
        if given is not None:
            try:
                fits = not is_indexed or len(given) == len(like)
                given = given[key] if is_indexed or isinstance(given, dict) else getattr(given, key)
            except (LookupError, AttributeError, TypeError):
                fits = False
            if not fits:
                raise Unsupported(f"{name} must have the same entries as its value")
        like, name = like[key] if is_indexed else getattr(like, key), f"{name}[{key!r}]"
    if given is not None:
        if np.asarray(given).dtype.kind not in ("biufc" if np.iscomplexobj(like) else "biuf"):
            raise Unsupported(f"{name} must be {'numeric' if np.iscomplexobj(like) else 'real'}")
        if np.shape(given) != np.shape(like):
            raise Unsupported(f"{name} has shape {np.shape(given)}, but must have shape {np.shape(like)}")
    return conform(given, like)


# The user's modules


def loaded(name: str) -> Any:
    """The module of this name, if the program has imported it or is running it as a script."""
    module = sys.modules.get(name)
    if module is None:
        main = sys.modules.get("__main__")
        script = os.path.basename(getattr(main, "__file__", None) or "")
        is_main = script == f"{name}.py" or getattr(getattr(main, "__spec__", None), "name", None) == name
        module = main if is_main else None
    return None if getattr(module, "__dict__", None) is globals() else module


def imported(name: str) -> Any:
    return loaded(name) or importlib.import_module(name)


def default_of(module: object, function: str, parameter: str) -> Any:
    return inspect.signature(operator.attrgetter(function)(module)).parameters[parameter].default


class LazyModule:
    """Imported when it is first read, so that it may itself import this module."""

    def __init__(self, name: str) -> None:
        vars(self)["__name__"] = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # tools probe a module's globals for these
            raise AttributeError(attribute)
        return getattr(imported(self.__name__), attribute)

    def __setattr__(self, attribute: str, value: object) -> None:
        setattr(imported(self.__name__), attribute, value)


def quietly(function: Callable[..., object], *args: object) -> Any:
    """For code that mixes a function's arithmetic with its derivative's, which must add no warnings."""
    silenced: Any = {kind: "ignore" for kind, action in np.geterr().items() if action == "warn"}
    with np.errstate(**silenced):
        return function(*args)

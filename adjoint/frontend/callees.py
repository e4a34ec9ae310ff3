"""Tells the types of callable apart."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

from adjoint.errors import PACKAGE_FOLDER
from adjoint.frontend.outlined_loops import OutlinedLoop
from adjoint.runtime.language import Transparent
from adjoint.runtime.modules import defining_module

ABSENT: Any = object()
_INSTALLED = tuple({sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")})
_SITES = {"site-packages", "dist-packages"}

Callee = Callable[..., Any]
Args = tuple[object, ...]
Kwargs = dict[str, object]
Target = int | str
"""An argument to differentiate: its position, or its name if it is passed by keyword."""


@dataclass(frozen=True)
class Request:
    """Which derivative to take."""

    mode: str
    """One of "grad", "vjp" and "jvp"; or "call", for only the derivatives that the function itself takes."""
    targets: tuple[Target, ...]
    single: bool = False
    with_value: bool = False
    has_aux: bool = False
    batched: bool = False
    """Whether the tangents or cotangents come as a batch, along a first axis."""
    twice: bool = False
    """For a callee's jvp: also the tangent of that, along a second direction."""
    over_reverse: bool = False
    """With `twice`: the first derivative is a pullback."""
    at_once: bool = False
    """For a callee's vjp: the pullback runs before anything else can change what the primal has read."""


class Derived(Transparent):
    """A callable that stands for a derivative of `function`."""

    suffix: str
    """What it adds to the names of generated functions."""
    options: object
    """Two with equal options take the same derivative."""

    def request(self, count: int, keywords: tuple[str, ...]) -> Request:
        """What a call with this many positional arguments, and these keywords, asks for."""
        raise NotImplementedError

    def inline(self, s: Any, f: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Has a specialiser emit a call of it, in which `f` stands for the function."""
        raise NotImplementedError


def is_ours(code: CodeType) -> bool:
    return code.co_filename.startswith(PACKAGE_FOLDER)


@lru_cache(maxsize=4096)
def is_installed(filename: str) -> bool:
    if filename.startswith((*_INSTALLED, "<frozen")) or not _SITES.isdisjoint(filename.split(os.sep)):
        return True
    folders = (os.path.join(os.path.abspath(entry), "") for entry in sys.path if isinstance(entry, str))
    return any(
        filename.removeprefix(folder).partition(os.sep)[0] in _installed_in(folder)
        for folder in folders
        if filename.startswith(folder)
    )


@functools.cache
def _installed_in(folder: str) -> set[str]:
    """The packages and modules that `pip install --target` has put there, perhaps beside the user's own."""
    names: set[str] = set()
    with contextlib.suppress(OSError):
        for record in Path(folder).glob("*.dist-info/RECORD"):
            names.update(re.findall(r"(?m)^[^/,\n]+", record.read_text("utf-8", "replace")))
    return names


def is_library(code: CodeType) -> bool:
    return not is_ours(code) and is_installed(code.co_filename)


def is_users_function(function: object) -> bool:
    return type(function) is FunctionType and not is_library(function.__code__)


def is_jitted(function: object) -> bool:
    return (
        defining_module(type(function)).startswith("numba.")
        and type(getattr(function, "py_func", 0)) is FunctionType
    )


def is_parallel_range(function: object) -> bool:
    return (
        isinstance(function, type)
        and function.__name__ == "prange"
        and defining_module(function).startswith("numba.")
    )


def class_attribute(cls: type, name: str, after: type | None = None) -> Any:
    """What the class holds under this name, with no descriptor applied; or `ABSENT`."""
    order = cls.__mro__
    for base in order if after is None else order[order.index(after) + 1 :]:
        if name in base.__dict__:
            return base.__dict__[name]
    return ABSENT


def python_method(cls: type, name: str) -> FunctionType | None:
    found = class_attribute(cls, name)
    return found if type(found) is FunctionType else None


def underlying(f: Any) -> Any:
    """The plain function behind methods, partials, callable objects and derivatives, if there is one."""
    while type(f) is not FunctionType:
        if isinstance(f, Transparent):
            f = f.function
        elif isinstance(f, (MethodType, functools.partial)):
            f = f.__func__ if isinstance(f, MethodType) else f.func
        elif is_jitted(f):
            f = f.py_func
        elif (method := python_method(type(f), "__call__")) is not None:
            f = method
        else:
            break
    return f


def name_of(f: object) -> str:
    return getattr(f, "__name__", None) or getattr(underlying(f), "__name__", type(f).__name__)


def stem_of(f: object) -> str:
    """What the generated functions for f are named after."""
    return f"{stem_of(f.function)}_{f.suffix}" if isinstance(f, Derived) else name_of(f)


def argument_names(f: Callable[..., Any] | OutlinedLoop, count: int) -> list[str]:
    """The names of f's first positional parameters."""
    if isinstance(f, OutlinedLoop):
        return [local.name for local in f.inputs]
    try:
        parameters = inspect.signature(f).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"arg_{k}" for k in range(len(names), count))][:count]

"""Gives the `__init__` that `dataclasses` generates a source, so that it compiles like any other."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import linecache
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from adjoint.errors import PACKAGE_FOLDER

FIELD_GLOBALS = ("_make_", "_absent_", "_default_")
"""How the globals of an initialiser begin that hold the user's own factories and defaults."""
_FILE = f"{PACKAGE_FOLDER}<dataclass "
_serial = itertools.count(1)


def is_generated(function: object) -> bool:
    """Whether `dataclasses` or `namedtuple` wrote it. What `python -c` defines has the same file name."""
    if type(function) is not FunctionType or function.__code__.co_filename != "<string>":
        return False
    return function.__code__.co_qualname.startswith("__create_fn__") or "_tuple_new" in function.__globals__


def is_named_tuple(cls: type) -> bool:
    """Whether calling the class does nothing but gather its arguments."""
    return issubclass(cls, tuple) and hasattr(cls, "_fields") and is_generated(cls.__new__)


def is_initialiser(code: CodeType) -> bool:
    """Whether `with_source` wrote it."""
    return code.co_filename.startswith(_FILE)


def with_source(function: FunctionType, cls: type) -> FunctionType:
    """An equivalent of a dataclass's generated `__init__`. Any other function comes back as it is."""
    if is_generated(function) and function.__name__ == "__init__":
        for owner in cls.__mro__:
            if vars(owner).get("__init__") is function and dataclasses.is_dataclass(owner):
                return _initialiser(owner)
    return function


@lru_cache(maxsize=1024)
def _initialiser(cls: Any) -> FunctionType:
    original = cls.__init__
    parameters = inspect.signature(original).parameters
    this = next(iter(parameters))
    stored = {field.name: field for field in dataclasses.fields(cls)}
    scope: dict[str, Any] = {"__name__": __name__, "_set_": object.__setattr__}
    lines = []
    for name, field in stored.items():
        value = name
        if field.default_factory is not dataclasses.MISSING:
            scope[f"_make_{name}"], value = field.default_factory, f"_make_{name}()"
            if field.init:
                scope[f"_absent_{name}"] = parameters[name].default
                value += f" if {name} is _absent_{name} else {name}"
        elif not field.init:
            if field.default is dataclasses.MISSING or "__slots__" not in vars(cls):
                continue
            scope[f"_default_{name}"], value = field.default, f"_default_{name}"
        frozen = cls.__dataclass_params__.frozen
        lines.append(f"_set_({this}, {name!r}, {value})" if frozen else f"{this}.{name} = {value}")
    if hasattr(cls, "__post_init__"):
        passed_on = [name for name in cls.__dataclass_fields__ if name in parameters and name not in stored]
        lines.append(f"{this}.__post_init__({', '.join(passed_on)})")

    bare = inspect.Signature([p.replace(default=p.empty, annotation=p.empty) for p in parameters.values()])
    text = f"def __init__{bare}:\n" + "".join(f"    {line}\n" for line in lines or ["pass"])
    filename = f"{_FILE}{next(_serial)}>"
    linecache.cache[filename] = (len(text), None, text.splitlines(True), filename)
    exec(compile(text, filename, "exec", dont_inherit=True), scope)
    function = scope["__init__"]
    function.__defaults__, function.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
    function.__qualname__ = original.__qualname__
    return function

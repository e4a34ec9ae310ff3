"""Python's own constructs, spelt as functions so that the front end can treat them all as calls."""

from __future__ import annotations

import builtins
import importlib
import itertools
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any

from adjoint.runtime import ties
from adjoint.runtime.exits import SideExit


def check_length(found: int, count: int) -> None:
    if found > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if found < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {found})")


def check_not_empty(length: int, function: str) -> None:
    if not length:
        raise ValueError(f"{function}() iterable argument is empty")


def unpack(iterable: Any, count: int, star: int | None = None) -> tuple[Any, ...]:
    """The values for `count` assignment targets. The one at `star` gets a list."""
    items = list(iterable) if star is not None else list(itertools.islice(iterable, count + 1))
    if star is None:
        check_length(len(items), count)
        return tuple(items)
    if len(items) < count - 1:
        raise ValueError(f"not enough values to unpack (expected at least {count - 1}, got {len(items)})")
    end = len(items) - (count - 1 - star)
    return (*items[:star], items[star:end], *items[end:])


def call_spread(function: Any, args: Any, *keywords: Any) -> Any:
    """A call with `*` or `**` in it."""
    return function(*args, **merge_keywords(*keywords))


def for_sign(function: Any, x: Any) -> Any:
    """A call whose result is divided by x, or divides it."""
    return function(x)


def only_compared(function: Any, x: Any) -> Any:
    """A call whose result goes into a comparison and nowhere else."""
    return function(x)


def as_compiled(error_model: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call that a function under `numba.njit` makes."""
    return function(*args, **kwargs)


def merge_keywords(*mappings: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for mapping in mappings:
        for key in mapping.keys():
            if key in merged:
                raise TypeError(f"got multiple values for keyword argument {key!r}")
            merged[key] = mapping[key]
    return merged


def is_in(item: Any, container: Any) -> bool:
    return item in container


def format_field(value: Any, conversion: str, spec: str) -> str:
    """One replacement field of an f-string."""
    return format({"r": repr, "s": str, "a": ascii}[conversion](value) if conversion else value, spec)


def join_text(*parts: str) -> str:
    return "".join(parts)


def make_function(code: types.CodeType, module: Any, cells: Any, defaults: Any, keywords: Any) -> Any:
    function = types.FunctionType(code, vars(module), None, defaults or None, cells)
    function.__kwdefaults__ = keywords or None
    return function


def read_global(module: Any, name: str) -> Any:
    for scope in (vars(module), vars(builtins)):
        if name in scope:
            return scope[name]
    raise NameError(f"name {name!r} is not defined", name=name)


def check_bound(is_bound: bool, name: str) -> None:
    if not is_bound:
        raise UnboundLocalError(
            f"cannot access local variable {name!r} where it is not associated with a value"
        )


def import_name(module: str, package: str | None, name: str | None) -> Any:
    """The module, or what `from module import name` binds."""
    found = importlib.import_module(module, package)
    if name is None:
        return found
    if hasattr(found, name):
        return getattr(found, name)
    try:
        return importlib.import_module(f"{found.__name__}.{name}")
    except ModuleNotFoundError:
        raise ImportError(f"cannot import name {name!r} from {found.__name__!r}") from None


def matches_sequence(subject: Any, count: int, starred: bool) -> bool:
    if not isinstance(subject, Sequence) or isinstance(subject, (str, bytes, bytearray)):
        return False
    return len(subject) >= count - 1 if starred else len(subject) == count


def matches_mapping(subject: Any, keys: tuple[Any, ...]) -> bool:
    return isinstance(subject, Mapping) and all(key in subject for key in keys)


def without_keys(subject: Any, keys: tuple[Any, ...]) -> dict[Any, Any]:
    return {key: value for key, value in subject.items() if key not in keys}


def positional_name(cls: type, position: int) -> str | None:
    """The attribute that a class pattern matches at a position. None means the subject itself."""
    names = getattr(cls, "__match_args__", None)
    whole = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)
    if names is None and position == 0 and issubclass(cls, whole):
        return None
    if position >= len(names or ()):
        raise TypeError(f"{cls.__name__}() accepts {len(names or ())} positional sub-patterns")
    return names[position]  # type: ignore[index]


def assemble(cls: type, fields: dict[str, Any]) -> Any:
    """An instance with these attributes, made without running any of the class's code."""
    new: Any = types.SimpleNamespace.__new__ if issubclass(cls, types.SimpleNamespace) else object.__new__
    instance = new(cls)
    for name, value in fields.items():
        if isinstance(getattr(cls, name, None), types.MemberDescriptorType):
            object.__setattr__(instance, name, value)
        else:
            vars(instance)[name] = value
    return instance


def from_columns(cls: Any, keys: tuple[Any, ...], *columns: list[Any]) -> list[Any]:
    """A list of tuples, dicts or objects, from a list for each of their fields."""
    if issubclass(cls, tuple):
        return [tuple.__new__(cls, fields) for fields in zip(*columns)]
    records = [dict(zip(keys, fields)) for fields in zip(*columns)]
    return records if cls is dict else [assemble(cls, fields) for fields in records]


def from_rows(starts: list[int], stops: list[int], items: list[Any]) -> list[list[Any]]:
    rows = {span: items[slice(*span)] for span in zip(starts, stops)}
    return [rows[span] if rows[span] else [] for span in zip(starts, stops)]


def from_kinds(positions: list[int], tags: list[int], sources: dict[int, Any]) -> list[Any]:
    return [sources[tag][position] for position, tag in zip(positions, tags)]


def sorted_order(keys: list[Any], reverse: bool) -> list[int]:
    """The positions of the keys, in the order in which `sorted` would put them."""
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)


class Trial:
    """Tries code out. `handler` is the position of the first class that its exception matches, or -1."""

    def __init__(self, *classes: Any) -> None:
        self.classes, self.handler, self.error = classes, -1, None

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: Any, error: Any, traceback: Any) -> bool:
        if isinstance(error, SideExit):
            return False
        self.handler = next((k for k, caught in enumerate(self.classes) if isinstance(error, caught)), -1)
        self.error = error
        ties.note_equal(self.handler >= 0 and isinstance(error, ties.AT_A_POINT))
        return self.handler >= 0


def new_cell() -> types.CellType:
    return types.CellType()


def module_of(scope: dict[str, Any]) -> Any:
    """An object whose attributes are these globals: their module, if they have one."""
    module = sys.modules.get(scope.get("__name__"))  # type: ignore[arg-type]
    if module is not None and vars(module) is scope:
        return module
    stand_in = type("scope", (), {})()
    stand_in.__dict__ = scope
    return stand_in


class Transparent:
    """A callable of ours that stands for a function of the user's."""

    function: Any

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

"""Nested arguments and results: tuples, lists, dicts and objects, with numbers at the leaves."""

from __future__ import annotations

import contextlib
import enum
import operator
import sys
import types
from collections import ChainMap, OrderedDict, UserDict, UserList, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.errors import UsageError
from adjoint.runtime.language import assemble
from adjoint.runtime.modules import defining_module

OPAQUE_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "pandas", "numba", "adjoint"}
DEEPEST = 300
MOST_REPEATS = 100_000
NUMBERS = (float, complex, np.ndarray, np.generic, int)
INTEGERS = frozenset({int, np.int64, np.int32})
REALS = frozenset({float, int, bool, np.float64, np.int64})
"""The classes of the scalars whose arithmetic with a double gives a double."""


def is_inexact(x: Any) -> bool:
    """Whether `x` is a float or complex scalar or array."""
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "fc"
    return type(x) is float or (isinstance(x, (float, complex, np.inexact)) and not isinstance(x, enum.Enum))


def is_records(x: Any) -> bool:
    """Whether it is a structured array, or one of its records. Its children are views of its fields."""
    return isinstance(x, (np.ndarray, np.void)) and x.dtype.names is not None


@dataclass(frozen=True)
class Attribute:
    """The key of a float, or a container of floats, that a subclass of a built-in container keeps beside its items."""

    name: str

    def __repr__(self) -> str:
        return f".{self.name}"


def is_record_class(cls: type) -> bool:
    """Whether instances are nothing but their attributes."""
    if cls in (types.SimpleNamespace, UserDict, UserList, ChainMap) or cls.__qualname__ == "Namespace":
        return True
    if issubclass(cls, (enum.Enum, type, BaseException)):
        return False
    bases = cls.__mro__[:-1]
    own = defining_module(cls).partition(".")[0] not in OPAQUE_LIBRARIES or hasattr(
        cls, "__dataclass_fields__"
    )
    return own and all(base is types.SimpleNamespace or _is_written_in_python(base) for base in bases)


def _is_written_in_python(cls: type) -> bool:
    """An extension's class may be on the heap too, but then it has a compiled `__new__`."""
    return bool(cls.__flags__ & (1 << 9)) and not isinstance(
        vars(cls).get("__new__"), types.BuiltinFunctionType
    )


def attributes(x: Any) -> dict[str, Any]:
    """An object's own attributes, slots included."""
    found = dict(getattr(x, "__dict__", ())) if type(x).__dictoffset__ else {}  # or `__getattr__` would run
    for cls in type(x).__mro__:
        for name, slot in vars(cls).items() if "__slots__" in vars(cls) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):  # it is empty
                    found[name] = slot.__get__(x)
    return found


def children(x: Any) -> dict[Any, Any] | None:
    """What a container holds, by key. None for a leaf."""
    if isinstance(x, NUMBERS):
        return _array_children(x) if isinstance(x, (np.ndarray, np.void)) and x.dtype.kind in "OV" else None
    if type(x) is types.MappingProxyType:
        return dict(x)
    if isinstance(x, (dict, tuple, list, deque)):
        items = dict(x.items() if isinstance(x, dict) else enumerate(x))
        if type(x) not in (dict, tuple, list):
            own = attributes(x).items()
            items.update((Attribute(name), v) for name, v in own if name not in items and _has_floats(v, x))
        return items
    if not is_record_class(type(x)):
        return None
    found = attributes(x)
    return {name: item for name, item in found.items() if not _is_label(item)} if is_wrapper(x) else found


def _has_floats(attribute: object, owner: object) -> bool:
    work, seen = [attribute], {id(owner)}
    for x in work:
        if is_inexact(x):
            return True
        if id(x) not in seen:
            seen.add(id(x))
            if isinstance(x, (dict, list, tuple)):
                work += dict.values(x) if isinstance(x, dict) else x
            elif not isinstance(x, NUMBERS) and not _is_label(x) and is_record_class(type(x)):
                work += attributes(x).values()
    return False


def _array_children(x: np.ndarray | np.void) -> dict[Any, Any] | None:
    array = np.asarray(x)
    if x.dtype.kind == "O":
        return dict(enumerate(array) if array.ndim == 1 else np.ndenumerate(array))
    return {name: array[name] for name in x.dtype.names or ()} if is_records(x) else None


def is_wrapper(x: object) -> bool:
    """Whether it is an array by NumPy's protocols, that holds its numbers beside labels such as a unit."""
    hooks = "__array_ufunc__", "__array_function__"
    return not isinstance(x, NUMBERS) and any(getattr(type(x), name, None) for name in hooks)


def labels(x: object) -> dict[str, Any]:
    """Those attributes of a wrapper, or of a subclass's array, that may say what its numbers mean."""
    found = attributes(x) if isinstance(x, np.ndarray) or is_wrapper(x) else {}
    return {
        name: item
        for name, item in found.items()
        if _is_label(item) or all(type(part) is str for part in (item if type(item) is tuple else [item]))
    }


def _is_label(x: object) -> bool:
    """An object that serves as a key. Its floats, such as a unit's exponents, are no variables."""
    is_key = type(type(x).__hash__) is types.FunctionType and not hasattr(type(x), "__dataclass_fields__")
    return is_key and not is_wrapper(x)


def _built_in_base(x: object) -> Any:
    """Containers are built by its methods. A subclass's may check, convert or refuse what they are given."""
    return next((base for base in (OrderedDict, defaultdict, dict, list, deque) if isinstance(x, base)), None)


def blank_like(x: Any) -> Any:
    """A mutable container of the same class, for `refill`."""
    if isinstance(x, np.ndarray):
        return x.copy()
    if (base := _built_in_base(x)) is None:
        return assemble(type(x), attributes(x) if is_wrapper(x) else {})
    if type(x) is base:
        return x.copy()
    new = base.__new__(type(x))
    settings = [x.default_factory] if base is defaultdict else [(), x.maxlen] if base is deque else []
    base.__init__(new, *settings)
    if getattr(x, "__dict__", None) is x:  # its items are its attributes
        object.__setattr__(new, "__dict__", new)
    else:
        set_attributes(new, attributes(x))
    for key, value in base.items(x) if isinstance(x, dict) else ():
        base.__setitem__(new, key, value)
    return new


def refill(x: Any, items: dict[Any, Any]) -> None:
    if type(x) is dict:
        x.clear()
        return x.update(items)
    if isinstance(x, np.ndarray):
        for key, item in items.items():
            np.asarray(x)[key] = item
        return None
    if (base := _built_in_base(x)) is None:
        return set_attributes(x, items)
    items = _without_attributes(x, items) if type(x) is not list else items
    if not isinstance(x, dict):
        base.clear(x)
        return base.extend(x, items.values())
    own = {} if getattr(x, "__dict__", None) is x else attributes(x)
    mirrored = {key: items[key] for key in own.keys() & items.keys() if own[key] is base.get(x, key, x)}
    writer = base if type(x).items is base.items else type(x)  # it may store other things than it shows
    writer.clear(x)
    for key, value in items.items():
        writer.__setitem__(x, key, value)
    if mirrored:
        set_attributes(x, own | mirrored)


def _without_attributes(x: object, items: dict[Any, Any]) -> dict[Any, Any]:
    """The items of a built-in container, once it has been given the attributes among these children."""
    if own := {key.name: item for key, item in items.items() if type(key) is Attribute}:
        set_attributes(x, attributes(x) | own)
    return {key: item for key, item in items.items() if type(key) is not Attribute} if own else items


def rebuilt(like: Any, items: dict[Any, Any], run: Callable[..., Any] = operator.call) -> Any:
    """A container of the same class, with these children. Records copy theirs, by calls that `run` makes."""
    if type(like) is tuple:
        return tuple(items.values())
    if type(like) is types.MappingProxyType:
        return types.MappingProxyType(items)
    if is_records(like):
        return _records(like, items, run)
    if not isinstance(like, tuple):
        refill(result := blank_like(like), items)
        return result
    values = [item for key, item in items.items() if type(key) is not Attribute]
    result = tuple.__new__(type(like), values) if not hasattr(like, "n_fields") else type(like)(values)
    set_attributes(result, attributes(like))
    _without_attributes(result, items)
    return result


def _is_same_field(a: np.ndarray, b: np.ndarray) -> bool:
    if a.dtype.kind == b.dtype.kind == "O":  # as a container, it has been copied
        return all(map(operator.is_, leaves(a), leaves(b)))
    return a.__array_interface__ == b.__array_interface__


def _records(like: np.ndarray, fields: dict[str, Any], run: Callable[..., Any]) -> Any:
    """A field that gets nothing is zero. If the new ones have other shapes, as in a Jacobian, they stay in a dict."""
    old = children(like) or {}
    given = {name: x for name, x in fields.items() if x is not None}
    if not all(isinstance(x, np.ndarray) and x.shape == old[name].shape for name, x in given.items()):
        return fields
    if len(given) == len(old) and all(_is_same_field(x, old[name]) for name, x in given.items()):
        return like
    dtypes = [(name, given.get(name, x).dtype, x.shape[like.ndim :]) for name, x in old.items()]
    is_same = all(x.dtype == old[name].dtype for name, x in given.items())
    result = np.zeros_like(like, None if is_same else dtypes)
    for name, x in given.items():
        run(operator.setitem, np.asarray(result)[name], ..., x)
    return result[()] if isinstance(like, np.void) else result


def set_attributes(x: object, items: dict[str, object]) -> None:
    for name in ((children(x) or {}) if is_wrapper(x) else attributes(x)).keys() - items.keys():
        vars(x).pop(name) if type(x).__dictoffset__ and name in vars(x) else object.__delattr__(x, name)
    for name, value in items.items():
        if isinstance(getattr(type(x), name, None), types.MemberDescriptorType):
            object.__setattr__(x, name, value)
        else:
            vars(x)[name] = value


def check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise UsageError(
            f"an argument or a result has containers nested more than {DEEPEST} deep\n"
            "Way out: keep its numbers in a flat list or an array."
        )


def check_repeats(x: Any) -> None:
    """A container counts anew on each path to it, and a graph has exponentially many paths."""
    seen: set[int] = set()
    work: list[tuple[Any, tuple[int, ...]]] = [(x, ())]
    left = MOST_REPEATS
    while work:
        node, ancestors = work.pop()
        if id(node) in ancestors or (items := children(node)) is None:
            continue
        check_depth(len(ancestors))
        left += -1 if id(node) in seen else len(items)
        if left < 0:
            raise UsageError(
                f"an argument reaches the same containers by more than {MOST_REPEATS:,} paths\n"
                "Way out: pass its numbers in a list or an array, and the links between them in another argument."
            )
        seen.add(id(node))
        path = (*ancestors, id(node))
        work += [(item, path) for item in items.values() if not isinstance(item, NUMBERS)]


def map_leaves(
    function: Callable[[Any], Any],
    x: Any,
    made: Callable[[Any, Any], None] | None = None,
    run: Callable[..., Any] | None = operator.call,
) -> Any:
    """A copy of the containers of `x`, with new leaves. `made` hears of each mutable copy.

    If the new leaves may have derivatives, `run` must follow their copying into records. With None, records are leaves.
    """
    ancestors: dict[int, Any] = {}

    def visit(node: Any, depth: int = 0, wrapper: int | None = None) -> Any:
        """`wrapper` is the depth of the nearest around it. Names, flags and sizes in that stay, if they get nothing."""
        check_depth(depth)
        if id(node) in ancestors:
            return ancestors[id(node)]
        items = None if run is None and is_records(node) else children(node)
        if items is None:
            leaf = function(node)
            if leaf is not None or wrapper is None or isinstance(node, (np.ndarray, np.generic)):
                return leaf
            return None if is_inexact(node) or (type(node) is int and depth == wrapper + 1) else node
        wrapper = depth if is_wrapper(node) else wrapper
        if isinstance(node, (tuple, types.MappingProxyType)) or is_records(node):
            parts = {key: visit(item, depth + 1, wrapper) for key, item in items.items()}
            return rebuilt(node, parts, run or operator.call)
        result = ancestors[id(node)] = blank_like(node)
        refill(result, {key: visit(item, depth + 1, wrapper) for key, item in items.items()})
        del ancestors[id(node)]
        if made is not None:
            made(node, result)
        return result

    try:
        return visit(x)
    finally:
        visit = None  # type: ignore[assignment]  # it refers to itself, and would keep `function` alive until a collection


def leaves(x: Any, ancestors: tuple[int, ...] = ()) -> Iterator[Any]:
    """In the order in which `map_leaves` visits them."""
    check_depth(len(ancestors))
    if id(x) not in ancestors:
        items = children(x)
        if items is None:
            yield x
        else:
            for item in items.values():
                yield from leaves(item, (*ancestors, id(x)))


def is_integers(x: Any) -> bool:
    """Whether an argument is made only of integers, and so is taken as float64."""
    found = False
    for leaf in leaves(x):
        if not (isinstance(leaf, (int, np.generic, np.ndarray)) and np.result_type(leaf).kind in "iu"):
            return False
        found = True
    return found


def to_floats(x: Any) -> Any:
    return map_leaves(lambda leaf: leaf.astype(float) if hasattr(leaf, "astype") else float(leaf), x)


def follow(x: Any, path: tuple[Any, ...]) -> Any:
    for key in path:
        x = x[key] if isinstance(x, (dict, tuple, list)) else attributes(x)[key]
    return x

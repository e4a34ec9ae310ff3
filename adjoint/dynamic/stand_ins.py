"""Asks NumPy itself what a call would do with arrays of other classes, by making it on stand-ins.

A stand-in has the numbers of its original and none of its code. If the call asks for any of that code, it stops.
Otherwise it computes what it would for plain arrays, and its result shows which class each part would have.
"""

from __future__ import annotations

import contextlib
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from adjoint.dynamic.foreign import foreign_among, replaced
from adjoint.frontend.callees import ABSENT, Callee, Kwargs, class_attribute
from adjoint.runtime.subclasses import plain

MEASURES = ("shape", "ndim", "size", "dtype")
NOT_COMPUTING = frozenset(
    f"__{name}__"
    for name in """
    new init del class dict doc module hash dir init_subclass class_getitem getattr getattribute setattr delattr
    array array_finalize array_wrap array_priority
    """.split()
)
INDEXING = (operator.getitem, operator.setitem, np.ndarray.__getitem__)
"""Too quick to copy an array for. `setitem` is tried only on a scratch array."""


class Stop(BaseException):
    """No handler inside a library takes it for an error."""


@dataclass
class Trial:
    as_array: Callable[[Any], np.ndarray]
    """Converts an original that is no array."""
    asked: list[str] = field(default_factory=list)
    """The names of the originals' own code that the call wanted. Compiled code may have swallowed the `Stop`."""
    wrapped: list[np.ndarray] = field(default_factory=list)
    """What the call has got from an original's own `__array_wrap__`."""
    saved: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    """The arrays that the call could write to, as `out` or to save memory, each with a copy."""
    has_matrix: bool = False
    result: Any = None

    def save(self, x: Any) -> Any:
        if issubclass(type(x), np.ndarray) and (array := plain(x)).flags.writeable:
            self.saved.append((array, array.copy()))
        return x

    def restore(self) -> None:
        for array, before in reversed(self.saved):
            if array.tobytes() != before.tobytes():
                array[...] = before


_trial: ContextVar[Trial] = ContextVar("trial")


def _stop(name: str) -> NoReturn:
    _trial.get().asked.append(name)
    raise Stop


class StandIn:
    _class: type
    _original: Any = None
    """What it stands for. For an array that NumPy has made, what that would inherit its attributes from."""
    _is_given = False
    _first_shape: tuple[int, ...] | None = None
    """What `__array_finalize__` saw."""
    _wrapping: tuple[object, ...] | None = None
    """The further arguments of the original's `__array_wrap__`, if that would have made it."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._class

    def __getattr__(self, name: str) -> Any:
        if name in MEASURES or not hasattr(self._original, name):
            return getattr(self._original, name)
        _stop(name)

    def _wrap(self, array: np.ndarray, *rest: object) -> np.ndarray:
        if rest and rest[0] is not None:  # it is told of a ufunc's operands
            _stop("__array_wrap__")
        made = np.asarray(array).view(_Wrapped)
        made._original, made._wrapping = self._original, rest
        _trial.get().wrapped.append(made)
        return made


class _Array(StandIn, np.ndarray):  # type: ignore[misc]
    def __array_finalize__(self, parent: object) -> None:
        self._original = parent._original if isinstance(parent, StandIn) else None
        self._first_shape = self.shape
        if issubclass(self._class, np.matrix):  # it keeps two axes, at each step of a computation
            np.matrix.__array_finalize__(self, parent)  # type: ignore[arg-type]


class _Wrapped(_Array):  # type: ignore[misc]
    _class = np.ndarray


class _Wrapper(StandIn):
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        trial = _trial.get()
        return np.array(trial.save(trial.as_array(self._original)), dtype, copy=copy)


def _trap(name: str, member: object) -> object:
    def stop(*args: object, **kwargs: object) -> NoReturn:
        _stop(name)

    return None if member is None else stop if callable(member) else property(stop)


@lru_cache(maxsize=256)
def _class_for(cls: type) -> type[Any]:
    is_array = issubclass(cls, np.ndarray)
    inherited = np.ndarray if is_array else object
    members: dict[str, object] = {"_class": cls}
    for name in {name for base in cls.__mro__ for name in vars(base)} - NOT_COMPUTING - {*MEASURES}:
        member = class_attribute(cls, name)
        is_special = name.startswith("__") and (member is None or callable(member))
        if member is not class_attribute(inherited, name) and (is_special or hasattr(inherited, name)):
            members[name] = _trap(name, member)
    if class_attribute(cls, "__array_wrap__") not in (ABSENT, np.ndarray.__array_wrap__):
        members["__array_wrap__"] = StandIn._wrap
    if isinstance(priority := getattr(cls, "__array_priority__", None), (int, float)):
        members["__array_priority__"] = priority
    if not is_array and not hasattr(cls, "__array__"):
        members["__array__"] = _trap("__array__", cls)
    return type(cls.__name__, (_Array if is_array else _Wrapper,), members)


def stand_in(x: Any) -> StandIn:
    cls = _class_for(x.__class__)
    made = plain(x).view(cls) if issubclass(cls, np.ndarray) else cls()
    made._original, made._is_given = x, True
    if isinstance(x, np.matrix):
        vars(made).update(vars(x))
        _trial.get().has_matrix = True
    return made


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with np.errstate(all="ignore"), warnings.catch_warnings(), contextlib.suppress(Stop):
        warnings.simplefilter("ignore")
        yield


def tried(f: Callee, args: Sequence[object], kwargs: Kwargs, as_array: Callable[[Any], np.ndarray]) -> Trial:
    """f must have no effects but on its arguments. Those are undone."""
    token = _trial.set(trial := Trial(as_array))
    for x in (*args, *kwargs.values()) if f not in INDEXING else ():
        trial.save(x)
    try:
        with _quietly():
            trial.result = f(*replaced(stand_in, args), **replaced(stand_in, kwargs))
    except Exception:
        trial.asked.append("")  # a library may reject the class itself
    finally:
        _trial.reset(token)
        trial.restore()
    parts = [*trial.result] if isinstance(trial.result, (tuple, list)) else [trial.result]
    others = [x for x in parts if not issubclass(type(x), StandIn)]
    if foreign_among(others) is not None or not {*map(id, parts)}.issuperset(map(id, trial.wrapped)):
        trial.asked.append("__array_wrap__")
    if (
        trial.has_matrix
        and not trial.asked
        and f not in INDEXING
        and getattr(f, "__name__", "") != "empty_like"
    ):
        plainly = tried(f, replaced(as_array, args), replaced(as_array, kwargs), as_array)
        if plainly.asked or not _same_numbers(trial.result, plainly.result):
            trial.asked.append("__array_finalize__")  # keeping two axes has changed what f computes
    return trial


def _same_numbers(a: Any, b: Any) -> bool:
    if isinstance(a, (tuple, list)) and isinstance(b, (tuple, list)):
        return len(a) == len(b) and all(map(_same_numbers, a, b))
    if not issubclass(type(a), (np.ndarray, np.generic)) or a.dtype.kind not in "fc":
        return True
    a, b = np.ravel(plain(a)), np.ravel(b)
    return a.size == b.size and np.allclose(a, b, equal_nan=True)


# Which arguments may override a function is known only to its dispatcher.


class _Bidder:
    def __init__(self, original: object, called: list[tuple[Any, Sequence[type]]]) -> None:
        self.original, self.called = original, called

    def __array_function__(self, f: Callee, types: Sequence[type], args: object, kwargs: object) -> Any:
        self.called.append((self.original, types))
        return NotImplemented

    def __iter__(self) -> Iterator[_Bidder]:
        yield self  # its rows would be of its own class

    def __getitem__(self, *args: object, **kwargs: object) -> NoReturn:
        raise Stop

    __array__ = __float__ = __array_ufunc__ = __getitem__


@lru_cache(maxsize=256)
def _bidder_for(cls: type) -> type[_Bidder]:
    return type(cls.__name__, (_Bidder,), {"stands_for": cls})


def overriding(f: Callee, args: Sequence[object], kwargs: Kwargs) -> tuple[list[Any], tuple[type, ...]]:
    """The arguments whose own `__array_function__` f consults, one of each class; and the `types` that they get."""
    called: list[tuple[Any, Sequence[type]]] = []
    bidders: list[object] = []

    def bidder(x: Any) -> object:
        if class_attribute(type(x), "__array_function__") in (ABSENT, np.ndarray.__array_function__):
            return x
        bidders.append(_bidder_for(x.__class__)(x, called))
        return bidders[-1]

    args, kwargs = replaced(bidder, args), replaced(bidder, kwargs)
    if bidders:
        with contextlib.suppress(Stop, Exception):
            f(*args, **kwargs)
    types = called[0][1] if called else ()
    return [x for x, _ in called], tuple(getattr(cls, "stands_for", cls) for cls in types)

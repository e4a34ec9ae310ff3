"""Which values are active, and their derivatives, found by identity.

A float is found by the object that it is. Arithmetic always makes a new one, so however a float travels
(through lists, dicts, attributes, cells or globals) its derivative is found again, and none of those need
a rule. An array is found by the buffer that it views, and its shadow is the same view of a second buffer.
"""

from __future__ import annotations

import functools
import gc
import sys
import types
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from adjoint.dynamic.class_contents import contents_of
from adjoint.dynamic.package_state import Globals, changed_state
from adjoint.errors import refuse
from adjoint.frontend.callees import is_library
from adjoint.frontend.source import nested_codes
from adjoint.runtime.arrays import is_basic, overlaps_itself
from adjoint.runtime.modules import defining_module
from adjoint.runtime.subclasses import is_subclassed, plain
from adjoint.runtime.trees import OPAQUE_LIBRARIES, is_record_class

SHARED_INPUT = (
    "an array that is being differentiated is written to, and has a second name outside the argument"
)
STALE_COPY = (
    "an array is changed through a second name, "
    "which `stop_gradient`, `hook`, a custom rule or a DataFrame has returned",
    "copy that result before either is written to.",
)
SHARED_WAY_OUT = "pass a copy of the array."
MOST_SEARCHED = 1000
"""Objects. To look at this many takes about as long as to follow a few calls."""
SCALARS = frozenset({float, int, bool, str, np.float64, type(None)})
CONTAINERS: tuple[Any, ...] = (list, tuple, dict, set, frozenset, deque)


class Alias:
    """Gives an array's memory a second identity, in the eyes of one store."""

    def __init__(self, array: np.ndarray, token: object) -> None:
        self.base, self.token = array, token
        self.__array_interface__ = array.__array_interface__


class CarrierType(type):
    """Anything that refers to an instance of such a class may produce active values."""


class Sealed:
    """Machinery of ours, which may refer to active values but hands none out."""


class Store:
    def __init__(self) -> None:
        self.active: dict[int, Any] = {}
        """The active scalars, texts and buffers. Holding them keeps their identities from being reused."""
        self.derivatives: dict[int, Any] = {}
        self.weak: dict[int, object] = {}
        """The weak references that followed code has made. Most others lead to caches, or to our own machinery."""
        self._token = object()
        self._inputs: dict[int, list[np.ndarray]] = {}
        self._original_of: dict[int, np.ndarray] = {}
        self._views: dict[int, tuple[np.ndarray, np.ndarray, Any]] = {}
        self._writable: dict[int, weakref.ref[np.ndarray]] = {}
        """The roots that have passed the checks for a write."""
        self._lent: dict[int, list[tuple[list[Any], int]]] = {}
        self._written: list[np.ndarray] = []
        self.copies: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
        self.stale: set[int] = set()
        self._spoilt: dict[int, list[np.ndarray]] = {}
        """The parts of those buffers that are stale."""

    def join(self, other: Store) -> Store:
        """Makes this empty store tell arrays apart as another does."""
        self._token = other._token
        return self

    def root(self, x: np.ndarray) -> np.ndarray:
        while (base := x.base) is not None:
            if not isinstance(base, np.ndarray):
                if getattr(base, "token", None) is self._token:
                    break
                base = base.obj if type(base) is memoryview else getattr(base, "base", None)
                if not isinstance(base, np.ndarray):
                    break
            x = base
        return x

    def set_active(self, x: object) -> None:
        x = self.root(x) if isinstance(x, np.ndarray) else x
        self.active[id(x)] = x

    def set_text_active(self, result: object) -> None:
        for text in result if isinstance(result, (list, tuple)) else [result]:
            if isinstance(text, (str, bytes)) and text:
                self.set_active(text)

    def is_active(self, x: object) -> bool:
        """For a scalar, an array or a text."""
        if not isinstance(x, np.ndarray):
            return id(x) in self.active
        root = id(x if x.base is None else self.root(x))
        if root in self.stale and any(np.shares_memory(plain(x), copy) for copy in self._spoilt[root]):
            refuse(*STALE_COPY)
        if root in self._inputs and self._is_second_name(x, root):
            return True
        return root in self.active and x.dtype.kind in "fcV"

    # An input may also be a global, or another argument. Only the differentiated name has the derivative.

    def admit(self, array: np.ndarray) -> np.ndarray:
        """The same memory, as an independent variable."""
        alias = np.asarray(Alias(array, self._token))
        self._inputs.setdefault(id(self.root(array)), []).append(array)
        self._original_of[id(alias)] = array
        self.set_active(alias)
        return (
            alias.view(array.dtype) if array.dtype.names else alias
        )  # the interface loses some of such a type

    def original(self, x: object) -> Any:
        """What the caller passed, if this is the independent variable that stands for it."""
        return self._original_of.get(id(x), x)

    def _is_second_name(self, x: np.ndarray, root: int) -> bool:
        x = plain(x)
        if any(np.shares_memory(x, array) for array in self._written):
            refuse(SHARED_INPUT, SHARED_WAY_OUT)
        return x.dtype.kind in "fc" and any(np.shares_memory(x, array) for array in self._inputs[root])

    # `hook` and the like return their argument, but need a copy to hang another derivative on.

    def note_copies(self, original: np.ndarray, copy: np.ndarray) -> None:
        for a, b in ((original, copy), (copy, original)):
            self.copies.setdefault(id(self.root(a)), []).append((a, b))

    def invalidate_copies(self, written: np.ndarray) -> None:
        """The program means a write to reach both, so the other one must not be read again."""
        for array, copy in self.copies.get(id(self.root(written)), ()):
            if np.shares_memory(plain(written), plain(array)):
                if id(self.root(copy)) in self._original_of:  # the caller will read it
                    refuse(*STALE_COPY)
                self.stale.add(root := id(self.root(copy)))
                spoilt = self._spoilt.setdefault(root, [])
                spoilt += [] if any(copy is other for other in spoilt) else [copy]

    def before_write(self, x: np.ndarray) -> None:
        if self.copies:
            self.invalidate_copies(x)
        if overlaps_itself(x):
            refuse("a differentiated value is written into a view that overlaps itself", "write to its base.")
        if id(array := self.root(x)) in self._writable:
            return
        if isinstance(array.base, (bytearray, memoryview, np.nditer)):  # other arrays over it cannot be found
            refuse("a differentiated value is written into a foreign buffer", "write it into a NumPy array.")
        if array.dtype.kind not in "fc" and not array.dtype.names:  # its integers would hide the derivative
            refuse(
                f"a differentiated value is written into memory of {array.dtype}", "keep it in a float array."
            )
        root = id(array)
        if root in self._inputs and self._is_second_name(x, root):
            refuse(SHARED_INPUT, SHARED_WAY_OUT)
        original = self._original_of.get(root)
        if original is not None and not any(original is array for array in self._written):
            if sum(np.shares_memory(original, other) for other in self._inputs[id(self.root(original))]) > 1:
                refuse(SHARED_INPUT, SHARED_WAY_OUT)
            self._written.append(original)
        if root not in self._inputs:
            self._writable[root] = weakref.ref(array, functools.partial(self._writable.pop, root))
        _copy_lent(self._lent.pop(root, ()))

    # A pullback may borrow an active array in place of a copy, until it is first written to.

    def lend(self, values: list[Any], k: int) -> bool:
        root = id(self.root(values[k]))
        if root in self._writable or root in self._inputs:
            return False
        self._lent.setdefault(root, []).append((values, k))
        return True

    def recall(self, copies: bool) -> None:
        for loans in self._lent.values() if copies else ():
            _copy_lent(loans)
        self._lent.clear()

    # Shadows

    def has_shadow(self, x: np.ndarray) -> bool:
        return id(self.root(x)) in self.derivatives

    def note_view(self, view: np.ndarray, array: np.ndarray, index: object) -> None:
        """`view` is `array[index]`, and `array` is a root. Its shadow is then found without asking for addresses."""
        if view.size < 4096 and is_basic(index):  # this keeps both alive
            self._views[id(view)] = view, array, index

    def is_view_at(self, view: np.ndarray, array: np.ndarray, index: Any) -> bool:
        """Whether it is `array[index]`, as in the last step of `array[index] += x`."""
        if view.base is None or not is_basic(index):
            return False
        if (known := self._views.get(id(view))) is not None:
            return known[1] is array and type(known[2]) is type(index) and bool(known[2] == index)
        part = array[index]
        return view.base is part.base and view.__array_interface__ == part.__array_interface__

    def _buffer(self, root: np.ndarray) -> Any:
        """The shadow of a root of real numbers with no gaps. Else a flat buffer, and the root's lowest address."""
        if (buffer := self.derivatives.get(id(root))) is None:
            if type(root) is np.ndarray and root.dtype.kind == "f" and root.flags.forc:
                buffer = np.zeros(root.shape, root.dtype, "C" if root.flags.c_contiguous else "F")
            else:
                low, high = byte_bounds(root)
                buffer = np.zeros((high - low + 15) // 16 * 2), low
            self.derivatives[id(root)] = buffer
        return buffer

    def _located(self, x: np.ndarray) -> tuple[np.ndarray, int]:
        """The buffer of its shadow, and the offset in that of its first element."""
        buffer = self._buffer(root := self.root(x))
        buffer, low = buffer if type(buffer) is tuple else (buffer, root.ctypes.data)
        return buffer, x.ctypes.data - low

    def shadow(self, x: np.ndarray) -> np.ndarray:
        if type(found := self.derivatives.get(id(x))) is np.ndarray:
            return found
        if not x.size:
            return np.zeros(x.shape, x.dtype)
        _, root, index = self._views.get(id(x)) or (x, self.root(x), None)
        if type(found := self._buffer(root)) is np.ndarray and (root is x or index is not None):
            return found if root is x else found[index]
        return np.ndarray(x.shape, x.dtype, *self._located(x), x.strides)

    def reshaped(self, x: np.ndarray, directions: Iterable[dict[int, Any]]) -> None:
        """It has been given another shape in place."""
        self._views.clear()
        for derivatives in directions:
            if type(shadow := derivatives.get(id(x))) is np.ndarray:
                derivatives[id(x)] = shadow.reshape(x.shape)

    def adopt(self, root: np.ndarray, shadow: np.ndarray) -> None:
        """Gives a root its first shadow, which has the same shape, and no other use."""
        is_like = shadow.strides == root.strides and shadow.dtype is root.dtype
        if is_like and shadow.base is None and shadow.flags.forc:
            self.derivatives[id(root)] = shadow
        else:
            self.shadow(root)[...] = shadow

    def slots(self, x: np.ndarray) -> tuple[np.ndarray, Any]:
        """A flat shadow, and where in it each element of `x` lies. Several may lie in one place."""
        buffer, start = self._located(x)
        if any(n % x.itemsize for n in (start, *x.strides)):
            refuse("a packed field of differentiated records is broadcast", "copy the field first.")
        offsets = sum(index * stride for index, stride in zip(np.indices(x.shape), x.strides))
        return np.ndarray(buffer.nbytes // x.itemsize, x.dtype, buffer), (offsets + start) // x.itemsize

    # Reachability

    def reaches(self, *roots: object) -> bool:
        """Whether code given these objects could get at an active value. Runs none of their methods."""
        if len(roots) == 1 and (
            type(x := roots[0]) in SCALARS or (type(x) is np.ndarray and not x.dtype.hasobject)
        ):
            return self.is_active(x)
        return bool(self.search([*roots], sys.maxsize))

    def may_reach(self, *roots: object) -> bool:
        """The same, in a time that does not depend on their size. If they are large, it is true."""
        return self.search([*roots], MOST_SEARCHED) is not False

    def search(self, work: list[Any], room: int) -> bool | None:
        """Nearest first. None if there was no room to look at everything."""
        active, seen = self.active, set()
        for x in work:
            cls = type(x)
            if cls is float or cls is str or cls is np.float64:
                if id(x) in active:
                    return True
                continue
            if cls is int or x is None or id(x) in seen:
                continue
            if cls is weakref.ref and x.__callback__ is None:
                work += [x()] if id(x) in self.weak or is_subclassed(x()) else []
                continue
            if issubclass(cls, np.ndarray):
                if self.is_active(x):
                    return True
                if not x.dtype.hasobject and cls is np.ndarray:
                    continue
                items = _held_by(x) if not x.dtype.hasobject or x.size <= room else None
            elif id(x) in active or type(cls) is CarrierType:
                return True
            elif issubclass(cls, type):
                items = []
                if (contents := contents_of(x)) is not None:
                    if not active.keys().isdisjoint(contents.scalars):
                        return True
                    items = [*contents.data, *x.__bases__]
                    for module in contents.modules:
                        items += changed_state(module)
            else:
                items = referents(x) if _length(x) <= room else None
            seen.add(id(x))
            if items is None or len(items) > room:
                return None
            if len(items) < 32 or not SCALARS.issuperset(map(type, items)):
                room -= (
                    0 if cls is types.FunctionType or issubclass(cls, type) else len(items)
                )  # code is not data
                work += items
            elif not active.keys().isdisjoint(map(id, items)):  # often a long column of data or names
                return True
        return False


def _held_by(array: np.ndarray) -> list[Any]:
    """Its objects, and the attributes and the class that a subclass gives it."""
    data, names = plain(array), array.dtype.names
    held = [data[name] for name in names] if names else data.flat
    return [*(held if data.dtype.hasobject else ()), *gc.get_referents(array)]


def _length(x: object) -> int:
    """Of a built-in container, whatever a subclass says; or 0."""
    if type(x) in CONTAINERS:
        return len(x)  # type: ignore[arg-type]
    return (
        next((base.__len__(x) for base in CONTAINERS if base in type(x).__mro__), 0)
        if issubclass(type(x), CONTAINERS)
        else 0
    )


def _copy_lent(loans: Iterable[tuple[list[Any], int]]) -> None:
    copies: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for values, k in loans:
        if id(x := values[k]) not in copies:
            copies[id(x)] = x, x.copy("K")
        values[k] = copies[id(x)][1]


def named_scopes(f: types.FunctionType) -> tuple[set[str], list[dict[str, Any]]]:
    """The names that f mentions; and its globals, and those of the user's modules that it reaches by them."""
    names = {name for code in (f.__code__, *nested_codes(f.__code__)) for name in code.co_names}
    scopes = {id(f.__globals__): f.__globals__}
    work = [*gc.get_referents(*f.__closure__ or ()), *map(f.__globals__.get, names)]
    while work:
        x = work.pop()
        if type(x) is types.ModuleType and id(scope := vars(x)) not in scopes:
            if scope.get("__name__", "").partition(".")[0] not in OPAQUE_LIBRARIES:
                scopes[id(scope)] = scope
                work += map(scope.get, names)
    return names, list(scopes.values())


def function_of(ufunc: np.ufunc) -> Any:
    """What `frompyfunc` has made it from, or None."""
    if ufunc.ntypes != 1 or ufunc.types[0].strip("O") != "->":
        return None
    return next(filter(callable, gc.get_referents(ufunc)), None)


def referents(x: Any) -> list[Any]:
    if type(x) is types.FunctionType:
        found = [x.__closure__, x.__defaults__, x.__kwdefaults__]
        if not is_library(x.__code__):
            names, scopes = named_scopes(x)
            found += [scope[name] for scope in scopes for name in names & scope.keys()]
        return found + changed_state(defining_module(x))
    if type(x) is Globals:
        return x.values()
    if type(x) is dict:  # from Python 3.13, the collector may not see the values of an object's `__dict__`
        return [*x, *x.values()]
    if type(x) is np.flatiter or issubclass(type(x), np.void):
        return [x.base]
    if type(x) is memoryview:
        return [x.obj]
    if issubclass(type(x), type) and is_record_class(x):
        return [*vars(x).values(), *x.__bases__, *changed_state(defining_module(x))]
    if type(x) is np.ufunc:
        return [function_of(x)]
    if issubclass(type(x), (type, types.ModuleType, types.CodeType, types.FrameType, Sealed)):
        return []
    return [] if defining_module(type(x)).startswith(("numba.core", "logging")) else gc.get_referents(x)

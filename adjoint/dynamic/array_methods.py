"""The methods and attributes that a subclass inherits from `ndarray`."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from adjoint.dynamic import overrides
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.foreign import meets_foreign, replaced
from adjoint.dynamic.object_arrays import by_compiled_code
from adjoint.dynamic.plain_calls import format_text, opaque
from adjoint.dynamic.record_arrays import is_same_numbers
from adjoint.dynamic.stand_ins import tried
from adjoint.dynamic.store import CarrierType
from adjoint.dynamic.subclasses import as_array, on_plain_arrays, turned_view, view_as
from adjoint.frontend.callees import Callee, Kwargs, class_attribute
from adjoint.ops.registry import METHODS
from adjoint.runtime.arrays import is_basic
from adjoint.runtime.subclasses import is_subclassed, plain

WRITING = ("fill", "sort", "put", "partition", "setfield", "__setitem__")
CONVERSIONS: dict[str, Callee] = {
    "__float__": float,
    "__complex__": complex,
    "__int__": int,
    "__bool__": bool,
}
UNFOLLOWED = ("__len__", "__array_finalize__", "__array_namespace__", "__index__", "setflags", "__contains__")


# Some methods call ufuncs, which a class may override. These are the calls that they make.


def _accumulated(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return ufunc.accumulate(np.ndarray.ravel(a) if axis is None else a, axis or 0, dtype, out)


def _trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    return np.add.reduce(np.ndarray.diagonal(a, offset, axis1, axis2), -1, dtype, out)


def _conjugate(a: Any) -> Any:
    return np.conjugate(a)


DEFINITIONS: dict[str, Callee] = {
    "cumsum": functools.partial(_accumulated, np.add),
    "cumprod": functools.partial(_accumulated, np.multiply),
    "trace": _trace,
    "conj": _conjugate,
    "conjugate": _conjugate,
}


def definition_of(name: str) -> Callee | None:
    """NumPy writes the reductions in Python. Should it move them, they are refused for such classes."""
    module = sys.modules.get("numpy._core._methods")
    return DEFINITIONS.get(name) or getattr(
        module, f"_a{name}" if name in ("max", "min") else f"_{name}", None
    )


def concerns_classes(
    calls: Calls, name: str, owner: np.ndarray, args: Sequence[object], kwargs: Kwargs
) -> bool:
    values = *args, *kwargs.values()
    return name in PROTOCOLS or name == "setflags" or meets_foreign(calls, (owner, *values))


def _is_array_class(x: object) -> bool:
    return isinstance(x, type) and issubclass(x, np.ndarray)


def method(calls: Calls, f: Any, owner: np.ndarray, args: Sequence[Any], kwargs: Kwargs) -> Any:
    """f is bound to `owner`. That or an argument is foreign, and something is active."""
    name = f.__name__
    if name in ("__delattr__", "__init__"):
        calls.changing(owner)
        return f(*args)
    inherited = vars(np.ndarray).get(name)
    if inherited is None or f != inherited.__get__(owner):
        return opaque(calls, f, args, kwargs)
    if name.startswith("__") and overrides.is_operator(name[2:-2]):
        return overrides.array_operator(calls, name[2:-2], owner, *args)
    if name in PROTOCOLS:
        return PROTOCOLS[name](calls, owner, *args, **kwargs)
    if name in UNFOLLOWED:
        return f(*args, **kwargs)
    if name in ("__repr__", "__str__", "__format__"):
        return format_text(calls, f, args, kwargs, owner)
    if name in CONVERSIONS:
        return calls.apply(CONVERSIONS[name], plain(owner))
    if name == "__setitem__":
        return _set_item(calls, owner, *args)
    if name in WRITING:
        kwargs = {key: x for key, x in kwargs.items() if key != "order" or x is not None}
        args, kwargs = (replaced(lambda x: as_array(calls, x), values) for values in (args, kwargs))
        return calls.apply(inherited, plain(owner), *args, **kwargs)
    if name == "__deepcopy__":
        inherited, args = np.ndarray.__copy__, ()
    definition = definition_of(name)
    follow = definition and functools.partial(calls.apply, definition)
    on_plain = functools.partial(_call_method, inherited.__name__)
    return on_plain_arrays(calls, on_plain, (owner, *args), kwargs, inherited, follow)


def of_objects(calls: Calls, f: Any, owner: np.ndarray, args: Sequence[Any], kwargs: Kwargs) -> Any:
    """f is bound to an array of objects."""
    name = f.__name__
    if name in ("tolist", "item", "sort", "partition"):  # these only move references
        return f(*args, **kwargs)
    if name == "dot":
        return calls.apply(np.dot, owner, *args, **kwargs)
    if (definition := definition_of(name)) is not None:
        return calls.apply(definition, owner, *args, **kwargs)
    if name in WRITING or name == "resize":
        return (
            calls.apply(METHODS[name], owner, *args, **kwargs)
            if name in METHODS
            else opaque(calls, f, args, kwargs)
        )
    return by_compiled_code(calls, functools.partial(_call_method, name), (owner, *args), kwargs)


def _set_item(calls: Calls, a: np.ndarray, index: object, value: object) -> None:
    """NumPy takes a slice to write into by the class's own means, which may give it another shape."""
    if is_subclassed(a) and index is not ... and is_basic(index) and isinstance(plain(a)[index], np.ndarray):
        a, index = calls.apply(operator.getitem, a, index), ...
    calls.apply(operator.setitem, plain(a), index, value)


def _call_method(name: str, a: np.ndarray, /, *args: object, **kwargs: object) -> Any:
    return getattr(a, name)(*args, **kwargs)


def _keeps_numbers(a: np.dtype, b: np.dtype) -> bool:
    """A complex number is two real ones, in its shadow as well."""
    are_parts = (
        {a.kind, b.kind} == {"f", "c"} and a.isnative and b.isnative and a.char.lower() == b.char.lower()
    )
    return are_parts or is_same_numbers(a, b)


def view(calls: Calls, a: np.ndarray, dtype: Any = None, type: Any = None) -> np.ndarray:
    if _is_array_class(dtype):
        dtype, type = None, dtype
    if dtype is not None and not _keeps_numbers(a.dtype, np.dtype(dtype)) and calls.varies(plain(a)):
        calls.apply(METHODS["view"], plain(a), dtype)  # refuses
    return view_as(calls, plain(a).view(a.dtype if dtype is None else dtype), type or a.__class__, a)


def _array_ufunc(
    calls: Calls, a: np.ndarray, ufunc: np.ufunc, name: str, /, *args: object, **kwargs: object
) -> Any:
    if overrides.ufunc_bidders(args, kwargs):
        return NotImplemented
    return overrides.call_ufunc(calls, ufunc if name == "__call__" else getattr(ufunc, name), args, kwargs)


def _array_function(
    calls: Calls, a: np.ndarray, func: Callee, types: Sequence[type], args: Sequence[object], kwargs: Kwargs
) -> Any:
    if not all(issubclass(cls, np.ndarray) for cls in types):
        return NotImplemented
    return overrides.implementation(calls, func, args, kwargs)


def _array_wrap(calls: Calls, a: np.ndarray, array: np.ndarray, *rest: object) -> Any:
    form = tried(np.ndarray.__array_wrap__, (a, plain(array), None, *rest[1:]), {}, plain).result
    if isinstance(form, np.generic):
        return calls.apply(operator.getitem, plain(array), ())
    return array if type(array) is type(a) else view_as(calls, array, type(a), a)


def _items(calls: Calls, a: np.ndarray) -> Any:
    return (calls.apply(operator.getitem, a, k) for k in range(len(a)))


PROTOCOLS: dict[str, Callee] = {
    "view": view,
    "__array_ufunc__": _array_ufunc,
    "__array_function__": _array_function,
    "__array_wrap__": _array_wrap,
    "__iter__": _items,
}


class Address(metaclass=CarrierType):
    """Of an active array's memory. Two can be compared, but no array can be made from one."""

    def __init__(self, address: int) -> None:
        self._address = address

    def __eq__(self, other: object) -> bool:
        return self._address == getattr(other, "_address", other)

    def __hash__(self) -> int:
        return hash(self._address)


def interface(array: object) -> dict[str, object]:
    found = plain(array).__array_interface__
    return found | {"data": (Address(found["data"][0]), found["data"][1])}


def _is_part(x: object) -> bool:
    return type(x) is np.ndarray and isinstance(x.base, np.ndarray) and x.nbytes != x.base.nbytes


def attribute(calls: Calls, x: np.ndarray, name: str) -> Any:
    """One that `ndarray` computes."""
    descriptor = vars(np.ndarray)[name]
    if name == "base" and _is_part(descriptor.__get__(x)) and calls.varies(plain(x)):
        # It was cut from a plain view, so its base is the part. NumPy's might be the whole.
        calls.refuse(
            "`base` is read from a part of an array of a subclass", "keep the whole array in a variable."
        )
    if name not in ("T", "mT", "real", "imag"):
        found = calls.apply(getattr, plain(x), name)
        return descriptor.__get__(x) if name in ("base", "flags", "flat") else found
    found = calls.apply(getattr, plain(x), name)
    if name in ("T", "mT"):
        return turned_view(calls, found, type(x), x)
    return x if name == "real" and found.dtype == x.dtype else view_as(calls, found, type(x), x)


def assign(calls: Calls, x: np.ndarray, descriptor: Any, value: Any) -> None:
    """Pullbacks refer only to plain views of a subclass's instance, so its shape is free to change."""
    name = descriptor.__name__
    if name == "shape" or (name == "dtype" and value == x.dtype) or not calls.store.reaches(plain(x), value):
        descriptor.__set__(x, value)
    else:
        calls.apply(setattr, plain(x), name, value)


def reshape_in_place(calls: Any, x: Any, shape: object) -> None:
    """Earlier pullbacks refer to this very array, so it has its old shape again while they run."""
    before = x.shape
    if calls.store.original(x) is not x and x.reshape(shape).shape != before:
        calls.refuse("the `shape` of a differentiated argument is assigned", "pass it with that shape.")
    calls.irreversibly()
    set_shape(calls, x, shape)
    if calls.is_reverse and x.shape != before:
        calls.record(_undo_shape, calls, x, before)


def set_shape(calls: Any, x: np.ndarray, shape: object) -> None:
    calls.run(setattr, x, "shape", shape)
    calls.store.reshaped(x, [calls.store.derivatives] if calls.is_reverse else calls.directions)


def _undo_shape(calls: Any, x: np.ndarray, shape: tuple[int, ...]) -> None:
    calls.after_pull.append(functools.partial(set_shape, calls, x, x.shape))
    set_shape(calls, x, shape)


def is_inherited(x: object, member: Any) -> TypeGuard[np.ndarray]:
    """Whether it is an attribute that `ndarray` computes for an instance of a subclass."""
    return (
        type(member) is type(class_attribute(np.ndarray, "T"))
        and member.__objclass__ is np.ndarray
        and is_subclassed(x)
    )

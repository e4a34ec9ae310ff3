"""The built-ins that give no float, but run a class's Python code, which may compute one and keep it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from adjoint.dynamic.calls import Calls
from adjoint.frontend.callees import Callee, class_attribute, python_method
from adjoint.frontend.data_model import Via, attribute_read
from adjoint.runtime.modules import defining_module
from adjoint.runtime.trees import OPAQUE_LIBRARIES

METHODS: dict[Callee, tuple[str, ...]] = {
    len: ("__len__",),
    bool: ("__bool__", "__len__"),
    int: ("__int__", "__index__"),
    operator.index: ("__index__",),
    operator.delitem: ("__delitem__",),
    delattr: ("__delattr__",),
    hasattr: (),
}
"""Python calls the first that the class has."""
RUNS_METHODS = frozenset(map(id, METHODS))
MISSING = object()


def _is_opaque(x: object) -> bool:
    """The standard library and the numerical ones keep nothing that they compute for an answer."""
    return defining_module(x).partition(".")[0] in OPAQUE_LIBRARIES


def method_for(f: Callee, cls: type) -> Any:
    """The Python function that f would call, if it is to be followed."""
    method = next((python_method(cls, name) for name in METHODS[f] if hasattr(cls, name)), None)
    return None if method is None or (f is not operator.delitem and _is_opaque(method)) else method


def _computes_attribute(cls: type, name: str) -> bool:
    via, found, _ = attribute_read(cls, name)
    if via is Via.DESCRIPTOR:
        return python_method(type(found), "__get__") is not None and not _is_opaque(cls)
    return via in (Via.OVERRIDE, Via.PROPERTY, Via.CACHED_PROPERTY, Via.FALLBACK) and not _is_opaque(cls)


def follow(calls: Calls, f: Callee, args: Sequence[Any]) -> Any:
    """Or `NotImplemented`, if the call runs no such code."""
    cls = type(args[0])
    if f is int and cls is str and calls.store.is_active(args[0]):  # a digest, as a cache's key
        calls.apply(hash, args[0])
    elif f is hasattr and len(args) == 2 and type(args[1]) is str:
        if not issubclass(cls, type) and calls.about_classes(_computes_attribute, cls, args[1]):
            return calls.apply(getattr, *args, MISSING) is not MISSING
    elif (method := calls.about_classes(method_for, f, cls)) is not None:
        result = calls.apply(method, *args)
        return (
            None
            if f in (operator.delitem, delattr)
            else bool(result)
            if f is bool
            else operator.index(result)
        )
    elif (
        f is delattr and len(args) == 2 and (deleter := getattr(class_attribute(cls, args[1]), "fdel", None))
    ):
        calls.apply(deleter, args[0])
        return None
    return NotImplemented

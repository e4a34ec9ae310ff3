"""Objects whose `__hash__` or `__index__` may compute a float and keep it, as by reading a lazy property.

Any compiled code can call those two, out of our sight. So the attributes that they can assign are watched instead.
"""

from __future__ import annotations

import dis
import types
import weakref

from adjoint.dynamic.calls import Calls
from adjoint.frontend.callees import class_attribute, python_method
from adjoint.runtime import trees

_assigned: weakref.WeakKeyDictionary[type, frozenset[str]] = weakref.WeakKeyDictionary()


def assigned_unseen(cls: type) -> frozenset[str]:
    """The attributes that those methods assign, or that the methods and properties which they name do."""
    work: list[object] = [python_method(cls, "__hash__"), python_method(cls, "__index__")]
    if any(work) and cls not in _assigned:
        seen, names = set(), set()
        for f in work:
            if isinstance(f, types.FunctionType) and f not in seen:
                seen.add(f)
                names |= {i.argval for i in dis.get_instructions(f) if i.opname == "STORE_ATTR"}
                members = (class_attribute(cls, name) for name in f.__code__.co_names)
                work += [x.fget if isinstance(x, property) else x for x in members]
        _assigned[cls] = frozenset(names)
    return _assigned[cls] if any(work) else frozenset()


def watch(calls: Calls, x: object) -> None:
    """What it holds now has been stored in our sight."""
    if names := calls.about_classes(assigned_unseen, type(x)):
        own = trees.attributes(x)
        calls.lazy_keys[id(x)] = x, {name: own.get(name) for name in names}


def check(calls: Calls, x: object) -> None:
    if id(x) not in calls.lazy_keys:
        return
    own = trees.attributes(x)
    for name, before in calls.lazy_keys[id(x)][1].items():
        floats = [] if own.get(name) is before else [*filter(trees.is_inexact, trees.leaves(own.get(name)))]
        if floats and not calls.store.reaches(floats) and calls.store.reaches(x):
            calls.refuse(
                f"`{type(x).__name__}.{name}` was computed while the object was hashed or used as an index, "
                "which cannot be followed",
                "use the property or method that computes it once before that.",
            )

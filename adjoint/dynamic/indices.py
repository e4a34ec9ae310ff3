"""A package's compiled code that gives indices, such as a neighbour search. Indices have no derivative, so it may run.

An object that it builds from differentiated values is active as a whole. A float that comes out of either is refused
if it comes to matter. Code that never gives an index may have kept the values elsewhere, so that is refused in the end.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from adjoint.dynamic.calls import WRITE_IT_OUT, Calls, describe
from adjoint.dynamic.workspaces import call_unseen, withhold
from adjoint.frontend.callees import Kwargs
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module
from adjoint.runtime.nesting import levels

FROM_INDICES = "use only its indices, and compute this number from the points with NumPy."
UNSEEN = ("__iter__", "__next__", "__getitem__", "__getattr__", "__buffer__", "__array_interface__")
"""Ways to get numbers out of an object that are not followed."""


def _is_of_a_package(x: object) -> bool:
    return defining_module(x).partition(".")[0] not in {"", *trees.OPAQUE_LIBRARIES}


def _may_be_sealed(cls: type) -> bool:
    """Whether it is a package's compiled class, whose instances show their numbers only by name."""
    is_compiled = isinstance(cls.__new__, types.BuiltinFunctionType) and not trees.is_record_class(cls)
    is_closed = not issubclass(cls, (*trees.NUMBERS, type, BaseException)) and not any(
        hasattr(cls, x) for x in UNSEEN
    )
    return is_compiled and is_closed and _is_of_a_package(cls)


may_be_sealed: Callable[[Any], bool] = lru_cache(maxsize=1024)(_may_be_sealed)


def is_sealed(calls: Calls, x: Any) -> bool:
    return may_be_sealed(type(x)) and any(id(x) in level.active for level in levels(calls))


def _has_indices(result: object) -> bool:
    return any(
        type(x) is np.ndarray and x.ndim and x.dtype in (np.int32, np.int64) for x in trees.leaves(result)
    )


def new_floats(calls: Calls, found: object) -> list[Any]:
    return [x for x in trees.leaves(found) if trees.is_inexact(x) and not calls.varies(x)]


def checked(calls: Calls, result: object, name: str) -> Any:
    """What compiled code has given."""
    for x in trees.leaves(result):
        is_number = isinstance(x, trees.NUMBERS) and np.result_type(x).kind in "biufc"
        if not (is_number or x is None or type(x) is set):
            calls.refuse(f"{name} gives an object that has no derivative rule", FROM_INDICES)
    withhold(
        calls, new_floats(calls, result), f"{name} gives a float that has no derivative rule", FROM_INDICES
    )
    return result


def withhold_attributes(calls: Calls, made: object) -> None:
    cause = f"a float of a `{type(made).__name__}` is used, which has no derivative rule"
    withhold(calls, new_floats(calls, [*getattr(made, "__dict__", {}).values()]), cause, FROM_INDICES)


def attribute(calls: Calls, x: object, name: str, found: object) -> Any:
    """Of a sealed object."""
    is_code = isinstance(found, (type, str)) or getattr(found, "__self__", None) is x or name == "__dict__"
    return found if is_code else checked(calls, found, f"`{name}`")


def call(calls: Calls, f: Any, args: Sequence[Any], kwargs: Kwargs, cause: str) -> Any:
    """Refuses for that `cause`, unless f gives indices, or builds an object that does."""
    owner = getattr(f, "__self__", None)
    is_class, owner = isinstance(f, type), None if isinstance(owner, types.ModuleType) else owner
    if not (may_be_sealed(f) if is_class else _is_of_a_package(f if owner is None else type(owner))):
        calls.refuse(cause)
    given, objects = [], []
    for x in trees.leaves([owner, args, kwargs]):  # a graph of objects may have too many paths to list
        given.append(x)
        if not (x is None or type(x) is np.ndarray or np.isscalar(x)):
            objects.append(x if may_be_sealed(type(x)) else calls.refuse(cause))
    calls.store.recall(copies=True)
    refusal, result = calls.refusal(cause, WRITE_IT_OUT), call_unseen(calls, f, args, kwargs)
    if [*map(id, given)] != [*map(id, trees.leaves([owner, args, kwargs]))]:  # it has changed a container
        calls.refuse_with(refusal)
    if is_class:
        objects = [result]
        if not calls.memos.get((call, id(f))) and calls.failure is None:
            calls.failure = calls.memos[call] = refusal
    elif not _has_indices(result):
        calls.refuse_with(refusal)
    else:
        calls.memos.update({(call, id(type(x))): True for x in objects})
        if any(is_sealed(calls, x) for x in objects) and calls.failure is calls.memos.get(call):
            calls.failure = None
    for x in objects:  # a method may have kept what it was given
        withhold_attributes(calls, x)
        for level in levels(calls):
            level.store.set_active(x)
    return result if is_class else checked(calls, result, describe(f))

"""The stored form of a derivative: the name of a public operator, f, and the options."""

from __future__ import annotations

import functools
import linecache
import sys
import types
from collections.abc import Mapping
from typing import Any, TypeGuard

from adjoint.dynamic.reachable_state import reachable
from adjoint.errors import UsageError
from adjoint.frontend.callees import Derived, is_installed, is_ours
from adjoint.frontend.texts import PICKLED, RECEIVED

FORMAT = 1
NEWER = "this derivative was pickled by a newer adjoint ({}): upgrade adjoint to load it"


def _is_cloudpickle(pickler: types.FrameType | None) -> TypeGuard[types.FrameType]:
    return pickler is not None and "cloudpickle" in pickler.f_globals.get("__name__", "")


def name_in_place(wrapper: object, pickler: types.FrameType | None) -> str | None:
    """What a decorator has made takes f's place, so it goes by name, unless cloudpickle stores f itself."""
    name = getattr(wrapper, "__qualname__", "")
    module: Any = sys.modules.get(wrapper.__module__)
    is_there = functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), module) is wrapper
    is_sent = _is_cloudpickle(pickler) and _is_sent_by_value(wrapper.__module__, pickler)
    return name if is_there and not is_sent else None


def reduce(
    derivative: Derived, operator: str, given: Mapping[str, object], pickler: types.FrameType | None
) -> Any:
    """What `__reduce__` returns. `pickler` is the frame that called it."""
    if name := name_in_place(derivative, pickler):
        return name
    f = derivative.function
    return _restore, (
        FORMAT,
        operator,
        f,
        {key: x for key, x in given.items() if x is not None or key not in ("parallel", "memory")},
        _texts(f) if _is_cloudpickle(pickler) else [],
    )


def _is_sent_by_value(module: str, pickler: types.FrameType) -> bool:
    registered = pickler.f_globals.get("list_registry_pickle_by_value", set)()
    return module == "__main__" or any(f"{module}.".startswith(f"{name}.") for name in registered)


def _texts(f: object) -> list[tuple[str, str]]:
    """cloudpickle sends bytecode, to a process that may lack the notebook or script that it came from."""
    codes = [x.__code__ for x in reachable(f) if type(x) is types.FunctionType]
    names = {code.co_filename for code in codes if not is_ours(code) and not is_installed(code.co_filename)}
    texts = {name: {"".join(linecache.getlines(name)), *RECEIVED.get(name, ())} for name in names}
    return sorted((name, text) for name in names for text in texts[name] if text)


def _restore(version: int, *stored: Any) -> Any:
    if version > FORMAT:
        raise UsageError(NEWER.format(f"format {version}, and this one reads up to {FORMAT}"))
    name, f, given, texts = stored
    package = sys.modules["adjoint"]
    if name not in package.__all__:
        raise UsageError(NEWER.format(f"this one has no `{name}`"))
    for filename, text in texts:
        for known_as in (filename, PICKLED):
            RECEIVED.setdefault(known_as, set()).add(text)
    return getattr(package, name)(f, **given)


_restore.__module__ = "adjoint"  # what a pickle refers to

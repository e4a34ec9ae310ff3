"""How a derivative looks to `inspect`: f's name and docstring, and its own source."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable
from typing import Any

from adjoint.driver.loader import register
from adjoint.errors import AdjointError


def take_name_from(f: object, wrapper: object) -> None:
    for name in (*functools.WRAPPER_ASSIGNMENTS, "__annotations__"):
        # From Python 3.14, annotations are evaluated when they are read, and may name what is not there.
        with contextlib.suppress(Exception):
            setattr(wrapper, name, getattr(f, name))


class Wrapped(types.ModuleType):
    """Acts as f. But `inspect.getsource` follows `__wrapped__`, and finds in this the generated module."""

    def __init__(self, function: Callable[..., Any], text: Callable[[], str]) -> None:
        super().__init__(getattr(function, "__name__", "derivative"), function.__doc__)
        self._function, self._text = function, text

    @functools.cached_property
    def __file__(self) -> str | None:  # type: ignore[override]
        try:
            return _file_of(self._text(), self.__name__)
        except AdjointError:
            return None

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":
            raise AttributeError(name)
        return getattr(self._function, name)

    def __repr__(self) -> str:
        return repr(self._function)


_file_of = functools.lru_cache(maxsize=256)(register)

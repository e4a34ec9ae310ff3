"""The `with` statement."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

from adjoint.errors import Refusal
from adjoint.frontend.callees import python_method
from adjoint.runtime.private_names import refuse_if_lost


class Managed:
    """A context manager whose own code is differentiated."""

    def __init__(self, apply: Callable[..., Any], catches: Callable[[], Any], manager: object) -> None:
        self.apply, self.manager = apply, manager
        self.guard: Any = catches() if isinstance(manager, contextlib.suppress) else contextlib.nullcontext()

    def method(self, name: str, *args: object) -> Any:
        cls = type(self.manager)
        if not hasattr(cls, name):
            raise TypeError(f"{cls.__name__!r} object does not support the context manager protocol")
        method = python_method(cls, name)
        if method is None or inspect.isgenerator(
            getattr(self.manager, "gen", None)
        ):  # that is translated already
            return getattr(cls, name)(self.manager, *args)
        return self.apply(method, self.manager, *args)

    def __enter__(self) -> Any:
        entered = self.method("__enter__")
        self.guard.__enter__()
        return entered

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> Any:
        self.guard.__exit__(None, None, None)
        if is_suppressed := self.method("__exit__", cls, error, traceback):
            refuse_if_lost(error)
        return is_suppressed and not isinstance(error, Refusal)

"""The back end that leaves every statement to Python and NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adjoint.backends.python.module import Module, print_module
from adjoint.ir.nodes import Function


class PythonBackend:
    fallbacks = remarks = slow = ()
    is_merged = False

    def render(self, functions: list[Function], notes: Sequence[str]) -> Module:
        return print_module(functions, notes)

    def attach(self, namespace: dict[str, Any]) -> None:
        pass

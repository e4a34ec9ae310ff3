"""What a back end provides to the driver."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from adjoint.backends.python.module import Module
from adjoint.ir.nodes import Function, Remark


class Backend(Protocol):
    """One is made for each derivative, from its finished functions.

    Making it may replace runs of their statements by calls of kernels. The driver then tunes what is left for
    NumPy, has it rendered, and loads the module.
    """

    @property
    def fallbacks(self) -> Sequence[Function]:
        """For each kernel, the same statements as a function for NumPy."""

    @property
    def remarks(self) -> Sequence[Remark]:
        """What it has decided about the user's lines."""

    @property
    def slow(self) -> Sequence[Remark]:
        """The remarks on innermost loops that it could not compile, of which the user is warned."""

    @property
    def is_merged(self) -> bool:
        """Whether the primal runs the pullback too, so that no tape is saved between them."""

    def render(self, functions: list[Function], notes: Sequence[str]) -> Module:
        """The module that defines these functions and the kernels. `notes` go at its head."""

    def attach(self, namespace: dict[str, Any]) -> None:
        """Gives the loaded module whatever its text cannot hold."""

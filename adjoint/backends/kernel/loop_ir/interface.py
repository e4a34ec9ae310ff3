"""How values pass between a kernel and the Python that calls it. Generated modules spell these records out."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

ListForm: TypeAlias = Literal["tape", "list", "floats"]
"""Each is passed as two flat arrays, of elements and of lengths. "floats" is a list of Python's own numbers."""
Use: TypeAlias = Literal["read", "write", "push", "pop"]
Fixed: TypeAlias = tuple[tuple[int, int, int], ...]
"""Lengths that a kernel takes as constants, each as the position of an argument, an axis and the length.

An integer counts as its own axis 0.
"""


class Parameter(NamedTuple):
    form: Literal["number", "shape", "array"] | ListForm
    dtype: str
    """That of the elements, or "shape" for a list of shapes."""
    rank: int = 0
    use: Use = "read"
    """An array that is written to is the caller's own. A list that is changed comes back before the results."""
    is_exact: bool = False
    """Of a number: its dtype must hold it without rounding."""

    @property
    def is_list(self) -> bool:
        return self.form in ("tape", "list", "floats")


class Result(NamedTuple):
    form: Literal["value", "argument"] | ListForm
    dtype: str = ""
    """That of a new list's elements; or of a value that must become NumPy's scalar."""
    rank: int = 0
    position: int = 0
    """Of an argument. The kernel does not return it, since its caller has it."""

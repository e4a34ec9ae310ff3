"""Calls that must leave the user's data as it was."""

from __future__ import annotations

import contextlib
import copy
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module

MUTABLE = (set, bytearray, random.Random)
MUTABLE_LIBRARIES = ("numpy.random", "pandas", "scipy.sparse")


def copied(tree: object) -> Any:
    """Its containers, arrays, tables, iterators and random generators are new. Files and functions are not."""
    copies: dict[int, Any] = {}

    def copy_of(leaf: object) -> Any:
        if id(leaf) not in copies:
            if isinstance(leaf, np.ndarray):
                copies[id(leaf)] = leaf.copy("K")
            elif isinstance(leaf, MUTABLE) or defining_module(type(leaf)).startswith(MUTABLE_LIBRARIES):
                copies[id(leaf)] = copy.deepcopy(leaf)
            elif isinstance(leaf, Iterator):
                with contextlib.suppress(TypeError):  # a generator or a file
                    copies[id(leaf)] = copy.copy(leaf)
        return copies.get(id(leaf), leaf)

    return trees.map_leaves(copy_of, tree, run=None)


@contextlib.contextmanager
def draws_undone() -> Iterator[None]:
    """Puts the global random generators back, so that the next call draws the same numbers."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)

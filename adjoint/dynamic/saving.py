"""Keeps the values of arrays for pullbacks, with as few large copies as it can."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.dynamic.store import Store

LARGE = 2**14
"""Bytes. A smaller array is quicker to copy than to keep track of."""


class Saving:
    """It is for a derivative that is not itself differentiated, since another would have to see the copying."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.borrows = False
        """Whether an active array can change only through `Store.before_write`, and so is not copied until then."""
        self.latest: dict[int, np.ndarray] = {}
        """By the identity of a constant, its last copy. That serves again if the bits are the same."""

    def keep(self, values: list[Any], k: int) -> None:
        """Makes `values[k]` stay what it is now."""
        x = values[k]
        if x.nbytes < LARGE or type(x) is not np.ndarray:
            values[k] = x.copy("K")
        elif not self.store.is_active(x):
            values[k] = self.constant(x)
        elif not (self.borrows and self.store.lend(values, k)):
            values[k] = x.copy("K")

    def constant(self, x: np.ndarray) -> np.ndarray:
        copy = self.latest.get(id(x))
        is_like = copy is not None and x.itemsize == 8 and copy.dtype == x.dtype and copy.shape == x.shape
        if copy is None or not (
            is_like and x.dtype.kind in "fiu" and _are_same(x.view(np.int64), copy.view(np.int64))
        ):
            copy = self.latest[id(x)] = x.copy("K")
        return copy

    def finish(self, pulls_later: bool) -> None:
        """After the primal. The caller may change any array before a pullback that runs later."""
        self.borrows = False
        self.latest.clear()
        self.store.recall(pulls_later)


def _are_same(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(a.item(0) == b.item(0) and a.item(-1) == b.item(-1) and (a == b).all())

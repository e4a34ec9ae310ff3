"""Sets of the arguments' elements. Each goes by an integer, its label, so that arrays of them move as numbers do."""

from __future__ import annotations

from collections import Counter
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from adjoint.errors import refuse

Integers: TypeAlias = NDArray[np.int64]

EMPTY, EVERYTHING, FIRST = 0, 1, 2
"""Element k alone has the label `FIRST + k`."""
FEW = 48
"""Python unites so many labels sooner than NumPy does."""
MOST_ENTRIES = 10**8


def distinct_pairs(rows: Integers, columns: Integers, width: int) -> tuple[Integers, Integers]:
    """In order."""
    keys = np.sort(rows * width + columns)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    rows = keys // width
    return rows, keys - rows * width


def _extended(buffer: Integers, used: int, more: Integers) -> Integers:
    if used + len(more) > len(buffer):
        buffer, old = np.empty(2 * (used + len(more)), np.int64), buffer
        buffer[:used] = old[:used]
    buffer[used : used + len(more)] = more
    return buffer


class Sets:
    """They are the rows of a compressed sparse matrix, which only grows.

    A negative label is a union of two others that has not been formed yet. Otherwise a loop that sums n terms
    would make n sets, of n * n / 2 members in all.
    """

    def __init__(self, width: int) -> None:
        self.width, self.count = width, FIRST + width
        self.starts = np.concatenate([[0, 0], width + np.arange(width + 1)])
        self.members = np.tile(np.arange(width, dtype=np.int64), 2)
        self.pairs: list[tuple[int, int]] = []
        self.is_too_dense = False

    def pair(self, a: int, b: int) -> int:
        if a in (b, EMPTY) or b == EVERYTHING:
            return b
        if b == EMPTY or a == EVERYTHING:
            return a
        self.pairs.append((a, b))
        return -len(self.pairs)

    def unions(self, rows: Integers, labels: Integers, count: int) -> Integers:
        """For each of `count` rows, the union of the sets that are listed beside it."""
        if len(labels) <= FEW and count <= FEW:
            found = [EMPTY] * count
            for row, label in zip(rows.tolist(), labels.tolist()):
                found[row] = self.pair(found[row], label)
            return np.array(found, np.int64)
        return self._formed_unions(rows, self.formed(labels), count)

    def entries(self, labels: Integers) -> tuple[Integers, Integers]:
        """The members of these sets, one set after another, and how many each has."""
        labels = self.formed(labels)
        starts = self.starts[labels]
        sizes = self.starts[labels + 1] - starts
        if (total := sizes.sum()) > MOST_ENTRIES:
            self.is_too_dense = True
            refuse(
                f"the sparsity pattern is too dense to find: one step has {total:,} dependencies",
                "pass a pattern as `sparsity`, or take products with `jvp`, `vjp` or `hvp`.",
            )
        return self.members[np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(total)], sizes

    def _formed_unions(self, rows: Integers, labels: Integers, count: int) -> Integers:
        found = np.zeros(count, np.int64)
        found[rows[labels == EVERYTHING]] = EVERYTHING
        matters = (labels != EMPTY) & (found[rows] == EMPTY)
        rows, labels = distinct_pairs(rows[matters], labels[matters], self.count)
        found[rows] = labels
        is_shared = np.bincount(rows, minlength=count)[rows] > 1
        if is_shared.any():
            members, sizes = self.entries(labels[is_shared])
            rows, members = distinct_pairs(np.repeat(rows[is_shared], sizes), members, self.width)
            sizes = np.bincount(rows, minlength=count)
            found[sizes == self.width] = EVERYTHING
            is_new = (sizes > 0) & (sizes < self.width)
            found[is_new] = self._added(members[is_new[rows]], sizes[is_new])
        return found

    def _added(self, members: Integers, sizes: Integers) -> Integers:
        used = int(self.starts[self.count])
        self.members = _extended(self.members, used, members)
        self.starts = _extended(self.starts, self.count + 1, used + np.cumsum(sizes))
        self.count += len(sizes)
        return np.arange(self.count - len(sizes), self.count)

    def formed(self, labels: Integers) -> Integers:
        """The same sets, with no negative label."""
        if not (is_pending := labels < 0).any():
            return labels
        wanted, places = np.unique(labels[is_pending], return_inverse=True)
        parts = self._parts(wanted.tolist())
        rows = np.repeat(np.arange(len(parts)), [*map(len, parts)])
        found = self._formed_unions(rows, np.array([k for part in parts for k in part]), len(parts))
        for pending, label in zip(wanted.tolist(), found.tolist()):
            self.pairs[~pending] = label, label
        labels = labels.copy()
        labels[is_pending] = found[places]
        return labels

    def _parts(self, wanted: list[int]) -> list[set[int]]:
        """The formed sets that make up each of these. A pair that has no other use left is extended in place."""
        uses, work = Counter(wanted), wanted.copy()
        for pending in work:
            for label in self.pairs[~pending]:
                if label < 0:
                    if label not in uses:
                        work.append(label)
                    uses[label] += 1
        parts: dict[int, set[int]] = {}

        def taken(label: int) -> tuple[set[int], bool]:
            if label >= 0:
                return {label}, True
            uses[label] -= 1
            return (parts[label], False) if uses[label] else (parts.pop(label), True)

        for pending in sorted(work, reverse=True):
            a, b = map(taken, self.pairs[~pending])
            (large, is_spare), (small, _) = (a, b) if len(a[0]) > len(b[0]) else (b, a)
            parts[pending] = large if is_spare else large.copy()
            parts[pending] |= small
        return [parts[pending] for pending in wanted]

"""Nested values as vectors of real numbers, which is how the rows and columns of a Jacobian are counted."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from adjoint.runtime import trees


class Leaf(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    start: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    def part(self, imaginary: int = 0) -> slice:
        """Where it is in the vector. Imaginary parts follow the real ones."""
        return slice(self.start + imaginary * self.size, self.start + (imaginary + 1) * self.size)


class Layout:
    def __init__(self, tree: object) -> None:
        self.leaves: list[Leaf] = []
        self.size = 0
        self.form = trees.map_leaves(self._add, tree)

    def _add(self, x: Any) -> float | None:
        """Its position, as a float, so that the form has the same children as the tree."""
        if not trees.is_inexact(x):
            return None
        self.leaves.append(leaf := Leaf(np.shape(x), np.result_type(x), self.size))
        self.size += leaf.size * (1 + leaf.is_complex)
        return len(self.leaves) - 1.0

    def filled(self, make: Callable[[Leaf], Any]) -> Any:
        """The containers again, with None at each leaf that is no float."""
        return trees.map_leaves(lambda k: None if k is None else make(self.leaves[int(k)]), self.form)

    def split(self, vectors: np.ndarray) -> Any:
        """From vectors along the last axis. Any axis before that leads in each leaf."""

        def leaf_of(leaf: Leaf) -> Any:
            part = vectors[..., leaf.part()]
            part = part + 1j * vectors[..., leaf.part(1)] if leaf.is_complex else part
            return part.astype(leaf.dtype, copy=False).reshape(vectors.shape[:-1] + leaf.shape)[()]

        return self.filled(leaf_of)

    def parts(self, vector: np.ndarray) -> list[Any]:
        return [part for part in trees.leaves(self.split(vector)) if part is not None]

    def join(self, run: Callable[..., Any], tree: object, into: np.ndarray) -> None:
        """The inverse of `split`. `run` makes each call, so that a derivative around this one can follow."""
        present = (x for x in trees.leaves(tree) if trees.is_inexact(x))
        for leaf, x in zip(self.leaves, present, strict=True):
            flat = run(np.reshape, x, (*into.shape[:-1], leaf.size))
            for k, part in enumerate([run(np.real, flat), run(np.imag, flat)] if leaf.is_complex else [flat]):
                run(operator.setitem, into, (..., leaf.part(k)), part)


def blocks(run: Callable[..., Any], matrix: np.ndarray, outputs: Layout, inputs: Layout) -> Any:
    """The result's containers, with the arguments' at each leaf, and there `output.shape + input.shape`."""

    def block(y: Leaf, x: Leaf) -> Any:
        spans = itertools.product(range(1 + y.is_complex), range(1 + x.is_complex))
        part, *imaginary = (run(operator.getitem, matrix, (y.part(i), x.part(j))) for i, j in spans)
        if imaginary:
            part = run(operator.add, part, run(operator.mul, imaginary[0], 1j))
        dtype = np.result_type(x.dtype, np.complex64) if imaginary else x.dtype
        is_whole = part.size == matrix.size and part.dtype == dtype and part.flags.c_contiguous
        part = run(np.reshape, part if is_whole else run(np.array, part, dtype, order="C"), y.shape + x.shape)
        return part if part.ndim else run(operator.getitem, part, ())

    return outputs.filled(lambda y: inputs.filled(lambda x: block(y, x)))

"""A small Jacobian of arrays and floats, taken again. The general assembly would cost more than the arithmetic."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from adjoint.driver.compiled import Version
from adjoint.frontend.callees import Args
from adjoint.matrices.layout import Layout
from adjoint.matrices.linear import MOST_AT_ONCE, Linearisation
from adjoint.runtime.quiet import unwarned

DOUBLE = np.dtype(float)


def _are_doubles(layout: Layout) -> bool:
    return all(leaf.dtype == DOUBLE and leaf.size for leaf in layout.leaves)


def _shapes_of(args: Args) -> list[tuple[int, ...] | None]:
    return [x.shape if type(x) is np.ndarray else None for x in args]


@functools.lru_cache(maxsize=64)
def _unit_vectors(shape: tuple[int, ...]) -> np.ndarray:
    return np.eye(size := math.prod(shape)).reshape(size, *shape)


class Small:
    """For the calls that fit one version, and whose arrays have the same shapes."""

    def __init__(self, at: Linearisation, version: Version) -> None:
        self.version, self.f, self.given = version, at.f, _shapes_of(at.args)
        self.is_single, self.is_forward = at.jacobian.selection.single, at.mode == "jvp"
        self.shapes = [leaf.shape for leaf in at.inputs.leaves]
        self.spans = [leaf.part() for leaf in at.inputs.leaves]
        self.seeds: list[object] = []
        if self.is_forward:
            stacks = at.per_argument(at.inputs.split(np.eye(at.inputs.size)))
            self.seeds = [at.inputs.size, *map(np.ascontiguousarray, stacks)]

    @classmethod
    def after(cls, at: Linearisation) -> Small | None:
        """Given a call that has gone the long way."""
        version, forms = at.version, at.per_argument(at.inputs.form)
        if version is None or not at.is_repeatable or version.needs_undoing or at.kwargs:
            return None
        if forms != tuple(range(len(forms))) or at.outputs.form != 0:
            return None
        count = at.inputs.size if at.mode == "jvp" else at.outputs.size
        is_small = (
            len(at.chunks(version, count)) == 1 and _are_doubles(at.inputs) and _are_doubles(at.outputs)
        )
        return cls(at, version) if is_small else None

    def take(self, args: Args) -> tuple[Any, Any] | None:
        """The value and the Jacobian. None if the call is unlike the one before."""
        version = self.version
        if _shapes_of(args) != self.given or version.guard(None, self.f, args) is None:
            return None
        value, found = version.primal(*version.arguments(self.f, args, {}), *self.seeds)
        shape = getattr(value, "shape", ())
        size = math.prod(shape)
        if not (isinstance(value, float) or (type(value) is np.ndarray and value.dtype == DOUBLE and size)):
            return None
        if self.is_forward:
            columns = found.reshape(-1, size).T
            parts = [columns[:, span] for span in self.spans]
        elif size > MOST_AT_ONCE:
            return None
        else:
            parts = unwarned(version.pull, found, (size, _unit_vectors(shape)))
            parts = [parts] if self.is_single else parts
        blocks = [np.array(x, order="C").reshape(shape + own)[()] for x, own in zip(parts, self.shapes)]
        return value, blocks[0] if self.is_single else tuple(blocks)

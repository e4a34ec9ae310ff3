"""One call of an operator, in a form in which it can be made again."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adjoint.driver import arguments
from adjoint.driver.settings import Settings
from adjoint.dynamic.calls import Calls
from adjoint.errors import Position
from adjoint.runtime import ties, trees
from adjoint.runtime.modules import defining_module
from adjoint.runtime.nesting import levels, runner
from adjoint.runtime.subclasses import in_class_of, plain

Vector = NDArray[np.float64]


class Answer(NamedTuple):
    value: Any
    """f's result without its `aux`, or None if the operator does not compute it apart."""
    derivative: Any
    aux: Any = None


class Point(NamedTuple):
    """A call of f, and the arguments that it is differentiated by."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    targets: tuple[int | str, ...]

    def nudged(self, outer: Calls | None) -> Point:
        """Where the running probe has it, if there is one."""
        if outer is not None:
            ties.note_nesting()
        if ties.PROBE.get() is None:
            return self
        run = runner(outer)
        salts = itertools.count(100 * len([*levels(outer)]))

        def moved(x: Any) -> Any:
            if not trees.is_inexact(x):
                return x
            y = run(operator.add, plain(x), run(ties.nudge, plain(x), next(salts)))
            return in_class_of(x, run(np.asarray, y)) if isinstance(x, np.ndarray) else y

        args, kwargs = list(self.args), dict(self.kwargs)
        for target in self.targets:
            holder: Any = kwargs if isinstance(target, str) else args
            holder[target] = trees.map_leaves(moved, holder[target], run=run)
        return self._replace(args=tuple(args), kwargs=kwargs)

    def inputs(self) -> list[Any]:
        chosen = [self.kwargs[k] if isinstance(k, str) else self.args[k] for k in self.targets]
        return [*map(plain, filter(trees.is_inexact, trees.leaves(chosen)))]


@dataclass
class Question:
    point: Point
    settings: Settings
    ask: Callable[[Settings, Calls | None, Point], Answer]
    """Inside another derivative, if one is given. It then nudges the point itself, as any inner derivative does."""
    innermost: Callable[[], Point | None]
    """The call of the user's own function, below any operators."""
    gives_values: bool = False
    """Whether an answer's `derivative` is only f's results, as it is for `vmap`."""

    def for_probes(self, is_exact: bool) -> Settings:
        return replace(self.settings, is_probe=True, is_exact=is_exact)

    def probe(self, is_exact: bool) -> Answer:
        """Where the running probe has the point."""
        return self.ask(self.for_probes(is_exact), None, self.point.nudged(None))

    def slope(self, point: Point, along: list[Any], is_exact: bool) -> tuple[Any, Any]:
        """The value there of the user's own function, and its derivative in one direction."""
        from adjoint.dynamic import session  # whoever asks has loaded it

        value, (tangent,) = session.push_forward(
            *point.nudged(None), [along], self.for_probes(is_exact), None, self.position(point)
        )
        return value, tangent

    def position(self, point: Point) -> Position:
        return arguments.position_of(point.function)


def numbers_in(tree: Any) -> list[Any]:
    """Its floats and float arrays. Those of a sparse matrix are the entries that it stores."""
    found = (x.data if is_sparse(x) else plain(x) for x in trees.leaves(tree))
    return [*filter(trees.is_inexact, found)]


def entries_of(parts: Sequence[object], chosen: Sequence[bool]) -> NDArray[np.bool_]:
    """Which entries of all the parts, as one vector, belong to the chosen ones."""
    return np.repeat(chosen, [len(flat(numbers_in(part))) for part in parts])


def is_sparse(x: Any) -> bool:
    return defining_module(type(x)).startswith("scipy.sparse")


def real_entries(x: Any) -> NDArray[Any]:
    return np.concatenate([np.ravel(x.real), np.ravel(x.imag)]) if np.iscomplexobj(x) else np.ravel(x)


def flat(numbers: list[Any]) -> Vector:
    return np.concatenate([np.zeros(0), *map(real_entries, numbers)])


def refilled(tree: Any, vector: Vector) -> Any:
    """The inverse of `flat(numbers_in(tree))`."""
    start = 0

    def leaf(x: Any) -> Any:
        nonlocal start
        if is_sparse(x):
            x = x.copy()
            x.data = leaf(x.data)
        if not trees.is_inexact(x):
            return x
        like, x = x, plain(x)
        size = np.size(x)
        part = vector[start : (start := start + size * (1 + np.iscomplexobj(x)))]
        entries = np.reshape(part[:size] + 1j * part[size:] if np.iscomplexobj(x) else part, np.shape(x))
        return in_class_of(like, entries.astype(x.dtype)) if isinstance(x, np.ndarray) else type(x)(entries)

    return trees.map_leaves(leaf, tree)

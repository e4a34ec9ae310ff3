"""A function's derivative at one call, applied to many vectors. The function's effects happen once."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Literal, Protocol

import numpy as np

from adjoint.driver import arguments
from adjoint.driver.compiled import Version
from adjoint.driver.settings import Settings
from adjoint.driver.side_exits import after_exit
from adjoint.dynamic import session
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.running import run_primal
from adjoint.errors import Position
from adjoint.frontend.callees import Args, Kwargs
from adjoint.matrices.layout import Layout
from adjoint.runtime import arrays, trees
from adjoint.runtime.exits import Outgrown, SideExit
from adjoint.runtime.nesting import runner
from adjoint.ties.question import Point
from adjoint.ties.watch import Watch

Seeds = Callable[[int, int], np.ndarray]
"""Makes the vectors from one number up to another, as rows."""
Order = Literal["C", "F"]

MOST_AT_ONCE, FEWEST_AT_ONCE = 128, 8
ELEMENTS_AT_ONCE = 2**18


class Differentiable(Protocol):
    """What is needed of the Jacobian that is being taken."""

    function: Callable[..., Any]
    settings: Settings
    selection: arguments.Selection

    @property
    def subject(self) -> Callable[..., Any]: ...

    def version_for(self, mode: str, args: Args, kwargs: Kwargs) -> Version: ...

    def with_settings(self, settings: Settings) -> Differentiable: ...


class Linearisation:
    def __init__(
        self, jacobian: Differentiable, outer: Calls | None, point: Point, watch: Watch | None
    ) -> None:
        _, args, kwargs, self.targets = point
        self.watch = watch
        self.value: Any = None
        self.jacobian, self.f, self.outer = jacobian, jacobian.subject, outer
        self.args, self.kwargs = args, kwargs
        self.run = runner(outer)
        chosen = tuple(kwargs[target] if isinstance(target, str) else args[target] for target in self.targets)
        self.chosen = chosen[0] if jacobian.selection.single else chosen
        self.inputs = Layout(self.chosen)
        self.outputs = Layout(None)
        self.version: Version | None = None
        self.mode = ""

    def input_sizes(self) -> np.ndarray:
        self.inputs.join(operator.call, self.chosen, vector := np.empty(self.inputs.size))
        return np.abs(vector, out=vector)

    def compile(self, mode: str) -> bool:
        """Whether there is specialised code for this mode."""
        if self.outer is None and mode != self.mode:
            self.version = self.jacobian.version_for(mode, self.args, self.kwargs)
            self.mode = mode
            if self.watch is not None:
                self.watch.before(self.version, self.f, self.args, self.kwargs)
        return self.version is not None and self.version.reason is None

    @property
    def is_repeatable(self) -> bool:
        """Whether nobody could tell that f has run again."""
        return self.version is not None and self.version.reason is None and self.version.is_pure

    def chunks(self, version: Version, count: int) -> list[tuple[int, int]]:
        """So many at once that each temporary stays small, going by the longest axis and the highest rank."""
        given: list[Any] = [x for x in (*self.args, *self.kwargs.values()) if isinstance(x, np.ndarray)]
        given += [*self.inputs.leaves, *self.outputs.leaves]
        longest = max((n for x in given for n in x.shape), default=1)
        step = min(max(ELEMENTS_AT_ONCE // max(longest, 1) ** version.rank, FEWEST_AT_ONCE), MOST_AT_ONCE)
        return [(start, min(start + step, count)) for start in range(0, count, step)]

    def per_argument(self, tree: Any) -> tuple[Any, ...]:
        return (tree,) if self.jacobian.selection.single else tree

    def note_result(self, value: Any) -> bool:
        """Whether it has floats. A result that is just integers counts as constant floats."""
        self.value = value
        is_constant = isinstance(value, trees.NUMBERS) and np.result_type(value).kind in "biu"
        self.outputs = Layout(np.zeros(np.shape(value)) if is_constant else value)
        return not is_constant

    def leave(self, version: Version, exit: SideExit) -> None:
        self.version = after_exit(version, exit)
        if self.watch is not None:
            self.watch.before(self.version, self.f, self.args, self.kwargs)

    def push(self, seeds: Seeds, count: int, order: Order = "F") -> np.ndarray:
        """The tangent of the result along each vector, as rows."""
        if self.compile("jvp") and (version := self.version) is not None:
            try:
                return self.push_specialised(version, seeds, count, order)
            except Outgrown:
                self.mode = ""
                return self.push(seeds, count, order)
            except SideExit as exit:
                self.leave(version, exit)
        directions = [self.inputs.parts(vector) for vector in seeds(0, count)]
        value, tangents = session.push_forward(
            self.f, self.args, self.kwargs, self.targets, directions, *self.context()
        )
        has_floats = self.note_result(value)
        found = np.zeros((count, self.outputs.size))
        for row, tangent in zip(found, tangents) if has_floats else ():
            self.outputs.join(self.run, tangent, row)
        return found

    def push_specialised(self, version: Version, seeds: Seeds, count: int, order: Order) -> np.ndarray:
        for start, stop in (self.is_repeatable and self.chunks(version, count)) or [(0, count)]:
            batch = self.per_argument(self.inputs.split(seeds(start, stop)))
            stacks = [trees.follow(batch, path) for path in version.input_paths]
            value, tangents = run_primal(version, self.f, self.args, self.kwargs, stop - start, *stacks)
            if not start:
                has_floats = self.note_result(value)
                found = np.zeros((count, self.outputs.size), order=order)
            if has_floats:
                self.outputs.join(self.run, tangents, found[start:stop])
        return found

    def context(self) -> tuple[Settings, Calls | None, Position]:
        settings = self.jacobian.settings.after(self.version.reason if self.version else None)
        return settings, self.outer, arguments.position_of(self.f)

    def primal(self) -> Callable[[Seeds, int], np.ndarray]:
        """Runs f. Returns a function that gives the cotangent of the arguments for each vector, as rows."""
        version = self.version if self.compile("vjp") else None
        if version is not None:
            try:
                value, saved = run_primal(version, self.f, self.args, self.kwargs)
            except Outgrown:
                self.mode = ""
                return self.primal()
            except SideExit as exit:
                self.leave(version, exit)
                version = None
        if version is None:
            pulled = session.Pulled(self.f, self.args, self.kwargs, self.targets, *self.context())
            value = pulled.value
        has_floats = self.note_result(value)

        def one_by_one(seeds: Seeds, found: np.ndarray) -> None:
            outputs = [*filter(trees.is_inexact, trees.leaves(value))]
            for k, row in enumerate(found):
                parts = self.outputs.parts(seeds(k, k + 1)[0])
                self.inputs.join(self.run, pulled.pull(outputs, parts), row)

        def in_chunks(seeds: Seeds, found: np.ndarray) -> None:
            assert version is not None
            for start, stop in self.chunks(version, len(found)):
                batch = trees.map_leaves(arrays.conjugate, self.outputs.split(seeds(start, stop)))
                stacks = [trees.follow(batch, path) for path in version.output_paths]
                with np.errstate(all="ignore"):
                    self.inputs.join(
                        self.run, version.pull(saved, [stop - start, *stacks]), found[start:stop]
                    )

        def pull(seeds: Seeds, count: int) -> np.ndarray:
            found = np.zeros((count, self.inputs.size))
            if has_floats:
                (one_by_one if version is None else in_chunks)(seeds, found)
            return found

        return pull

"""The implicit function theorem: checks that a point is an isolated root, and gives it the derivative of one.

Each test compares like with like, so none depends on the units of an unknown or of an equation.
"""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from adjoint.adapters.common import change_of, orders, take
from adjoint.adapters.solvers.callbacks import Callback, Direction, generic
from adjoint.adapters.solvers.inverses import MANY, Correction, Equations, Inverse
from adjoint.adapters.solvers.jump_search import Search
from adjoint.adapters.solvers.recording import Recorder
from adjoint.dynamic.calls import Calls
from adjoint.runtime.linearised import linearised, pushed

BENDS = (1e-4, 1e-2, 1e-2)
"""By how much the Jacobian may change on the way to the root: at first, and after each Newton step."""
FIELD = 1e-4
"""In a large system, what lies below this share of the largest unknown is judged as if it were that large."""


class Fault(enum.Enum):
    COUNT = "there are more equations than unknowns, or fewer"
    FAR = "it is no root"
    JUMP = "the residual jumps over zero there, so it is no root"
    SINGULAR = "the Jacobian is singular there, so it is no isolated root"


class Root:
    """A point `x` that should be a root, to `tolerance` times the size of each unknown, or times `scale`."""

    inverse: Inverse

    def __init__(
        self,
        callback: Callback,
        x: np.ndarray,
        tolerance: float,
        scale: float | np.ndarray = 0.0,
        equations: Equations | None = None,
    ) -> None:
        self.equations, self.tolerance, self.scale = equations or Equations(callback, x), tolerance, scale
        self.given = self.best = np.array(x, float).ravel()
        """`best` is the root, as well as it is known."""
        with np.errstate(all="ignore"):
            self.fault = self._find_fault()

    def _find_fault(self) -> Fault | None:
        for count, limit in enumerate(BENDS):
            x = self.best
            residual, inverse = self.equations.linearised(x)
            if inverse is None:
                return Fault.COUNT
            if not np.isfinite(residual).all():
                return Fault.SINGULAR if count else Fault.FAR
            if not inverse.is_regular(self.equations.eps):
                return Fault.SINGULAR
            self.inverse, step = inverse, inverse.push(residual)
            self.best = x - step
            if not count and not self._is_near(x, residual, step):
                return Fault.FAR
            doubt, probe, value, slope = self._doubt(x, residual, step)
            if self._is_on_a_jump(x, step, inverse.push(value) + doubt - step):
                return Fault.JUMP
            if self._is_straight(x - doubt, probe, slope, limit):
                return None
        # At a kink the Jacobian changes only once. At a multiple root it goes on changing.
        near, far = (self.inverse.push(self.equations.push(x + k * doubt, probe)[1]) for k in (1, 2))
        return None if self._share(far - near, probe) <= limit else Fault.SINGULAR

    def _is_near(self, x: np.ndarray, residual: np.ndarray, step: np.ndarray) -> bool:
        """An unknown that is small by cancellation has the size of what cancels. One at zero has no size."""
        inverse, equations, error = self.inverse, self.equations, np.abs(step) / self.tolerance
        size = np.maximum(np.abs(x) + inverse.spread(np.abs(x)) / inverse.condition, self.scale)
        if len(x) > MANY and inverse.is_coupled:  # an iterative solver leaves the tails of a field
            size = np.maximum(size, FIELD * np.max(np.abs(x)))
        if np.all(error <= size):
            return True
        parameters = np.nan_to_num(equations.callback.values(), posinf=0, neginf=0)
        direction = Direction(equations.callback, parameters * generic(len(parameters)))
        moved = np.abs(inverse.push(equations.push(x, 0 * x, direction=direction)[1]))
        if not np.any(is_far := ~(error <= np.fmax(size, moved))):
            return True
        try:
            if np.array_equal(equations.push(x - is_far * step / 64, 0 * x)[0], residual):
                return True  # the step is lost in the residual's rounding, as that of sin(x + pi) is at 0
            rest = inverse.push(equations.push(np.where(is_far, 0, self.best), 0 * x)[0])
        except (ArithmeticError, ValueError):  # zero is outside the domain
            return False
        return bool(np.all((np.abs(rest) <= self.tolerance * np.abs(step))[is_far]))

    def _doubt(self, x: np.ndarray, residual: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, ...]:
        """How far off the root may be, if only for rounding; a direction to probe; the residual and its slope there."""
        rounding = 4 * self.equations.eps * np.abs(x) * np.where(step < 0, -1, 1) * generic(len(x))
        for _ in range(6):
            doubt = step + rounding
            probe = self.inverse.weakest(np.abs(doubt))
            value, slope = self.equations.push(x - doubt, probe)
            if not doubt.any() or np.any(value != residual):
                break
            rounding = rounding * 64
        return doubt, probe, value, slope

    def _is_on_a_jump(self, x: np.ndarray, step: np.ndarray, missed: np.ndarray) -> bool:
        """A Newton step that misses its aim has met a jump, or only the noise of the residual."""
        equations = self.equations
        if np.all(np.abs(step) <= 100 * equations.eps * np.abs(x)) or self._share(missed, step) < 0.1:
            return False

        def inputs_at(share: float) -> list[Any]:
            return [equations.shaped(x - share * step)]

        recorder = Recorder(equations.callback, inputs_at(0))
        return Search(recorder, lambda: [-0.5, 0, 0.5, 1], inputs_at).has_large_jump()

    def _is_straight(self, x: np.ndarray, probe: np.ndarray, slope: np.ndarray, limit: float) -> bool:
        """Whether the Jacobian at `x` is the same. What only one unknown does to the next dies out in a power."""
        bend = self.inverse.push(slope) - probe
        for _ in range(2):
            if not self._share(bend, probe) > limit:
                break
            bend, limit = self.inverse.push(self.equations.push(x, bend)[1]) - bend, BENDS[0] ** 2
        return self._share(bend, probe) <= limit

    def _share(self, part: np.ndarray, whole: np.ndarray) -> float:
        if len(whole) == 1:
            return abs(part[0] / whole[0]) if whole[0] else 0.0
        sizes = self.inverse.spread(np.abs(whole))
        sizes, is_known = np.where(sizes > 0, sizes, 1), sizes > 0
        largest = np.max(np.abs(whole) / sizes)
        return float(np.max(np.abs(part) / sizes, initial=0, where=is_known) / (largest or 1))

    def derived(self, calls: Calls, x: np.ndarray) -> Any:
        """`x` with its derivative. It must have none yet, or only right ones from the derivatives around this one.

        Newton steps whose values are taken out carry it. Each makes one more order right.
        """
        equations, shift = self.equations, self.equations.shaped(self.best - self.given)
        for _ in range(count := orders(calls)):
            residual = equations.callback.call(calls, [calls.apply(np.add, x, shift)])
            correction = Correction(self.inverse, equations, residual.shape)
            if count == 1:  # the same, in one operation
                x = calls.apply(linearised, residual, x, correction)
            else:
                change = change_of(calls, residual)
                x = calls.apply(np.add, x, calls.apply(pushed, change, correction))
        return x if equations.is_array else take(calls, x, ())

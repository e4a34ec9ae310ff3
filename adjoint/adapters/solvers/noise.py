"""Stops an ODE solver that chases rounding errors.

The derivative of a formula such as `expm1(k * t) / k` can be far noisier than its value. A solver that is asked
for more digits than there are takes ever shorter steps, and never returns.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.dynamic.store import Sealed

CALLS = 1500
"""The solver's progress is judged after each so many calls."""
FOURTH_DIFFERENCE = np.array([1, -4, 6, -4, 1]) / 8


class Noisy(Exception):
    def __init__(self, atol: np.ndarray) -> None:
        self.atol = atol
        """A tolerance that allows much longer steps."""


class NoiseMonitor(Sealed):
    def __init__(
        self, rhs: Callable[..., Any], start: float, end: float, rtol: float, atol: np.ndarray
    ) -> None:
        self.rhs, self.before, self.end, self.rtol, self.atol, self.count = rhs, start, end, rtol, atol, 0

    def __call__(self, t: float, z: np.ndarray) -> Any:
        self.check(t, z)
        return self.rhs(t, z)

    def check(self, t: float, z: np.ndarray) -> None:
        self.count += 1
        if self.count < CALLS:
            return
        step, left = 6 * (t - self.before) / CALLS, abs(self.end - t)
        self.before, self.count = t, 0
        if left < CALLS * abs(step):
            return
        slope = self.rhs(t, z)
        values = np.array([self.rhs(t + h, z + h * slope) for h in step / 100 * np.arange(10)])
        noise = np.min(
            np.abs(FOURTH_DIFFERENCE @ values.reshape(2, 5, -1)), 0
        )  # a kink spoils only one of the two
        if np.any(noise * abs(step) > 0.03 * (self.atol + self.rtol * np.abs(z))):
            raise Noisy(np.fmax(self.atol, noise * min(left, 1e6 * abs(step))))

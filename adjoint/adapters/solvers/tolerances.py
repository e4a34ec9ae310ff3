"""Absolute tolerances for the derivatives of an ODE's solution, which have other units than the user's `atol`.

A derivative times a typical change of its parameter has the units of the state. That change is first taken to be
the parameter itself, and the derivative is solved for again if it then proves too small for the tolerance.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.adapters.solvers.callbacks import Derivative, Direction, generic
from adjoint.adapters.solvers.rates import Rate

LOOSEST, SLACK = 1e-6, 1e3
"""The most that `atol` is taken to allow, relative to the state; and by how much it may be off that unchanged."""
MARGIN = 0.01
"""A parameter often changes the state by only a small share, so its tangent starts with a tighter tolerance."""
MOST_SAMPLES = 8


class Tolerances:
    def __init__(
        self, rate: Rate, rtol: float, atol: np.ndarray | float, samples: list[Any], duration: float
    ) -> None:
        """`samples` are pairs of a time and a state, from the user's solve."""
        self.rate, self.rtol, self.samples, self.duration = rate, max(rtol, 1e-14), samples, duration
        sizes = np.nan_to_num(np.abs([y for _, y in samples]), posinf=0)
        peaks, least = sizes.max(0), np.min(sizes, 0, initial=np.inf, where=sizes > 0)
        # A derivative starts at zero, where only an absolute tolerance can be met.
        fallback = np.where(peaks > 0, least, peaks.max(initial=0) or 1) * self.rtol / SLACK
        self.of_state = np.where(atol > 0, np.maximum(atol, sizes.min(0) * self.rtol / SLACK), fallback)
        with np.errstate(divide="ignore", over="ignore"):
            share = float(np.min(self.of_state / peaks, initial=np.inf)) if peaks.any() else self.rtol
        self.accuracy = max(min(share, LOOSEST), self.rtol)
        """That of the user's solution, relative to its size."""
        self.atol = self.of_state * (self.accuracy / share if share > SLACK * self.accuracy else 1)
        self.of_tangent = self.atol * (1 if isinstance(rate.callback.function, Derivative) else MARGIN)
        self.sizes = np.maximum(peaks, self.atol / np.clip(share, self.rtol / SLACK, self.accuracy))
        """Of each state. One that stays zero has the size that its tolerance suggests."""
        self.values = np.abs(np.nan_to_num(rate.callback.values(), posinf=0, neginf=0))

    def scales(self, size: int) -> np.ndarray:
        """A typical change of each of the first parameters. It is 0 for one whose value does not tell."""
        is_complex = np.iscomplexobj(self.samples[0][1])
        return np.concatenate([self.values, np.repeat(self.sizes, 1 + is_complex)])[:size]

    def typical(self, direction: np.ndarray) -> float:
        """The factor that makes a typical change of a direction."""
        scales, sizes = self.scales(len(direction)), np.abs(np.nan_to_num(direction, posinf=0, neginf=0))
        share = np.max(sizes / np.where(scales > 0, scales, np.inf), initial=0)
        if (unknown := np.where(scales > 0, 0, sizes)).any():
            share = max(
                share, self.effect(unknown * generic(len(unknown))) or (0 if share else unknown.max())
            )
        return 1 / share if share > 0 else 1.0

    def effect(self, direction: np.ndarray) -> float | None:
        """The share by which a direction may change the state. None if that is lost in the state's own error."""
        rate, stride = self.rate, len(self.samples) // MOST_SAMPLES + 1
        pairs = [
            (
                Direction(rate.callback, direction[: rate.callback.size]),
                np.zeros(rate.shape, self.samples[0][1].dtype),
            )
        ]

        def forcing(t: float, y: np.ndarray) -> np.ndarray:
            return (
                np.nan_to_num(
                    rate.rows(rate.callback.push(None, rate.at(t, y), pairs)[1]), posinf=0, neginf=0
                )
                / self.sizes
            )

        nudge = 1 - np.clip(self.accuracy, 1e-10, 1e-3) * generic(rate.size)
        found = np.array([[forcing(t, y), forcing(t, y * nudge)] for t, y in self.samples[::stride]])
        size, noise = np.max(np.abs(found[:, 0])), np.max(np.abs(found[:, 1] - found[:, 0]))
        return None if noise > 0.3 * size else float(size * self.duration)

    def shortfall(self, reached: float, direction: np.ndarray) -> float:
        """The factor by which to tighten a tolerance that was this share of the derivative in a direction."""
        is_enough = reached <= max(self.accuracy, min(self.accuracy / MARGIN, 1e-3))
        if is_enough or not np.isfinite(reached) or self.effect(direction) is None:
            return 1.0
        return 10 * reached / self.accuracy

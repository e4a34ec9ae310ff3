"""Absolute tolerances for the derivatives of an ODE's solution, which have other units than the user's `atol`.

A derivative times a typical change of its parameter has the units of the state. That change is first taken to be
the parameter itself, and the derivative is solved for again if it then proves too small for the tolerance.
"""

from __future__ import annotations

import numpy as np

from adjoint.adapters.solvers.callbacks import generic
from adjoint.adapters.solvers.integrands import Point
from adjoint.adapters.solvers.rates import Rate

LOOSEST, SLACK = 1e-6, 1e3
"""The most that `atol` is taken to allow, relative to the state; and by how much it may be off that unchanged."""
MARGIN = 0.01
"""A parameter often changes the state by only a small share, so its tangent starts with a tighter tolerance."""
MOST_SAMPLES, ATTEMPTS = 8, 3
HARMLESS, TIGHTEST = 10, 1e-11
"""Errors may be magnified so much, and no caution takes the relative tolerance below this."""


def _sizes(x: np.ndarray) -> np.ndarray:
    """Absolute values, with zero for any that is not finite."""
    return np.where(np.isfinite(x), np.abs(x), 0)


class Tolerances:
    def __init__(
        self, rate: Rate, rtol: float, atol: np.ndarray | float, samples: list[Point], duration: float
    ) -> None:
        """`samples` are pairs of a time and a state, from the user's solve."""
        self.rate, self.rtol, self.samples, self.duration = rate, max(rtol, 1e-14), samples, duration
        sizes = _sizes(np.array([y for _, y in samples]))
        peaks = sizes.max(0)
        self.of_state = np.maximum(atol, sizes.min(0) * (self.rtol / SLACK))
        if not np.all(atol):  # a derivative starts at zero, where only an absolute tolerance can be met
            least = np.min(sizes, 0, initial=np.inf, where=sizes > 0)
            fallback = np.where(peaks > 0, least, peaks.max(initial=0) or 1) * self.rtol / SLACK
            self.of_state = np.where(atol > 0, self.of_state, fallback)
        with np.errstate(divide="ignore", over="ignore"):
            share = float((self.of_state / peaks).min()) if peaks.any() else self.rtol
        self.accuracy = max(min(share, LOOSEST), self.rtol)
        """That of the user's solution, relative to its size."""
        self.atol = self.of_state * (self.accuracy / share if share > SLACK * self.accuracy else 1)
        self.of_tangent = self.atol * (1 if rate.inner else MARGIN)
        self.sizes = np.maximum(peaks, self.atol / min(max(share, self.rtol / SLACK), self.accuracy))
        """Of each state. One that stays zero has the size that its tolerance suggests."""
        self.values = _sizes(rate.callback.values())

    def caution(self, slowing: float) -> float:
        """A factor for all tolerances. `slowing` is by how much the user's steps have shrunk.

        In a spike, as of a relaxation oscillator, the sensitivities grow with the speed and then cancel. That magnifies
        their errors by the ratio of the speeds.
        """
        if slowing < 10 * HARMLESS:
            return 1.0
        with np.errstate(all="ignore"):
            rates = np.array([self.rate.integrand.value(t, y) for t, y in self.samples])
        speeds = (_sizes(rates) / self.sizes).max(1)
        ratio = min(slowing, speeds.max() / max(speeds.min(), 1 / self.duration))
        return min(max(HARMLESS / max(ratio, 1), TIGHTEST / self.rtol), 1.0)

    def scales(self, size: int) -> np.ndarray:
        """A typical change of each of the first parameters. It is 0 for one whose value does not tell."""
        return np.concatenate([self.values, self.sizes.repeat(self.rate.integrand.dtype.itemsize // 8)])[
            :size
        ]

    def typical(self, directions: np.ndarray) -> np.ndarray:
        """The factor that makes a typical change of each direction."""
        scales, sizes = self.scales(directions.shape[1]), _sizes(directions)
        shares = (sizes / np.where(scales > 0, scales, np.inf)).max(1)
        for k, unknown in enumerate(() if scales.all() else np.where(scales > 0, 0, sizes)):
            if unknown.any():
                effect = self.effect(unknown * generic(len(unknown)))
                shares[k] = max(shares[k], effect or (0 if shares[k] else unknown.max()))
        return 1 / np.where(shares > 0, shares, 1)

    def effect(self, direction: np.ndarray) -> float | None:
        """The share by which a direction may change the state. None if that is lost in the state's own error."""
        rate, stride = self.rate, len(self.samples) // MOST_SAMPLES + 1
        rhs = rate.forward(direction[None, : rate.callback.size])

        def forcing(t: float, y: np.ndarray) -> np.ndarray:
            return rhs(t, np.append(y, np.zeros(rate.size)))[rate.size :] / self.sizes

        nudge = 1 - np.clip(self.accuracy, 1e-10, 1e-3) * generic(rate.size)
        found = np.array([[forcing(t, y), forcing(t, y * nudge)] for t, y in self.samples[::stride]])
        found = np.where(np.isfinite(found), found, 0)
        size, noise = np.max(np.abs(found[:, 0])), np.max(np.abs(found[:, 1] - found[:, 0]))
        return None if noise > 0.3 * size else float(size * self.duration)

    def shortfall(self, reached: float, direction: np.ndarray) -> float:
        """The factor by which to tighten a tolerance that was this share of the derivative in a direction."""
        is_enough = reached <= max(self.accuracy, min(self.accuracy / MARGIN, 1e-3))
        if is_enough or not np.isfinite(reached) or self.effect(direction) is None:
            return 1.0
        return 10 * reached / self.accuracy

"""What the solves for the derivatives of one ODE share."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from adjoint.adapters.solvers import jacobians
from adjoint.adapters.solvers.callbacks import generic
from adjoint.adapters.solvers.integrands import Point
from adjoint.adapters.solvers.paths import Path, tabulated
from adjoint.adapters.solvers.pieces import Timeline
from adjoint.adapters.solvers.rates import Rate
from adjoint.adapters.solvers.stepping import Options, Stepper, System
from adjoint.adapters.solvers.tolerances import Tolerances
from adjoint.dynamic.store import Sealed
from adjoint.errors import refuse

DRIFT, SMALLEST_DRIFT = 1e4, 0.01
"""Two solves of one ODE may differ by this many tolerances, or by this share of a state."""
DRIFTED = (
    "the ODE has another solution when it is solved again for its derivative: it has a short pulse, or is chaotic",
    "limit the step with `max_step` or `hmax`, solve it piece by piece, or tighten the tolerances.",
)


class Course(Sealed):
    """An ODE that has been solved. Its callback must be as it was then, whenever a method is called."""

    def __init__(
        self, rate: Rate, timeline: Timeline, options: Options, samples: list[Point], dense: Any = None
    ) -> None:
        """The first sample of the solution is its start. `dense` is SciPy's dense output, if there is any."""
        self.rate, self.timeline, self.options, self.samples = rate, timeline, options, samples
        self.dense = dense
        self.tolerances = Tolerances(rate, options.rtol, options.atol, samples, timeline.high - timeline.low)
        if not options.caution:
            self.options = options._replace(caution=self.tolerances.caution(timeline.slowing))
        self.stepper = Stepper(timeline, self.options._replace(rtol=self.tolerances.rtol))

    @functools.cached_property
    def band(self) -> jacobians.Band:
        return jacobians.Band(self.rate.base, self.samples)

    @functools.cached_property
    def jacobian(self) -> jacobians.Jacobian:
        return jacobians.by_state(self.rate, self.tolerances.atol)

    @functools.cached_property
    def path(self) -> Path:
        if self.dense is not None:
            return tabulated(self.dense)
        rate = self.rate
        rhs, atol = rate.values(), self.tolerances.atol
        system = System(rhs, atol, self.jacobian, lambda: self.band.repeated(rate.size), rate.is_compiled)
        with np.errstate(all="ignore"):
            return self.stepper.densely(system, self.timeline.pieces, self.samples[0][1].copy())

    def state_at(self, t: float) -> np.ndarray:
        """For a few times, which do not pay for making the path."""
        return self.path(t) if self.dense is None or "path" in vars(self) else self.dense(t)

    def error(self, y: np.ndarray) -> np.ndarray:
        """One that a state may well have."""
        tolerances = self.tolerances
        return 0.1 * (tolerances.atol + tolerances.rtol * np.abs(y)) * generic(self.rate.size)

    def rates(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Of the solution. A stiff right-hand side magnifies the state's error, so the path may tell them better."""
        value = self.rate.integrand.value
        rates = np.array([*map(value, times, states)])
        if not self.options.is_stiff or self.timeline.low == self.timeline.high:
            return rates
        (slopes, widths), errors = self.path.slopes(times), self.error(states)
        with np.errstate(all="ignore"):
            noise = np.abs(np.array([*map(value, times, states + errors)]) - rates)
        is_magnified = (noise * widths > 30 * errors) & (np.abs(slopes - rates) < 300 * noise)
        return np.where(is_magnified & (times != self.timeline.span[0])[:, None], slopes, rates)

    def check_follows(self, states: np.ndarray, solution: np.ndarray) -> None:
        """Our solves take steps of their own, and may meet a pulse that the user's has passed over."""
        share = max(SMALLEST_DRIFT, DRIFT * self.options.rtol)
        drift = np.abs(states - solution).max(0) - DRIFT * self.tolerances.of_state
        if (drift > share * np.abs(solution).max(0)).any():  # a state may be small just at these times
            if (drift > share * np.abs(np.vstack([solution, self.path.at(self.path.edges)])).max(0)).any():
                refuse(*DRIFTED)

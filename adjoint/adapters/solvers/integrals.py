"""The derivative of an integral by the parameters of its integrand, which is an integral too."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate

from adjoint.adapters.protocols import Kwargs
from adjoint.adapters.solvers.callbacks import FEW
from adjoint.adapters.solvers.integrands import NO_STATE
from adjoint.adapters.solvers.levels import Level, expanded
from adjoint.adapters.solvers.rates import Rate
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.store import Sealed
from adjoint.errors import refuse
from adjoint.runtime.linearised import linearised
from adjoint.runtime.products import matrix_times

WAY_OUT = "raise `limit`, loosen the tolerances, or split the range where the integrand is not smooth."
POLE = (
    "the integrand of `{}` has a singularity that moves with a differentiated value",
    "substitute so that the singularity is at a constant place.",
)
DEFAULT_TOLERANCE, LOOSEST, ROUNDING = 1.49e-8, 1e-4, 1e-13
"""All are relative. An absolute tolerance has the units of the value, which are not those of its derivative."""
SLIVER = 1e-12
"""QUADPACK gives up on an interval that is not much wider than rounding."""
MANY_ENTRIES = 64
"""From here on, `quad_vec` is quicker than `quad` for each."""
TINY = np.finfo(float).tiny


def has_converged(result: tuple[Any, ...], is_complex: bool) -> bool:
    """`quad` adds a message to the full output if it has not."""
    if is_complex:
        return all(isinstance(part, dict) or len(part) == 1 for part in result[2].values())
    return len(result) == 3


def relative_tolerance(epsabs: float, epsrel: float, size: float) -> float:
    if epsrel > 0:
        return max(epsrel, ROUNDING)
    return min(max(epsabs / size, ROUNDING), DEFAULT_TOLERANCE) if size else DEFAULT_TOLERANCE


class Samples(dict[float, Any]):
    """A vector function that keeps its values. A rough integral then tells its size, and the others repeat nothing."""

    def __init__(self, function: Callable[[float], np.ndarray]) -> None:
        self.function = function

    def __missing__(self, x: float) -> Any:
        return self.setdefault(x, self.function(x).copy())

    def entry(self, k: int) -> Callable[[float], Any]:
        return lambda x: self[x][k]

    def areas(self) -> np.ndarray:
        """Under each absolute value."""
        places = sorted(self)
        heights, widths = np.abs([self[x] for x in places]), np.diff(places)
        heights[~np.isfinite(heights)] = 0
        return widths @ (np.minimum(heights[1:], heights[:-1]) + ROUNDING * heights[1:])


class Range(Sealed):
    """Where and how accurately a value has been integrated. `options` are those of `quad`."""

    def __init__(self, solver: str, limits: Sequence[float], size: float, options: Kwargs) -> None:
        self.solver, self.limits, self.options, self.size = solver, limits, options, size
        self.rtol = relative_tolerance(options["epsabs"], options["epsrel"], size)
        self.loose = min(max(self.rtol, options["epsabs"] / (size or np.inf), DEFAULT_TOLERANCE), LOOSEST)
        self.switches: list[float] = [] if options["points"] is None else np.ravel(options["points"]).tolist()
        """Where the integrand is not smooth. `quad` can misjudge its error at a jump by orders of magnitude."""
        self.partition: list[float] = []
        """Where the value's integral was split. From there on, a derivative's sees each peak that that one has."""

    def split(self, ends: np.ndarray) -> None:
        """As the value's integral was. SciPy takes an infinite range to (0, 1], by x = (1 - t) / t."""
        low, high = sorted(self.limits)
        if np.inf in (-low, high):
            far = 1 / np.abs(ends[ends != 0]) - 1
            ends = low + far if -np.inf < low else high - far if high < np.inf else np.r_[far, -far, 0]
        self.partition = ends.tolist()

    def pieces(self, points: list[float]) -> list[tuple[Any, Any, Any, float]]:
        """Limits, points and a share of the tolerance. SciPy takes no points in an infinite range."""
        a, b = self.limits
        ends = [min(a, b), *sorted(float(x) for x in points if min(a, b) < x < max(a, b)), max(a, b)]
        inside = [
            x
            for before, x in itertools.pairwise(ends[:-1])
            if min(x - before, ends[-1] - x) > SLIVER * abs(x)
        ]
        inside = inside[:: 1 if a < b else -1]
        if not inside or self.options["weight"]:
            return [(a, b, None, 1.0)]
        margin = np.copysign(np.max(np.abs(inside)) / np.e or 1, b - a)
        first, last = (inside[0] - margin if np.isinf(a) else a), (inside[-1] + margin if np.isinf(b) else b)
        # It maps a tail to a unit range, and at first sees only a part of one that starts far out.
        share = 1 / (1 + abs(last - first))
        found = [(a, first, None, share), (first, last, inside, 1.0), (last, b, None, share)]
        return [piece for piece in found if piece[0] is not piece[1]]

    def integrated(self, f: Callable[[float], Any], points: list[float], epsabs: float, epsrel: float) -> Any:
        """None if it does not converge."""
        total, limit = 0.0, 4 * max(self.options["limit"], 50) + 4 * len(points)
        for a, b, inside, share in self.pieces(points):
            own = {"epsabs": max(epsabs * share, TINY), "epsrel": epsrel, "points": inside, "limit": limit}
            result = integrate.quad(f, a, b, full_output=1, **self.options | own)
            if not has_converged(result, self.options["complex_func"]):
                return None
            total += -result[0] if b < a and self.options["complex_func"] and ignores_order() else result[0]
        return total

    def integrals(self, function: Callable[[float], np.ndarray], growths: np.ndarray) -> np.ndarray:
        """Of each entry. They come in a row for each growth, which is by how much that changes the parameters."""
        samples, points = Samples(function), self.switches + self.partition
        if self.limits[0] == self.limits[1]:
            return np.zeros((len(growths), 1))
        self.integrated(samples.entry(0), points, 1e300, 1.0)
        areas = samples.areas().reshape(len(growths), -1) * self.mean_weight()
        for k, area in enumerate(areas.flat) if len(points) > 1 and not self.options["weight"] else ():
            if self.has_pole(samples.entry(k), area):
                refuse(POLE[0].format(self.solver), POLE[1])
        if areas.size >= MANY_ENTRIES and not self.options["weight"]:
            if (found := self.all_at_once(samples, areas, growths)) is not None:
                return found.reshape(areas.shape)
        entries = enumerate(zip(areas.ravel().tolist(), growths.repeat(areas.shape[1])))
        return np.reshape([self.integral(samples.entry(k), *sizes) for k, sizes in entries], areas.shape)

    def integral(self, f: Callable[[float], Any], area: float, growth: float) -> Any:
        total = self.integrated(
            f, self.switches + self.partition, max(1e-2 * self.rtol, ROUNDING) * area, self.rtol
        )
        if total is None:  # the derivative may be the harder integral, or be nothing but rounding
            total = self.integrated(
                f, self.switches, max(self.loose * area, ROUNDING * self.size * growth), self.loose
            )
        cause = f"the integral of the derivative of `{self.solver}`'s integrand did not converge"
        return refuse(cause, WAY_OUT) if total is None else total

    def all_at_once(self, samples: Samples, areas: np.ndarray, growths: np.ndarray) -> np.ndarray | None:
        """Each entry is integrated in units of its own size. One that may be only rounding gets a larger unit."""
        points, growths = self.switches + self.partition, growths[:, None]
        units = np.maximum(areas, 1e-4 * np.max(areas / growths) * growths).ravel()
        units, total = np.where(units > 0, units, np.max(units) or 1), 0.0
        options = {"epsrel": 0, "norm": "max", "limit": 4 * (50 + len(points)), "full_output": True}
        for a, b, inside, share in self.pieces(points):
            epsabs = max(self.rtol, 10 * ROUNDING) * share
            found, _, report = integrate.quad_vec(
                lambda x: samples[x] / units, min(a, b), max(a, b), epsabs, points=inside, **options
            )
            if not report.success:
                return None
            total = total + (found if a < b else -found)
        return total * units

    def has_pole(self, f: Callable[[float], Any], area: float) -> bool:
        """At the end of an interval, QUADPACK may extrapolate a divergent integral to a finite value."""
        low, high = sorted(self.limits)
        ends = [x for x in (low, high, *self.switches) if np.isfinite(x)]
        places = [*ends, *self.partition]
        width = max(places) - min(places) or 1.0
        for x, step in itertools.product(ends, (-1e-9 * width, 1e-9 * width)):
            if low < x + step < high and low < x + 1000 * step < high and x + step / 100 != x:
                with contextlib.suppress(ArithmeticError, ValueError):
                    near, far = abs(f(x + step)), abs(f(x + 1000 * step))
                    if (
                        near > 900 * far
                        and near * abs(step) > self.rtol * area
                        and abs(f(x + 30 * step)) < near / 20
                    ):
                        return True
        return False

    def mean_weight(self) -> float:
        weight, width = self.options["weight"] or "", abs(self.limits[1] - self.limits[0]) or 1.0
        return width ** (-1 if weight == "cauchy" else sum(self.options["wvar"]) if "alg" in weight else 0)


@functools.cache
def ignores_order() -> bool:
    """Whether `quad` takes no notice of the order of its limits, for a complex function."""
    return bool(integrate.quad(lambda x: 1.0, 1, 0, complex_func=True)[0].real > 0)


class Integral(Sealed):
    """The linear map from a change of the parameters to that of a flat integral."""

    def __init__(self, rate: Rate, span: Range, pushes: int) -> None:
        """`pushes` is how many tangents are to be expected."""
        self.rate, self.span, self.pushes, self.size = rate, span, pushes, rate.callback.size
        self.restored, self.width = rate.integrand.reachable.restored, rate.integrand.width
        values = np.abs(rate.callback.values())
        self.growths = 1 / np.where(values > 0, values, 1)
        self.is_wide = self.size > FEW and rate.integrand.dtype == float
        """Whether a pullback costs less than all the tangents."""

    def along(self, directions: np.ndarray) -> np.ndarray:
        with self.restored(), np.errstate(all="ignore"):
            rhs, width = self.rate.forward(directions), self.width
            growths = np.max(np.abs(directions) * self.growths, 1)
            found = self.span.integrals(lambda x: rhs(x, NO_STATE)[width:], np.where(growths > 0, growths, 1))
        return np.broadcast_to(found, (len(directions), width))

    def pulled(self, cotangent: np.ndarray) -> np.ndarray:
        with self.restored(), np.errstate(all="ignore"):
            pull = self.rate.backward()
            return self.span.integrals(lambda x: pull(x, NO_STATE, cotangent.copy()), self.growths)

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        return self.pulled(np.ones(1)) if self.is_wide and self.width == 1 else self.along(np.eye(self.size))

    def push(self, tangent: np.ndarray) -> np.ndarray:
        if self.size < 2 * self.pushes or not np.isfinite(tangent).all():
            return matrix_times(tangent, self.matrix)
        return self.along(tangent[None])[0].copy()

    def pull(self, cotangent: np.ndarray) -> np.ndarray:
        if self.is_wide and self.width > 1:
            return self.pulled(cotangent)[:, 0]
        return np.real(matrix_times(self.matrix, cotangent))


def to_every_order(levels: Sequence[Level], rate: Rate, span: Range, value: np.ndarray) -> Any:
    """A flat integral with its derivatives. To each, those inside it are more entries of the integrand."""
    (calls, _), *outer = levels
    if not rate.callback.size:
        return to_every_order(outer, outer[0].view(rate), span, value) if outer else value
    integral = Integral(rate, span, len(calls.directions) if isinstance(calls, Forward) else 0)
    parameters = rate.callback.parameters(calls)
    if not outer:
        return calls.apply(linearised, parameters, value, integral)
    lifted = outer[0].lifted(rate, np.eye(integral.size), rate.integrand.example)
    rows = to_every_order(outer, lifted, span, np.append(value, integral.matrix))
    return expanded(calls, calls.run(np.reshape, rows, (-1, len(value))), parameters)

"""scipy.integrate: `quad` here, and the ODE solvers in `odes`."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np
from scipy import integrate

from adjoint.dispatch.adapters import DECLINED
from adjoint.dispatch.calls import Calls, handles_instances
from adjoint.dispatch.science.common import change, fail, held, named, take, varies, withhold
from adjoint.dispatch.science.solvers import jumps, odes
from adjoint.dispatch.science.solvers.callbacks import FEW, Callback, Direction, as_tuple, withhold_stored
from adjoint.dispatch.store import Sealed
from adjoint.dispatch.surroundings import Surroundings
from adjoint.errors import refuse
from adjoint.runtime import trees
from adjoint.runtime.linearised import linearised
from adjoint.runtime.products import matrix_times

UNCONVERGED = "the integral of the derivative of `quad`'s integrand did not converge"
WAY_OUT = "raise `limit`, loosen the tolerances, or split the range where the integrand is not smooth."
ADAPTIVE = set(
    """quad_vec cubature tanhsinh nsum romberg quadrature solve_bvp ode complex_ode OdeSolver RungeKutta RK23
    RK45 DOP853 Radau BDF LSODA""".split()
)
"""They refine until the value is good enough, which says nothing of its derivative."""


def adapt(calls: Calls, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if (name := f.__qualname__.partition(".")[0]) in ADAPTIVE:
        name = type(args[0]).__name__ if "." in f.__qualname__ and args else name
        calls.refuse(f"`{name}` has no derivative rule", "use `quad`, `solve_ivp` or a fixed rule.")
    handlers: dict[str, Any] = {"quad": quad, "solve_ivp": odes.solve_ivp, "odeint": odes.odeint}
    return handlers[f.__name__](calls, f, **named(f, args, kwargs)) if f.__name__ in handlers else DECLINED


def has_converged(result: tuple[Any, ...], is_complex: bool) -> bool:
    """SciPy adds a message to the full output if it has not."""
    return all(len(part) == 1 for part in result[2].values()) if is_complex else len(result) == 3


class Slope:
    """The derivative of an integrand in one direction."""

    def __init__(self, callback: Callback, direction: np.ndarray) -> None:
        self.callback, self.pairs = callback, [(Direction(callback, direction), None)]

    def __call__(self, x: Any) -> Any:
        return self.at(None, x)

    def at(self, outer: Calls | None, x: Any) -> Any:
        run: Any = outer.apply if outer else operator.call
        tangent = self.callback.push(outer, [run(np.float64, x)], self.pairs)[1][0]
        return run(operator.getitem, run(np.ravel, tangent), 0)


@handles_instances(Slope)
def _slope_inside_a_derivative(calls: Calls, slope: Slope, x: Any) -> Any:
    return slope.at(calls, x)


class Integral(Sealed):
    """The derivative of an integral by the parameters of its integrand, which is an integral too."""

    def __init__(self, callback: Callback, surroundings: Surroundings, limits: Any, options: Any) -> None:
        self.callback, self.surroundings, self.limits, self.options = callback, surroundings, limits, options

    def along(self, run: Any, direction: np.ndarray) -> Any:
        slope, total = Slope(self.callback, direction), 0.0
        for piece in itertools.pairwise(self.limits):
            result = run(integrate.quad, slope, *piece, full_output=1, **self.options)
            if not has_converged(result, self.options["complex_func"]):
                refuse(UNCONVERGED, WAY_OUT)
            total = run(operator.add, total, result[0])
        return total

    def split_at_kinks(self) -> None:
        """The derivative jumps there, and `quad` can misjudge its error at a jump by orders of magnitude."""
        a, b = self.limits
        if not self.options["weight"]:
            with self.surroundings.restored():
                self.limits = [
                    a,
                    *jumps.kinks(self.callback, lambda: spread_over(a, b, self.options["points"])),
                    b,
                ]

    def push(self, tangent: np.ndarray) -> Any:
        size = np.max(np.abs(np.nan_to_num(tangent))) or 1.0
        with self.surroundings.restored():
            return np.asarray(size * self.along(operator.call, tangent / size))

    def pull(self, cotangent: Any) -> Any:
        return np.real(cotangent * self.gradient)

    @functools.cached_property
    def gradient(self) -> np.ndarray:
        callback, options = self.callback, self.options
        with self.surroundings.restored():
            if callback.size > FEW and not options["weight"] and not options["complex_func"]:
                settings = {key: options[key] for key in ("epsabs", "epsrel", "points")}
                pieces = [
                    integrate.quad_vec(
                        lambda x: callback.pull([x], 1.0)[1], *piece, norm="max", full_output=True, **settings
                    )
                    for piece in itertools.pairwise(self.limits)
                ]
                if all(report.success for _, _, report in pieces):
                    return np.sum([found for found, _, _ in pieces], 0)
            return np.array([self.along(operator.call, unit) for unit in np.eye(callback.size)])


def quad(calls: Calls, f: Any, func: Any, a: Any, b: Any, args: Any, full_output: Any, **options: Any) -> Any:
    args, reaches = as_tuple(args), calls.store.reaches
    if options["weight"] is not None and reaches(a, b, options["wvar"]):
        cause = "`quad` has a `weight`, and its limits or `wvar` are differentiated"
        calls.refuse(cause, "put the weight into the integrand.")
    surroundings = Surroundings(func, args)
    result = calls.run(f, func, a, b, args, 1, **options)
    value, reports = held(calls, result[0]), [x for x in trees.leaves(result[1:]) if trees.is_inexact(x)]
    withhold(
        calls, reports, "the error estimate and the reports of `quad` have no derivative", "use its value."
    )
    if not has_converged(result, options["complex_func"]):
        fail(calls, [value], "`quad` did not converge", WAY_OUT)
    else:
        value = by_integrand(calls, value, func, args, a, b, surroundings, options)
        with surroundings.restored():
            for limit, op in [(a, np.subtract), (b, np.add)]:
                if reaches(limit) and np.isfinite(limit):
                    height = calls.run(np.sum, calls.run(func, take(calls, held(calls, limit), ()), *args))
                    value = calls.apply(op, value, calls.apply(np.multiply, height, change(calls, limit)))
    withhold_stored(calls, surroundings, "quad")
    value = calls.apply(complex if options["complex_func"] else float, take(calls, value, ()))
    return value, *result[1 : None if full_output else 2]


def spread_over(a: Any, b: Any, breaks: Any) -> np.ndarray:
    """Points inside a range, in order: closer together near its ends, and one in each piece that the user has named."""
    shares = (1 - np.cos(np.linspace(0.01, 0.99, 21) * np.pi)) / 2
    if np.isfinite([a, b]).all():
        if breaks is not None and a != b:
            ends = np.unique([0, 1, *np.clip((np.ravel(breaks) - a) / (b - a), 0, 1)])
            shares = np.union1d(shares, (ends[1:] + ends[:-1]) / 2)
        return a + (b - a) * shares
    origin = a if np.isfinite(a) else b if np.isfinite(b) else 0
    low, high = np.arctan([a - origin, b - origin])
    return origin + np.tan(low + (high - low) * shares)


def by_integrand(
    calls: Calls, value: Any, func: Any, args: Any, a: Any, b: Any, surroundings: Surroundings, options: Any
) -> Any:
    callback = Callback(calls, func, args, [np.float64(0)], None, surroundings)
    if not callback.size:
        return value
    # A derivative may be zero by cancellation, which no relative tolerance can be met for.
    options = options | {"epsabs": max(options["epsabs"], 1e-2 * options["epsrel"] * abs(value.item()))}
    limits = [take(calls, held(calls, limit), ()) for limit in (a, b)]
    with surroundings.restored():
        places = functools.partial(spread_over, limits[0], limits[1], options["points"])
        if jumps.has_moving_jump(callback, places, lambda x: [np.float64(x)]):
            fail(calls, [value], *jumps.refusal(callback, "quad"))
            return value
    integral, parameters = Integral(callback, surroundings, limits, options), callback.parameters(calls)
    if not varies(calls.outer, func, args, a, b):
        integral.split_at_kinks()  # never under another derivative, which has to find them inside the range
        return calls.apply(linearised, parameters, value, integral)
    with surroundings.restored():
        gradient = calls.run(np.array, [integral.along(calls.run, unit) for unit in np.eye(callback.size)])
    return calls.apply(np.add, value, calls.apply(matrix_times, gradient, change(calls, parameters)))

"""A minimum is a root of the gradient of the Lagrangian, in the unknowns and the multipliers of the active constraints.

SciPy's solvers may stop short of a constraint that is active, or on one that is not. So the active set is a guess,
which stands once each multiplier and each slack has the right sign, by more than its error.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize

from adjoint.adapters.common import constant_copy, fail, take, varies
from adjoint.adapters.protocols import Args, Function, Kwargs, Numeric
from adjoint.adapters.solvers import roots
from adjoint.adapters.solvers.callbacks import Callback, generic
from adjoint.adapters.solvers.inverses import Equations
from adjoint.adapters.solvers.isolation import Root
from adjoint.adapters.solvers.slopes import Slope
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.reachable_state import ReachableState

Functions = list[tuple[Function, Sequence[object]]]
TOUCHING, ROUNDING, MOST_GUESSES = 1e-7, 1e-13, 12
WEAK = "a bound or constraint is only just active, so the solution of `{}` has a kink there"
WEAK_WAY_OUT = "move the input a little, or leave that bound or constraint out, or make it an equality."
DEGENERATE = (
    "`{}` has stopped where there is no isolated minimum, or where the active constraints are dependent"
)
DEGENERATE_WAY_OUT = (
    "remove redundant bounds and constraints, check that it is smooth, and tighten the tolerances."
)


def product(x: np.ndarray, matrix: np.ndarray) -> Any:
    return matrix @ x


def constraint_values(x: np.ndarray, functions: Functions) -> Any:
    """The unknowns come first, for their bounds."""
    return np.concatenate([np.ravel(x), *[np.ravel(np.asarray(f(x, *args))) for f, args in functions]])


def lagrangian(
    z: np.ndarray,
    form: Numeric,
    objective: Function,
    args: Args,
    functions: Functions,
    rows: np.ndarray,
    at: np.ndarray,
) -> Any:
    """`z` is the unknowns, which are like `form`, and then a multiplier for each of these rows."""
    n = np.size(form)
    x = z[:n] if np.ndim(form) else z[0]
    return objective(x, *args) - z[n:] @ (constraint_values(x, functions)[rows] - at)


def _standard(constraint: Any) -> tuple[Function, Sequence[object], Any, Any]:
    if isinstance(constraint, dict):
        high = 0.0 if constraint["type"].lower() == "eq" else np.inf
        return constraint["fun"], constraint.get("args", ()), 0.0, high
    if isinstance(constraint, optimize.LinearConstraint):
        return product, (constraint.A,), constraint.lb, constraint.ub
    return constraint.fun, (), constraint.lb, constraint.ub


def implied_rows(
    normals: np.ndarray, is_equality: np.ndarray, gradient: np.ndarray, is_fixed: np.ndarray
) -> np.ndarray:
    """Of some active rows, those that the others hold in place, while they alone balance the gradient.

    The normals point inwards. Only among rows that are linear and constant, or `is_fixed`, does a dependence last.
    """
    normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + np.finfo(float).tiny)
    pushes = np.vstack([normals, -normals * is_equality[:, None]]).T
    is_used = optimize.nnls(pushes, gradient / (np.abs(gradient).max() or 1))[0].reshape(2, -1).max(0) > 1e-12
    basis = normals[is_used & is_fixed]
    shares = np.linalg.lstsq(basis.T, normals.T, rcond=None)[0].T
    shares[np.abs(shares) < 1e-12] = 0
    is_spanned = np.all(np.abs(shares @ basis - normals) <= 1e-12 * np.abs(shares) @ np.abs(basis), 1)
    return is_fixed & ~is_used & is_spanned


class Minimum:
    """The point `x` at which a solver has stopped. `given` are the solver's arguments."""

    def __init__(
        self,
        calls: Calls,
        name: str,
        objective: Function,
        args: Args,
        x: Any,
        given: Kwargs,
        state: ReachableState,
    ) -> None:
        self.calls, self.name, self.objective, self.args, self.given = calls, name, objective, args, given
        self.x, self.state, self.n = x, state, np.size(x)
        self.point = np.array(x)[()]
        self.tolerance, self.scale = roots.tolerance_of(given), roots.scale_of(name, x, given)
        constraints, bounds = given.get("constraints") or (), given.get("bounds")
        constraints = (
            [constraints] if isinstance(constraints, dict) or hasattr(constraints, "lb") else constraints
        )
        self.functions: Functions = []
        limits = [self.follow(roots.limits_of, name, bounds, self.n)]
        moving = [np.full(self.n, varies(calls, bounds))]
        for function, extra, *sides in map(_standard, constraints):
            self.functions.append((function, extra))
            with state.restored():
                count = np.size(function(self.point.copy(), *extra))
            limits.append(self.follow(roots.limits_of, "", sides, count))
            moving.append(np.full(count, varies(calls, function, extra, sides)))
        self.is_moving = np.concatenate(moving)
        self.low, self.high = (self.follow(np.concatenate, [*side]) for side in zip(*limits))
        self.side = np.zeros(len(self.low), int)
        """For each row: 1 if it is held at its lower limit, -1 if at its upper, and otherwise 0."""

    def follow(self, function: Function, *args: object) -> Any:
        return self.calls.apply(function, *args) if varies(self.calls, args) else function(*args)

    def callback(self, function: Function | Slope, args: Args, x: Numeric) -> Callback:
        return Callback(self.calls, function, args, [x], 0, self.state)

    def slope_of(self, objective: Function) -> Slope:
        return Slope(objective, self.name, next(iter(self.given.values())))

    def values_at(self, x: np.ndarray) -> np.ndarray:
        with self.state.restored():
            return constraint_values(np.reshape(x[: self.n], np.shape(self.point))[()].copy(), self.functions)

    def normals_at(self, x: np.ndarray) -> np.ndarray:
        """Those of the constraints, without the bounds."""
        if not self.functions:
            return np.zeros((0, self.n))
        return self.callback(constraint_values, (self.functions,), self.point).jacobian([x.copy()])[self.n :]

    def objective_slope(self) -> Callback:
        return self.callback(self.slope_of(self.objective), self.args, self.point)

    def gradient_at(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(Equations(self.objective_slope(), self.point).push(x, 0 * x)[0])

    def derived(self) -> Any:
        """`x`, with its derivative."""
        calls, x = self.calls, self.x
        if np.isinf(self.low).all() and np.isinf(self.high).all():
            slope = self.slope_of(self.objective)
            return roots.differentiable_root(
                calls, self.name, slope, self.args, x, True, self.given, self.state
            )
        x = take(calls, constant_copy(calls, x), ... if isinstance(x, np.ndarray) else ())
        if not calls.store.reaches(self.objective, self.args, self.functions, self.low, self.high):
            return x
        with np.errstate(all="ignore"):
            found = self.settled()
        if isinstance(found, tuple):
            fail(calls, [x], found[0].format(self.name), found[1])
            return x
        if not self.side.any():
            return found.derived(calls, x)
        z = found.derived(
            calls, calls.apply(np.concatenate, [calls.apply(np.ravel, x), found.given[self.n :]])
        )
        return calls.apply(np.array, take(calls, z, slice(self.n))) if np.ndim(x) else take(calls, z, 0)

    def settled(self) -> Root | tuple[str, str]:
        """The root for the right active set; or a cause and a way out."""
        n, low, high, x = self.n, self.low, self.high, np.ravel(self.point).astype(float)
        normals = self.normals_at(x)

        def reach(distances: np.ndarray) -> np.ndarray:
            return np.concatenate([distances, np.abs(normals) @ distances])

        values, is_equality = self.values_at(x), low == high
        nearer, slack = np.where(values - low <= high - values, 1, -1), np.fmin(values - low, high - values)
        is_near = slack <= self.tolerance * reach(np.maximum(np.abs(x), self.scale))
        rounding = reach(ROUNDING * np.maximum(np.abs(x), self.scale))
        is_active = is_equality | (slack <= reach(TOUCHING * np.abs(x)) + rounding)
        for _ in range(MOST_GUESSES):
            self.side = nearer * is_active
            is_implied = self.implied(x, normals, is_equality)
            self.side[is_implied] = 0
            root = self.root_for(x, normals, is_equality)
            if root.fault is not None:
                after = self.values_at(root.best)
                crossed = is_near & ~is_active & ((after < low) | (after > high))
                guess = is_active | (crossed if crossed.any() else is_near)
            else:
                error = root.inverse.push(root.equations.push(root.best, 0 * root.best)[0])
                z = root.best - error
                doubt = 10 * np.abs(error) + ROUNDING * root.inverse.spread(np.abs(z))
                after, doubts = self.values_at(z), reach(doubt[:n])
                margins = np.fmin(after - low, high - after)
                is_held = self.side != 0
                margins[is_held], doubts[is_held] = self.side[is_held] * z[n:], doubt[n:]
                margins[is_equality | is_implied & (margins >= -doubts - rounding)] = np.inf
                if np.all(margins > doubts):
                    return root
                if not np.any(is_wrong := margins < -doubts):
                    return WEAK, WEAK_WAY_OUT
                nearer = np.where(is_active | ~is_wrong, nearer, np.where(after < low, 1, -1))
                guess = is_active ^ is_wrong
            if np.array_equal(guess, is_active):
                break
            is_active = guess
        return DEGENERATE, DEGENERATE_WAY_OUT

    def implied(self, x: np.ndarray, normals: np.ndarray, is_equality: np.ndarray) -> np.ndarray:
        """The rows that are redundant, as one is at a corner of the simplex. They would have no one multiplier."""
        n, rows, found = self.n, np.flatnonzero(self.side), np.zeros(len(self.side), bool)
        active, is_free = normals[self.side[n:] != 0], self.side[:n] == 0
        if not len(active) or not np.isfinite(active).all():
            return found
        if is_free.any() and np.linalg.matrix_rank(active[:, is_free]) == len(active):
            return found
        if not np.isfinite(gradient := self.gradient_at(x)).all():
            return found
        nearby = self.normals_at(x + 1e-6 * self.scale * generic(n))
        is_linear = np.append(np.ones(n, bool), np.isclose(nearby, normals, 1e-14, 0).all(1))
        inwards = np.vstack([np.eye(n)[~is_free], active]) * self.side[rows, None]
        is_fixed = is_linear & ~self.is_moving
        with contextlib.suppress(RuntimeError, np.linalg.LinAlgError):  # `nnls` may give up
            found[rows] = implied_rows(inwards, is_equality[rows], gradient, is_fixed[rows])
        return found

    def root_for(self, x: np.ndarray, normals: np.ndarray, is_equality: np.ndarray) -> Root:
        calls, n, rows = self.calls, self.n, np.flatnonzero(self.side)
        if not len(rows):
            return Root(self.objective_slope(), self.point, self.tolerance, self.scale)
        gradient = self.gradient_at(x)
        is_free, normals = self.side[:n] == 0, normals[self.side[n:] != 0]
        lengths = np.linalg.norm(normals, axis=1) + np.finfo(float).tiny
        shares = np.nan_to_num(normals / lengths[:, None]).T[is_free]
        multipliers = np.linalg.lstsq(shares, np.nan_to_num(gradient[is_free]), rcond=None)[0] / lengths
        multipliers = np.concatenate([(gradient - multipliers @ normals)[~is_free], multipliers])
        is_low = np.where(is_equality[rows], multipliers >= 0, self.side[rows] > 0)  # the limit that pushes
        at = take(calls, self.follow(np.concatenate, [self.low, self.high]), rows + len(self.low) * ~is_low)
        z, args = (
            np.concatenate([x, multipliers]),
            (self.point, self.objective, self.args, self.functions, rows, at),
        )
        scales = np.concatenate(
            [np.full(n, self.scale), np.full(len(rows), np.inf)]
        )  # the multipliers are ours
        return Root(self.callback(self.slope_of(lagrangian), args, z), z, self.tolerance, scales)

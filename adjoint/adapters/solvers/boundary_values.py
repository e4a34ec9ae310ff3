"""`solve_bvp`. Its solution is a root of the collocation equations.

SciPy's mesh suits the solution, which says nothing of the derivative. So it is halved until that has converged too.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import interpolate, sparse

from adjoint.adapters.common import (
    fail,
    named,
    orders,
    refuse_if_used,
    refuse_series,
    take,
    varies,
    with_derivative,
)
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.solvers.callbacks import Callback, Direction, generic, real_size, refuse_stored_floats
from adjoint.adapters.solvers.inverses import DenseInverse, Equations, Inverse, SparseInverse
from adjoint.adapters.solvers.isolation import Root
from adjoint.adapters.solvers.jump_search import Search
from adjoint.adapters.solvers.recording import Recorder
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.reachable_state import ReachableState
from adjoint.ops.hooks import DECLINED
from adjoint.runtime.nesting import levels

MOST_UNKNOWNS, FEW = 100_000, 8
Refusal = tuple[str, str]
JUMPS = (
    "the equation of `solve_bvp` jumps at a place that moves with a differentiated value",
    "smooth the jump, or solve the two sides as one system, joined by boundary conditions.",
)


class Problem(NamedTuple):
    fun: Function
    bc: Function
    singular: np.ndarray | None
    nodes: np.ndarray
    """The user's mesh. Each node of a finer one keeps its place between two of these."""
    n: int
    k: int
    has_parameters: bool
    """Whether k is above zero. Unlike a count, this is known while compiling."""

    def mesh(self, cells: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return self.nodes[cells] + shares * (self.nodes[cells + 1] - self.nodes[cells])

    def rate(self, x: np.ndarray, y: np.ndarray, p: np.ndarray, at_start: bool) -> np.ndarray:
        f = np.array(self.fun(x, y, p) if self.has_parameters else self.fun(x, y), float)
        if self.singular is not None and at_start:
            first = np.linalg.pinv(np.eye(self.n) - self.singular) @ f[:, :1]
            return np.concatenate([first, f[:, 1:] + self.singular @ y[:, 1:] / (x[1:] - x[0])], 1)
        return f if self.singular is None else f + self.singular @ y / (x - self.nodes[0])

    def split(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The unknowns are the state at each node in turn, and then the parameters."""
        return np.reshape(z[: len(z) - self.k], (-1, self.n)).T, z[len(z) - self.k :]


def collocation(z: np.ndarray, problem: Problem, cells: np.ndarray, shares: np.ndarray) -> np.ndarray:
    x, (y, p) = problem.mesh(cells, shares), problem.split(z)
    h, f = x[1:] - x[:-1], problem.rate(x, y, p, True)
    middle = (y[:, 1:] + y[:, :-1]) / 2 - h / 8 * (f[:, 1:] - f[:, :-1])
    mean = (f[:, :-1] + f[:, 1:] + 4 * problem.rate(x[:-1] + h / 2, middle, p, False)) / 6
    ends = problem.bc(y[:, 0], y[:, -1], p) if problem.has_parameters else problem.bc(y[:, 0], y[:, -1])
    return np.concatenate([np.ravel((y[:, 1:] - y[:, :-1] - h * mean).T), np.array(ends, float)])


def rate_at(x: float, state: np.ndarray, problem: Problem) -> np.ndarray:
    y, p = problem.split(state)
    return np.ravel(
        problem.fun(np.array([x]), y, p) if problem.has_parameters else problem.fun(np.array([x]), y)
    )


class Collocation(Equations):
    """Each equation reads two nodes, so three colours of nodes give the whole Jacobian."""

    def __init__(self, callback: Callback, like: np.ndarray, n: int, k: int) -> None:
        super().__init__(callback, like)
        m = (len(like) - k) // n
        colours = np.append(np.arange(m - 1) % 2, 2)
        self.colours = np.append(colours[:, None] * n + np.arange(n), 3 * n + np.arange(k))
        first = np.append(np.repeat(np.arange(m - 1), n), np.zeros(n + k, int))[:, None]
        second = np.where(np.arange(len(like))[:, None] < (m - 1) * n, first + 1, m - 1)
        parameters = np.broadcast_to(m * n + np.arange(k), (len(like), k))
        self.columns = np.hstack([first * n + np.arange(n), second * n + np.arange(n), parameters])

    def linearised(self, x: np.ndarray) -> tuple[np.ndarray, Inverse | None]:
        found = self.push(x, *(self.colours == np.arange(self.colours.max() + 1)[:, None]))
        rows = np.broadcast_to(np.arange(len(x))[:, None], self.columns.shape)
        entries = found[1 + self.colours[self.columns], rows]
        jacobian = sparse.csr_array((entries.ravel(), (rows.ravel(), self.columns.ravel())))
        return found[0], SparseInverse(jacobian) if len(x) > 100 else DenseInverse(jacobian.toarray())


def moves_of(callback: Callback, problem: Problem) -> np.ndarray:
    """In rows, some changes of the parameters that keep the tangents smooth.

    The mesh only shifts and stretches. The zeros of the singular term stay, or the solution would have a pole.
    """

    def belongs_to(array: np.ndarray | None) -> np.ndarray:
        return np.concatenate([[], *(np.full(real_size(x), x is array) for x in callback.leaves)]) > 0

    values, nodes = np.nan_to_num(callback.values(), posinf=0, neginf=0), problem.nodes
    is_node = belongs_to(nodes)
    moves = np.where(values == 0, ~belongs_to(problem.singular), values) * generic(len(values)) * ~is_node
    rows = [moves * (np.arange(len(moves)) == k) for k in np.flatnonzero(moves)[: FEW + 1]]
    rows = rows if len(rows) <= FEW else [moves]
    if is_node.any():
        rows += [is_node * (nodes[-1] - nodes[0]), is_node * (values - nodes[0])]
    return np.array(rows or [moves])


class Grid:
    """The solution on one mesh, checked; and its tangents along a few directions."""

    def __init__(
        self, calls: Calls, problem: Problem, x: np.ndarray, result: Any, given: Kwargs, state: ReachableState
    ) -> None:
        nodes, n = problem.nodes, problem.n
        cells = np.clip(np.searchsorted(nodes, x, "right") - 1, 0, len(nodes) - 2)
        self.x, self.place = x, (cells, (x - nodes[cells]) / np.diff(nodes)[cells])
        p = np.zeros(0) if result.p is None else np.array(result.p)
        self.z = np.append(result.sol(x).T, p)
        self.sizes = np.append(np.max(np.abs(result.y), 1), np.abs(p))
        scale = np.append(
            np.tile(np.maximum(self.sizes[:n], np.max(np.abs(given["y"]), 1)), len(x)), np.abs(p)
        )
        callback = Callback(calls, collocation, (problem, *self.place), [self.z], 0, state)
        equations = Collocation(callback, self.z, n, problem.k)
        self.root = Root(callback, self.z, max(1e-3, 10 * given["tol"]), scale, equations)
        if self.root.fault is None:
            directions = [Direction(callback, move) for move in moves_of(callback, problem)]
            changes = callback.push(None, [self.root.best], [(each, 0 * self.z) for each in directions])[1]
            self.tangents = [problem.split(self.root.inverse.push(change)) for change in changes]

    def agrees_with(self, coarse: Grid, tolerance: float) -> bool:
        for (y, p), (coarse_y, coarse_p) in zip(self.tangents, coarse.tangents):
            between = interpolate.CubicSpline(coarse.x, coarse_y, 1)(self.x)
            errors = np.append(np.max(np.abs(y - between), 1), np.abs(p - coarse_p))
            sizes = np.append(np.max(np.abs(y), 1), np.abs(p))
            if not np.all(errors <= tolerance * sizes + max(tolerance / 100, 1e-11) * self.sizes):
                return False
        return True


def converged_grids(
    calls: Calls, problem: Problem, result: Any, given: Kwargs, state: ReachableState
) -> list[Grid] | Refusal:
    """SciPy's mesh, and finer ones of which the last two agree."""
    grids: list[Grid] = []
    x = np.array(result.x)
    while len(grids) < 2 or not grids[-1].agrees_with(grids[-2], max(given["tol"], 1e-10)):
        if len(grids) > 1 and len(x) * problem.n > MOST_UNKNOWNS:
            return "the derivative of `solve_bvp` did not converge", "loosen `tol`, or smooth the equation."
        grids.append(Grid(calls, problem, x, result, given, state))
        if grids[-1].root.fault is not None:
            cause = "`solve_bvp` has stopped where there is no solution, or no isolated one"
            return cause, "check the boundary conditions, scale the state to about 1, and tighten `tol`."
        x = np.insert(x, np.arange(1, len(x)), (x[1:] + x[:-1]) / 2)
    return grids


def has_moving_jump(calls: Calls, problem: Problem, result: Any, state: ReachableState) -> bool:
    """A kink is a jump of the first derivative. If the mesh moves, so does any jump among its nodes."""
    p, is_nested = np.zeros(0) if result.p is None else result.p, orders(calls) > 1

    def inputs_at(x: float) -> list[Any]:
        return [np.float64(x), np.append(result.sol(x), p)]

    example = inputs_at(np.mean(result.x[:2]))
    recorder = Recorder(Callback(calls, rate_at, (problem,), example, 1, state), example, is_nested)
    search = Search(recorder, lambda: np.union1d(result.x[1:], (result.x[1:] + result.x[:-1]) / 2), inputs_at)
    channels = ("moving",) * is_nested + ("fixed",) * varies(calls, problem.nodes)
    return search.has_large_jump() or bool(channels and search.switches(channels, 10_000, 1e-3))


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    if f.__name__ != "solve_bvp":
        return DECLINED
    refuse_series(calls, "solve_bvp", args, kwargs)
    apply, given = calls.apply, named(f, args, kwargs)
    state = ReachableState(given["fun"], given["bc"])
    result = f(**given | {key: np.array(given[key]) for key in ("x", "y")})
    if np.iscomplexobj(result.y):
        calls.refuse("`solve_bvp` has a complex state", "solve for its real and imaginary parts.")
    singular = None if given["S"] is None else apply(np.asarray, given["S"], float)
    sizes = len(result.y), 0 if result.p is None else len(result.p), result.p is not None
    problem = Problem(given["fun"], given["bc"], singular, apply(np.array, given["x"], float), *sizes)
    found: list[Grid] | Refusal = (
        "`solve_bvp` did not converge",
        "give it a better start, or raise `max_nodes`.",
    )
    if not varies(calls, problem):
        return result
    with state.restored(), np.errstate(all="ignore"):
        if result.success:
            found = (
                JUMPS
                if has_moving_jump(calls, problem, result, state)
                else converged_grids(calls, problem, result, given, state)
            )
        if isinstance(found, list):
            attach(calls, problem, found, result)
    for level in levels(calls):
        refuse_stored_floats(level, state, "solve_bvp")
        refuse_if_used(
            level,
            [result.rms_residuals],
            "`rms_residuals` has no derivative",
            "compute it from the solution.",
        )
        if isinstance(found, tuple):
            fail(level, [x for x in (result.y, result.yp, result.p, result.sol.c) if x is not None], *found)
    return result


def attach(calls: Calls, problem: Problem, grids: list[Grid], result: Any) -> None:
    """The finest grid gives the derivatives. The one before it is fine enough to interpolate them."""
    apply, (middle, fine), spline = calls.apply, grids[-2:], result.sol
    y, p = apply(problem.split, fine.root.derived(calls, fine.z))
    x = with_derivative(calls, middle.x, apply(problem.mesh, *middle.place))
    y = with_derivative(calls, spline(middle.x), take(calls, y, np.s_[:, ::2]))
    slopes = with_derivative(calls, spline(middle.x, 1), apply(problem.rate, x, y, p, True))
    own = np.s_[..., :: 2 ** (len(grids) - 2)]
    for key, source in (("x", x), ("y", y), ("yp", slopes)):
        result[key] = with_derivative(calls, result[key], take(calls, source, own))
    result.update(
        p=p if problem.has_parameters else None, sol=apply(interpolate.CubicHermiteSpline, x, y, slopes, 1)
    )

"""scipy.linalg's logarithm, and its equations of Lyapunov and Riccati. Each derivative solves linear equations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

from adjoint.errors import refuse
from adjoint.ir.nodes import Atom
from adjoint.ir.types import Number, as_number_type
from adjoint.ops.numpy.linalg import summed_to
from adjoint.ops.numpy.products import adjoint_of, swapped
from adjoint.ops.registry import composite, constant, primitive
from adjoint.ops.scipy.linalg import is_singular_by_rounding
from adjoint.ops.scipy.precision import agreeing, fixed, own_value
from adjoint.ops.scipy.systems import single
from adjoint.ops.traits import Trait
from adjoint.ops.type_rules import Outcome, Trial, real_or_complex
from adjoint.runtime.arrays import conjugate

# The logarithm

OVER_SINH = (
    *(1, -1 / 6, 7 / 360, -31 / 15120, 127 / 604800, -73 / 3421440, 1414477 / 653837184000),
    *(-8191 / 37362124800, 16931177 / 762187345920000, -5749691557 / 2554547108585472000),
)
"""The even terms of z / sinh(z). They reach full precision for |z| below 1 / 2."""


def is_on_the_cut(logarithm: NDArray, a: NDArray) -> bool:
    """Whether an eigenvalue may cross the negative axis. A simple one of a real matrix stays on it."""
    w = np.linalg.eigvals(logarithm)
    is_on = np.abs(w.imag) > np.pi - 1e-5
    pairs = is_on[..., None] & is_on[..., None, :] & (np.abs(w.real[..., None] - w.real[..., None, :]) < 1e-5)
    return bool(is_on.any() if np.iscomplexobj(a) else pairs.sum() > is_on.sum())


def halvings(x: NDArray) -> int:
    """How many bring its norm below 1 / 2."""
    return max(int(np.frexp(np.max(np.sum(np.abs(x), -2), initial=0))[1]) + 1, 0)


constant(is_on_the_cut, halvings, tie=None, traits=Trait.STATIC_TYPE)


def logm_change(t: NDArray, logarithm: NDArray, a: NDArray) -> NDArray:
    """Goes through square roots to where a series inverts the derivative of `expm`.

    The roots come from the logarithm itself, so they are on SciPy's branch.
    """
    if is_singular_by_rounding(a) or is_on_the_cut(logarithm, a):
        cause = "`logm` is given a singular matrix, or one whose eigenvalues may cross the negative axis"
        refuse(cause, "it has no derivative there: shift or rotate the matrix.")
    n = np.shape(a)[-1]
    mean = np.real(np.trace(logarithm, axis1=-2, axis2=-1))[..., None, None] / n
    x, t = logarithm - mean * np.eye(n, dtype=mean.dtype), t * np.exp(-mean)
    for _ in range(halvings(x)):
        x = x / 2
        root = linalg.expm(x)
        t = 2 * linalg.solve_sylvester(root, root, t)
    x = x / 2
    inverse_root = linalg.expm(-x)
    total = term = inverse_root @ t @ inverse_root
    for coefficient in OVER_SINH[1:]:
        term = x @ term - term @ x
        term = x @ term - term @ x
        total = total + coefficient * term
    return total


primitive(
    linalg.logm,
    [lambda d, ans, A: logm_change(d, swapped(ans), A)],
    [lambda t, ans, A: logm_change(t, ans, A)],
    tie=None,
    traits=Trait.FRESH | Trait.DENSE,
)


@composite(linalg.fractional_matrix_power, type=real_or_complex)
def fractional_matrix_power(A: ArrayLike, t: float) -> NDArray:
    if isinstance(t, (int, np.integer)):
        return np.linalg.matrix_power(np.asarray(A), t)
    own, power = linalg.fractional_matrix_power(fixed(A), fixed(t)), linalg.expm(t * linalg.logm(A))
    power = np.asarray(power if np.iscomplexobj(own) else np.real(power), own.dtype)
    return own_value(agreeing(own, power, power), power)


constant(linalg.issymmetric, linalg.ishermitian, tie=None, traits=Trait.STATIC_TYPE)

# Lyapunov's equation in discrete time


def stein_back(d: NDArray, a: NDArray) -> NDArray:
    return linalg.solve_discrete_lyapunov(swapped(a), d)


def stein_by_matrix(d: NDArray, ans: NDArray, a: NDArray, q: NDArray, method: str | None = None) -> NDArray:
    back = stein_back(d, a)
    return summed_to(back @ conjugate(a) @ swapped(ans) + adjoint_of(back) @ conjugate(a @ ans), a)


primitive(
    linalg.solve_discrete_lyapunov,
    [stein_by_matrix, lambda d, ans, a, q, method=None: summed_to(stein_back(d, a), q)],
    [
        lambda t, ans, a, q, method=None: linalg.solve_discrete_lyapunov(
            a, t @ ans @ adjoint_of(a) + a @ ans @ adjoint_of(t)
        ),
        lambda t, ans, a, q, method=None: linalg.solve_discrete_lyapunov(a, t),
    ],
    tie=None,
    traits=Trait.PLAIN,
)


# Riccati's equations. `system` is [A, B], `weights` is [[Q, S], [S.H, R]], and `e` is E.


def riccati(
    system: NDArray, weights: NDArray, e: NDArray, is_discrete: bool, has_e: bool, has_s: bool, balanced: bool
) -> NDArray:
    n, solve = len(system), linalg.solve_discrete_are if is_discrete else linalg.solve_continuous_are
    a, b, q, r = system[:, :n], system[:, n:], weights[:n, :n], weights[n:, n:]
    return solve(a, b, q, r, e if has_e else None, weights[:n, n:] if has_s else None, balanced)


def riccati_type(trial: Trial, args: list[Atom], kwargs: dict[str, Atom]) -> Outcome:
    system, weights, e = (as_number_type(x.type) for x in args[:3])
    cls = np.complex128 if "c" in (system.category, weights.category, e.category) else np.float64
    return Outcome(Number(frozenset({cls}), e.shape, True), False)


def is_marginal(loop: NDArray, is_discrete: bool) -> bool:
    """A double root of the Hamiltonian's pencil is known to only half the digits."""
    poles = np.linalg.eigvals(loop)
    margins = 1 - np.abs(poles) if is_discrete else -poles.real
    return not np.all(margins > 1e-7 * (1 if is_discrete else np.max(np.abs(poles))))


def units_of(a: NDArray) -> NDArray:
    """Those of the states in which the matrix is balanced."""
    return linalg.matrix_balance(a, permute=False, separate=True)[1][0]


constant(is_marginal, units_of, tie=None, traits=Trait.STATIC_TYPE)


def lyapunov(loop: NDArray, source: NDArray, is_discrete: bool) -> NDArray:
    """The cost of a closed loop, whose running cost is the Hermitian part of `source`."""
    units = units_of(loop)
    a, q = (
        adjoint_of(loop * units / units[:, None]),
        (source + adjoint_of(source)) / 2 * np.outer(units, units),
    )
    x = linalg.solve_discrete_lyapunov(a, q) if is_discrete else linalg.solve_sylvester(a, adjoint_of(a), -q)
    return x / np.outer(units, units)


class ClosedLoop(NamedTuple):
    """An operand's change t adds `left[k] @ t @ right[k]` to the running cost. The optimal gain may stay fixed."""

    matrix: NDArray
    left: tuple[NDArray, NDArray, NDArray]
    right: tuple[NDArray, NDArray, NDArray]


def closed_loop(x: NDArray, system: NDArray, weights: NDArray, e: NDArray, is_discrete: bool) -> ClosedLoop:
    n = len(system)
    pushed, cross, effort = adjoint_of(system[:, n:]) @ x, weights[n:, :n], weights[n:, n:]
    if is_discrete:
        gain = np.linalg.solve(effort + pushed @ system[:, n:], pushed @ system[:, :n] + cross)
    else:
        gain = np.linalg.solve(effort, pushed @ e + cross)
    inverse = np.linalg.inv(e)
    feedback = np.concatenate([inverse, -gain @ inverse])
    loop = system @ feedback
    if is_marginal(loop, is_discrete):
        cause = "a Riccati equation has a closed loop on the edge of stability, where its slope is infinite"
        refuse(cause, "give each undamped mode a weight in `q`.")
    later = 2 * adjoint_of(loop) @ x
    by_system, by_e = (later, -2 * x) if is_discrete else (2 * x, later)
    return ClosedLoop(loop, (by_system, adjoint_of(feedback), by_e), (feedback, feedback, inverse))


def riccati_vjp(k: int, d: NDArray, loop: ClosedLoop, is_discrete: bool) -> NDArray:
    return swapped(loop.left[k]) @ lyapunov(swapped(loop.matrix), d, is_discrete) @ swapped(loop.right[k])


def riccati_jvp(k: int, t: NDArray, loop: ClosedLoop, is_discrete: bool) -> NDArray:
    return lyapunov(loop.matrix, loop.left[k] @ t @ loop.right[k], is_discrete)


primitive(
    riccati,
    *(
        [
            lambda d, ans, system, weights, e, is_discrete, *_, k=k, formula=formula: formula(
                k, d, closed_loop(ans, system, weights, e, is_discrete), is_discrete
            )
            for k in range(3)
        ]
        for formula in (riccati_vjp, riccati_jvp)
    ),
    tie=None,
    traits=Trait.PLAIN,
    type=riccati_type,
)


def as_matrix(x: ArrayLike) -> NDArray:
    return single(np.atleast_2d(np.asarray(x)), "solve_continuous_are` or `solve_discrete_are")


def solve_riccati(
    matrices: tuple[ArrayLike, ...],
    e: ArrayLike | None,
    s: ArrayLike | None,
    is_discrete: bool,
    balanced: bool,
) -> NDArray:
    a, b, q, r = [as_matrix(x) for x in matrices]
    if a.shape != (len(b), len(b)) or q.shape != a.shape:
        raise ValueError("Matrices a and q should be square, with as many rows as b.")
    cross = np.zeros(b.shape) if s is None else as_matrix(s)
    weights = np.concatenate([np.concatenate([q, cross], 1), np.concatenate([adjoint_of(cross), r], 1)])
    mass = np.eye(len(a)) if e is None else as_matrix(e)
    return riccati(
        np.concatenate([a, b], 1), weights, mass, is_discrete, e is not None, s is not None, balanced
    )


@composite(linalg.solve_continuous_are)
def solve_continuous_are(
    a: ArrayLike,
    b: ArrayLike,
    q: ArrayLike,
    r: ArrayLike,
    e: ArrayLike | None = None,
    s: ArrayLike | None = None,
    balanced: bool = True,
) -> NDArray:
    return solve_riccati((a, b, q, r), e, s, False, balanced)


@composite(linalg.solve_discrete_are)
def solve_discrete_are(
    a: ArrayLike,
    b: ArrayLike,
    q: ArrayLike,
    r: ArrayLike,
    e: ArrayLike | None = None,
    s: ArrayLike | None = None,
    balanced: bool = True,
) -> NDArray:
    return solve_riccati((a, b, q, r), e, s, True, balanced)

"""What a derivative through SciPy or pandas costs, in CPU time, as a multiple of the function itself.

`python science.py odeint quad` runs the jobs whose names have one of those words. `python science.py --rivals` puts
finite differences and diffrax, if that is installed, beside the gradients through ODEs.
"""

import functools
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import integrate, optimize, sparse
from scipy.sparse.linalg import spsolve

import adjoint

N, WARMING = 100, 3.0
STEP = sparse.eye(N + 1, N) - sparse.eye(N + 1, N, k=-1)
SLOPES = sparse.vstack([sparse.kron(sparse.eye(N), STEP), sparse.kron(STEP, sparse.eye(N))]).tocsr()
LAPLACIAN = (SLOPES.T @ SLOPES).tocsr()
TABLE = pd.DataFrame(np.random.default_rng(0).random((100_000, 2)), columns=["x", "y"])
WEIGHTS = np.random.default_rng(0).normal(size=(20, 20)) / 5
RATES = np.array([1.5, 1, 1, 3])


def time_steps(u):
    for _ in range(100):
        u = u - 0.1 * (LAPLACIAN @ u)
    return u @ u


def poisson(k):
    return spsolve((SLOPES.T @ sparse.diags(k) @ SLOPES).tocsc(), np.ones(N * N)).sum()


def assembly(k):
    stiffness = sparse.lil_matrix((len(k) + 1,) * 2)
    for e in range(len(k)):
        for i, j in np.ndindex(2, 2):
            stiffness[e + i, e + j] += k[e] if i == j else -k[e]
    return spsolve(stiffness.tocsr()[1:, 1:], np.ones(len(k))).sum()


def lotka_volterra(t, y, a, b, c, d):
    return [(a - b * y[1]) * y[0], (c * y[0] - d) * y[1]]


def by_solve_ivp(p):
    return integrate.solve_ivp(lotka_volterra, (0, 10), [1, 1], args=p, rtol=1e-6, atol=1e-8).y[0, -1]


def by_odeint(p):
    return integrate.odeint(lotka_volterra, [1, 1], [0, 10], tuple(p), tfirst=True)[-1, 0]


def by_network(w):
    return integrate.solve_ivp(lambda t, y: np.tanh(w @ y), (0, 5), np.ones(20), rtol=1e-6).y[0, -1]


class Ode(NamedTuple):
    """The result is the first state at the end; or with an event, the time of that."""

    rate: Callable
    """Of the time, the state, the parameters, and NumPy or `jax.numpy`."""
    start: np.ndarray
    end: float
    parameters: np.ndarray
    method: str = "RK45"
    rtol: float = 1e-6
    atol: float = 1e-8
    event: Callable | None = None

    def function(self, scale=1.0):
        """With the tolerances times a scale."""
        rate, start, end, _, method, rtol, atol, event = self
        rtol, atol = max(rtol * scale, 1e-13), atol * scale

        def with_odeint(p):
            options = {"rtol": rtol, "atol": atol, "mxstep": 10_000, "tfirst": True}
            return integrate.odeint(rate, start, [0, end], (p, np), **options)[-1, 0]

        def with_solve_ivp(p):
            found = integrate.solve_ivp(
                rate, (0, end), start, method, args=(p, np), events=event, rtol=rtol, atol=atol
            )
            return found.t[-1] if event else found.y[0, -1]

        return with_odeint if method == "odeint" else with_solve_ivp


def predators(t, y, p, xp):
    return lotka_volterra(t, y, *p)


def network(t, y, w, xp):
    return xp.tanh(w @ y)


def robertson(t, y, k, xp):
    slow, fast = k[0] * y[0] - k[2] * y[1] * y[2], k[1] * y[1] ** 2
    return [-slow, slow - fast, fast]


def cannonball(t, y, p, xp):
    drag = p[1] * xp.exp(-y[0] / p[2]) * xp.sqrt(y[1] ** 2 + y[2] ** 2)
    return [y[1], -p[0] - drag * y[1], -drag * y[2]]


def ground(t, y, p, xp):
    return y[0]


ground.terminal = True


def invasion(t, u, p, xp):
    flux = p[0] * (u[1:] - u[:-1])
    return xp.concatenate([flux[:1], flux[1:] - flux[:-1], -flux[-1:]]) + p[1] * u * (1 - u / p[2])


def dosed(t, y, p, xp):
    return [(t > p[0]) * p[1] - p[2] * y[0] / (p[3] + y[0])]


ODES = {
    "`solve_ivp`, 4 parameters": Ode(predators, np.ones(2), 10.0, RATES),
    "`odeint`, 4 parameters": Ode(predators, np.ones(2), 10.0, RATES, "odeint", 1.49e-8, 1.49e-8),
    "`solve_ivp`, 400 parameters": Ode(network, np.ones(20), 5.0, WEIGHTS, atol=1e-6),
    "stiff: Robertson's reaction, BDF": Ode(
        robertson, np.eye(3)[0], 1e4, np.array([0.04, 3e7, 1e4]), "BDF", atol=1e-10
    ),
    "a terminal event": Ode(
        cannonball, np.array([1.0, 300, 300]), 99.0, np.array([9.8, 1e-3, 8e3]), event=ground
    ),
    "a jump that moves": Ode(dosed, np.ones(1), 10.0, np.array([1.3, 2, 3, 1.5])),
    "stiff, 300 states, BDF": Ode(invasion, np.linspace(0, 1, 300) ** 8, 6.0, np.array([2e3, 1, 1.2]), "BDF"),
}
HOURS = np.linspace(0, 1, 20)
COUPLING = np.array([[2.0, 0.5, 0.0], [0.5, 1.5, 0.3], [0.0, 0.3, 1.0]])


def crossing(a):
    return optimize.fsolve(lambda x: [x[0] ** 2 + x[1] - a, x[0] - np.sin(x[1])], [1, 1])[0]


def allocation(prices):
    return optimize.minimize(
        lambda x: x @ COUPLING @ x / 2 - prices @ x, np.ones(3), bounds=[(0, None)] * 3
    ).x.sum()


def fitted_rate(counts):
    return optimize.curve_fit(lambda t, a, b: a * np.exp(-b * t), HOURS, counts)[0][1]


CASES = [
    ("100 sparse products, 10,000 unknowns", adjoint.grad, time_steps, np.ones(N * N)),
    ("assemble and `spsolve`, 10,000 unknowns", adjoint.grad, poisson, np.ones(SLOPES.shape[0])),
    ("4,000 updates of a `lil_matrix`", adjoint.grad, assembly, np.ones(1000)),
    ("`solve_ivp`, 4 parameters", adjoint.grad, by_solve_ivp, RATES),
    ("the Hessian of that", adjoint.hessian, by_solve_ivp, RATES),
    ("`odeint`, 4 parameters", adjoint.grad, by_odeint, RATES),
    ("`solve_ivp`, 400 parameters", adjoint.grad, by_network, WEIGHTS),
    *((name, adjoint.grad, ode.function(), ode.parameters) for name, ode in [*ODES.items()][3:]),
    ("`quad`", adjoint.grad, lambda a: integrate.quad(lambda t: np.exp(-a * t * t), 0, 1)[0], 2.0),
    ("`brentq`", adjoint.grad, lambda a: optimize.brentq(lambda x: x**3 + x - a, 0, 2), 1.0),
    ("`fsolve`", adjoint.grad, crossing, 1.5),
    ("`minimize` with bounds", adjoint.grad, allocation, np.array([2.0, -1, 1.5])),
    ("`curve_fit`", adjoint.grad, fitted_rate, 2 * np.exp(-1.3 * HOURS) + 0.05 * np.sin(37 * HOURS)),
    ("pandas, 100,000 rows", adjoint.grad, lambda a: ((TABLE.y - a * TABLE.x) ** 2).mean(), 1.0),
]


def milliseconds(f, x, warming=0.0):
    """The best of 0.1 s of calls, or of four, after so many seconds. Native code is compiled only once that pays."""
    start, times = time.process_time(), []
    while time.process_time() < start + warming:
        f(x)
    while len(times) < 4 or sum(times) < 0.1:
        start = time.process_time()
        f(x)
        times.append(time.process_time() - start)
    return 1e3 * min(times)


def differences(ode, scale):
    """Central ones, with the step that suits the tolerance."""
    f, share = ode.function(scale), max(ode.rtol * scale, 1e-13) ** (1 / 3)

    def gradient(p):
        steps = (share * np.abs(p).ravel() * np.eye(p.size)).reshape(-1, *p.shape)
        return np.reshape([(f(p + h) - f(p - h)) / (2 * h.sum()) for h in steps], p.shape)

    return gradient


@functools.cache
def compiled_by_diffrax(name):
    """A function of the parameters and a scale. The model is the same, but for `jax.numpy`."""
    import diffrax
    import jax
    import optimistix

    jax.config.update("jax_enable_x64", True)
    ode, xp = ODES[name], jax.numpy
    term = diffrax.ODETerm(lambda t, y, p: xp.asarray(ode.rate(t, y, p, xp)))
    event = ode.event and diffrax.Event(
        lambda t, y, args, **_: ode.event(t, y, args, xp), optimistix.Newton(1e-12, 1e-12)
    )

    def f(p, scale):
        jumps = p[:1] if ode.rate is dosed else None  # it must be told
        steps = diffrax.PIDController(ode.rtol * scale, ode.atol * scale, jump_ts=jumps)
        solver = diffrax.Kvaerno5() if ode.method == "BDF" else diffrax.Tsit5()
        found = diffrax.diffeqsolve(
            term, solver, 0.0, ode.end, None, xp.asarray(ode.start), p, stepsize_controller=steps, event=event
        )
        return found.ts[-1] if event else found.ys[-1, 0]

    return jax.jit(jax.grad(f))


def by_diffrax(name, scale):
    return lambda p: np.asarray(compiled_by_diffrax(name)(p, scale))


def at_equal_accuracy(gradient_for, p, error_of, goal):
    """The time and the error at the loosest tolerance that reaches the goal, or else at the most accurate."""
    errors = {}
    for scale in 10.0 ** np.arange(2, -7, -1):
        errors[scale] = error_of(gradient_for(scale)(p))
        if errors[scale] <= goal or (len(errors) > 3 and errors[scale] > 0.9 * errors[[*errors][-3]]):
            break
    best = min(errors, key=errors.get)
    return f"{milliseconds(gradient_for(best), p):.3g} | {errors[best]:.0e}"


def compare(name, ode):
    """Errors are the largest in any parameter times its derivative, against ours at 1e-5 of the tolerances."""
    p, ours = ode.parameters, adjoint.grad(ode.function())
    exact = adjoint.grad(ode.function(1e-5))(p)

    def error_of(gradient):
        return np.max(np.abs(p * (gradient - exact))) / np.max(np.abs(p * exact))

    goal = error_of(ours(p))
    cells = [name, f"{milliseconds(ours, p, WARMING):.3g} | {goal:.0e}"]
    cells.append(at_equal_accuracy(functools.partial(differences, ode), p, error_of, goal))
    try:
        cells.append(at_equal_accuracy(functools.partial(by_diffrax, name), p, error_of, goal))
    except ImportError:
        cells.append("not installed | ")
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    words = [word for word in sys.argv[1:] if word != "--rivals"] or [""]
    if "--rivals" in sys.argv:
        print(
            "| Job | adjoint, ms | Error | Differences, ms | Error | diffrax, ms | Error |\n"
            + "| --- " * 7
            + "|"
        )
        for name, ode in ODES.items():
            if any(word in name for word in words):
                compare(name, ode)
    else:
        print("| Job | f, ms | Derivative, ms | Ratio |\n| --- | --- | --- | --- |")
        for name, operator, f, x in CASES:
            if any(word in name for word in words):
                derived, plain = milliseconds(operator(f), x, WARMING), milliseconds(f, x)
                print(f"| {name} | {plain:.3g} | {derived:.4g} | {derived / plain:.1f} |", flush=True)

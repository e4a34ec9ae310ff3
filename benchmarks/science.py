"""What a derivative through SciPy or pandas costs, in CPU time, as a multiple of the function itself."""

import time

import numpy as np
import pandas as pd
from scipy import integrate, optimize, sparse
from scipy.sparse.linalg import spsolve

import adjoint

N = 100
STEP = sparse.eye(N + 1, N) - sparse.eye(N + 1, N, k=-1)
SLOPES = sparse.vstack([sparse.kron(sparse.eye(N), STEP), sparse.kron(STEP, sparse.eye(N))]).tocsr()
LAPLACIAN = (SLOPES.T @ SLOPES).tocsr()
TABLE = pd.DataFrame(np.random.default_rng(0).random((100_000, 2)), columns=["x", "y"])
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


def predators(t, y, a, b, c, d):
    return [(a - b * y[1]) * y[0], (c * y[0] - d) * y[1]]


def by_solve_ivp(p):
    return integrate.solve_ivp(predators, (0, 10), [1, 1], args=p, rtol=1e-6, atol=1e-8).y[0, -1]


def by_odeint(p):
    return integrate.odeint(predators, [1, 1], [0, 10], tuple(p), tfirst=True)[-1, 0]


def network(w):
    return integrate.solve_ivp(lambda t, y: np.tanh(w @ y), (0, 5), np.ones(20), rtol=1e-6).y[0, -1]


CASES = [
    ("100 sparse products, 10,000 unknowns", adjoint.grad, time_steps, np.ones(N * N)),
    ("assemble and `spsolve`, 10,000 unknowns", adjoint.grad, poisson, np.ones(SLOPES.shape[0])),
    ("4,000 updates of a `lil_matrix`", adjoint.grad, assembly, np.ones(1000)),
    ("`solve_ivp`, 4 parameters", adjoint.grad, by_solve_ivp, RATES),
    ("the Hessian of that", adjoint.hessian, by_solve_ivp, RATES),
    ("`odeint`, 4 parameters", adjoint.grad, by_odeint, RATES),
    (
        "`solve_ivp`, 400 parameters",
        adjoint.grad,
        network,
        np.random.default_rng(0).normal(size=(20, 20)) / 5,
    ),
    ("`quad`", adjoint.grad, lambda a: integrate.quad(lambda t: np.exp(-a * t * t), 0, 1)[0], 2.0),
    ("`brentq`", adjoint.grad, lambda a: optimize.brentq(lambda x: x**3 + x - a, 0, 2), 1.0),
    ("pandas, 100,000 rows", adjoint.grad, lambda a: ((TABLE.y - a * TABLE.x) ** 2).mean(), 1.0),
]


def milliseconds(f, x):
    times = []
    for _ in range(4):
        start = time.process_time()
        f(x)
        times.append(time.process_time() - start)
    return 1e3 * min(times)


if __name__ == "__main__":
    print("| Job | f, ms | Derivative, ms | Ratio |\n| --- | --- | --- | --- |")
    for name, operator, f, x in CASES:
        plain, derived = milliseconds(f, x), milliseconds(operator(f), x)
        print(f"| {name} | {plain:.3g} | {derived:.4g} | {derived / plain:.1f} |", flush=True)

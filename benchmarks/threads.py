"""What threads gain on ensembles, stencils and a chain of array operations, for the value and the gradient.

Each ratio is of times with one thread and with all, of the same derivative. The last column says whether 1, 2 and 7
threads gave the same bits. Run it on an idle machine; names of workloads as arguments choose those.
"""

import math
import os
import sys
from functools import partial
from unittest import mock

import numba
import numpy as np
from measuring import best_time, table

import adjoint


def option_paths(market, noise):
    total = 0.0
    for path in noise:
        price = market[0]
        for step in path:
            price *= math.exp((market[1] - market[2] ** 2 / 2) * 0.01 + market[2] * 0.1 * step)
        total += max(price - 1.0, 0.0)
    return total / len(noise)


def pendulums(params, angles, steps):
    out = np.zeros(len(angles))
    for i in numba.prange(len(angles)):
        angle, speed = angles[i], 0.0
        for _ in range(steps):
            speed -= 0.01 * (params[0] * math.sin(angle) + params[1] * speed)
            angle += 0.01 * speed
        out[i] = angle
    return np.sum(out**2)


def lorenz(params, starts, steps):
    def rate(u):
        return np.array(
            [params[0] * (u[1] - u[0]), u[0] * (params[1] - u[2]) - u[1], u[0] * u[1] - params[2] * u[2]]
        )

    loss = 0.0
    for u in starts:
        for _ in range(steps):
            u = u + 0.002 * rate(u + 0.001 * rate(u))
        loss += u @ u
    return loss


def stopping_times(rates, starts):
    def remainder(x):
        while x < 50:
            x += 0.01 * (rates[0] * math.sqrt(x) if x < 10 else rates[1] * math.log(x))
        return x

    return np.mean(np.array([remainder(x) for x in starts]))


def reaction_1d(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.01 * u[1:-1] ** 3
    return np.sum(u**2)


def wave_2d(c, u, steps):
    old, u = u.copy(), u.copy()
    for _ in range(steps):
        curvature = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        old[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - old[1:-1, 1:-1] + c[1:-1, 1:-1] * curvature
        u, old = old, u
    return np.sum(u**2)


def cells_2d(c, u, steps):
    for _ in range(steps):
        new = u.copy()
        for i in range(1, len(u) - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] += c[i, j] * (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4 * u[i, j])
        u = new
    return np.sum(u**2)


def heat_3d(u, steps):
    u, inner = u.copy(), slice(1, -1)
    for _ in range(steps):
        around = u[2:, inner, inner] + u[:-2, inner, inner] + u[inner, 2:, inner] + u[inner, :-2, inner]
        around += u[inner, inner, 2:] + u[inner, inner, :-2]
        u[inner, inner, inner] += 0.1 * (around - 6 * u[inner, inner, inner])
    return np.sum(u**2)


def chain(x):
    return np.sum(np.log(1 + np.exp(-x)) * np.sin(x))


RNG = np.random.default_rng(0)
WORKLOADS = {
    option_paths: (np.array([1.0, 0.05, 0.2]), RNG.normal(size=(4000, 250))),
    pendulums: (np.array([1.0, 0.1]), RNG.random(1000), 1000),
    lorenz: (np.array([10.0, 28.0, 2.7]), RNG.random((500, 3)), 1000),
    stopping_times: (np.array([2.0, 3.0]), 1 + RNG.random(1000)),
    reaction_1d: (RNG.random(200_000), 50),
    wave_2d: (0.2 * RNG.random((500, 500)), RNG.random((500, 500)), 40),
    cells_2d: (0.2 * RNG.random((500, 500)), RNG.random((500, 500)), 20),
    heat_3d: (RNG.random((80, 80, 80)), 20),
    chain: (RNG.random(2_000_000),),
}


def with_threads(count, call):
    with mock.patch.dict(os.environ, ADJOINT_NUM_THREADS=str(count)):
        return call()


def main():
    row = table("Workload", "`parallel=False`, ms", "One thread, ms", "All, ms", "Ratio", "Same bits")
    for f, args in WORKLOADS.items():
        if sys.argv[1:] and f.__name__ not in sys.argv:
            continue
        serial, call = (
            partial(adjoint.value_and_grad(f, backend="numba", parallel=x), *args) for x in (False, None)
        )
        bits = {np.append(*with_threads(count, call)).tobytes() for count in (1, 2, 7)}
        times = best_time(serial), with_threads(1, partial(best_time, call)), best_time(call)
        row(
            f"`{f.__name__}`",
            *(1e3 * x for x in times),
            times[1] / times[2],
            "yes" if len(bits) == 1 else "no",
        )


if __name__ == "__main__":
    main()

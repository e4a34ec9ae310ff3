"""What a derivative costs on the general route, as a multiple of f. Words on the command line choose cases."""

import math
import os
import sys
import time
from collections import ChainMap

import numpy as np

os.environ.setdefault("ADJOINT_ANALYSES", "0")

import adjoint

STEPS = 1000
UNITS = ChainMap({f"unit{k}": {"factor": 1.0 + k} for k in range(20_000)})


def floats(x):
    level = 0.0
    for i in range(STEPS):
        level = x * math.sin(level + i) + 0.3 * x
    return level


def parameters(p):
    level = 0.0
    for i in range(STEPS):
        level = p[0] * math.sin(level + i) + p[1]
    return level


def elements(u):
    a = u.copy()
    for _ in range(STEPS // len(a)):
        for i in range(1, len(a) - 1):
            a[i] = 0.5 * a[i] + 0.25 * (a[i - 1] + a[i + 1])
    return a[3]


def branches(x):
    total = 0.0
    for i in range(STEPS):
        y = math.sqrt(x + i) / (1 + x**2)
        total += math.exp(-y) if y > 2.5 else max(abs(y - 1), 0.1)
    return total


class Particle:
    def __init__(self, place, speed):
        self.place, self.speed = place, speed

    def move(self, force, step):
        self.speed += step * force
        self.place += step * self.speed


def objects(x):
    swarm = [Particle(x * k, 0.0) for k in range(20)]
    for _ in range(STEPS // 20):
        for particle in swarm:
            particle.move(-particle.place, 0.01)
    return sum(particle.place for particle in swarm)


def containers(x):
    total = 0.0
    for i in range(STEPS // 10):
        table = {"a": x * i, "b": Particle(x, i)}
        items = [table["a"] * k + table.get("b").place for k in range(5)]
        items.append(total)
        total = 1e-3 * sum(items) + min(items[0] + 1, 2.0)
    return total


def bookkeeping(x):
    counts = {}
    for i in range(STEPS):
        if isinstance(i, int) and i % 3:
            counts[i % 7] = counts.get(i % 7, 0) + 1
    return x * len(counts)


def arrays(u):
    for _ in range(20):
        u = u + 0.1 * np.sin(u) * u - 0.01 * u**2
    return np.sum(u * u)


def stencil(u):
    u = u.copy()
    for _ in range(20):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u.dot(u)


def matrices(w):
    h = np.ones(len(w))
    for _ in range(20):
        h = np.tanh(w @ h / len(w))
        h = h / np.sqrt(np.sum(h * h))
    return h.sum()


def beside_a_large_constant(x):
    return x * UNITS["unit1"]["factor"] if "unit1" in UNITS else x


def one_product(x):
    return x * x


SMALL, LARGE = np.linspace(0.1, 1, 20), np.linspace(0.1, 1, 200_000)
CASES = [
    *((f, 0.6) for f in (floats, branches, objects, containers, bookkeeping)),
    (parameters, np.array([0.6, 0.35])),
    (elements, SMALL),
    *((f, u) for u in (SMALL, LARGE) for f in (arrays, stencil)),
    *((matrices, np.linspace(0.1, 1, n * n).reshape(n, n)) for n in (5, 500)),
    *((f, 0.6) for f in (beside_a_large_constant, one_product)),
]


def seconds(call, *args):
    start = time.process_time()
    call(*args)
    return time.process_time() - start


def main(words):
    print(f"{'':32}{'f, µs':>10}{'grad / f':>10}{'jvp / f':>10}{'first, ms':>11}")
    for f, x in CASES:
        name = f"{f.__name__} {np.shape(x) or ''}"
        if not words or any(word in name for word in words):
            first, rounds = seconds(df := adjoint.grad(f), x), []
            while len(rounds) < 2 or np.sum(rounds) < 0.3:
                rounds.append(
                    [seconds(f, x), seconds(f, x), seconds(df, x), seconds(adjoint.jvp, f, (x,), (x,))]
                )
            _, plain, reverse, forward = np.min(rounds, 0)
            print(
                f"{name:32}{1e6 * plain:10.1f}{reverse / plain:10.1f}{forward / plain:10.1f}{1e3 * first:11.1f}"
            )


if __name__ == "__main__":
    main(sys.argv[1:])

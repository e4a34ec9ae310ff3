"""Six more loops, to show what carries over from the twelve workloads that the optimiser is tuned on."""

import math

import numpy as np
from workloads import WORKLOADS, inputs_of

__all__ = ["WORKLOADS"]  # all eighteen
GROUP = "held-out"


def burgers(u0, viscosity, target, steps):
    """Viscous Burgers' equation on a ring, with upwind differences."""
    u, dt = u0, 0.2
    for _ in range(steps):
        left, right = np.roll(u, 1), np.roll(u, -1)
        slope = np.where(u > 0.0, u - left, right - u)
        u = u - dt * u * slope + dt * viscosity * (left - 2.0 * u + right)
    return np.mean((u - target) ** 2)


@inputs_of(burgers, GROUP, size=4000, wrt=2)
def burgers_inputs(rng, n):
    x = np.linspace(0.0, 2.0 * np.pi, n, endpoint=False)
    return np.sin(5.0 * x + 0.3) + 0.1 * rng.normal(size=n), 0.5, np.cos(x), 200


def thomas(lower, diagonal, upper, right):
    n = len(right)
    c, d = np.zeros(n), np.zeros(n)
    c[0], d[0] = upper[0] / diagonal[0], right[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        d[i] = (right[i] - lower[i] * d[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        d[i] -= c[i] * d[i + 1]
    return d


def implicit_heat(kappa, u0, steps):
    """Backward Euler for a rod whose conductivity grows with its temperature."""
    u = u0
    for _ in range(steps):
        r = kappa * (1.0 + u * u)
        u = thomas(-r, 1.0 + 2.0 * r, -r, u)
    return np.sum(u**2)


@inputs_of(implicit_heat, GROUP, size=200, wrt=2)
def implicit_heat_inputs(rng, n):
    return rng.uniform(0.1, 0.5, n), rng.uniform(0.0, 1.0, n), 30


def swing(state, gravity, damping):
    a, b, va, vb = state
    s, c = math.sin(a - b), math.cos(a - b)
    fa = -vb * vb * s - 2.0 * gravity * math.sin(a) - damping * va
    fb = va * va * s - gravity * math.sin(b) - damping * vb
    return va, vb, (fa - c * fb) / (2.0 - c * c), (2.0 * fb - c * fa) / (2.0 - c * c)


def pendulum(gravity, damping, angles, dt):
    """Misfit of a double pendulum, whose state is a tuple, integrated by the midpoint rule."""
    state, loss = (0.5, -0.3, 0.0, 0.0), 0.0
    for angle in angles:
        middle = tuple(x + 0.5 * dt * v for x, v in zip(state, swing(state, gravity, damping)))
        state = tuple(x + dt * v for x, v in zip(state, swing(middle, gravity, damping)))
        loss += (state[1] - angle) ** 2
    return loss / len(angles)


@inputs_of(pendulum, GROUP, size=5000, wrt=2)
def pendulum_inputs(rng, steps):
    return 9.8, 0.2, 0.1 * rng.normal(size=steps), 0.002


def springs(stiffness, start, rest, first, second, steps):
    """A network of springs that are listed by their two ends, advanced by symplectic Euler steps."""
    x, v, dt = start.copy(), np.zeros_like(start), 0.02
    for _ in range(steps):
        d = x[second] - x[first]
        length = np.sqrt(np.sum(d * d, axis=1))
        pull = (stiffness * (length - rest) / length)[:, None] * d
        force = np.zeros_like(x)
        np.add.at(force, first, pull)
        np.subtract.at(force, second, pull)
        v += dt * force
        x += dt * v
    return np.sum(v**2)


@inputs_of(springs, GROUP, size=500, wrt=2)
def springs_inputs(rng, nodes):
    start, first = rng.normal(size=(nodes, 3)), np.repeat(np.arange(nodes), 4)
    second = (first + rng.integers(1, nodes, len(first))) % nodes
    rest = np.linalg.norm(start[second] - start[first], axis=1) * rng.uniform(0.9, 1.1, len(first))
    return rng.uniform(0.5, 1.5, len(first)), start, rest, first, second, 60


def helmholtz(p, mass):
    out = (4.0 + mass) * p
    out[1:] -= p[:-1]
    out[:-1] -= p[1:]
    out[:, 1:] -= p[:, :-1]
    out[:, :-1] -= p[:, 1:]
    return out


def conjugate_gradient(mass, source, iterations):
    """A fixed number of iterations on  mass u - laplacian(u) = source,  with no matrix."""
    u, r, p = np.zeros_like(source), source.copy(), source.copy()
    rr = np.sum(r * r)
    for _ in range(iterations):
        Ap = helmholtz(p, mass)
        alpha = rr / np.sum(p * Ap)
        u += alpha * p
        r -= alpha * Ap
        rr, before = np.sum(r * r), rr
        p = r + rr / before * p
    return np.sum(u**2)


@inputs_of(conjugate_gradient, GROUP, size=96, wrt=2)
def conjugate_gradient_inputs(rng, n):
    return rng.uniform(0.01, 0.05, (n, n)), rng.normal(size=(n, n)), 50


def gravity(mass, start, steps):
    """Softened gravity, with a loop over the pairs and a name for each component."""
    n, dt = len(mass), 0.01
    x, v = start.copy(), np.zeros_like(start)
    for _ in range(steps):
        for i in range(n):
            for j in range(i + 1, n):
                dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
                r2 = dx * dx + dy * dy + dz * dz + 0.05
                kick = dt / (r2 * math.sqrt(r2))
                for k, component in enumerate((dx, dy, dz)):
                    v[i, k] += mass[j] * kick * component
                    v[j, k] -= mass[i] * kick * component
        x += dt * v
    return np.sum(mass[:, None] * x**2)


@inputs_of(gravity, GROUP, size=24, wrt=2)
def gravity_inputs(rng, bodies):
    return rng.uniform(0.5, 1.5, bodies), rng.normal(size=(bodies, 3)), 20

"""A result that tests alone have found has no derivative of its own, so it is refused unless something gives it one."""

import math

import numpy as np
import pytest

import adjoint


def bisection(a, steps=60):
    low, high = 0.0, 10.0
    for _ in range(steps):
        middle = 0.5 * (low + high)
        if middle * middle > a:
            high = middle
        else:
            low = middle
    return middle


def golden_section(a):
    low, high = 0.0, 10.0
    while high - low > 1e-9:
        left, right = high - 0.618 * (high - low), low + 0.618 * (high - low)
        low, high = (low, right) if (left - a) ** 2 < (right - a) ** 2 else (left, high)
    return low


def many_at_once(a):
    low, high = np.zeros(2), np.full(2, 10.0)
    for _ in range(50):
        middle = (low + high) / 2
        is_above = middle**2 > a * np.array([1.0, 2.0])
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    return np.sum(low)


def halving_steps(a):
    x, step = 1.0, 1.0
    for _ in range(50):
        x, step = x - np.sign(x * x - a) * step, step / 2
    return x


def zooming(a):
    low, high = 0.0, 10.0
    for _ in range(12):
        grid = np.linspace(low, high, 21)
        k = np.argmin(np.abs(grid**2 - a))
        low, high = grid[k] - (high - low) / 20, grid[k] + (high - low) / 20
    return low


def refining(a):
    low, high = 0.0, 3.0
    for _ in range(12):
        grid = np.linspace(low, high, 11)
        k = np.searchsorted(grid * grid, a)
        low, high = grid[k - 1], grid[k]
    return low


def geometric(a):
    low, high = 0.1, 10.0
    while high / low > 1 + 1e-12:
        middle = np.sqrt(low * high)
        low, high = (low, middle) if middle * middle > a else (middle, high)
    return low


def recursive(a, low=0.0, high=10.0):
    middle = (low + high) / 2
    if high - low < 1e-12:
        return middle
    return recursive(a, low, middle) if middle**2 > a else recursive(a, middle, high)


SEARCHES = [bisection, golden_section, many_at_once, halving_steps, zooming, refining, geometric, recursive]
SEARCHES += [lambda a: bisection(a, 18), lambda a: bisection(a) + 1e3 * a, lambda a: bisection(a * 12.5)]


STEPS = [
    lambda d, r: d * math.copysign(1.0, r),
    lambda d, r: np.copysign(d, r),
    lambda d, r: d * r / abs(r),
    lambda d, r: d * (abs(r) / r),
    lambda d, r: d * (2 * np.heaviside(r, 0.5) - 1),
    lambda d, r: d * (1 - 2 * np.signbit(r)),
    lambda d, r: d * (2 * math.floor(r / 100) + 1),
    lambda d, r: d * (2 * round(r / 100 + 0.5) - 1),
    lambda d, r: d * (2 * (r // 100) + 1),
    lambda d, r: d * (2 * np.digitize(r, [0.0]) - 1),
    lambda d, r: d if max(r, 0) else -d,
    lambda d, r: -d if min(0.0, r) else d,
    lambda d, r: d if max([r, 0]) else -d,
    lambda d, r: d if np.maximum(r, 0) else -d,
    lambda d, r: -d if not np.maximum(r, 0) else d,
    lambda d, r: d * (2 * bool(np.maximum(r, 0)) - 1),
    lambda d, r: np.where(np.maximum(r, 0), d, -d),
    lambda d, r: min((d, -d), key=lambda step: abs(r - 2.8 * step)),
]


@pytest.mark.parametrize("step", STEPS)
def test_a_search_is_refused_however_it_takes_a_sign(step, analyses):
    def f(a):
        x, d = 1.0, 0.5
        for _ in range(40):
            x, d = x + step(d, a - x * x), d / 2
        return x

    with pytest.raises(adjoint.AdjointError, match="bisection"):
        adjoint.grad(f)(2.0)


@pytest.mark.parametrize("f", SEARCHES)
def test_refused(f, analyses):
    with pytest.raises(adjoint.AdjointError, match=r"(?s)bisection.*test_searches.py.*adjoint.implicit"):
        adjoint.grad(f)(2.0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: adjoint.grad(bisection, backend="numba")(2.0),
        lambda: adjoint.jvp(bisection, (2.0,), (1.0,)),
        lambda: adjoint.vjp(bisection, 2.0)[1](1.0),
        lambda: adjoint.hessian(bisection)(2.0),
        lambda: adjoint.hvp(bisection)(2.0, 1.0),
        lambda: adjoint.grad(adjoint.grad(bisection))(2.0),
        lambda: adjoint.vmap(adjoint.grad(many_at_once))(np.array([2.0, 3.0])),
    ],
)
def test_refused_by_every_operator(call):
    with pytest.raises(adjoint.AdjointError, match="bisection"):
        call()


def polished(a):
    x = bisection(a)
    return x - (x * x - a) / (2 * x)


def by_the_way_out(a):
    return adjoint.implicit(lambda x, a: x * x - a, bisection(a), a)


@pytest.mark.parametrize("f", [polished, by_the_way_out, lambda a: np.sqrt(a) if bisection(a) > 1 else 0.0])
def test_a_harmless_search(f, analyses):
    assert adjoint.grad(f)(2.0) == pytest.approx(0.5 / np.sqrt(2))


def test_an_adaptive_step_is_no_search():
    def decay(rate):
        t, y, dt = 0.0, 1.0, 0.1
        while t < 1:
            dt = min(dt, 1 - t)
            coarse, fine = y - dt * rate * y, y * (1 - dt * rate / 2) ** 2
            if abs(coarse - fine) > 1e-5:
                dt /= 2
            else:
                t, y, dt = t + dt, fine, 1.5 * dt
        return y

    assert "note_search" not in adjoint.source(adjoint.grad(decay), 1.0)
    for rate in np.linspace(1, 1.2, 50):
        assert adjoint.grad(decay)(rate) == pytest.approx(-np.exp(-rate), rel=1e-2)


@pytest.mark.parametrize("operator", [adjoint.grad, adjoint.jacfwd])
def test_a_bisection_by_a_float32(operator):
    def root(a):
        low, high = 0.0, 4.0
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (middle, high) if middle**2 < a else (low, middle)
        return np.float64(low) + 0.1 * a

    with pytest.raises(adjoint.AdjointError, match="bisection"):
        operator(root)(np.float32(2))

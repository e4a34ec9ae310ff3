"""In a function that gets the general translation, each loop nest is still specialised."""

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from comparing import POINTS, check

import adjoint
from adjoint.dynamic.reverse import Reverse

PROGRAMS = []


def with_nests(f):
    PROGRAMS.append(f)
    return f


def obstacle():
    """Nothing that calls this is specialised."""
    print(end="")  # after which no call can be dynamic
    return len(bytes(1))


@with_nests
def accumulates(x):
    total, k = obstacle(), -1
    for k, v in enumerate(x):  # noqa: B007
        if v > 1.5:
            break
        total = np.sin(total * v)
    else:
        total = total * 2
    return total * k * v


@with_nests
def returns_from_a_loop(x):
    obstacle()
    for i in range(len(x)):
        for j in range(i):
            if x[i] * x[j] > 1.5:
                return x[i] ** 2 * x[j]
    return x.prod()


@with_nests
def writes_to_an_array_with_other_names(x):
    u = x * obstacle()
    holder, view = {"u": u}, u[1:]
    for _ in range(3):
        u[1:-1] += 0.1 * (u[2:] - u[:-2]) ** 2
    return holder["u"].prod() + view.sum()


@with_nests
def swaps_buffers(x):
    u, v = x * obstacle(), np.zeros(len(x))
    first = u
    for _ in range(len(x) // 2):
        v[1:] = u[:-1] * u[1:]
        u, v = v, u
    return np.sum(u**2) + np.sin(first).sum()


@with_nests
def writes_constants_beside_its_results(x):
    times, total = np.zeros(len(x)), obstacle()
    for k in range(len(x)):
        times[k] = 0.5 * k
        total = total * x[k]
    return total * len(times.tobytes())


@with_nests
def fills_containers(x):
    samples, pairs, sums, state = [x[0]], [None], {"a": 0.0}, SimpleNamespace(level=x[1])
    same, last = samples, None
    obstacle()
    for v in x:
        state.level = np.cos(state.level * v)
        samples.append(samples[-1] * state.level)
        pairs.append((v, v * x))
        sums["a"] += v**2
        last = v if v > 1.8 else last
    return same[-1] * pairs[2][1][0] * sums["a"] * state.level * (last or 2.0)


@with_nests
def shares_cells(x):
    scale = x[0] * obstacle()

    def scaled(v):
        return scale * v

    total = 0.0
    for i in range(len(x)):
        scale = np.sin(scale)
        total += sum(scaled(x[j]) * i for j in range(i))
    return scaled(total) * sum(v * i for v in x)


@dataclass(frozen=True)
class State:
    at: float
    speed: float


@with_nests
def carries_records(x):
    state, pair, steps = State(x[0], x[1]), (x[2], x[3]), range(obstacle(), len(x))
    for k in steps:
        state = replace(state, at=state.at * state.speed + x[k])
        pair = pair[1], pair[0] * state.at
    return state.at * pair[1]


@with_nests
def inside_a_general_loop(x):
    total = 0.0
    for k in range(2):
        obstacle()
        for v in x:
            if k:
                total += kept * v  # noqa: F821
            kept = v * v  # noqa: F841
    return total


@with_nests
def inside_a_try(x):
    total = x[0] * obstacle()
    try:
        for v in x:
            total = total * math.sqrt(2 - v * v)
        for v in x:
            total = total * v
    except ValueError:
        total = total * v
    for v in x:
        total = np.sin(total * v)
    return total


@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
def test_is_right(f):
    for x in POINTS:
        assert check(f, x).latest.reason is not None


@pytest.mark.parametrize("f", PROGRAMS[:-1], ids=lambda f: f.__name__)
def test_the_passes_are_not_dispatched(f, monkeypatch):
    steps, apply = [], Reverse.apply
    monkeypatch.setattr(Reverse, "apply", lambda *args, **kwargs: steps.append(1) or apply(*args, **kwargs))
    counts = []
    for n in (40, 80):
        adjoint.grad(f)(np.cos(np.arange(n)) / 2)
        counts.append(len(steps))
        steps.clear()
    assert counts[0] == counts[1] > 0


def test_a_variable_that_no_pass_assigns_stays_unbound():
    def f(x):
        obstacle()
        for v in x:
            last = v
        return last

    with pytest.raises(UnboundLocalError):
        adjoint.grad(f)(np.zeros(0))


def test_a_nest_is_native_and_explained():
    df = adjoint.grad(accumulates, backend="numba")
    np.testing.assert_allclose(df(POINTS[0]), adjoint.grad(accumulates)(POINTS[0]))
    assert "the loop is compiled" in str(adjoint.explain(df, POINTS[0]))

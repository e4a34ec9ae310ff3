"""Programs that change their arguments, and stop halfway when `bad` is not 0."""

import math
import random
from types import SimpleNamespace

import numpy as np

PROGRAMS = []


def program(f):
    PROGRAMS.append(f)
    return f


def arguments(bad):
    state = SimpleNamespace(
        u=np.linspace(1, 2, 6), log=[], sums={"all": 0.0}, count=0, rng=np.random.default_rng(0)
    )
    random.seed(0)
    np.random.seed(0)
    return np.linspace(0.5, 1.5, 6), state, bad


def contents(x, state, _):
    """All that the caller can see of what a program has done."""
    seen = vars(state) | {"x": x, "u": state.u, "rng": state.rng.bit_generator.state["state"]}
    seen |= {"random": hash(random.getstate()[1]), "numpy": np.random.get_state()[2]}
    return {name: rounded(value) for name, value in seen.items()}


def rounded(x):
    if isinstance(x, dict):
        return {key: rounded(item) for key, item in x.items()}
    if isinstance(x, (list, np.ndarray)):
        return [*map(rounded, x)]
    return round(float(x), 10) if isinstance(x, float) else x


def obstacle():
    """Nothing that calls this is specialised, but its loops are."""
    print(end="")  # after which no call can be dynamic
    return len(bytes(1))


@program
def runs_off_the_end(x, state, bad):
    u = state.u
    for i in range(len(x) - 1 + bad):
        u[i] = u[i] * x[i]
        x[i] = np.sin(x[i] * x[i + 1])
    return np.sum(x * u)


@program
def accumulates_in_one_element(x, state, bad):
    u = state.u
    for i in range(2):
        for k in range(len(x) + bad):
            u[i] += x[k] * u[5]
    return np.sum(u**2)


@program
def overwrites_an_element(x, state, bad):
    u = state.u
    u[0] = x[0] * x[1]
    y = x[5 + bad]
    u[0] = y * y
    return np.sum(u * x)


@program
def writes_before_a_chain_of_array_operations(x, state, bad):
    state.u[:] = x * x
    x *= 2
    y = np.exp(-x) * state.u[bad:]
    x += y
    return np.sum(x**2)


@program
def divides_by_zero(x, state, bad):
    for i in range(len(x)):
        x[i] *= x[0]
        state.count += 1
        x[i] *= 12 // (7 - 4 * bad - i)
    return np.sum(x**2)


@program
def leaves_a_domain(x, state, bad):
    for i in range(len(x)):
        state.u[i] = x[i] ** 2
        if math.isnan(math.sqrt(2 - bad - x[i])):
            raise ValueError("math domain error")
    return np.sum(state.u)


@program
def keeps_books(x, state, bad):
    total = 0.0
    for i in range(len(x)):
        state.count += 1
        state.u[i] *= 0.5
        state.log.append(state.count)
        state.sums["all"] += 1.0
        total += state.u[i] * x[i] ** 2
        if bad and i == 3:
            raise RuntimeError("diverged")
    return total


@program
def keeps_books_in_a_nest(x, state, bad):
    total = obstacle()
    for i in range(len(x) + bad):
        state.count += 1
        state.log.append(total)
        state.u[i] *= x[i]
        state.sums["all"] += x[i]
        total = total * state.u[i]
    return total * state.sums["all"]


@program
def swaps_buffers_in_a_nest(x, state, bad):
    u, v = x, state.u
    obstacle()
    for k in range(4):
        v[1:] = u[:-1] * u[1:]
        u, v = v, u
        state.log.append(u[k + 3 * bad])
    return np.sum(u * v)


@program
def draws_in_a_nest(x, state, bad):
    total = obstacle()
    for i in range(len(x) + bad):
        state.count += 1
        noise = state.rng.random()
        noise += random.random()
        noise += np.random.rand()
        state.log.append(noise)
        total = total * x[i] + noise
    return total


@program
def prints_in_a_nest(x, state, bad):
    total = obstacle()
    for i in range(len(x) + bad):
        print("pass", i)
        state.log.append(i)
        total = total * x[i]
    return total


@program
def writes_to_a_buffer_of_its_own(x, state, bad):
    u = x * obstacle()
    state.u = u
    for i in range(len(x) + bad):
        state.count = i
        u[i] = u[i] * u[i - 1]
    return np.sum(u)


@program
def stores_an_array_and_goes_on(x, state, bad):
    u = x * x
    state.log.append(u)
    state.count += 1
    u[0] = x[1]
    return np.sum(u) * x[5 + bad]


@program
def cleans_up(x, state, bad):
    try:
        for i in range(len(x) + bad):
            x[i] = x[i] ** 2
    finally:
        state.count += 1
    return np.sum(x)

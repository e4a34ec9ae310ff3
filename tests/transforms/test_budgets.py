"""`memory=`: loops are checkpointed once their tapes would pass the budget, with no change to f or to its gradient."""

import inspect
import logging
import random
import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adjoint import AdjointError, grad, hvp, source, value_and_grad, vjp
from adjoint.backends.numba import launching
from adjoint.dynamic import footprint
from adjoint.runtime import budgets
from adjoint.specialize.interpreter import call_policy

pytestmark = pytest.mark.filterwarnings("error")
U = np.sin(np.linspace(0, 20, 1000))
BUDGET = 30 * U.nbytes
WORKING = 15 * U.nbytes
"""What a step and its pullback take while they run."""


def peak_of(call, *args):
    tracemalloc.start()
    try:
        call(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def is_checkpointed(df):
    return "_snapshots" in source(df)


def stencil(u0, k, n):
    u = u0.copy()
    for _ in range(n):
        u[1:-1] += k * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.05 * u[1:-1] * (u[2:] - u[:-2])
    return np.sum(u**2)


def leapfrog(u0, k, n):
    """It swaps buffers, counts down, and overwrites a coefficient afterwards."""
    u, old, c, total = u0.copy(), u0.copy(), np.full(len(u0), 0.5), 0.0
    for t in range(3 * n, 2, -3):
        old[1:-1] = u[1:-1] + k * np.tanh(c[1:-1] * u[2:] - old[1:-1]) / (1 + t % 2)
        u, old = old, u
        if t % 2:
            total += u[3] ** 2
    c[:] = 7
    return total + u @ (u * c)


def until(u, k, n):
    t = 0
    while t < n:
        u = u + 0.1 * np.sin(k * u + t)
        t += 1
    return u @ u


def stopping(u, k, n):
    for t in reversed(range(10**9)):
        u = np.cos(k * u) + 1e-9 * t
        if 10**9 - t >= n:
            break
    return u @ u


class Model:
    def __init__(self, u):
        self.u = u

    def run(self, k, forcing, steps):
        for _ in range(steps):
            self.u = np.sin(self.u * k + forcing)


def experiments(u, k, n):
    """Each iteration of the outer loop is too large, and the inner one has a length that is computed."""
    total = 0.0
    for scale in range(1, 3):
        model = Model(u * scale)
        if k > 0:
            model.run(k, u, int(n / 2.0))
        total += model.u @ model.u
    return total + stencil(u * total / 1e3, k, n)


@pytest.mark.parametrize("f", [stencil, leapfrog, until, stopping, experiments])
def test_the_same_bits_within_the_budget(f):
    budget = 2 * BUDGET if f is experiments else BUDGET
    plain, bounded = (value_and_grad(f, (0, 1), backend="numpy", memory=m) for m in (None, budget))
    for n in (2, 83):
        (value, found), (wanted_value, wanted) = bounded(U, 0.2, n), plain(U, 0.2, n)
        assert_array_equal(np.hstack([value, *found]), np.hstack([wanted_value, *wanted]))
        assert is_checkpointed(bounded) if n > 2 else source(bounded) == source(plain)
    assert peak_of(bounded, U, 0.2, 83) < budget + WORKING < peak_of(plain, U, 0.2, 83)


def test_a_kernel_stays_within_the_budget(monkeypatch):
    """Only its own count of its tapes can tell that this loop is too long."""
    monkeypatch.setattr(launching, "_workspaces", [])
    plain, bounded = (grad(until, backend="numba", memory=m) for m in (None, 4 * BUDGET))
    assert_array_equal(bounded(U, 0.2, 9), plain(U, 0.2, 9))
    assert not is_checkpointed(bounded)
    bounded(U, 0.2, 200)
    launching._workspaces.clear()
    assert peak_of(bounded, U, 0.2, 900) < 4 * BUDGET + 2 * WORKING
    assert peak_of(plain, U, 0.2, 900) < 1.2 * 900 * U.nbytes
    assert_array_equal(bounded(U, 0.2, 900), plain(U, 0.2, 900))
    assert is_checkpointed(bounded) and "stays in Python" not in source(bounded)


def test_the_default_follows_the_limit_on_the_process(monkeypatch):
    u, df = np.resize(U, 20_000), grad(stencil, backend="numpy")
    wanted = df(u, 0.2, 60)
    assert not is_checkpointed(df)
    monkeypatch.setattr(budgets, "process_limit", lambda: 2**24)
    assert_array_equal(df(u, 0.2, 60), wanted)
    assert is_checkpointed(df)
    df(U, 0.2, 60)
    assert not is_checkpointed(df)


def test_a_pullback_can_run_twice_and_its_arguments_can_change():
    def f(u, c):
        t = 0
        while t < 80:
            u, t = np.sin(u * c), t + 1
        return u

    u, c = U.copy(), U + 2
    wanted = vjp(f, u, c)[1](U)
    _, pullback = vjp(f, u, c, memory=BUDGET)
    u[:] = c[:] = 0
    assert is_checkpointed(pullback)
    assert_array_equal([pullback(U), pullback(U)], [wanted, wanted])


def test_a_hessian_product():
    plain, bounded = (hvp(stencil, backend="numpy", memory=m) for m in (None, 2 * BUDGET))
    assert_array_equal(bounded(U, U, 0.2, 40), plain(U, U, 0.2, 40))
    assert peak_of(bounded, U, U, 0.2, 40) < 2 * (BUDGET + WORKING)


def test_effects_and_draws_happen_once(capsys, caplog):
    def f(u0, out, log, rng):
        print("start")
        u, t = u0, 0
        while rng.random() < 2 and t < 90:
            u = np.sin(u * rng.normal(size=len(u)) + random.random() + np.random.rand())
            out[t % 3] += 1
            log.append(t)
            print(t)
            logging.warning("step %d", t)
            t += 1
        return u @ u

    def run(memory):
        random.seed(1)
        np.random.seed(2)
        caplog.clear()
        df, out, log, rng = grad(f, memory=memory), np.zeros(3), [], np.random.default_rng(3)
        found = [*df(U, out, log, rng), *out, *log, rng.random(), random.random(), np.random.rand()]
        assert is_checkpointed(df) == (memory is not None)
        return found, capsys.readouterr().out, caplog.messages

    assert run(BUDGET) == run(None)


def recorded(u, k, n):
    history = np.zeros((n + 1, len(u)))
    history[0] = u
    for t in range(n):
        history[t + 1] = history[t] + np.sin(k * history[t]) * np.tanh(history[t])
        history[t + 1, 0] = history[t + 1, 1] ** 2
    return np.sum(history)


def read_before_written(u, k, n):
    history = np.ones((n + 2, len(u))) * u
    for t in range(n):
        history[t + 1] = np.sin(k * history[t + 1] * history[t])
    return np.sum(history)


def wrapping_round(u, k, n):
    history = np.ones((n, len(u))) * u
    for t in range(n):
        history[t] = np.sin(k * history[t - 1])
    return np.sum(history)


def test_an_array_that_is_only_filled_in_needs_no_snapshots():
    bounded = grad(recorded, backend="numpy", memory=BUDGET)
    assert_array_equal(bounded(U, 0.2, 60), grad(recorded, backend="numpy")(U, 0.2, 60))
    assert is_checkpointed(bounded)


@pytest.mark.parametrize("f", [read_before_written, wrapping_round])
def test_an_array_that_is_overwritten_does_need_them(f, module_from):
    text = re.sub(r"range\(n\)", "adjoint.checkpointed(range(n), 2)", inspect.getsource(f))
    marked = getattr(module_from(f"import adjoint, numpy as np\n{text}"), f.__name__)
    assert_allclose(grad(marked)(U[:5], 0.7, 6), grad(f)(U[:5], 0.7, 6), 1e-14)


def fresh_entropy(u, k, n):
    for _ in range(n):
        u = np.sin(u * np.random.default_rng().uniform(k, k))
    return u @ u


def no_loop(u, k, n):
    return np.sum(np.sin(np.exp(u) * np.cos(k * u)))


@pytest.mark.parametrize("f", [stencil, until, fresh_entropy, no_loop])
def test_a_refusal_says_how_much_is_needed(f):
    with pytest.raises(AdjointError, match=r"must save at least(.|\n)*test_budgets.py") as refusal:
        grad(f, backend="numpy", memory=U.nbytes)(U, 0.2, 20)
    needed = int(re.search(r"memory=([\d_]+)", str(refusal.value))[1])
    assert_array_equal(
        grad(f, backend="numpy", memory=needed)(U, 0.2, 20), grad(f, backend="numpy")(U, 0.2, 20)
    )


def test_the_general_translation_refuses(monkeypatch):
    monkeypatch.setenv("ADJOINT_ANALYSES", "0")
    with pytest.raises(AdjointError, match="`memory` allows, and it cannot be checkpointed"):
        grad(until, memory=BUDGET)(U, 0.2, 10**9)
    monkeypatch.setattr(footprint, "room_left", lambda: (10**9, -1))
    with pytest.raises(AdjointError, match="nearly all the memory"):
        grad(until)(U, 0.2, 10**9)


@pytest.mark.parametrize(("passes", "most_runs"), [(300, 1), (3000, 3)])
def test_a_while_loop_is_not_run_much_more_often_than_a_counted_one(passes, most_runs, monkeypatch):
    def f(x, n):
        t = 0
        while t < n:
            x, t = np.sin(x) + 0.1, t + 1
        return x[0]

    runs = []
    df = grad(f, backend="numpy", memory=20_000)
    df(U[:8], passes)
    scope = df.latest.pullback.__globals__
    monkeypatch.setitem(scope, "np", Counting(runs))
    df(U[:8], passes)
    assert passes < len(runs) <= (1 + most_runs) * passes


class Counting:
    def __init__(self, runs):
        self.runs = runs

    def __getattr__(self, name):
        self.runs += [name] * (name == "sin")
        return getattr(np, name)


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "300", "a/b/memory.high": "400"}, 300),
        ("0::/elsewhere", {"memory.max": "500"}, 500),
        ("5:cpu:/a\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": "200"}, 200),
        ("0::/", {}, None),
    ],
)
def test_the_limits_of_control_groups(tmp_path, membership, files, limit):
    paths = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in paths.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert min(budgets.cgroup_limits(tmp_path), default=None) == limit


def test_a_helper_that_would_be_called_is_inlined_to_be_checkpointed(monkeypatch):
    def run(h, w, n):
        for _ in range(n):
            h = np.tanh(w @ h)
        return np.sin(h)

    def f(w, h, n):
        return np.sum(run(run(h, w, n), w, n))

    monkeypatch.setattr(call_policy, "MOST_DUPLICATED", 0)
    monkeypatch.setattr(call_policy, "LIGHTEST_CALLED", 1)
    monkeypatch.setattr(budgets, "process_limit", lambda: 4 * 10**6)
    df, w, h = grad(f, backend="numpy"), 1.1 * np.eye(2) + 0.1, U.reshape(2, -1)
    df(w, h, 3)
    assert "def run" in source(df)
    assert_allclose(df(w, h, 200), grad(f, backend="numpy", memory=10**9)(w, h, 200), 1e-12)
    assert is_checkpointed(df)

"""Arrays go after their last use, and loops save no more than they must."""

import gc
import tracemalloc

import numpy as np
import pytest

import adjoint

X = np.linspace(0.1, 1.0, 50_000)


def peak_of(call):
    """In units of X, with the collector off, so that a reference cycle would count."""
    call()
    gc.disable()
    tracemalloc.start()
    try:
        call()
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < X.nbytes / 10
    return peak / X.nbytes


def linear_lines(x):
    a = 2.0 * x
    b = a + 1.0
    c = b * 3.0
    d = c - 4.0
    e = d / 5.0
    return np.sum(e)


def sines(x):
    a = np.sin(x)
    b = np.sin(a)
    c = np.sin(b)
    d = np.sin(c)
    e = np.sin(d)
    f = np.sin(e)
    return np.sum(f)


def test_temporaries_go_after_their_line():
    assert peak_of(lambda: adjoint.grad(linear_lines)(X)) < 2.2


def test_saved_values_go_as_cotangents_come():
    assert peak_of(lambda: adjoint.grad(sines)(X)) < 7.2


def test_a_pullback_can_still_be_repeated():
    pullback = adjoint.vjp(sines, X)[1]
    np.testing.assert_array_equal(pullback(1.0)[0], pullback(1.0)[0])


def branches_and_loops(x, n, flag):
    y = np.exp(x)
    z = np.cos(x)
    for row in np.outer(x[:n], x):
        if flag:
            w = np.tanh(row)
            y = y * w
            y = y + z
        elif n > 2:
            raise ValueError("too many")
        else:
            y = y + row
        if y[0] > 50:
            break
    return np.sum(y * y)


@pytest.mark.parametrize(("n", "flag"), [(0, True), (0, False), (2, True), (2, False)])
def test_nothing_unbound_is_deleted_on_any_path(n, flag):
    x, step = np.array([0.3, 0.5, 0.7]), np.array([1e-6, 0, 0])
    slope = (branches_and_loops(x + step, n, flag) - branches_and_loops(x - step, n, flag)) / 2e-6
    df = adjoint.grad(branches_and_loops)
    assert df(x, n, flag)[0] == pytest.approx(slope)
    assert df.latest.reason is None


def leapfrog(u0, c2, steps):
    u, old, n = u0.copy(), u0.copy(), len(u0)
    for _ in range(steps):
        old[1 : n - 1] = 2 * u[1:-1] - old[1:-1] + c2 * (u[2:n] - 2 * u[1:-1] + u[: n - 2])
        u, old = old, u
    return np.sum(u * u)


@pytest.mark.parametrize("c2", [np.full(7, 0.3), np.full(1, 0.3)])
@pytest.mark.parametrize("steps", [0, 5])
def test_a_linear_stencil_saves_nothing_per_step(c2, steps):
    u0, df = np.arange(9.0) ** 2, adjoint.grad(leapfrog)
    assert df(u0, c2, steps) @ u0 == pytest.approx(2 * leapfrog(u0, c2, steps))  # it is quadratic
    assert "append" not in adjoint.source(df)


def padded(u, rate, steps):
    for _ in range(steps):
        u = u + rate * np.diff(np.pad(u, 1), 2)
    return np.sum(u * u)


def test_shapes_that_cannot_be_proved_equal_are_counted():
    u, rate, df = np.ones(1), np.full(3, 0.01), adjoint.grad(padded)  # the first pass changes the shape
    assert df(u, rate, 4) @ u == pytest.approx(2 * padded(u, rate, 4))
    assert len(repr(df.latest.primal(u, rate, 1000)[1])) < 1.2 * len(repr(df.latest.primal(u, rate, 4)[1]))


def fails_halfway(k, u):
    for step in range(30):
        u = np.sin(k * u)
        if step == 20 and k > 1:
            raise MemoryError
    return u @ u


def fails_inside(k, u):
    return adjoint.grad(fails_halfway)(k, u)


@pytest.mark.parametrize("strict", ["0", "1"])
@pytest.mark.parametrize("f", [fails_halfway, fails_inside])
@pytest.mark.parametrize(
    "run",
    [
        lambda f, k: adjoint.grad(f)(k, X),
        lambda f, k: adjoint.vjp(f, k, X),
        lambda f, k: adjoint.jacrev(f)(k, X),
        lambda f, k: adjoint.grad(adjoint.checkpoint(f))(k, X),
    ],
    ids=["grad", "vjp", "jacrev", "checkpoint"],
)
def test_the_tape_goes_when_the_call_raises(run, f, strict, analyses, monkeypatch):
    monkeypatch.setenv("ADJOINT_STRICT", strict)

    def call():
        try:
            run(f, 2.0)
        except MemoryError:
            return
        pytest.fail("it did not raise")

    assert peak_of(call) > 1  # which also checks that nothing is left

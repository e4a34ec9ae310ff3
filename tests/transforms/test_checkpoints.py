"""Recomputation, write logs and fixed points: the same derivative, in less memory."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint
from adjoint import checkpoint, checkpointed, fixed_point, grad, hessian, jacfwd, jacrev, jvp, vjp, vmap
from adjoint.runtime.schedule import next_snapshot

U = np.linspace(0.1, 1, 6)
pytestmark = pytest.mark.filterwarnings("error:nothing is recomputed")


def peak_of(function, *args):
    for _ in range(2):  # the second call may compile too
        function(*args)
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def plainly(steps, snapshots):
    return steps


def rebinding(k, u, n, loop, snapshots):
    for t in loop(range(n), snapshots):
        u = u + 0.1 * np.sin(k * u + t)
    return np.sum(u**2)


def in_place(k, u0, n, loop, snapshots):
    u, old, total, trace = u0.copy(), u0.copy(), 0.0, np.zeros(n)
    for i, t in enumerate(loop(range(2 * n, 0, -2), snapshots)):
        old[1:-1] = u[1:-1] + 0.1 * k * np.tanh(u[2:] * u[:-2] - old[1:-1]) / t
        u, old = old, u
        if t % 3:
            total += u[1] ** 2
        trace[i] = u[2] * k
    return total + np.sum(u**2) + trace @ trace


def stopping(k, u, n, loop, snapshots):
    history = []
    for t in loop(reversed(range(n)), snapshots):
        u = np.cos(k * u) + t / 9
        history.append(u[0])
        if len(history) > 7:
            break
    return np.sum(u) + np.sum(np.array(history) ** 2)


def nested(k, u, n, loop, snapshots):
    for _ in range(2):
        for row in loop(np.ones((n, 2)), snapshots):
            for _ in loop(range(n // 4), 2):
                u = checkpoint(lambda v: v + 0.1 * np.sin(k * v) * row[0])(u)  # noqa: B023
    return np.sum(u**2)


PROGRAMS = [rebinding, in_place, stopping, nested]


@pytest.mark.parametrize("f", PROGRAMS)
def test_checkpointed_gives_the_same_gradient(f):
    derivative, plain = grad(f, (0, 1)), grad(f, (0, 1))
    for n, snapshots in [(0, 2), (1, 1), (2, 5), (7, 1), (13, 2), (20, 3), (9, 50)]:
        assert_allclose(
            np.hstack(derivative(0.7, U, n, checkpointed, snapshots)), np.hstack(plain(0.7, U, n, plainly, 0))
        )
    assert "next_snapshot" in adjoint.source(derivative)
    assert f(0.7, U, 5, checkpointed, 2) == f(0.7, U, 5, plainly, 2)


@pytest.mark.parametrize("f", [rebinding, in_place])
def test_checkpointed_with_other_operators(f):
    with_them, without = (11, checkpointed, 3), (11, plainly, 3)
    for operator in (grad(f, 1, backend="numba"), hessian(f, 1), jacfwd(f, 1)):
        assert_allclose(operator(0.7, U, *with_them), operator(0.7, U, *without), atol=1e-13)
    mapped = vmap(grad(f), (0, None, None, None, None))
    assert_allclose(mapped(U, U, *with_them), mapped(U, U, *without))
    _, pullback = vjp(f, 0.7, U, *with_them, argnums=1)
    assert_allclose([pullback(1.0)[0], pullback(1.0)[0]], [grad(f, 1)(0.7, U, *without)] * 2)


@pytest.mark.parametrize(("passes", "snapshots"), [(10, 1), (10, 3), (56, 5), (100, 4), (1000, 10)])
def test_the_schedule_is_the_binomial_one(passes, snapshots):
    """The pass that is about to be differentiated does not count, as in Griewank and Walther's formula."""
    held, advances = [0], 0
    for target in reversed(range(passes)):
        due = start = held.pop()
        for position in range(start, target):
            if position == due:
                held.append(position)
                due = next_snapshot(position, target + 1, 1, snapshots - len(held))
            advances += 1
            assert len(held) <= snapshots
    repeats = next(r for r in range(passes) if math.comb(snapshots + r, r) >= passes)
    assert advances == repeats * passes - math.comb(snapshots + repeats, repeats - 1)


@pytest.mark.parametrize("f", [rebinding, in_place])
def test_checkpointed_bounds_memory(f):
    u = np.linspace(0, 1, 10_000)
    assert peak_of(grad(f, (0, 1)), 0.7, u, 200, checkpointed, 5) < 30 * u.nbytes


def layers(x, w):
    for _ in range(6):
        x = np.tanh(x * w)
    return x


def test_checkpoint_saves_only_its_arguments():
    def f(x, w, block):
        for _ in range(20):
            x = block(x, w)
        return np.sum(x)

    x, derivative = np.linspace(0, 1, 10_000), grad(f, (0, 1))
    assert_allclose(np.hstack(derivative(x, 1.1, checkpoint(layers))), np.hstack(derivative(x, 1.1, layers)))
    assert peak_of(derivative, x, 1.1, checkpoint(layers)) < peak_of(derivative, x, 1.1, layers) / 3


def test_checkpoint_with_writes_prints_and_draws(capsys):
    def noisy(u, k, rng):
        print("step")
        u[1:] *= np.sin(k * u[:-1]) + rng.normal(size=5)
        return u[0] * u[-1]

    def f(u0, k, wrap):
        u, rng = u0.copy(), np.random.default_rng(0)
        total = wrap(noisy)(u, k, rng) + wrap(wrap(noisy))(u, k, rng)
        for _ in checkpointed(range(9), 2):
            print("pass", rng.integers(5) < 9)
            u = np.sin(u * k)
        return total + u @ u

    expected = np.hstack(grad(f, (0, 1))(U, 0.7, lambda g: g))
    assert capsys.readouterr().out == "step\n" * 2 + "pass True\n" * 9
    assert_allclose(np.hstack(grad(f, (0, 1))(U, 0.7, checkpoint)), expected)
    assert capsys.readouterr().out == "step\n" * 2 + "pass True\n" * 9
    assert_allclose(hessian(f)(U, 0.7, checkpoint), hessian(f)(U, 0.7, lambda g: g))


def langevin(u, rng, other, n, loop):
    for _ in loop(range(n), 3):
        u = np.sin(u * rng.normal(size=len(u)))
        for _ in loop(range(2), 1):
            u = u * other.uniform(0.9, 1.1) if u[0] > 0 else u
    return u @ u


def brownian(u, rng, n, loop):
    for _ in loop(range(n), 3):
        u = np.sin(u * rng.normal(size=len(u)))
        for _ in loop(range(2), 1):
            u = u * rng.uniform(0.9, 1.1) if u[0] > 0 else u
    return u @ u


@pytest.mark.parametrize("is_global", [False, True])
def test_draws_are_replayed_from_a_copy_of_the_generator(is_global):
    def run(call, loop):
        np.random.seed(0)
        rng = np.random if is_global else np.random.default_rng(0)
        return np.append(call(U, rng, 9, loop), rng.random())

    def twice(*args):
        _, pullback = vjp(brownian, *args, argnums=0)
        return [pullback(1.0), pullback(1.0)]

    for call in (grad(brownian), hessian(brownian), twice):
        assert_allclose(run(call, checkpointed), run(call, plainly), atol=1e-14)
    u = np.ones(10_000)
    assert peak_of(grad(brownian), u, np.random.default_rng(0), 60, checkpointed) < 20 * u.nbytes


def test_two_generators_may_be_one():
    first, second = np.random.default_rng(0), np.random.default_rng(0)
    assert_allclose(grad(langevin)(U, first, first, 9, checkpointed), grad(brownian)(U, second, 9, plainly))
    assert first.random() == second.random()


def test_a_loop_that_reads_fresh_entropy_is_not_replayed():
    def f(u):
        for _ in checkpointed(range(9), 2):
            u = np.sin(u * np.random.default_rng().uniform(1, 1))
        return u @ u

    with pytest.warns(RuntimeWarning, match="random draw"):
        assert_allclose(grad(f)(U), jacfwd(f)(U))


def test_a_second_reverse_mode_does_not_recompute():
    with pytest.warns(RuntimeWarning, match="second reverse mode"):
        found = grad(grad(rebinding))(0.7, U, 5, checkpointed, 2)
    assert_allclose(found, hessian(rebinding)(0.7, U, 5, checkpointed, 2))


def test_the_general_translation_gives_the_same_gradient(monkeypatch):
    expected = grad(nested)(0.7, U, 5, plainly, 2)
    monkeypatch.setenv("ADJOINT_ANALYSES", "0")
    assert_allclose(grad(nested)(0.7, U, 5, checkpointed, 2), expected)


def test_snapshots_must_be_positive():
    with pytest.raises(adjoint.AdjointError, match="positive integer"):
        grad(rebinding)(0.7, U, 5, checkpointed, 0)


def by_elements(A):
    L = A.copy()
    for j in range(len(A)):
        for k in range(j):
            L[j, j] -= L[j, k] ** 2
        L[j, j] = math.sqrt(L[j, j])
        for i in range(j + 1, len(A)):
            for k in range(j):
                L[i, j] -= L[i, k] * L[j, k]
            L[i, j] /= L[j, j]
    return np.sum(np.sin(np.tril(L)))


def by_rows(A):
    L = np.zeros_like(A)
    for i in range(len(A)):
        for j in range(i + 1):
            s = A[i, j] - L[i, :j] @ L[j, :j]
            if i == j:
                L[i, j] = np.sqrt(s)
            else:
                L[i, j] = s / L[j][j]
    return np.sum(np.sin(L))


def by_columns(L):
    for j in range(len(L)):
        L[j:, j] -= L[j:, :j] @ L[j, :j]
        L[j:, j] /= np.sqrt(L[j, j])
    return np.sum(np.sin(np.tril(L)))


def by_updates(A):
    L = A.copy()
    for j in range(len(A)):
        L[j:, j] /= np.sqrt(L[j, j])
        L[j + 1 :, j + 1 :] -= np.outer(L[j + 1 :, j], L[j + 1 :, j])
    return np.sum(np.sin(np.tril(L)))


def positive_definite(n):
    B = np.random.default_rng(0).normal(size=(n, n))
    return B @ B.T / n + np.eye(n)


@pytest.mark.parametrize("f", [by_elements, by_rows, by_columns, by_updates])
def test_cholesky_in_place_needs_quadratic_memory(f):
    def reference(A):
        return np.sum(np.sin(np.linalg.cholesky(A)))

    A = positive_definite(5)
    assert_allclose(grad(f)(A.copy()), grad(reference)(A), atol=1e-12)
    assert_allclose(hessian(lambda A: f(A.copy()))(A), hessian(reference)(A), atol=1e-11)
    derivative = grad(f)
    small, large = (peak_of(lambda A: derivative(A.copy()), positive_definite(n)) for n in (24, 48))
    assert large < 5 * small


def babylonian(x, a):
    return (x + a / x) / 2


def test_fixed_point_at_every_order(analyses):
    def root(a):
        return fixed_point(babylonian, 1, a)

    def by_closure(a):
        return fixed_point(lambda x: x + (a - x * x) / 5, a)

    for f in (root, by_closure):
        assert_allclose([f(4.0), grad(f)(4.0), jvp(f, (4.0,), (2.0,))[1]], [2, 1 / 4, 1 / 2], 1e-10)
        for second in (grad(grad(f)), hessian(f), grad(jacfwd(f))):
            assert_allclose(second(4.0), -1 / 32, 1e-9)
    assert_allclose(vmap(grad(root))(U), 0.5 / np.sqrt(U))


def test_fixed_point_of_a_container_that_is_written_to(analyses):
    M = positive_definite(6) / 10

    def step(state, b):
        state["x"][:] = M @ state["x"] + b
        return state

    def f(b):
        return fixed_point(step, {"x": np.zeros(6), "n": 3}, b)["x"]

    for operator in (jacfwd, jacrev):
        assert_allclose(operator(f)(U), np.linalg.inv(np.eye(6) - M), 1e-9, 1e-11)
    assert_allclose(grad(lambda b: 1e-30 * f(b)[0])(0 * U), 1e-30 * np.linalg.inv(np.eye(6) - M)[0], 1e-8)


def test_fixed_point_needs_no_memory_per_iteration():
    b = np.linspace(0, 1, 10_000)
    derivative = grad(lambda b, rate: fixed_point(lambda x: rate * np.sin(x) + b, 0 * b).sum())
    assert peak_of(derivative, b, 0.9) < 1.1 * peak_of(derivative, b, 0.01)


@pytest.mark.parametrize("step", [lambda x, a: a - x, lambda x, a: a * x * x])
def test_fixed_point_that_does_not_converge(step):
    for call in (lambda f: f, grad):
        with pytest.raises(adjoint.AdjointError, match="converged|diverged"), np.errstate(over="ignore"):
            call(lambda a: fixed_point(step, 5.0, a, max_iter=50))(2.0)

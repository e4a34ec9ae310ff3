"""Higher orders, Hessians and batches: sizes, compile times, and ratios to autograd or to one gradient."""

import time

import autograd
import autograd.numpy as anp
import numpy as np
from measuring import best_time, table
from scipy import sparse

import adjoint


def bump(x):
    return np.exp(np.sin(x)) / (1 + x * x)


def rosenbrock(x, np=np):
    return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)


def network(params, x, y, np=np):
    W1, b1, W2, b2 = params
    z = np.tanh(x @ W1 + b1) @ W2 + b2
    return np.log(np.sum(np.exp(z))) - np.sum(z * y)


def broyden(x):
    r = (3 - 2 * x) * x + 1
    r[1:] -= x[:-1]
    r[:-1] -= 2 * x[1:]
    return r


def by_order():
    row, derivative = table("Order", "Lines", "First call, s"), bump
    adjoint.grad(lambda x: np.sin(x))(0.3)  # loads the rules
    for order in range(1, 7):
        derivative, start = adjoint.grad(derivative), time.perf_counter()
        derivative(0.3)
        seconds = time.perf_counter() - start
        row(order, len(adjoint.source(derivative).splitlines()), seconds)


def against_autograd():
    rng, row = np.random.default_rng(0), table("Task", "adjoint, ms", "autograd, ms", "Times faster")

    def compare(task, ours, theirs):
        for a, b in zip(ours(), theirs(), strict=True):
            np.testing.assert_allclose(a, b, 1e-9, 1e-9)
        times = best_time(ours), best_time(theirs)
        row(task, 1e3 * times[0], 1e3 * times[1], times[1] / times[0])

    x = rng.uniform(-1, 1, 100)
    ours, theirs = adjoint.hessian(rosenbrock), autograd.hessian(rosenbrock)
    compare("dense Hessian, Rosenbrock in 100 variables", lambda: ours(x), lambda: theirs(x, anp))

    params = [rng.normal(size=shape) / 4 for shape in [(20, 32), 32, (32, 10), 10]]
    X, Y = rng.normal(size=(256, 20)), np.eye(10)[rng.integers(0, 10, 256)]
    mapped, each = adjoint.vmap(adjoint.grad(network), (None, 0, 0)), autograd.grad(network)
    compare(
        "per-example gradients, 20-32-10 network, batch 256",
        lambda: mapped(params, X, Y),
        lambda: [np.stack(parts) for parts in zip(*(each(params, x, y, anp) for x, y in zip(X, Y)))],
    )


def products():
    rng, row = np.random.default_rng(0), table("Hessian-vector product", "ms", "In gradients")
    params = [rng.normal(size=shape) / 16 for shape in [(256, 256), 256, (256, 10), 10]]
    cases = {f"Rosenbrock, {n:,} variables": (rosenbrock, rng.uniform(-1, 1, n)) for n in (100, 100_000)}
    cases["256-256-10 network, batch 256"] = network, params, rng.normal(size=(256, 256)), np.eye(10)[0]
    for name, (f, x, *rest) in cases.items():
        gradient, product = adjoint.grad(f), adjoint.hvp(f)
        seconds = best_time(lambda: product(x, x, *rest))  # noqa: B023
        row(name, 1e3 * seconds, seconds / best_time(lambda: gradient(x, *rest)))  # noqa: B023


def tridiagonal(n=10_000):
    x, pattern = np.linspace(-1, 0, n), sparse.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(n, n))
    jacobian = adjoint.jacobian(broyden, sparsity=pattern)
    row = table("Sparse Jacobian", "Tangents", "ms")
    row(f"tridiagonal, {n:,} variables", jacobian.sparsity.count, 1e3 * best_time(lambda: jacobian(x)))


def broyden_by_elements(x):
    r = np.empty(len(x))
    for i in range(len(x)):
        r[i] = (3 - 2 * x[i]) * x[i] + 1
        if i > 0:
            r[i] -= x[i - 1]
        if i < len(x) - 1:
            r[i] -= 2 * x[i + 1]
    return r


def found_sparsity(n=100_000):
    x = np.linspace(-1, -0.1, n)
    expected = sparse.diags_array([-1.0, 3 - 4 * x, -2.0], offsets=[-1, 0, 1], shape=(n, n))
    row = table(f"Found pattern, {n:,} variables", "Call that finds it, s", "Jacobian, ms", "In calls of f")
    for name, f in {"array code": broyden, "a loop over elements": broyden_by_elements}.items():
        given = adjoint.jacobian(f, sparsity=expected)
        for _ in range(5):  # the derivative itself is compiled by now
            given(x)
        jacobian, start = adjoint.jacobian(f, sparsity="auto"), time.perf_counter()
        found = jacobian(x)
        finding = time.perf_counter() - start
        assert abs(found - expected).max() < 1e-12
        seconds = best_time(lambda: jacobian(x))  # noqa: B023
        row(name, finding, 1e3 * seconds, seconds / best_time(lambda: f(x)))  # noqa: B023


if __name__ == "__main__":
    by_order()
    against_autograd()
    products()
    tridiagonal()
    found_sparsity()

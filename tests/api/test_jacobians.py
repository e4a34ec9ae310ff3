"""Jacobians, Hessians, and operators inside operators."""

import math
import pickle
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
import run
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import adjoint
from adjoint import grad, hessian, hvp, jacfwd, jacobian, jacrev, jvp, vjp, vmap
from adjoint.runtime import products, trees

X = np.array([0.3, -0.7, 1.1])
A = np.arange(12.0).reshape(4, 3) / 7
every_mode = pytest.mark.parametrize("operator", [jacfwd, jacrev, jacobian])


def rosenbrock(x):
    return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)


def layer(x, A):
    return np.tanh(A @ x)


def layer_jacobian(x, A):
    return (1 - layer(x, A) ** 2)[:, None] * A


@every_mode
def test_shape_is_output_then_input(operator, analyses):
    assert_allclose(operator(layer)(X, A), layer_jacobian(X, A))
    by_x, by_A = operator(layer, (0, 1))(X, A)
    assert_allclose(by_A, np.einsum("i,ij,k->ijk", 1 - layer(X, A) ** 2, np.eye(4), X))
    assert_allclose(operator(layer, wrt="A")(X, A=A), by_A)
    assert not np.shares_memory(by_x, by_A)
    slope = operator(lambda x: x * x)(3)
    assert type(slope) is np.float64 and slope == 6
    assert operator(layer)(X.astype(np.float32), A).dtype == np.float32
    assert operator(lambda x: x * 2)(np.zeros(0)).shape == (0, 0)
    assert_allclose(operator(lambda x: 0)(X), np.zeros(3))


class Pair(NamedTuple):
    a: object
    b: object


@every_mode
def test_nested_blocks(operator, analyses):
    def f(p):
        return Pair(p["w"] * p["s"][0], [np.sum(p["w"] ** 2) * p["s"][1], p["name"]])

    found = operator(f)({"w": X, "s": [2.0, 5.0], "name": "n"})
    assert type(found) is Pair and found.b[1] is None and found.a["name"] is None
    assert_allclose(found.a["w"], 2 * np.eye(3))
    assert_allclose(found.a["s"], [X, 0 * X])
    assert_allclose(found.b[0]["w"], 10 * X)
    assert_allclose(found.b[0]["s"], [0, X @ X])


@every_mode
def test_complex_on_one_side(operator, analyses):
    assert_allclose(operator(lambda x: np.exp(1j * x))(X), np.diag(1j * np.exp(1j * X)))
    assert_allclose(operator(lambda z: np.abs(z) ** 2)(X + 2j), np.diag(2 * (X + 2j)))
    with pytest.raises(adjoint.AdjointError, match="complex result"):
        operator(lambda z: z * z)(X + 2j)


@pytest.mark.parametrize("size", [3, 140])
@pytest.mark.parametrize("operator", [jacfwd, jacrev, jacobian, hessian])
def test_effects_happen_once(operator, size, analyses, capsys):
    def f(x, rng, log):
        print("ran")
        log += 1
        return np.sum(x**2 * rng.normal(size=len(x)))

    x, log = np.linspace(1, 2, size), np.zeros(1)
    found = operator(f)(x, np.random.default_rng(0), log)
    draws = np.random.default_rng(0).normal(size=size)
    assert_allclose(found, np.diag(2 * draws) if operator is hessian else 2 * x * draws)
    assert capsys.readouterr().out == "ran\n" and log == 1


@every_mode
def test_many_chunks_and_exact_zeros(operator):
    x = np.linspace(0, 1, 300)
    with np.errstate(divide="ignore"):
        assert_allclose(operator(lambda x: np.sqrt(x))(x), np.diag(0.5 / np.sqrt(x)))


def test_memory_does_not_grow_with_the_number_of_tangents():
    def f(x):
        return np.sum(np.sin(x[:, None] * x), axis=0)

    x, peaks = np.linspace(0, 1, 250), []
    for operator in (jacfwd(f), jacrev(f)):
        operator(x[:2])
        tracemalloc.start()
        operator(x)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert max(peaks) < x.size**3 * 8 / 4


def test_hessian_and_its_product(analyses):
    x, v = np.linspace(-1, 1, 6), np.cos(np.arange(6.0))
    assert_allclose(hessian(rosenbrock)(x), optimize.rosen_hess(x))
    assert_allclose(hvp(rosenbrock)(x, v), optimize.rosen_hess_prod(x, v))
    assert_allclose(hvp(rosenbrock)(np.array([1, 2]), [1, 0]), optimize.rosen_hess([1.0, 2.0])[0])
    for outer in (jacfwd, jacrev):
        for inner in (jacfwd, jacrev):
            assert_allclose(outer(inner(rosenbrock))(x), optimize.rosen_hess(x))
    with pytest.raises(adjoint.AdjointError, match="shape"):
        hvp(rosenbrock)(x, v[:1])


def test_hessian_blocks_and_chosen_arguments(analyses):
    def f(s, x, *, k=1.0):
        return k * s**2 * np.sum(x**3)

    (ss, sx), (xs, xx) = hessian(f, (0, 1))(2.0, X)
    assert_allclose([ss, *sx, *xs], [2 * np.sum(X**3), *(12 * X**2), *(12 * X**2)])
    assert_allclose(xx, np.diag(24 * X))
    assert_allclose(hvp(f, wrt="x")(X, X, 2.0, k=3.0), 3 * xx @ X)
    assert_allclose(hvp(f, (0, 1))((2.0, X), (1.0, X))[1], xs + xx @ X)


def test_hessian_of_a_vector_is_one_per_element(analyses):
    expected = np.zeros((3, 3, 3))
    expected[range(3), range(3), range(3)] = 6 * X
    assert_allclose(hessian(lambda x: x**3)(X), expected)


def test_operators_inside_a_function(analyses):
    def f(x):
        value, pullback = vjp(lambda y: layer(y, A), x)
        (first,), (second,) = pullback(value), pullback(np.ones(4))
        along = jvp(layer, (x, A), (x, None))[1]
        curvature = np.trace(hessian(rosenbrock)(x)) + hvp(rosenbrock)(x, x) @ x
        return first @ second + np.sum(along**2) + np.sum(jacobian(layer)(x, A) ** 2) + curvature

    def by_hand(x):
        J, H = layer_jacobian(x, A), optimize.rosen_hess(x)
        return (layer(x, A) @ J) @ J.sum(0) + np.sum((J @ x) ** 2) + np.sum(J**2) + np.trace(H) + x @ H @ x

    derivative = grad(f)
    assert_allclose(derivative(X), [by_hand(X + 1e-20j * e).imag * 1e20 for e in np.eye(3)])
    assert (derivative.latest.reason is None) == analyses


def test_no_perturbation_confusion(analyses):
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert jvp(lambda x: x * jvp(lambda y: x * y, (x,), (1.0,))[1], (3.0,), (1.0,))[1] == 6
    assert jacfwd(lambda x: x * jacrev(lambda y: x * y * y)(x))(2.0) == 24


def test_min_max_by_nested_descent(analyses):
    def payoff(x, y):
        return (x - 1) ** 2 + x * y - (y - 2) ** 2

    def worst_case(x):
        y = 0.0
        for _ in range(12):
            y += 0.45 * grad(lambda y: payoff(x, y))(y)
        return payoff(x, y)

    x = 3.0
    for _ in range(12):
        x -= 0.38 * grad(worst_case)(x)
    assert abs(x) < 1e-9


def test_high_orders_stay_small():
    def f(x):
        return np.exp(np.sin(x)) / (1 + x * x)

    circle = 0.5 * np.exp(2j * np.pi * np.arange(64) / 64)
    derivative = f
    for order in range(1, 6):
        derivative = grad(derivative)
        by_cauchy = math.factorial(order) * np.mean(f(0.3 + circle) / circle**order).real
        assert_allclose(derivative(0.3), by_cauchy, 1e-9)
        text = adjoint.source(derivative)
        assert "tape" not in text and (order != 3 or len(text.splitlines()) < 200)


def test_a_pullback_from_outside_is_not_taken_as_constant():
    def f(x):
        try:
            return layer(x, A)
        finally:
            pass

    _, pullback = vjp(f, X)
    try:
        found = jacrev(lambda d: pullback(d)[0])(np.ones(4))
    except adjoint.AdjointError as error:
        assert "made outside" in str(error)
    else:
        assert_allclose(found, layer_jacobian(X, A).T)


def broyden(x):
    r = (3 - 2 * x) * x + 1
    r[1:] -= x[:-1]
    r[:-1] -= 2 * x[1:]
    return r


def tridiagonal(n):
    return sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(n, n))


@every_mode
def test_sparse_jacobian(operator, analyses):
    x = np.linspace(-1, 0, 10_000)
    derivative = operator(broyden, sparsity=tridiagonal(len(x)))
    found = derivative(x)
    assert isinstance(found, sparse.csr_array) and derivative.sparsity.count == 3
    assert (
        abs(found - sparse.diags_array([-1 + 0 * x[1:], 3 - 4 * x, -2 + 0 * x[1:]], offsets=[-1, 0, 1])).max()
        < 1e-14
    )


def test_sparse_hessian_and_dense_row():
    x = np.linspace(-1, 1, 9)
    assert_allclose(
        hessian(rosenbrock, sparsity=tridiagonal(9).toarray())(x).toarray(), optimize.rosen_hess(x)
    )
    derivative = jacobian(
        lambda x: np.append(x**2, np.sum(x**3)), sparsity=np.vstack([np.eye(9), np.ones(9)])
    )
    assert_allclose(derivative(x).toarray(), np.vstack([np.diag(2 * x), 3 * x**2]))
    assert derivative.sparsity.count == 2


def test_a_pattern_that_does_not_fit():
    with pytest.raises(adjoint.AdjointError, match=r"shape \(4, 4\)"):
        jacobian(broyden, sparsity=np.eye(4))(X)
    with pytest.raises(adjoint.AdjointError, match="leaves out"):
        jacobian(broyden, sparsity=np.eye(5) + np.eye(5, k=1) + np.eye(5, k=2))(np.ones(5))


@every_mode
def test_an_omitted_entry_that_falls_on_another(operator, analyses):
    def f(x):
        return x**2 + np.array([0.1, 0, 0]) * x[2]

    with pytest.raises(adjoint.AdjointError, match="leaves out"):
        operator(f, sparsity=np.eye(3))(np.ones(3))
    found = operator(f, sparsity=np.eye(3) + np.eye(3, k=2))(np.ones(3, np.float32))
    assert_allclose(found.toarray(), 2 * np.eye(3) + 0.1 * np.eye(3, k=2), 1e-6)


def test_they_pickle():
    for operator in (jacfwd, jacrev, jacobian, hessian):
        assert_allclose(pickle.loads(pickle.dumps(operator(rosenbrock)))(X), operator(rosenbrock)(X))
    assert_allclose(
        pickle.loads(pickle.dumps(vmap(hvp(rosenbrock), (None, 0))))(X, np.eye(3)), optimize.rosen_hess(X)
    )


PROGRAMS = list(run.collect([str(run.HERE / "programs")]))[::2]


@pytest.mark.parametrize("k", range(len(PROGRAMS)), ids=[name for name, *_ in PROGRAMS])
def test_batched_seeds_agree_with_the_gradient(k):
    """The two modes take turns, to keep this quick."""
    case = PROGRAMS[k][1]
    wanted = grad(case.f, case.argnums, backend="numpy")(*run.fresh(case), **case.kwargs)
    found = (jacfwd if k % 2 else jacrev)(case.f, case.argnums, backend="numpy")(
        *run.fresh(case), **case.kwargs
    )
    for a, b in zip(trees.leaves(found), trees.leaves(wanted), strict=True):
        if b is not None:
            tolerance = 1e-3 if run.is_single(case) else 1e-7
            assert_allclose(a, b, tolerance, tolerance * (1e-3 + np.max(np.abs(b), initial=0)))


def bent(x, scale, count):
    return np.outer(np.abs(x[:count]) ** 3, [scale, scale**2])


@pytest.mark.parametrize("operator", [adjoint.jacfwd, adjoint.jacrev])
def test_a_small_jacobian_that_is_taken_again_skips_the_assembly(operator, monkeypatch):
    x, derivative = np.array([0.5, -1.5, 2.0]), operator(bent, (1, 0))
    calls = [(x, 2.0, 3), (x + 1, 3.0, 3), (x, 2.0, 1), (x, 2.0, 0), (x[:2], 2.0, 2), (x[:2], 3, 2)]
    for args in calls:
        for found, wanted in zip(derivative(*args), operator(bent, (1, 0))(*args), strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)
            assert found.flags.c_contiguous
            found[...] = np.nan  # no later call may see that
    monkeypatch.setattr(derivative, "dense", None)
    assert derivative(x[:2], 1.0, 2)[0][0, 1] == 0.25


def test_a_small_jacobian_that_is_taken_again_settles_a_tie():
    derivative = adjoint.jacobian(lambda x: x * 0 if x[0] == 0 else np.sin(x[0]) * x)
    derivative(np.ones(2))
    np.testing.assert_allclose(derivative(np.array([0.0, 2.0])), [[0, 0], [2, 0]], atol=1e-9)


@pytest.mark.parametrize(
    "left, right",
    [((9, 2, 20), (20, 7)), ((20, 9), (4, 3, 9, 2)), ((6, 10, 3, 4), (10, 4, 2)), ((0, 2, 20), (20, 20))],
)
def test_a_batch_of_products_with_a_shared_factor(left, right):
    rng = np.random.default_rng(0)
    a, b = rng.random(left), rng.random(right)
    assert_allclose(products.matrix_times(a, b), a @ b, strict=True)
    a[..., 0], b[..., 0, :] = 0, 0
    wanted, b[..., 0, :] = a @ b, np.nan
    assert_allclose(products.matrix_times(a, b), wanted)

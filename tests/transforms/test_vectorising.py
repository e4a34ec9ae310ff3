"""Long loops that the NumPy back end runs as array operations, and those that it must leave alone."""

import math
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint
from adjoint import grad, hvp, jvp, value_and_grad

N = 4200
RNG = np.random.default_rng(0)
X, POINTS, GRID = RNG.uniform(-1, 1, N), RNG.uniform(0, 4, (70, 3)), RNG.uniform(-1, 1, (66, 66))
PICKS = RNG.integers(0, N, N)
PAIRS, DATA, LEVELS = PICKS[RNG.integers(0, N, (N, 2))], X[::-1].tolist(), PICKS.astype(np.uint8)
ROWS = RNG.uniform(-1, 1, (N, 30))
STARTS = np.concatenate([[0], np.sort(PICKS[1:]), [N]])


def is_vectorised(derivative):
    return "runs as array operations" in adjoint.source(derivative)


def likelihood(x):
    total, kept = 0.0, 0
    for value in x:
        if value <= 0:
            continue
        kept += 1
        total -= math.log(value) if value < 0.5 else value**2
    return total / kept


def pair_energy(points):
    energy = 0.0
    for i in range(len(points)):
        for j in range(i):
            d = points[i] - points[j]
            d -= 4.0 * np.round(d / 4.0)
            if (r2 := d @ d) < 2.0:
                energy += math.exp(-r2)
    return energy


def forces_by_column(points):
    at, force = points.T.copy(), np.zeros((3, len(points)))
    for i in range(len(points)):
        for j in range(i + 1, len(points)):
            d = at[:, i] - at[:, j]
            push = d / (1 + np.linalg.norm(d) ** 3)
            force[:, i] += push
            force[:, j] -= push
    return np.sum(force**2)


def jacobi(source):
    n = len(source)
    u, new = source.copy(), source.copy()
    for _ in range(2):
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                new[i][j] = np.sin(u[i - 1, j] + u[i + 1, j] + u[i, j - 1] * u[i, j + 1])
        u, new = new, u
    return np.sum(u**2)


def deposit(x):
    density = np.zeros(16)
    for i in range(len(x)):
        cell = math.floor(8 * x[i])
        share = 8 * x[i] - cell
        density[cell % 16] += 1 - share
        density[(cell + 1) % 16] += share
    return density @ density / len(x)


def sparse_product(x):
    y = np.zeros(len(x))
    for row in range(len(x)):
        for k in range(STARTS[row], STARTS[row + 1]):
            y[row] += x[k] * x[PICKS[k]]
    return y @ y


def comprehension(x):
    return np.std(np.array([e * np.sin(e) for e in x if e > -0.5]))


def horner_for_each(x):
    total = 0.0
    for i in range(len(x)):
        value = 0.0
        for k in range(4):
            value = value * x[i] + x[k]
        total += value * (i * i) / len(x) ** 2
    return total


def cholesky(grid):
    L = grid[: len(grid) // 2] @ grid[: len(grid) // 2].T + np.eye(len(grid) // 2)
    n = len(grid) // 2
    for j in range(n):
        for i in range(j, n):
            for k in range(j):
                L[i, j] -= L[i, k] * L[j, k]
        root = math.sqrt(L[j, j])
        for i in range(j, n):
            L[i, j] /= root
    return np.sum(np.log(np.diag(L)))


def bonds(x):
    energy = 0.0
    for i, j in PAIRS:
        if x[i] < -2:
            raise ValueError("out of the box")
        d = x[i] - x[j]
        energy += (d - 0.75 * round(d / 0.75)) ** 2 + 1e-25 * int(1e25 * DATA[0] * PICKS[i] / N)
    return energy


def data_in_lists_and_grids(x):
    total = 0.0
    for a, b in zip(x, DATA):
        total += math.cos(a - b) * 10**23 / 1e23
    for t in np.linspace(x[0], 1, len(x)):
        total += t * t
    return total


def small_integers(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i] * math.sqrt(LEVELS[i]) * math.exp(LEVELS[i] > 9)
    return total


def two_kinds_of_bool(x):
    total = 0.0
    for i in range(len(x)):
        flag = x[i] < -0.5 if x[i] < 0 else True
        total += x[i] * (flag + flag)
    return total


def outer_products(x):
    total = np.zeros((30, 30))
    for i in range(len(x)):
        total += np.outer(ROWS[i] * x[i], ROWS[i])
    return np.sum(total**2)


def flattened_rows(grid):
    n, m = grid.shape
    flat = np.ones(n * m)
    for i in range(n):
        for j in range(m):
            flat[i * m + j] = np.sin(grid[i, j] * grid[i, 0])
            flat[i * m + j] *= flat[i * m + j]
    return flat @ np.cos(np.arange(n * m))


def interleaved(x):
    y = np.ones(2 * len(x))
    for i in range(len(x)):
        y[2 * i] = x[i] * y[2 * i + 1]
        y[2 * i + 1] = np.sin(y[2 * i])
    return y[::2] @ y[1::2]


def halves_and_a_total(x):
    n = len(x)
    y = np.concatenate([x, x, [1.0]])
    for i in range(n):
        y[i] = np.sin(y[2 * n - 1 - i])
        y[2 * n] += x[i] * y[i]
    return y @ y


def running_total(x):
    y = x.copy()
    for i in range(1, len(x)):
        y[i] += 0.5 * y[i - 1]
    return y @ y


def last_write_wins(x):
    y = np.zeros(len(x))
    for i in range(len(x)):
        y[PICKS[i]] = x[i]
        y[PICKS[i - 1]] = 2 * x[i]
    return y @ y


def meets_from_both_ends(x):
    y = x.copy()
    for i in range(-len(x), len(x)):
        y[i] = np.sin(y[i])
    return y @ y


def compensated(x):
    total = error = 0.0
    for value in x:
        new = total + (value - error)
        total, error = new, (new - total) - (value - error)
    return total


def large_integers(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i] * (i * 6364136223846793005 % 1000 + 2**i % 7)
    return total


def wide_passes(x):
    total = 0.0
    for i in range(len(x)):
        total += np.sum(np.sin(x[:200] * x[i]))
    return total


VECTORISED = {
    likelihood: X, pair_energy: POINTS, forces_by_column: POINTS, jacobi: GRID, deposit: X,
    sparse_product: X, comprehension: X, horner_for_each: X, cholesky: GRID,
    bonds: X, data_in_lists_and_grids: X, small_integers: X, flattened_rows: GRID, interleaved: X,
    halves_and_a_total: X,
}  # fmt: skip
KEPT = [running_total, last_write_wins, meets_from_both_ends, compensated, large_integers, wide_passes]
KEPT += [two_kinds_of_bool, outer_products]


@pytest.mark.parametrize("f", [*VECTORISED, *KEPT], ids=lambda f: f.__name__)
def test_agrees_with_the_function(f):
    x = VECTORISED.get(f, X)
    v, derivative = np.cos(np.arange(x.size)).reshape(x.shape), value_and_grad(f)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        value, gradient = derivative(x)
    assert is_vectorised(derivative) == (f in VECTORISED)
    assert value == pytest.approx(f(x), rel=1e-12)
    assert np.vdot(gradient, v) == pytest.approx((f(x + 1e-9 * v) - f(x - 1e-9 * v)) / 2e-9, rel=2e-3)
    assert jvp(f, (x,), (v,))[1] == pytest.approx(np.vdot(gradient, v), rel=1e-10)


def test_a_list_of_floats():
    derivative = grad(likelihood)
    assert_allclose(derivative(DATA), grad(likelihood)(np.array(DATA)))
    assert type(derivative(DATA)[0]) in (float, np.float64) and is_vectorised(derivative)


def test_second_derivative():
    v, gradient = np.cos(POINTS), grad(forces_by_column)
    expected = (gradient(POINTS + 1e-6 * v) - gradient(POINTS - 1e-6 * v)) / 2e-6
    assert_allclose(hvp(forces_by_column)(POINTS, v), expected, atol=1e-6)


def test_a_total_rounds_as_the_loop_does():
    def f(x):
        total = 1e6
        for value in x:
            total += value * value
        return total

    derivative = value_and_grad(f)
    assert derivative(X)[0] == f(X) and is_vectorised(derivative)


def test_short_loops_keep_their_form_and_share_a_version():
    derivative = grad(likelihood)
    versions = []
    for n in (5, 500, N, N - 1, 50):
        derivative(X[:n])
        assert is_vectorised(derivative) == (n > 4096)
        versions.append(derivative.latest)
    assert len(set(versions)) == 2


@pytest.mark.parametrize(
    "term, error",
    [
        ("math.sqrt(x[i])", ValueError),
        ("math.exp(1000 * x[i])", OverflowError),
        ("x[i] * (1 / (i - 7))", ZeroDivisionError),
        ("x[7 % i]", ZeroDivisionError),
        ("x[i + 1]", IndexError),
        ("x[i] * round(x[i] * math.inf)", OverflowError),
        ("checked(x[i])", KeyError),
        ("checked(x[i] + 1)", None),
        ("x[i] if x[i] > 2 else x[len(x)]", IndexError),
        ("x[len(x)] if x[i] > 2 else x[i]", None),
        ("math.sqrt(x[i]) if x[i] > 0 else 0.0", None),
        ("x[i + 1] if i + 1 < len(x) else x[0]", None),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_raises_just_when_the_loop_does(term, error, module_from):
    f = module_from(f"""
        import math

        def checked(value):
            if value < 0:
                raise KeyError("negative")
            return value

        def f(x):
            total = 0.0
            for i in range(len(x)):
                total += {term}
            return total
    """).f
    derivative = value_and_grad(f)
    if error:
        pytest.raises(error, f, X)
        pytest.raises(error, derivative, X)
    else:
        assert derivative(X)[0] == pytest.approx(f(X), rel=1e-12)
    assert is_vectorised(derivative)


def test_an_error_leaves_the_callers_array_as_the_loop_would():
    def f(x, out):
        for i in range(len(x)):
            out[i] = x[i + 1]
        return out[0]

    out = np.zeros(N)
    pytest.raises(IndexError, grad(f), X, out)
    assert_allclose(out[:-1], X[1:])


def test_what_was_not_taken_contributes_nothing():
    def f(x):
        total = 0.0
        for value in x:
            root = np.sqrt(value)
            if value > 0:
                total += root
        return total

    with np.errstate(invalid="ignore"):
        assert_allclose(grad(f)(X), np.where(X > 0, 0.5 / np.sqrt(X), 0))


def peak(function, *args):
    function(*args)
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_linear_stencil_saves_nothing_for_each_step():
    def f(u0, steps):
        u, new = u0.copy(), u0.copy()
        for _ in range(steps):
            for i in range(1, len(u0) - 1):
                new[i] = 0.5 * u[i] + 0.25 * (u[i - 1] + u[i + 1])
            u, new = new, u
        return u @ u

    derivative = grad(f)
    assert peak(derivative, X[:500], 400) < 1.2 * peak(derivative, X[:500], 10)
    assert is_vectorised(derivative)


def test_cholesky_needs_quadratic_memory():
    derivative, large = grad(cholesky), np.random.default_rng(1).uniform(-1, 1, (200, 200))
    assert peak(derivative, large) < 4.6 * peak(derivative, large[:100, :100].copy())
    assert is_vectorised(derivative)


def test_unsigned_terms_are_subtracted_in_the_type_of_the_total():
    def f(x, levels):
        total, each = 0.0, np.zeros(len(x))
        for i in range(len(x)):
            total -= levels[i]
            each[i] -= levels[i]
        return total * (x @ each)

    derivative, levels = grad(f), PICKS.astype(np.uint8)
    assert_allclose(derivative(X, levels), float(levels.sum()) * levels)
    assert is_vectorised(derivative)

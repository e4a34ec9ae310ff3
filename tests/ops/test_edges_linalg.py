"""Linear algebra and SciPy at their edges, against stated values. A warning fails a test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats

import adjoint

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("analyses")]
LOPSIDED = np.array([[4.0, 1.0, 0.5], [-1.0, 3.0, 0.2], [0.3, 0.7, 5.0]])
POINTS = np.array([-1.0, 0.0, 0.4, 1.0, 2.5])


def check(f, x, want):
    """In both modes."""
    x = np.array(x, float)
    assert_allclose(adjoint.grad(f)(x), want, atol=1e-12)
    direction = np.arange(1.0, x.size + 1).reshape(x.shape)
    assert_allclose(adjoint.jvp(f, (x,), (direction,))[1], np.sum(direction * want), atol=1e-12)


@pytest.mark.parametrize("ord", [None, 1, 2, 3, 0.5, np.inf])
def test_vector_norm_at_zero(ord):
    check(lambda x: np.linalg.norm(x, ord), np.zeros(3), np.zeros(3))


@pytest.mark.parametrize("ord", ["fro", "nuc", 1, 2, np.inf])
def test_matrix_norm_at_zero(ord):
    check(lambda x: np.linalg.norm(x, ord), np.zeros((2, 3)), np.zeros((2, 3)))


def test_norm_of_rows_that_are_zero_or_not_selected():
    check(
        lambda x: np.sum(np.linalg.norm(x, axis=1)[:2]),
        [[0, 0], [3, 4], [np.nan, 1]],
        [[0, 0], [0.6, 0.8], [0, 0]],
    )


def test_ties_in_a_norm_share_evenly():
    check(lambda x: np.linalg.norm(x, np.inf), [2, -2, 1], [0.5, -0.5, 0])


def test_singular_determinant():
    check(lambda a: np.linalg.det(a), [[1, 2], [2, 4]], [[4, -2], [-2, 1]])
    check(lambda a: linalg.det(a), np.ones((3, 3)), np.zeros((3, 3)))
    check(lambda a: np.linalg.det(a), [[0]], [[1]])


def test_a_singular_matrix_spoils_only_its_own_log_determinant():
    check(
        lambda a: np.linalg.slogdet(a)[1][0],
        [2 * np.eye(2), np.ones((2, 2))],
        [np.eye(2) / 2, np.zeros((2, 2))],
    )


def test_repeated_values_whose_vectors_are_unused():
    check(lambda a: np.sum(np.linalg.eigh(a)[0] ** 2), np.eye(3), 2 * np.eye(3))
    check(lambda a: np.sum(linalg.eigvalsh(a)), np.eye(3), np.eye(3))
    check(lambda a: np.sum(np.linalg.eigvals(a).real), np.eye(3), np.eye(3))
    check(lambda a: np.sum(np.linalg.svd(a)[1]), np.eye(4, 2), np.eye(4, 2))


RING = np.roll(np.eye(6), 1, 0) + np.roll(np.eye(6), -1, 0)  # its eigenvalues -1 and 1 come twice
TURN = np.linalg.qr(LOPSIDED)[0]


def central_differences(f, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(f(x + step) - f(x - step)) / 2e-6 for step in steps], x.shape)


def bond_order(a):
    occupied = np.linalg.eigh(a)[1][:, :3]
    return (occupied @ occupied.T)[0, 1]


def polar_rotation(a):
    u, _, vh = np.linalg.svd(a)
    return np.sum(LOPSIDED * (u @ vh))


def first_component(a):
    w, v = linalg.eigh(a)
    return w[-1] / np.sum(w) + v[0, -1] ** 2


@pytest.mark.parametrize(
    "f, x",
    [
        (bond_order, RING),
        (polar_rotation, np.eye(3)),
        (polar_rotation, TURN),
        (first_component, np.outer(POINTS, POINTS)),
    ],
)
def test_results_that_need_only_the_space_of_a_repeated_value(f, x):
    want, direction = central_differences(f, x), np.cos(x + np.arange(len(x)))
    assert_allclose(adjoint.grad(f)(x), want, atol=1e-7)
    assert_allclose(adjoint.jvp(f, (x,), (direction,))[1], np.sum(want * direction), atol=1e-7)
    assert_allclose(adjoint.vmap(adjoint.grad(f))(np.array([x, x])), [want, want], atol=1e-7)


def test_forward_mode_along_a_direction_that_keeps_values_together():
    def f(a):
        w, v = np.linalg.eigh(a)
        return ((v * np.exp(w)) @ v.T)[0, 1]

    assert_allclose(adjoint.jvp(f, (RING,), (RING,))[1], (RING @ linalg.expm(RING))[0, 1])


def growth_rate(fertility):
    """Three ages bear no young, so the eigenvalue 0 has one vector where it needs three."""
    leslie = np.diag([0.9, 0.8, 0.7, 0.6, 0.5], -1)
    leslie[0, :3] = fertility
    return np.max(np.linalg.eigvals(leslie).real)


def test_a_simple_eigenvalue_of_a_defective_matrix():
    x = np.array([0.2, 1.0, 0.7])
    want = central_differences(growth_rate, x)
    assert_allclose(adjoint.grad(growth_rate)(x), want, atol=1e-8)
    assert_allclose(adjoint.jvp(growth_rate, (x,), (x,))[1], want @ x, atol=1e-8)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.linalg.cholesky(a),
        lambda a: np.linalg.cholesky(a.T, upper=True),
        lambda a: np.linalg.eigh(a)[1],
        lambda a: linalg.cholesky(a.T),
        lambda a: linalg.eigh(a)[1],
        lambda a: linalg.solve_triangular(a, np.ones(3), lower=True),
        lambda a: linalg.solve(a, np.ones(3), lower=True, assume_a="pos"),
        lambda a: stats.multivariate_normal.logpdf(np.ones(3), cov=a),
    ],
)
def test_the_triangle_that_is_not_read_gets_zero(f):
    gradient = adjoint.grad(lambda a: np.sum(np.sin(f(a))))(LOPSIDED)
    assert_array_equal(gradient != 0, np.tri(3, dtype=bool))


@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_of_several_blocks(upper):
    """Forward mode has a formula of its own, with no blocks."""
    x, t, d = np.random.default_rng(0).normal(size=(3, 200, 200))
    a = x @ x.T + 200 * np.eye(200)

    def factor(a):
        return np.linalg.cholesky(a, upper=upper)

    (gradient,) = adjoint.vjp(factor, a)[1](d)
    assert_allclose(np.vdot(gradient, t), np.vdot(d, adjoint.jvp(factor, (a,), (t,))[1]), 1e-11)
    assert not np.triu(gradient.T if upper else gradient, 1).any()


def test_einsum_gives_a_writable_diagonal():
    def f(m):
        a = m.copy()
        np.einsum("ii->i", a)[:] *= 3
        return np.sum(a)

    check(f, np.ones((2, 2)), [[3, 1], [1, 3]])


def test_empty_products():
    check(
        lambda a: np.sum(np.einsum("ijk,jkl", a, np.ones((0, 2, 3)))), np.ones((2, 0, 2)), np.ones((2, 0, 2))
    )


def test_logsumexp_with_minus_infinity():
    check(lambda x: special.logsumexp(x), [0, -np.inf, 0], [0.5, 0, 0.5])
    rows = [[-np.inf, -np.inf], [1, 1]]
    check(lambda x: special.logsumexp(special.logsumexp(x, axis=1)), rows, [[0, 0], [0.5, 0.5]])
    check(lambda x: special.log_softmax(x)[0], [0, -np.inf, 0], [0.5, 0, -0.5])


def test_tails():
    assert adjoint.grad(lambda x: special.log_ndtr(x))(-1e6) == pytest.approx(1e6)
    assert adjoint.grad(lambda x: special.expit(x))(50.0) == pytest.approx(np.exp(-50), rel=1e-12, abs=0)
    check(lambda s: np.sum(stats.norm.cdf([-np.inf, np.inf], 0, s)), 2, 0)
    check(lambda y: special.xlogy(0, y), 0, 0)


def test_a_probability_of_zero_keeps_its_slope():
    check(lambda p: stats.bernoulli.pmf(1, p), 0, 1)
    check(lambda p: stats.binom.pmf(2, 3, p), 1, -3)
    check(lambda mu: stats.poisson.pmf(1, mu), 0, 1)


@pytest.mark.parametrize("method", ["logpdf", "pdf", "cdf"])
@pytest.mark.parametrize(
    ("name", "shapes"),
    dict(norm=(), t=(3,), gamma=(2,), chi2=(3,), expon=(), lognorm=(1,), beta=(2, 3), uniform=()).items(),
)
def test_distributions_have_scipys_values_everywhere(name, shapes, method):
    function = getattr(getattr(stats, name), method)
    scales = np.array([[1.0], [-1.0]])
    value, _ = adjoint.vjp(lambda x: function(x, *shapes, scale=scales), POINTS)
    assert_allclose(value, function(POINTS, *shapes, scale=scales))


@pytest.mark.parametrize(
    "f", [stats.poisson.logpmf, stats.poisson.pmf, stats.poisson.cdf, stats.bernoulli.pmf]
)
def test_discrete_distributions_have_scipys_values_everywhere(f):
    rates = np.array([[0.0], [0.3], [-1.0]])
    assert_allclose(adjoint.vjp(lambda p: f(POINTS, p), rates)[0], f(POINTS, rates))


def test_nothing_comes_from_outside_the_support():
    check(lambda x: np.sum(stats.gamma.pdf(x, 0.5) + stats.beta.cdf(x, 0.5, 0.5)), [-1], [0])


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.einsum("ij->i", a, order="F"),
        lambda a: np.linalg.svd(a, hermitian=True)[1],
        lambda a: np.linalg.svd(a[:, :1])[0],
        lambda a: np.linalg.qr(a, "raw")[0],
        lambda a: linalg.solve(a, np.ones(3), assume_a="banded"),
        lambda a: linalg.eig(a + 1j, a.T)[1].real,
        lambda a: linalg.eigvals(a, np.ones((3, 3))).real,
        lambda a: special.jv(a, 1j).real,
        lambda a: special.hyp2f1(a, 1.0, 2.5, -1e30),
        lambda a: stats.gamma(a + 9).rvs(),
        lambda a: stats.multivariate_normal.logpdf(np.ones(3), cov=np.outer(a[0], a[0]), allow_singular=True),
    ],
)
def test_what_a_rule_does_not_handle_is_refused(f):
    with pytest.raises(adjoint.AdjointError):
        adjoint.grad(lambda a: np.sum(f(a)))(LOPSIDED.copy())

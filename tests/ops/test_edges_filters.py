"""Filters, distances, counts and remainders at their edges. A warning fails a test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, signal, stats
from scipy.spatial.distance import cdist, pdist, squareform

import adjoint
from adjoint.errors import Refusal

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("analyses")]


def check(f, x, want):
    """In both modes."""
    x = np.array(x, float)
    assert_allclose(adjoint.grad(f)(x), want, atol=1e-12)
    direction = np.arange(1.0, x.size + 1).reshape(x.shape)
    assert_allclose(adjoint.jvp(f, (x,), (direction,))[1], np.sum(direction * want), atol=1e-12)


def refused(f, x, match=None):
    x = np.array(x, float)
    with pytest.raises(Refusal, match=match):
        adjoint.grad(f)(x)
    with pytest.raises(Refusal, match=match):
        adjoint.jvp(f, (x,), (np.ones_like(x),))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "cosine", "minkowski"])
def test_a_distance_of_zero_has_no_slope(metric):
    check(
        lambda x: np.sum(cdist(x, x, metric)) + np.sum(pdist(x, metric)), [[1, 2], [1, 2]], np.zeros((2, 2))
    )


def test_one_point_has_no_pairs():
    check(lambda x: np.sum(squareform(pdist(x))), [[1, 2]], np.zeros((1, 2)))


def test_nbinom_at_certain_success():
    check(lambda p: stats.nbinom.pmf(1, 3, p), 1, -3)
    check(lambda p: stats.nbinom.pmf(0, 3, p), 1, 3)
    check(lambda p: stats.nbinom.pmf(2, 3, p), 1, 0)


def test_nbinom_outside_its_support():
    k, n, p = np.array([-1, 0.5, 1, 1, 1]), np.array([2, 2, 0, 2, 2]), np.array([0.5, 0.5, 0.5, 0, 1.5])
    assert_allclose(adjoint.vjp(lambda p: stats.nbinom.logpmf(k, n, p), p)[0], stats.nbinom.logpmf(k, n, p))


def test_a_filter_of_constants_fills_its_output():
    def f(x):
        output = np.zeros(2)
        ndimage.uniform_filter1d(np.ones(2), 3, output=output)
        return np.sum(x * output)

    check(f, [1, 2], np.ones(2))


def test_a_filter_carries_its_state():
    def f(x):
        y, state = signal.lfilter([2.0], [2.0, 1.0], x[1:], zi=x[:1])
        return np.sum(y) + 8 * state[0]

    check(f, [1, 2, 4], [2.5, 2.5, -3])


def test_a_median_filter_of_a_flat_signal():
    """Every value is tied, and yet the slope is the same on both sides."""
    pattern = np.array([3.0, 9.0, 1.0, 7.0, 2.0])
    check(lambda p: np.sum(ndimage.median_filter(1 + p * pattern, 3)), 0, 3 + 3 + 7 + 2 + 2)


def test_a_filter_that_sorts_takes_any_constants():
    counts, gaps = np.array([0, 2, 0, 1]), np.array([np.nan, 1.0, 2.0, 3.0])
    check(
        lambda x: x @ ndimage.maximum_filter(counts, 2) + x[0] * ndimage.minimum_filter(gaps, 1)[3],
        np.ones(4),
        [3, 2, 2, 1],
    )


def test_a_noncentral_tail_keeps_its_digits():
    """The slope by x is the density."""
    for dist, shapes, x in [
        (stats.nct, (9, 2), 300.0),
        (stats.ncx2, (3, 5), 300.0),
        (stats.ncf, (3, 30, 4), 200.0),
    ]:
        assert_allclose(adjoint.grad(dist.sf)(x, *shapes), -dist.pdf(x, *shapes), rtol=1e-8)


UNHANDLED = {
    "metric": lambda x: np.sum(pdist(x[:, None], "jensenshannon")),
    "callable": lambda x: np.sum(pdist(x[:, None], np.dot)),
    "weights": lambda x: np.sum(cdist(x[:, None], x[:, None], "chebyshev", w=[2.0])),
    "power": lambda x: np.sum(pdist(np.eye(2), "minkowski", p=x[1])),
    "heights": lambda x: np.sum(ndimage.grey_dilation(x, structure=[0.0, 1.0])),
    "unordered": lambda x: np.sum(ndimage.median_filter(x * [1, np.nan, 1], 3)),
    "extension": lambda x: np.sum(signal.upfirdn([1.0, 2.0], x, mode="wrap")),
    "integers": lambda x: np.sum(ndimage.convolve1d(np.arange(5), x)) * 1.0,
}


@pytest.mark.parametrize("name", UNHANDLED)
def test_what_a_rule_does_not_handle_is_refused(name):
    refused(UNHANDLED[name], [1, 2, 4])


@pytest.mark.parametrize("u", [[1, 0, 1, 5], [1, 0, 1 + 1e-10, 5], [0, 5]])
def test_polydiv_refuses_to_drop_a_derivative(u):
    refused(lambda u: np.polyval(np.polydiv(u, [1.0, 0.0, 1.0])[1], 2.0), u, "polydiv")


def test_polydiv_by_a_root_drops_nothing():
    check(lambda u: np.sum(np.polydiv(u, [1.0, -2.0])[1]), [1, -3, 2], [4, 2, 1])


def test_the_quotient_of_an_exact_division():
    """Reverse mode knows that the remainder goes unused. Forward mode does not, and refuses."""
    gradient = adjoint.grad(lambda u: np.sum(np.polydiv(u, [1.0, 0.0, 1.0])[0]))
    assert_allclose(gradient(np.array([1.0, 2, 1, 2])), [1, 1, 0, 0])

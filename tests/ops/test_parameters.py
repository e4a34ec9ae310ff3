"""Shapes, orders and other parameters: higher derivatives, the ends of a domain, and SciPy's own distributions."""

import os

import mpmath as mp
import numpy as np
import pytest
from checking import check
from scipy import special, stats

import adjoint

ALL = bool(os.environ.get("ADJOINT_ALL_TESTS"))
THIRD = {
    # At a = 1, two derivatives by x reach a pole of gamma.
    "gammainc": (lambda a, x: mp.gammainc(a, 0, x, regularized=True), (1.0, 0.7), (1, 1, 0)),
    "kv": (mp.besselk, (1.25, 0.7), (0, 0, 1)),
    "hyp1f1": (mp.hyp1f1, (-2.0, 1.5, -0.7), (0, 1, 2)),
    "hyp2f1": (mp.hyp2f1, (0.5, 1.25, 2.5, -0.7), (0, 2, 3)),
    "betainc": (lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True), (0.5, 2.5, 0.7), (0, 2, 2)),
    "stdtr": (
        lambda n, t: mp.betainc(n / 2, 0.5, 0, n / (n + t * t), regularized=True) / 2,
        (3.5, -2.0),
        (0, 1, 1),
    ),
    "ellipeinc": (mp.ellipe, (2.0, 0.4), (1, 0, 0)),
}


@pytest.mark.parametrize("name", list(THIRD)[: None if ALL else 2])
def test_third_derivatives(name):
    exact, point, axes = THIRD[name]
    f = getattr(special, name)
    for axis in axes:
        f = adjoint.grad(f, axis)
    with mp.workdps(25):
        want = mp.diff(exact, point, [axes.count(k) for k in range(len(point))])
    assert f(*point) == pytest.approx(float(want), rel=1e-11)


def test_whole_orders():
    by_order = [adjoint.grad(f)(0.0, 2.0) for f in (special.jv, special.iv, special.kv)]
    assert by_order == pytest.approx([np.pi / 2 * special.y0(2.0), -special.k0(2.0), 0], rel=1e-13, abs=0)
    with pytest.raises(adjoint.AdjointError, match="negative argument"):
        adjoint.grad(special.jv)(2.0, -1.0)


def test_bins_that_reach_the_ends_of_the_support():
    def binned(p):
        edges = np.array([0.0, 0.8, 2.0, np.inf])
        return np.array([3.0, 9.0, 5.0]) @ np.log(np.diff(stats.gamma.cdf(edges, p[0], scale=p[1])))

    check(binned, np.array([0.6, 1.3]), order=1)


def test_a_matern_kernel_with_zero_distances():
    def matern(order):
        r = np.array([0.0, 0.9])
        return np.sum(np.where(r > 0, r**order * special.kv(order, r), 1.0))

    with np.errstate(invalid="ignore"):
        want = mp.diff(lambda v: 0.9**v * mp.besselk(v, 0.9), 1.8)
        assert adjoint.grad(matern)(1.8) == pytest.approx(float(want))


FOLLOWED = {
    "invgamma": lambda p: stats.invgamma(p[0], scale=p[1]).logsf(np.array([0.5, 2.0])),
    "f": lambda p: stats.f.cdf(np.array([0.5, 2.0]), p[0], p[1]),
    "weibull": lambda p: stats.weibull_min.ppf(0.3, p[0], scale=p[1]),
    "at a special case": lambda p: stats.genextreme.logpdf(np.array([0.5, 2.0]), p[0] - 2.5, scale=p[1]),
    "moments": lambda p: stats.gamma(p[0], scale=p[1]).std() + stats.t(p[0], p[1]).interval(0.9)[1],
}


@pytest.mark.parametrize("name", list(FOLLOWED)[: None if ALL else 1])
def test_other_distributions_are_followed_through_their_source(name):
    check(FOLLOWED[name], np.array([2.5, 1.3]), order=1)

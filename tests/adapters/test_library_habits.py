"""What packages of physics lean on: FITPACK's curves, BLAS, numexpr, digests, `eigs` and turning points."""

import contextvars
import hashlib
import json
import re

import numpy as np
import pytest
from checking import check
from scipy import integrate, interpolate, sparse
from scipy.linalg import blas
from scipy.sparse.linalg import eigs

import adjoint

X = np.array([0.0, 0.7, 1.1, 2.0, 2.6, 3.5, 1.0, 1.4, 2.5, 2.1, 0.3, 0.1, -0.4, 0.3, 1.7, 3.1, 4.0])


def curve(x, k=3, **options):
    return interpolate.InterpolatedUnivariateSpline(x[:6], x[6:12], k=k, **options)


def path(x, **options):
    tck, u = interpolate.splprep([x[:6], x[6:12]], s=0, **options)
    return np.append(interpolate.splev([0.13, 0.77], tck), u)


CURVES = {
    "interpolating": lambda x: curve(x)(x[12:]),
    "splrep": lambda x: interpolate.splev(x[12:], interpolate.splrep(x[:6], x[6:12], k=2), der=1),
    "linear": lambda x: curve(x, 1, bbox=[x[12], 5])(x[13:]),
    "outside": lambda x: curve(x, ext=1)(x[12:]) + curve(x, ext="const")(x[12:]) + curve(x)(x[12:], 1, 3),
    "constant knots": lambda x: interpolate.UnivariateSpline(X[:6], x[6:12], s=0)(x[12:16].reshape(2, 2)),
    "under quad": lambda x: integrate.quad(interpolate.UnivariateSpline(X[:6], x[6:12], s=0), 0.1, x[15])[0],
    "integral": lambda x: curve(x).integral(x[12], x[15]),
    "calculus": lambda x: curve(x).derivative()(x[14]) * curve(x).antiderivative()(x[15]),
    "parts": lambda x: np.append(curve(x).get_coeffs(), curve(x).get_knots()),
    "roots": lambda x: interpolate.UnivariateSpline(x[:6], x[6:12] - 1.6, s=0).roots(),
    "fixed knots": lambda x: interpolate.LSQUnivariateSpline(x[:6], x[6:12], x[14:15], x[6:12] + 1)(x[15]),
    "polynomial": lambda x: interpolate.UnivariateSpline(x[:6], x[6:12])(x[12:]),
    "periodic": lambda x: interpolate.splev(x[13:16], interpolate.splrep(x[:6], x[6:12], per=True)),
    "periodic even": lambda x: interpolate.splev(x[13:16], interpolate.splrep(x[:6], x[6:12], k=2, per=True)),
    "path": path,
    "closed path": lambda x: path(x, per=True),
}


@pytest.mark.parametrize("name", CURVES)
def test_fitted_curve(name):
    check(CURVES[name], X, order=2 if name in ("constant knots", "roots") else 1)


def area_under(spline, end):
    return integrate.quad(lambda t: spline(t), 0.0, end, epsrel=1e-5)[0]


@pytest.mark.parametrize("knots_move", [False, True])
def test_quad_finds_the_parts_of_a_table_that_lie_between_its_calls(knots_move):
    """The curve is a line, so the value takes 21 calls. Each entry of the table has its effect between them."""
    grid = np.linspace(0.0, 1.0, 66)

    def spline(y):
        return interpolate.InterpolatedUnivariateSpline(grid + 0 * y if knots_move else grid, y)

    def area(y):
        return area_under(spline(y), 1.0)

    units = np.eye(len(grid))
    weights = [spline(unit).integral(0.0, 1.0) for unit in units]
    np.testing.assert_allclose(adjoint.grad(area)(1 + grid), weights, rtol=1e-4)
    assert adjoint.jvp(area, (1 + grid,), (units[30],))[1] == pytest.approx(weights[30], rel=1e-4)


def test_a_smooth_curve_is_specialised():
    fixed, slope = curve(X), adjoint.grad(lambda t, spline: np.sum(spline(t)))
    for t in (1.1, X[12:]):
        np.testing.assert_allclose(slope(t, fixed), fixed(t, 1))
        assert slope.latest.reason is None
    for other in (curve(X, 1), curve(X, 5), curve(X, ext=1)):
        np.testing.assert_allclose(slope(X[12:], other), other(X[12:], 1))


def test_smoothing_and_the_residual_are_refused():
    with pytest.raises(adjoint.AdjointError, match="smoothed"):
        adjoint.grad(lambda y: interpolate.UnivariateSpline(X[:6], y, s=0.01)(1.0))(X[6:12])
    with pytest.raises(adjoint.AdjointError, match="residual"):
        adjoint.grad(lambda y: interpolate.UnivariateSpline(X[:6], y).get_residual())(X[6:12])


def into_workspace(a, v):
    work = np.full((3, 3), np.nan, complex, order="F")
    blas.zgemm(v[0], a * (1 + 2j), a + 1j, c=work, trans_b=2, overwrite_c=True)
    return np.abs(work)


def in_place(a, v):
    y = v * v
    blas.daxpy(a[0], y, a=v[1])
    blas.dscal(v[2], y)
    return y * blas.ddot(y, v) / blas.dnrm2(y)


PRODUCTS = {
    "workspace": into_workspace,
    "in place": in_place,
    "vectors": lambda a, v: blas.dgemv(2, a, v, v[0], a[1], trans=1) + blas.dsymv(1, a, v, lower=1),
    "symmetric": lambda a, v: blas.dsyrk(1, a, 2, a * a, 1) + blas.dsymm(v[0], a, a, side=1),
    "triangular": lambda a, v: blas.dtrsm(2, a, a * a, 1, 1, 1) + blas.dtrmm(1, a, a, diag=1),
    "complex": lambda a, v: (blas.zgerc(1j, v + 1j, v * 1j + 1, a=a) * blas.zdotc(v + 1j, v)).real,
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_blas(name):
    check(lambda x: PRODUCTS[name](x[1:10].reshape(3, 3), x[10:13]), X, order=1)


def test_numexpr():
    ne = pytest.importorskip("numexpr")

    def f(x):
        out = np.empty(len(x), complex)
        ne.evaluate("where(x > 1.2, exp(a * x), complex(x, -x**2))", {"x": x, "a": 1j * x[1]}, out=out)
        return ne.evaluate("sum(real(abs(z))**2 / 2, axis=0)", local_dict={"z": out + 1})

    def from_the_frame(x):
        result = 2 * x  # noqa: F841
        return ne.evaluate("sin(result)").sum()

    check(f, X, order=1)
    with pytest.raises(adjoint.AdjointError, match="local_dict"):
        adjoint.grad(from_the_frame)(X)


class Table:
    key = None

    def at(self, x):
        digest = hashlib.sha1(b"name")
        digest.update(repr(x).encode())
        if (key := digest.hexdigest()) != self.key:
            self.key, self.square = key, x**2
        return self.square + x


def test_a_cache_keyed_by_a_digest():
    slope, table = adjoint.grad(Table.at, 1), Table()
    assert slope(table, 1.5) == 4
    assert slope(table, 1.5) == pytest.approx(4)  # the square is that of the call before


def drift(x):
    return sparse.diags([x[1:12], np.arange(12.0) * x[15], x[13] * x[1:12]], [-1, 0, 1])


def test_eigs():
    def f(x):
        w, v = eigs(drift(x), 2, v0=np.ones(12))
        return np.append(w.real, np.abs(v) ** 2)

    check(f, X, order=1)
    check(
        lambda x: np.abs(eigs(drift(x) * (1 + 1j), 2, sigma=1, return_eigenvectors=False)).sum(), X, order=1
    )
    with pytest.raises(adjoint.AdjointError, match="repeated"):
        adjoint.grad(lambda x: eigs(sparse.block_diag([drift(x), drift(X)]), 1)[0][0].real)(X)


def test_a_turning_point_that_moves_with_its_limit():
    def period(swing):
        return integrate.quad(lambda t: (2 * (np.cos(t) - np.cos(swing))) ** -0.5, 0, swing)[0]

    exact = adjoint.grad(
        lambda swing: integrate.quad(
            lambda t: (1 - (np.sin(swing / 2) * np.sin(t)) ** 2) ** -0.5, 0, np.pi / 2
        )[0]
    )
    assert adjoint.grad(period)(1.0) == pytest.approx(exact(1.0), rel=1e-6)
    tail = adjoint.grad(lambda a: integrate.quad(lambda t: np.exp(-t) / np.sqrt(t - a), a, np.inf)[0])
    assert tail(1.0) == pytest.approx(-np.sqrt(np.pi) / np.e, rel=1e-6)
    with pytest.raises(adjoint.AdjointError):  # this singularity stays behind
        adjoint.grad(lambda a: integrate.quad(lambda t: 1 / np.sqrt(t), a, 1)[0])(0.0)


def test_an_action_between_computed_turning_points():
    def action(energy):
        reach = np.sqrt(2 * energy) * (1 + 1e-13)  # as a root finder leaves it: the integrand is NaN there
        return integrate.quad(lambda q: np.sqrt(2 * energy - q * q), -reach, reach)[0]

    assert adjoint.grad(action)(0.7) == pytest.approx(np.pi, rel=1e-6)


def test_a_number_is_added_to_every_entry_of_a_dok():
    def f(x):
        column = sparse.dok_matrix((3, 1))
        column[1] += x[1] * x[2]
        return ((column + 2.0) + x[0]).toarray() ** 2

    check(f, X, order=1)


class Curve:
    def __init__(self, rate):
        self.rate = rate

    @np.vectorize
    def at(self, t):
        return np.exp(self.rate * t)


def test_a_vectorised_method():
    check(lambda x: Curve.at(Curve(x[1]), x[2:5]), X, order=1)


def test_an_array_that_is_locked_before_a_tie():
    def f(x):
        y = np.zeros(2)
        y[:] = x * x
        y.flags.writeable = False
        return y[0] if x[1] == 0 else y[0] + x[1]

    assert adjoint.grad(f)(np.array([3.0, 0.0])) == pytest.approx([6, 1])


def test_a_failed_match_does_not_silence_the_next_at_a_tie(analyses):
    digit = re.compile(r"\d")

    def f(x):
        count = sum(digit.match(letter) is not None for letter in "H2O2")
        return 1.0 if x == 0 else 1 + count * x

    assert adjoint.grad(f)(0.0) == pytest.approx(2)


def test_json_may_be_logged_but_not_read_back(analyses):
    log = []

    def logged(x):
        log.append(json.dumps({"residual": x * x}))
        return x * x

    assert adjoint.grad(logged)(1.5) == 3
    assert log == ['{"residual": 2.25}']
    with pytest.raises(adjoint.AdjointError):
        adjoint.grad(lambda x: json.loads(json.dumps([x]))[0])(1.5)


def test_errstate_in_a_context_that_leads_to_an_active_value(analyses):
    history = []

    def f(x):
        history.append(x * x)
        return (np.ma.masked_less(x, 0) * x).sum()

    context = contextvars.copy_context()
    context.run(contextvars.ContextVar("history").set, history)
    assert context.run(adjoint.grad(f), np.array([1.5, -1.0])).tolist() == [3, 0]

import numpy as np
import pytest
from checking import check
from scipy import interpolate
from scipy.interpolate import CubicSpline, interp1d

import adjoint

KNOTS, VALUES = np.array([0.0, 0.7, 1.1, 2.0, 2.6, 3.5]), np.array([1.0, 1.4, 2.5, 2.1, 0.3, 0.1])
X = np.r_[KNOTS, VALUES, -0.4, 0.3, 1.7, 3.1, 4.0]


def through(make, count=6, **options):
    """Everything is differentiated: the knots, the values and the points."""
    return lambda x: make(x[:count], x[6 : 6 + count], **options)(x[12:])


def calculus(x):
    s = CubicSpline(x[:6], x[6:12], bc_type=((1, x[12]), (2, x[13])))
    return (
        s(x[12:], 1)
        + s.derivative(2)(x[14])
        + s.antiderivative()(x[12:])
        + s.integrate(x[13], x[15])
        + s.c[0, 1]
    )


def periodic(x):
    s = CubicSpline(x[:6], np.append(x[6:11], x[6]), bc_type="periodic")
    return s(x[12:]) + s.integrate(x[12], x[16])


def several(make):
    return lambda x: make(KNOTS, np.stack([x[6:12], x[:6] ** 2]), axis=1)(x[13:15].reshape(2, 1))


FIXED = CubicSpline(KNOTS, VALUES), interp1d(KNOTS, VALUES), interpolate.Akima1DInterpolator(KNOTS, VALUES)
FITTED = interpolate.UnivariateSpline(KNOTS, VALUES, s=0.1)
PROGRAMS = {
    **{bc: through(CubicSpline, bc_type=bc) for bc in ("not-a-knot", "natural", "clamped")},
    **{f"{n} knots": through(CubicSpline, n) for n in (2, 3)},
    **{
        kind: through(interp1d, kind=kind, fill_value="extrapolate")
        for kind in ("linear", "nearest", "zero", "slinear", "quadratic", "cubic")
    },
    "previous": through(interp1d, kind="previous", bounds_error=False, fill_value=0),
    "filled": lambda x: interp1d(x[5::-1], list(x[6:12]), bounds_error=False, fill_value=(x[0], x[7]))(
        x[12:]
    ),
    "outside": lambda x: np.nansum(through(CubicSpline, extrapolate=False)(x)),
    "calculus": calculus,
    "periodic": periodic,
    "spline axis": several(CubicSpline),
    "interp1d axis": several(interp1d),
    "pchip": through(interpolate.PchipInterpolator),
    "hermite": lambda x: interpolate.CubicHermiteSpline(KNOTS, x[6:12], x[:6])(x[12:]),
    "quintic": lambda x: interpolate.make_interp_spline(x[:6], x[6:12], 5)(x[12:], 1),
    "coefficients": lambda x: interpolate.BSpline(np.arange(9.0) - 2, x[6:12], 2)(x[12:]),
    "constants": lambda x: sum(s(x[13]) for s in (*FIXED, FITTED)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_interpolator(name):
    check(PROGRAMS[name], X, order=2 if name in ("natural", "linear", "constants") else 1)


@pytest.mark.parametrize("k", range(3))
def test_a_constant_interpolator_is_specialised(k):
    df = adjoint.grad(lambda a, s: a * s(1.3) + np.sum(a * s(KNOTS)))
    assert df(1.0, FIXED[k]) == pytest.approx(FIXED[k](1.3) + VALUES.sum())
    assert df.latest.reason is None


@pytest.mark.parametrize("make", [CubicSpline, interp1d, interpolate.make_interp_spline])
def test_a_helper_sees_that_an_interpolator_is_differentiated(make):
    def helper(s, a):
        return a * s(1.3)

    check(lambda x: helper(make(KNOTS, VALUES), x[0]) * helper(make(KNOTS, x[6:12]), x[1]), X, order=1)


def test_errors_and_refusals():
    with pytest.raises(ValueError, match="above the interpolation range"):
        adjoint.grad(lambda t: FIXED[1](t))(9.0)
    with pytest.raises(adjoint.AdjointError, match="roots"):
        adjoint.grad(lambda y: CubicSpline(KNOTS, y - 2).roots()[0])(VALUES)

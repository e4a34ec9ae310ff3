"""`griddata`, the interpolators behind it, and radial basis functions."""

import os

import numpy as np
import pytest
from checking import check

import adjoint

interpolate = pytest.importorskip("scipy.interpolate")
POINTS = np.array([[0, 0], [1, 0.1], [0.1, 3], [1.1, 2.8], [0.4, 1.3], [0.7, 2.1]])
VALUES = np.array([1.0, 2.5, -0.5, 0.7, 1.9, 0.2])
AT = np.array([[0.3, 0.6], [0.8, 1.7], [5.0, 5.0]])
ALL = os.environ.get("ADJOINT_ALL_TESTS")


def gridded(method, **options):
    def f(x):
        at = AT if method == "cubic" else AT + 0.01 * x[:2]
        return np.nansum(
            interpolate.griddata(POINTS, list(x), (at[:, :1], at[:, 1]), method, x[2], **options) ** 2
        )

    return f


def radial(kernel):
    def f(x):
        table = np.stack([x, x**2], -1)
        surface = interpolate.RBFInterpolator(POINTS + 0.02 * table, table, None, 0.1 * x[0], kernel, x[1])
        return np.sum(surface(AT[:2] * x[3]) ** 2) + surface.d[0, 1]

    return f


def with_new_values(x):
    surface = interpolate.LinearNDInterpolator(POINTS, np.zeros(6))
    surface.values[:, 0] = x**2
    return surface(0.3, 0.6) * x[0]


SURFACES = interpolate.LinearNDInterpolator(POINTS, VALUES), interpolate.RBFInterpolator(POINTS, VALUES)


def of_constant_data(x):
    return sum(surface([[0.3 * x[0], x[3]]])[0] for surface in SURFACES)


USUAL = {"linear": gridded("linear", rescale=True), "radial": radial("thin_plate_spline")}
WIDER = {
    "nearest": gridded("nearest"),
    "new values": with_new_values,
    "constant data": of_constant_data,
    **{f"radial {name}": radial(name) for name in "linear cubic quintic gaussian multiquadric".split()},
    **{name: radial(name) for name in ("inverse_multiquadric", "inverse_quadratic")},
}
CASES = USUAL | WIDER if ALL else USUAL


@pytest.mark.parametrize("name", CASES)
def test_against_differences(name):
    check(CASES[name], VALUES)


def test_the_cubic_is_linear_in_its_values():
    def f(x):
        return interpolate.griddata(POINTS, x, AT, "cubic", fill_value=x[1], rescale=True).sum()

    assert adjoint.grad(f)(VALUES) == pytest.approx([*map(f, np.eye(6))], abs=1e-5)
    assert adjoint.jvp(f, (VALUES,), (VALUES,))[1] == pytest.approx(f(VALUES))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: interpolate.LinearNDInterpolator(POINTS * x[0], VALUES)(0.3, 0.6),
        lambda x: interpolate.griddata(POINTS, VALUES, AT[:1] * x[0], "cubic")[0],
        lambda x: interpolate.CloughTocher2DInterpolator(POINTS, x).grad.sum(),
        lambda x: interpolate.RBFInterpolator(POINTS, x, neighbors=4)(AT)[0],
    ],
)
def test_what_has_no_rule_is_refused(f):
    with pytest.raises(adjoint.AdjointError, match="nterpolator"):
        adjoint.grad(f)(VALUES)

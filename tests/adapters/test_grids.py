import os

import numpy as np
import pytest
from checking import check
from scipy import interpolate
from scipy.interpolate import RectBivariateSpline, RegularGridInterpolator, interpn
from scipy.sparse.linalg import spsolve

import adjoint

ALL = bool(os.environ.get("ADJOINT_ALL_TESTS"))
U, V = np.array([0.0, 0.7, 1.1, 2.0, 2.6, 3.5]), np.array([3.0, 2.2, 1.9, 1.0, 0.4, -0.3, -1.0])
TABLE = np.random.default_rng(0).normal(size=(6, 7))
X = np.r_[U, V, TABLE.ravel(), 0.3, 1.7, 3.1, 0.2, 2.4, -0.5, 3.9, 1.3]


def parts(x):
    """Everything is differentiated. The second axis descends, and the last point is outside."""
    return (x[:6], x[6:13]), x[13:55].reshape(6, 7), x[55:].reshape(4, 2)


def looked_up(method, fill=None, **options):
    def f(x):
        grid, table, at = parts(x)
        return RegularGridInterpolator(grid, table, method, False, fill and x[0], **options)(at)

    return f


def surface(call, **options):
    def f(x):
        (u, v), table, at = parts(x)
        return call(RectBivariateSpline(u, v[::-1], table, **options), at)

    return f


def from_lists(x):
    table = RegularGridInterpolator(([x[0], x[1]], [x[6], x[7]]), [[x[13], 1.0], [x[14], x[15]]])
    return table((x[55], x[59]))


def written_later(x):
    values = np.zeros((6, 7))
    table = RegularGridInterpolator((U, V), values)
    values += parts(x)[1]
    return table([1.3, 0.2])


FIXED = RegularGridInterpolator((U, V), TABLE, "cubic"), RectBivariateSpline(U, V[::-1], TABLE, s=9.0)
PROGRAMS = {
    "linear": looked_up("linear", fill=True),
    "cubic": looked_up("cubic", solver=spsolve),
    "surface": surface(lambda s, at: s.ev(at[:, 0], at[:, 1]), kx=2),
    **{method: looked_up(method) for method in ("nearest", "pchip", "cubic_legacy")},
    **{method: looked_up(method, solver=spsolve) for method in ("slinear", "quintic")},
    "slopes": lambda x: FIXED[0](parts(x)[2][:3], nu=(1, 0)),
    "other method": lambda x: FIXED[0](parts(x)[2][:3], "linear") + FIXED[1](x[55], x[56], dy=1)[0],
    "on a grid": surface(lambda s, at: s(at[:2, 0], at[::-1, 1][1:3], dx=1), ky=4, bbox=[-1, None, None, 4]),
    "vectors": lambda x: interpn((U,), parts(x)[1], x[55:58], "pchip") + interpn((U,), parts(x)[1], x[55:58]),
    "three axes": lambda x: interpn(
        (U[:2], U[:3], V), x[13:55].reshape(2, 3, 7), (x[55], x[58], x[56:58] / 2)
    ),
    "one layer": lambda x: interpn((U, [1.0]), x[13:19, None], (x[55:58], 1.0)),
    "splinef2d": lambda x: interpn((x[:6], -x[6:13]), *parts(x)[1:], "splinef2d", False, 0.0),
    "lists": from_lists,
    "written later": written_later,
}


@pytest.mark.parametrize("name", list(PROGRAMS)[: None if ALL else 2])
def test_table(name):
    check(PROGRAMS[name], X, order=2 if ALL else 1)
    assert np.array_equal(adjoint.vjp(PROGRAMS[name], X)[0], PROGRAMS[name](X))


LINEAR = RegularGridInterpolator((U, V), TABLE, bounds_error=False, fill_value=0.0)
CONSTANT = [
    lambda at: LINEAR(at) + LINEAR((at[:, 0], 0.3)) + LINEAR(at[0]) + LINEAR((at[0, 0], at[0, 1])),
    lambda at: FIXED[1].ev(at[:, 0], at[:, 1]) + FIXED[1](at[0, 0], at[0, 1])[0],
]


@pytest.mark.parametrize("f", CONSTANT[: None if ALL else 1])
def test_a_constant_table_is_specialised(f):
    check(lambda x: f(x.reshape(4, 2)), X[55:], order=2 if ALL else 1)
    df = adjoint.grad(lambda at: np.sum(f(at)))
    df(parts(X)[2])
    assert df.latest.reason is None and "general_route" not in adjoint.source(df, parts(X)[2])


def test_errors_and_refusals():
    with pytest.raises(ValueError, match="out of bounds"):
        adjoint.grad(lambda at: FIXED[0](at)[0])(np.array([9.0, 0.0]))
    with pytest.raises(adjoint.AdjointError, match="smoothed"):
        adjoint.grad(lambda z: interpolate.RectBivariateSpline(U, -V, z, s=1.0).ev(1.0, 0.0))(TABLE)
    with pytest.raises(adjoint.AdjointError, match="spsolve"):  # its absolute tolerance makes the spline 0
        adjoint.grad(lambda z: interpn((U, V), z, [1.0, 0.0], "cubic")[0])(1e-12 * TABLE)

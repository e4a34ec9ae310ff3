"""The polynomials that kernels use on arrays agree with the C library, to a few units in the last place."""

import itertools

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adjoint
from adjoint.backends.numba.intrinsics import vectors

RNG = np.random.default_rng(0)
SIZES = [
    0,
    5e-324,
    1e-310,
    1e-200,
    1e-17,
    0.5,
    1 - 2**-53,
    1,
    2,
    3,
    709.5,
    710.4,
    746,
    1e17,
    1e200,
    1.7e308,
    np.inf,
]
EDGES = [*SIZES, *np.negative(SIZES), np.nan]
UNARY = "exp expm1 log log1p sinh cosh tanh arcsinh arctanh arcsin arccos arctan".split()


def on_arrays(name):
    function = getattr(vectors, f"vector_{name.replace('arc', 'a')}")
    if name in UNARY:
        return numba.vectorize(lambda x: function(x))
    return numba.vectorize(lambda x, y: function(x, y))


def anywhere():
    wide = 10 ** RNG.uniform(-300, 300, 2000) * RNG.choice([-1, 1], 2000)
    return np.r_[wide, RNG.uniform(-1, 1, 4000), RNG.normal(0, 3, 4000), RNG.normal(0, 300, 2000)]


@pytest.mark.parametrize("name", [*UNARY, "power", "hypot", "arctan2", "logaddexp"])
def test_accuracy(name):
    count = getattr(np, name).nin
    args = [np.r_[edges, anywhere()] for edges in zip(*itertools.product(EDGES, repeat=count))]
    with np.errstate(all="ignore"):
        got, want = on_arrays(name)(*args), getattr(np, name)(*args)
    is_finite = np.isfinite(want) & ((want != 0) | (name == "logaddexp"))
    assert_array_equal(got[~is_finite], want[~is_finite])
    assert_array_equal(np.signbit(got[~is_finite & (want == 0)]), np.signbit(want[~is_finite & (want == 0)]))
    scale = np.maximum(abs(want), 0.5) if name == "logaddexp" else abs(want)  # its terms may cancel
    assert np.max(abs(got[is_finite] - want[is_finite]) / np.spacing(scale[is_finite])) <= 4


def test_a_power_that_a_float_can_hold_is_exact():
    triples = [(a, n, a**n) for a in range(2, 3000) for n in range(54) if a**n < 2**53]
    triples += [(-a, n, (-a) ** n) for a, n, _ in triples]
    triples += [(power, 1 / n, a) for a, n, power in triples if a > 0 and n in (2, 4, 8)]
    triples += [(2, n, 2.0**n) for n in range(-1074, 1024)] + [(10, n, 10**n) for n in range(23)]
    x, y, want = np.array(triples, float).T
    assert_array_equal(on_arrays("power")(x, y), want)


def waves(x, z):
    return np.exp(z * x) / z + abs(z)


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_complex_arithmetic_on_arrays(dtype):
    z = (RNG.normal(size=3000) + 1j * RNG.normal(size=3000)).astype(dtype)
    z[:4] = 1, -1j, 1e-15j + 1e-20, 1e-30
    x, tolerance = z.real[::-1].copy(), 100 * np.finfo(dtype).eps
    got, want = (adjoint.jvp(waves, (x, z), (x, 0 * z), backend=name) for name in ("numba", "numpy"))
    assert got[0].dtype == dtype
    assert_allclose(got[1], want[1], tolerance)
    assert np.all(abs(got[0] - want[0]) <= tolerance * (abs(want[0]) + abs(z)))


def test_a_call_of_the_c_library_is_set_apart():
    def f(x):
        return np.sum(np.exp(np.tan(np.tanh(x))) * x)

    x, df = RNG.normal(size=4099), adjoint.value_and_grad(f, backend="numba")
    assert "for block" in adjoint.source(df, x)
    assert_allclose(df(x)[0], f(x), 1e-13)
    assert_allclose(df(x)[1], adjoint.grad(f, backend="numpy")(x), 1e-12, 1e-14)

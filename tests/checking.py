"""Compares derivatives with finite differences of the real library."""

import numpy as np

import adjoint


def slope(f, x, v, h=1e-4):
    a, b, c, d = (np.asarray(f(x + k * h * v)) for k in (-2, -1, 1, 2))
    return (8 * (c - b) - (d - a)) / (12 * h)


def check(f, x, order=2, tolerance=1e-6):
    """`f` takes a vector, and gives an array or a number."""
    rng = np.random.default_rng(0)
    x = np.array(x, float)
    want, v = f(x.copy()), rng.normal(size=x.shape)
    w, along = rng.normal(size=np.shape(want)), slope(f, x, v)
    assert np.any(along)

    def assert_close(got, want):
        assert np.shape(got) == np.shape(want)
        np.testing.assert_allclose(got, want, tolerance, tolerance * np.max(np.abs(want)))

    value, tangent = adjoint.jvp(f, (x.copy(),), (v,))
    again, pullback = adjoint.vjp(f, x.copy())
    for got in (value, again):
        assert np.result_type(got) == np.result_type(want)
        np.testing.assert_allclose(got, want, 1e-11, 1e-12)
    assert_close(tangent, along)
    assert_close(pullback(w)[0] @ v, np.sum(w * along))
    if order > 1:
        gradient = adjoint.grad(lambda x: np.sum(w * f(x) ** 2))
        assert_close(adjoint.jvp(gradient, (x.copy(),), (v,))[1], slope(gradient, x, v))

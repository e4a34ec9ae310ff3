"""The series of eigenvalues, singular values and vectors: residuals order by order, and NumPy at a small ε."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adjoint.ops.numpy.spectra import eig_series
from adjoint.series import spectra
from adjoint.series.spectra import constant, dagger, product

ORDERS = 5
SCALES = [1e-12, 1.0, 1e12]
VALUES = [[1, 2, 3, 4], [1, 1, 1, 1], [0, 0, 0, 0], [1, 1, 2, 2], [0, 0, 0, 3], [0, 1, 1, 2]]


def draw(rng, dtype, *shape):
    a = rng.normal(size=shape)
    return a + 1j * rng.normal(size=shape) if dtype is complex else a


def unitary(rng, dtype, n):
    return np.linalg.qr(draw(rng, dtype, n, n))[0]


def times(a, b):
    return product(a, b, np.matmul)


def at(c, eps):
    return sum(np.nan_to_num(a) * eps**k for k, a in enumerate(c))


def assert_same(a, b, orders, scale=1.0):
    for k in range(orders):
        assert_allclose(a[k], b[k], rtol=0, atol=1e-9 * max(scale, np.abs(b[: k + 1]).max()) * 30**k)
    assert np.isfinite(a[:orders]).all()


def identity(v):
    return constant(np.eye(v.shape[-1]), len(v))


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize("delay", [1, 2])
def test_eigh(values, dtype, scale, delay):
    rng = np.random.default_rng(0)
    c, q = draw(rng, dtype, ORDERS, 4, 4), unitary(rng, dtype, 4)
    c = c + dagger(c)
    c[0], c[1:delay] = (q * values) @ dagger(q), 0
    c *= scale
    w, v = spectra.eigh(np.tril(c))
    known = ORDERS - delay * (len(set(values)) < 4)
    assert np.isfinite(w).all() and np.isnan(v[known:]).any(axis=(1, 2)).all()
    assert_same(times(c, v), product(v, w[:, None]), known, scale)
    assert_same(times(dagger(v), v), identity(v), known)
    near_w, near_v = np.linalg.eigh(at(c, 1e-3))
    assert_allclose(at(w, 1e-3), near_w, atol=1e-9 * scale)
    assert_allclose(at(v, 1e-3) ** 2, near_v**2, atol=1e-5)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("values", VALUES)
def test_eig(values, dtype, scale):
    rng = np.random.default_rng(1)
    c, q = draw(rng, dtype, ORDERS, 4, 4), draw(rng, dtype, 4, 4) + 3 * np.eye(4)
    c[0] = (q * values) @ np.linalg.inv(q)
    c *= scale
    w, v = eig_series(c)
    assert_same(times(c, v), product(v, w[:, None]), ORDERS - 1, scale)
    near_w, near_v = np.linalg.eig(at(c, 1e-4))
    order = np.argmin(np.abs(at(w, 1e-4)[:, None] - near_w), 1)
    assert w.dtype == near_w.dtype and len(set(order)) == 4
    assert_allclose(at(w, 1e-4), near_w[order], atol=1e-9 * scale)
    assert_allclose(at(v, 1e-4) ** 2, near_v[:, order] ** 2, atol=1e-6)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("dtype, scale", [(float, 1e-12), (complex, 1e12)])
@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize("m, n", [(4, 4), (5, 4), (4, 6), (30, 4)])
def test_svd(m, n, values, dtype, scale, full):
    rng = np.random.default_rng(2)
    c = draw(rng, dtype, ORDERS, m, n)
    c[0] = (unitary(rng, dtype, m)[:, :4] * values) @ unitary(rng, dtype, n)[:4]
    c *= scale
    u, s, vh = spectra.svd(c, full)
    assert_same(times(product(u[..., :4], s[:, None]), vh[:, :4]), c, ORDERS - 1, scale)
    assert_same(times(dagger(u), u), identity(u), ORDERS - 1)
    assert_same(times(vh, dagger(vh)), identity(dagger(vh)), ORDERS - 1)
    near_u, near_s, near_vh = np.linalg.svd(at(c, 1e-4), full)
    assert (u.shape[1:], vh.shape[1:]) == (near_u.shape, near_vh.shape)
    assert_allclose(at(s, 1e-4), near_s, atol=1e-9 * scale)
    assert_allclose(at(u, 1e-4)[:, :4] ** 2, near_u[:, :4] ** 2, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, float, np.complex64, complex])
@pytest.mark.parametrize(
    "series, plain",
    [
        (spectra.eigh, np.linalg.eigh),
        (lambda c: spectra.eigh(c, False), lambda a: np.linalg.eigh(a, "U")),
        (spectra.eig, np.linalg.eig),
        (spectra.svd, np.linalg.svd),
    ],
)
def test_a_stack_of_simple_values_starts_with_numpys_results(series, plain, dtype):
    c = draw(np.random.default_rng(3), complex, 3, 2, 3, 4, 4)
    c = (c if np.dtype(dtype).kind == "c" else c.real).astype(dtype)
    c[2] = np.nan
    for got, want in zip(series(c), plain(c[0])):
        assert got.dtype == want.dtype and np.isfinite(got[1]).all() and np.isnan(got[2]).all()
        assert_allclose(got[0], want, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_values_that_stay_together_are_exactly_equal(dtype):
    x = np.random.default_rng(4).normal(size=(ORDERS, 4, 1)).astype(dtype)
    c = times(x, dagger(x))
    for w, v in (spectra.eigh(c), spectra.eig(c), spectra.svd(c)[1::-1]):
        assert np.count_nonzero(w.any(0)) == 1 and np.isfinite(v).all()
        assert_allclose(times(c, v), product(v, w[:, None]), atol=1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n", [2, 3, 4])
@pytest.mark.parametrize("value", [0, -2])
@pytest.mark.parametrize("is_turned", [False, True])
def test_a_defective_matrix_has_no_series(n, value, is_turned):
    rng = np.random.default_rng(5)
    c, q = rng.normal(size=(3, n, n)), unitary(rng, float, n) if is_turned else np.eye(n)
    c[0] = q @ (value * np.eye(n) + np.eye(n, k=1)) @ q.T
    with pytest.raises(spectra.Defective):
        spectra.eig(c)


def test_rows_in_different_units_make_no_cluster():
    c = np.array([[[0, 1], [-1e18, -1e8]], [[0, 0], [1e18, 1e8]]])
    assert_array_equal(spectra.eig(c)[0][0], np.linalg.eigvals(c[0]))


def test_roots():
    c = np.random.default_rng(6).normal(size=(ORDERS, 5))
    assert_allclose(at(spectra.roots(c), 1e-3), np.roots(at(c, 1e-3)), atol=1e-12)

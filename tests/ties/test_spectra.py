"""Functions built from eigenvalues, singular values and their vectors, at repeated values.

Each has a twin that computes the same thing with no decomposition, whose derivative meets no tie.
"""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import adjoint

pytestmark = pytest.mark.filterwarnings("error")

LOPSIDED = np.array([[4.0, 1.0, 0.5], [-1.0, 3.0, 0.2], [0.3, 0.7, 5.0]])
TURN = np.linalg.qr(LOPSIDED)[0]
EYE = np.eye(3)
UNIAXIAL = np.diag([1.2, 0.9, 0.9])
TURNED = TURN @ UNIAXIAL @ TURN.T
RING = np.roll(np.eye(6), 1, 0) + np.roll(np.eye(6), -1, 0)


def measure(a):
    """A number that depends on every element, and not linearly."""
    weights = np.cos(np.arange(a.size)).reshape(a.shape)
    return np.sum(weights * a) + np.sum(weights * a * a)


def of_symmetric(a, function):
    w, v = np.linalg.eigh(a)
    return (v * function(w)) @ v.conj().T


def logarithm(a):
    """Twice the inverse hyperbolic tangent of the Cayley transform."""
    z = np.linalg.solve(a + EYE, a - EYE)
    total = 0 * EYE
    for k in range(25, 0, -2):
        total = total @ z @ z + EYE / k
    return 2 * z @ total


def hencky(f):
    return measure(0.5 * of_symmetric(f.T @ f, np.log))


def hencky_twin(f):
    return measure(0.5 * logarithm(f.T @ f))


def ogden(f):
    return np.sum(np.linalg.eigvalsh(f.T @ f) ** 1.5) + np.sum(np.linalg.svdvals(f) ** -2)


def ogden_twin(f):
    return np.trace(linalg.sqrtm(f.T @ f) @ f.T @ f) + np.trace(np.linalg.inv(f.T @ f))


def polar(f):
    u, s, vh = np.linalg.svd(f, full_matrices=False)
    return measure(u @ vh) + measure((vh.T * s) @ vh)


def scipy_polar(f):
    rotation, stretch = linalg.polar(f)
    return measure(rotation) + measure(stretch)


def polar_twin(f):
    stretch = linalg.sqrtm(f.T @ f)
    return measure(f @ np.linalg.inv(stretch)) + measure(stretch)


def nuclear(f):
    return np.linalg.norm(f, "nuc") ** 2


def nuclear_twin(f):
    return np.trace(linalg.sqrtm(f.T @ f)) ** 2


def tikhonov(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return measure((vh.T * (s / (s**2 + 0.5))) @ u.T)


def tikhonov_twin(a):
    return measure(np.linalg.solve(a.T @ a + 0.5 * np.eye(a.shape[1]), a.T))


def exponential(a):
    w, v = np.linalg.eig(a)
    return measure(np.real((v * np.exp(w)) @ np.linalg.inv(v)))


def scipy_exponential(a):
    w, v = linalg.eig(a)
    return measure(np.real(v @ np.diag(np.exp(w)) @ linalg.inv(v)))


def exponential_twin(a):
    return measure(linalg.expm(a))


def hamiltonian(a):
    return a + a.T + 1j * (a - a.T)


def propagator(a):
    u = of_symmetric(hamiltonian(a), lambda w: np.exp(-1j * w))
    return measure(u.real) + measure(u.imag)


def propagator_twin(a):
    u = linalg.expm(-1j * hamiltonian(a))
    return measure(u.real) + measure(u.imag)


def flexibility(a):
    w, v = linalg.eigh(a + a.T, a.T @ a + EYE)
    return measure((v / w) @ v.T)


def flexibility_twin(a):
    return measure(np.linalg.inv(a + a.T))


def benzene(shifts):
    """The density matrix at a finite temperature."""
    return measure(of_symmetric(RING + np.diag(shifts), lambda w: 1 / (1 + np.exp(w))))


def benzene_twin(shifts):
    return measure(np.linalg.inv(np.eye(6) + linalg.expm(RING + np.diag(shifts))))


def rank_one_update(x):
    """Two values stay together, and at 0 the third leaves them only at second order."""
    return measure(of_symmetric(EYE + np.outer(x, x), np.reciprocal))


def rank_one_update_twin(x):
    return measure(np.linalg.inv(EYE + np.outer(x, x)))


def mesh(f):
    w, v = np.linalg.eigh(f.mT @ f)
    return measure((v / w[:, None]) @ v.mT)


def mesh_twin(f):
    return measure(np.linalg.inv(f.mT @ f))


def null_space(a):
    rest = np.linalg.svd(a)[0][:, 1:]
    return measure(rest @ rest.T)


def complement(a):
    rest = np.linalg.qr(a, "complete")[0][:, 1:]
    return measure(rest @ rest.T)


def null_space_twin(a):
    return measure(EYE - a @ a.T / np.sum(a * a))


def characteristic(a):
    p = np.poly(a)
    return np.real(p[1] * p[3])


def characteristic_twin(a):
    return np.trace(a) * np.linalg.det(a)


PAIRS = {
    "hencky at rest": (hencky, hencky_twin, EYE),
    "hencky uniaxial": (hencky, hencky_twin, UNIAXIAL),
    "hencky turned": (hencky, hencky_twin, TURNED),
    "ogden at rest": (ogden, ogden_twin, EYE),
    "ogden turned": (ogden, ogden_twin, TURNED),
    "polar rigid": (polar, polar_twin, TURN),
    "polar uniaxial": (polar, polar_twin, TURN @ UNIAXIAL),
    "polar tall": (polar, polar_twin, TURN[:, :2]),
    "scipy polar": (scipy_polar, polar_twin, EYE),
    "nuclear": (nuclear, nuclear_twin, TURNED),
    "tikhonov zero": (tikhonov, tikhonov_twin, np.zeros((3, 2))),
    "tikhonov rank one": (tikhonov, tikhonov_twin, np.outer([1.0, 2, 3], [1.0, -1, 0.5, 2])),
    "exponential zero": (exponential, exponential_twin, 0 * EYE),
    "exponential sheared": (exponential, exponential_twin, LOPSIDED @ UNIAXIAL @ np.linalg.inv(LOPSIDED)),
    "scipy exponential": (scipy_exponential, exponential_twin, EYE),
    "propagator off": (propagator, propagator_twin, 0 * EYE),
    "propagator degenerate": (propagator, propagator_twin, TURNED),
    "generalised": (flexibility, flexibility_twin, TURNED),
    "benzene": (benzene, benzene_twin, np.zeros(6)),
    "rank one update": (rank_one_update, rank_one_update_twin, TURN[0]),
    "rank one update at 0": (rank_one_update, rank_one_update_twin, np.zeros(3)),
    "mesh": (mesh, mesh_twin, np.array([EYE, LOPSIDED / 4, TURNED])),
    "null space": (null_space, null_space_twin, LOPSIDED[:, :1]),
    "complement": (complement, null_space_twin, LOPSIDED[:, :1]),
    "characteristic": (characteristic, characteristic_twin, TURNED),
}


def direction(x):
    return np.sin(1 + np.arange(x.size) ** 2).reshape(x.shape).astype(x.dtype)


def reverse(f, x):
    return adjoint.grad(f)(x)


def forward(f, x):
    return adjoint.jvp(f, (x,), (direction(x),))[1]


def second(f, x):
    return adjoint.jvp(adjoint.grad(f), (x,), (direction(x),))[1]


def assert_close(got, want, tolerance=1e-9):
    assert_allclose(got, want, rtol=0, atol=tolerance * max(np.max(np.abs(want)), 1))


@pytest.mark.parametrize("mode", [reverse, forward, second])
@pytest.mark.parametrize("name", PAIRS)
def test_the_derivative_is_that_of_the_twin(name, mode):
    f, twin, x = PAIRS[name]
    assert_close(f(x), twin(x))
    assert_close(mode(f, x), mode(twin, x))


SOME = ["hencky turned", "polar uniaxial", "propagator off"]


@pytest.mark.parametrize("mode", [reverse, forward, second])
@pytest.mark.parametrize("name", SOME)
def test_with_the_analyses_off(name, mode, monkeypatch):
    f, twin, x = PAIRS[name]
    want = mode(twin, x)
    monkeypatch.setenv("ADJOINT_ANALYSES", "0")
    assert_close(mode(f, x), want)


@pytest.mark.parametrize(
    "operator",
    [
        lambda f, x: adjoint.hessian(f)(x),
        lambda f, x: adjoint.hvp(f)(x, direction(x)),
        lambda f, x: adjoint.jacfwd(f)(x),
        lambda f, x: adjoint.vjp(f, x)[1](2.0),
        lambda f, x: adjoint.grad(lambda a: adjoint.grad(f)(a)[0, 1])(x),
        lambda f, x: adjoint.vmap(adjoint.grad(f))(np.array([x, LOPSIDED / 4, EYE])),
        lambda f, x: adjoint.grad(f, backend="numba")(x),
    ],
)
@pytest.mark.parametrize("gap", [0, 1e-7])
def test_every_operator(operator, gap):
    x = TURNED + gap * LOPSIDED
    assert_close(operator(mesh_of_one, x), operator(mesh_twin, x), 1e-9 + 100 * gap)


def mesh_of_one(f):
    return measure(of_symmetric(f.T @ f, np.reciprocal))


@pytest.mark.parametrize("mode, tolerance", [(reverse, 1e-7), (forward, 1e-7), (second, 5e-5)])
@pytest.mark.parametrize("gap", [1e-15, 1e-13, 1e-12, 1e-10, 1e-8, 1e-6, 1e-5])
@pytest.mark.parametrize("name", ["hencky turned", "polar rigid"])
def test_values_that_are_nearly_repeated(name, gap, mode, tolerance):
    f, twin, x = PAIRS[name]
    x = x + gap * direction(x)
    assert_close(mode(f, x), mode(twin, x), tolerance)


def energy(f):
    return np.sum(of_symmetric(f.T @ f, np.log) ** 2)


@pytest.mark.parametrize("strain", [1e-9, 1e-6])
def test_a_small_strain_keeps_its_stress(strain):
    x = TURN @ np.diag([1 + strain, 1, 1]) @ TURN.T
    want = 8 * np.log1p(strain) / (1 + strain) * np.outer(TURN[:, 0], TURN[:, 0])
    assert_close(reverse(energy, x) / strain, want / strain, 1e-5)


@pytest.mark.parametrize("mode", [reverse, forward, second])
@pytest.mark.parametrize("matrix", [1e-12, 1e12])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("x", [0 * EYE, TURNED])
def test_units_do_not_matter(x, unit, matrix, mode):
    def f(a):
        return measure(of_symmetric(matrix * (EYE + (a + a.T) / unit), lambda w: matrix / w))

    def twin(a):
        return measure(np.linalg.inv(EYE + (a + a.T) / unit))

    size = unit ** (1 + (mode is second))
    assert_close(mode(f, unit * x) * size, mode(twin, unit * x) * size)


@pytest.mark.parametrize("mode", [reverse, forward, second])
@pytest.mark.parametrize("name", SOME)
def test_single_precision(name, mode):
    f, twin, x = PAIRS[name]
    assert_close(mode(f, x.astype(np.float32)), mode(twin, x), 1e-3)


def likelihood(scales):
    """The eigenvalues of a smooth kernel fall away to rounding error."""
    w, v = np.linalg.eigh(kernel(scales))
    return np.sum((v.T @ np.sin(SITES)) ** 2 / (w + 0.01)) + np.sum(np.log(w + 0.01))


def likelihood_twin(scales):
    cov = kernel(scales) + 0.01 * np.eye(len(SITES))
    return np.sin(SITES) @ np.linalg.solve(cov, np.sin(SITES)) + np.linalg.slogdet(cov)[1]


SITES = np.linspace(0, 5, 40)


def kernel(scales):
    return scales[0] * np.exp(-(((SITES - SITES[:, None]) / scales[1]) ** 2))


@pytest.mark.parametrize("mode", [reverse, forward, second])
def test_a_graded_spectrum(mode):
    x = np.array([1.3, 1.7])
    assert_close(mode(likelihood, x), mode(likelihood_twin, x), 1e-6)


CHAIN = np.eye(3, k=-1) - EYE


@pytest.mark.parametrize("mode", [reverse, forward])
@pytest.mark.parametrize(
    "f, x, cause",
    [
        (lambda a: np.sum(np.linalg.eigvals(a) ** 2).real, CHAIN, "defective"),
        (lambda a: np.sum(np.linalg.eigvals(a) ** 2).real, CHAIN + EYE, "defective"),
        (lambda a: exponential(a), CHAIN, "defective"),
        (lambda p: np.sum(np.roots(p) ** 2).real, np.array([1.0, 2.0, 1.0]), "defective"),
        (lambda a: np.linalg.eigh(a)[1][0, 0] ** 2, TURNED, "repeated eigenvalue"),
        (lambda a: np.linalg.svd(a)[0][0, 1], LOPSIDED[:, :1], "arbitrary vectors"),
        (lambda a: np.linalg.qr(a, "complete")[0][2, 1], LOPSIDED[:, :1], "arbitrary vectors"),
    ],
)
def test_what_has_no_limit_is_refused(f, x, cause, mode):
    with pytest.raises(adjoint.AdjointError, match=cause) as caught:
        mode(f, x)
    assert "test_spectra.py" in str(caught.value) and "np." in str(caught.value)


def test_a_kink_beside_a_matrix_function_takes_no_share_away():
    got = reverse(lambda a: hencky(a) + abs(a[0, 1] - a[1, 0]), EYE)
    assert_close(got, reverse(hencky_twin, EYE))


def test_a_coupling_too_weak_to_open_a_gap():
    def f(time, coupling):
        return of_symmetric(time * np.array([[1, coupling], [coupling, 1]]), np.exp)[0, 1] + time

    assert_close(adjoint.grad(f, (0, 1))(1.0, 1e-15), (1, np.e))


def test_a_shortcut_for_diagonal_matrices_is_not_taken_for_the_function():
    w = np.array([1.0, 2.0, 3.0])
    slope = adjoint.grad(lambda a: linalg.fractional_matrix_power(a, 0.3)[0, 1])(np.diag(w))
    assert_close(slope[0], [0, 2**0.3 - 1, 0])


@pytest.mark.parametrize("operator", [adjoint.grad, adjoint.jacfwd])
def test_the_root_of_a_singular_matrix(operator):
    warnings.simplefilter("ignore", linalg.LinAlgWarning)
    with pytest.raises(adjoint.AdjointError, match="singular matrix"):
        operator(lambda a: np.trace(linalg.sqrtm(np.outer([1, a], [1, a]))).real)(0.5)
    for rest in (0.0, 1e-30):
        slope = operator(lambda a: linalg.sqrtm(np.diag([a, rest]))[0, 0])(4.0)  # noqa: B023
        assert slope == pytest.approx(0.25)

"""The iterative methods of scipy.sparse.linalg, on matrices and on operators; and matrix equations at their edges."""

import os

import numpy as np
import pytest
import scipy.linalg
from checking import check
from scipy import sparse
from scipy.sparse import linalg

import adjoint

N = 7
P = np.linspace(0.3, 1.1, N) ** 2
LOAD = np.cos(np.arange(N))
TALL = np.random.default_rng(0).normal(size=(N, 4))
EXACT = {"atol": 1e-14, "btol": 1e-14}


def chain(p, drift=0.0):
    return sparse.diags([-np.ones(N - 1), 2 + p, (drift - 1) * np.ones(N - 1)], [-1, 0, 1], format="csr")


def stencil(p, drift=0.0):
    """It has no `rmatvec`, and writes to a buffer of its own."""
    out = np.zeros(N)

    def matvec(u):
        out[:] = (2 + p) * np.ravel(u)
        out[1:] -= np.ravel(u)[:-1]
        out[:-1] += (drift - 1) * np.ravel(u)[1:]
        return out.copy()

    return linalg.LinearOperator((N, N), matvec, dtype=float)


class Scaled(linalg.LinearOperator):
    def __init__(self, p, matrix):
        super().__init__(float, matrix.shape)
        self.p, self.matrix = p, matrix

    def _matvec(self, x):
        return self.p * (self.matrix @ np.ravel(x))

    def _rmatvec(self, y):
        return self.matrix.T @ (self.p * np.ravel(y))


def modes(w, v):
    return np.append(w, np.abs(v[:3]) ** 2)


def grid(p):
    """The second and third eigenvalues are equal, whatever `p` is."""
    return sparse.kronsum(chain(p), chain(p), "csc")


def rebinds(p):
    total = 0.0
    for k in (1, 2):
        operator = linalg.LinearOperator((N, N), lambda u: (p + k) * u, dtype=float)  # noqa: B023
        total = total + linalg.cg(operator, LOAD, rtol=1e-13)[0]
    return total


USUAL = {
    "cg": lambda p: linalg.cg(stencil(p), p, rtol=1e-13)[0],
    "gmres": lambda p: linalg.gmres(stencil(p, p[0]), LOAD, rtol=1e-13)[0],
    "lsqr": lambda p: linalg.lsqr(sparse.csr_array(TALL * p[:, None]), LOAD * p, p[0], **EXACT)[0],
    "eigsh": lambda p: modes(*linalg.eigsh(chain(p), 2, sparse.diags(1 + p), sigma=0)),
    "expm_multiply": lambda p: linalg.expm_multiply(-chain(p, 0.5), p, p[0], p[6], 2),
}
RARER = {
    "a closure that changes": rebinds,
    "a sum of operators": lambda p: linalg.bicgstab(stencil(p) + Scaled(p, np.eye(N)), LOAD, rtol=1e-13)[0],
    "lsmr": lambda p: linalg.lsmr(Scaled(p, TALL), LOAD, maxiter=50, x0=p[:4], **EXACT)[0],
    "damped from a start": lambda p: linalg.lsmr(TALL, LOAD, p[1], maxiter=50, x0=p[:4], **EXACT)[0],
    "wide": lambda p: linalg.lsqr(TALL.T * p, p[:4], x0=p, **EXACT)[0],
    "constant and singular": lambda p: linalg.lsqr(TALL @ TALL.T, p, x0=p * p, **EXACT)[0],
    "complex lsqr": lambda p: np.abs(linalg.lsqr(TALL + 1j * p[:, None], LOAD, **EXACT)[0]),
    "only eigenvalues": lambda p: linalg.eigsh(chain(p).toarray(), 3, which="BE", return_eigenvectors=False),
    "eigsh of an operator": lambda p: modes(*linalg.eigsh(stencil(p), 2, which="SA")),
    "Hermitian": lambda p: modes(
        *linalg.eigsh(chain(p) + 1j * p[0] * (chain(p, 1) - chain(p, 1).T), 1, sparse.diags(1 + p + 0j), 0)
    ),
    "a whole cluster": lambda p: np.sum(linalg.eigsh(grid(p), 3, sigma=0)[0] ** 2),
    "beside half a cluster": lambda p: np.sort(linalg.eigsh(grid(p), 2, sigma=0)[0])[0],
    "a long wave": lambda p: np.abs(linalg.expm_multiply(-5j * chain(p), TALL[:, :2])),
    "a dense flow": lambda p: linalg.expm_multiply(np.outer(p, LOAD) / 9, p),
    "an operator's flow": lambda p: linalg.expm_multiply(Scaled(p, np.eye(N, k=1)), LOAD, traceA=0),
}
CASES = USUAL | RARER if os.environ.get("ADJOINT_ALL_TESTS") else USUAL


@pytest.mark.parametrize("name", CASES)
def test_two_orders(name):
    check(CASES[name], P)


@pytest.mark.filterwarnings("ignore:logm result")
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units(unit):
    def f(p, unit):
        flow = linalg.expm_multiply(-chain(p), unit * LOAD)[0] / unit
        mode = linalg.eigsh(unit * chain(p), 1, sigma=0)[1][0, 0] ** 2
        scales = np.diag([1, unit**0.5])
        a, b = (
            np.linalg.solve(scales, np.array([[0, 1], [p[0], p[1]]]) @ scales),
            np.array([[0], [unit**-0.5]]),
        )
        cost = scipy.linalg.solve_continuous_are(a, b, scales @ scales, 1)[0, 0]
        fit = linalg.lsmr(unit * TALL * p[:, None], unit * LOAD, conlim=0, maxiter=50, **EXACT)[0][0]
        return flow + mode + cost + fit + scipy.linalg.logm(unit * chain(p).toarray())[0, 1]

    np.testing.assert_allclose(adjoint.grad(f)(P, unit), adjoint.grad(f)(P, 1.0), 1e-8)


def lowest(solver, a, inverted):
    inverse = linalg.LinearOperator((N, N), linalg.splu(inverted.tocsc()).solve, dtype=float)
    return solver(a, 1, sigma=0, OPinv=inverse)[0][0].real


def test_an_inverse_that_the_user_gives():
    check(lambda p: lowest(linalg.eigsh, chain(p), chain(p)), P, order=1)


def test_a_logarithm_with_a_negative_eigenvalue():
    check(lambda p: np.abs(scipy.linalg.logm(np.array([[p[0], 2], [p[1], -3]]))), P[:2])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda p: linalg.eigsh(grid(p), 2, sigma=0)[0].sum(), "only some of its vectors"),
        (lambda p: lowest(linalg.eigsh, p[0] * sparse.identity(N), chain(p)), "does not follow"),
        (lambda p: lowest(linalg.eigs, chain(adjoint.stop_gradient(p)), chain(p)), "does not follow"),
        (lambda p: linalg.lsqr(TALL * p[:, None], LOAD, iter_lim=2)[0][0], "did not converge"),
        (lambda p: linalg.lsqr(np.outer(p, LOAD), LOAD)[0][0], "full rank"),
        (lambda p: linalg.lsqr(TALL, p)[3], "norms and estimates"),
        (lambda p: scipy.linalg.logm(-p[0] * np.eye(2))[0, 0].real, "negative axis"),
        (lambda p: scipy.linalg.solve_discrete_are(1, 1, p[0] - P[0], 1)[0, 0], "edge"),
    ],
)
def test_refusals(f, cause):
    for derivative in (adjoint.grad(f), lambda p: adjoint.jvp(f, (p,), (p,))):
        with pytest.raises(adjoint.AdjointError, match=cause):
            derivative(P)

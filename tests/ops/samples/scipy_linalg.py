import numpy as np
from ops.matrices import dominant, signed
from ops.table import sample
from scipy import linalg as la

from adjoint.ops.scipy.eigenproblems import any_phase, eigenpairs, right_pairs, tridiagonal_pairs
from adjoint.ops.scipy.factorisations import pivoted_lu
from adjoint.ops.scipy.matrix_equations import riccati

SQUARE = dominant(3, 3)


def triangular(a, b):
    return [la.solve_triangular(a, b, trans, trans != "T", trans == 1) for trans in (0, 1, "T", "C")]


def structured(a, b):
    return [la.solve(a, b, lower, assume_a=kind) for kind in ("gen", "sym", "her", "pos") for lower in (0, 1)]


def unsigned(pairs):
    """The signs that SciPy gives eigenvectors flip with rounding error. Squares keep their phases."""
    return pairs[0], pairs[1] ** 2


def regulator(a, b, root):
    weights = root @ root.conj().T + np.eye(3)
    weights = (weights + weights.conj().T) / 2
    return a, b, weights[:2, :2], weights[2:, 2:], np.eye(2) + a.T / 4, weights[:2, 2:]


def continuous(a, b, root):
    return la.solve_continuous_are(*regulator(a, b, root))


def discrete(a, b, root):
    return la.solve_discrete_are(*regulator(a, b, root))


def band(rng):
    return rng.uniform(-0.5, 0.5, (4, 5)) + np.array([[0], [3], [0], [0]])


sample(la.solve_triangular, triangular, SQUARE, (3,), complex=True)
sample(la.solve_triangular, triangular, SQUARE, (3, 2))
sample(la.cholesky, lambda a: (la.cholesky(a), la.cholesky(a, lower=True)), SQUARE, complex=True)
sample(la.cho_factor, lambda a: la.cho_factor(a, lower=True)[0], SQUARE)
sample(la.cho_solve, lambda a, b: la.cho_solve(la.cho_factor(a), b), SQUARE, (3,), complex=True)
sample(la.cho_solve, lambda c, b: la.cho_solve((c, True), b), SQUARE, (3, 2), complex=True)
sample(la.lu_factor, lambda a: la.lu_factor(a[[1, 2, 0]])[0], SQUARE, complex=True)
sample(
    la.lu_solve,
    lambda a, b: [la.lu_solve(la.lu_factor(a[[1, 2, 0]]), b, trans) for trans in range(3)],
    SQUARE,
    (3,),
    complex=True,
)
sample(la.solve, structured, SQUARE, (3,), complex=True)
sample(la.solve, lambda a, b: la.solve(a, b, transposed=True), SQUARE, (3, 2))
sample(la.solve_banded, lambda ab, b: la.solve_banded((2, 1), ab, b), band, (5,), complex=True)
sample(la.solve_banded, lambda ab, b: la.solve_banded((2, 1), ab, b), band, (5, 2))
sample(
    la.solve_sylvester, lambda *abq: la.solve_sylvester(*abq), SQUARE, dominant(2, 2), (3, 2), complex=True
)
sample(
    la.solve_continuous_lyapunov,
    lambda a, q: la.solve_continuous_lyapunov(a, q),
    SQUARE,
    (3, 3),
    complex=True,
)
# Older SciPy widens, and gives a complex root in extended precision, for which the IR has no type.
sample(la.sqrtm, lambda a: la.sqrtm(a).astype(a.dtype), SQUARE, complex=la.sqrtm([[1j]]).dtype == complex)
sample(la.logm, lambda a: la.logm(a).astype(a.dtype), SQUARE, complex=True, single=False)
sample(
    la.solve_discrete_lyapunov,
    lambda a, q: la.solve_discrete_lyapunov(a / 2, q),
    (2, 2),
    (2, 2),
    complex=True,
)
sample([la.solve_continuous_are, riccati], continuous, (2, 2), (2, 1), (3, 3), complex=True, single=False)
sample(la.solve_discrete_are, discrete, (2, 2), (2, 1), (3, 3), complex=True, single=False)
sample(la.expm, lambda a: la.expm(a), signed(2, 3, 3), complex=True)
sample(la.inv, lambda a: la.inv(a), SQUARE, complex=True)
sample(la.det, lambda a: la.det(a), SQUARE, complex=True)
sample(la.pinv, lambda a: la.pinv(a), dominant(3, 2))
sample(la.norm, lambda a: (la.norm(a[0]), la.norm(a, 1), la.norm(a, axis=0)), signed(3, 2))
sample(la.svd, lambda a: la.svd(a, full_matrices=False), signed(3, 2), complex=True)
sample(la.lstsq, lambda a, b: la.lstsq(a, b), dominant(4, 2), (4,))
sample(la.svdvals, lambda a: la.svdvals(a), signed(3, 2))
sample(la.qr, lambda a: (*la.qr(a), *la.qr(a, mode="economic")), dominant(3, 2))
sample([la.eig, right_pairs], lambda a: unsigned(la.eig(a)), SQUARE, complex=True)
sample(la.eigvals, lambda a: la.eigvals(a), SQUARE)
sample(
    [la.eigh, eigenpairs],
    lambda a: unsigned(la.eigh(a)) + unsigned(la.eigh(a, lower=False)),
    SQUARE,
    complex=True,
)
sample(
    la.eigh,
    lambda a, b: unsigned(la.eigh(a, b)) + unsigned(la.eigh(a, b, lower=False)),
    signed(3, 3),
    SQUARE,
    complex=True,
)
sample(la.eigvalsh, lambda a: la.eigvalsh(a, subset_by_index=[0, 1]), SQUARE)
sample(la.block_diag, lambda a, b: la.block_diag(a, b, a), (2, 3), (2,), complex=True)
sample(la.toeplitz, lambda c, r: (la.toeplitz(c), la.toeplitz(c, r)), (3,), (4,), complex=True)
sample([la.eigh_tridiagonal, tridiagonal_pairs], lambda d, e: unsigned(la.eigh_tridiagonal(d, e)), (4,), (3,))
sample(la.eigh_tridiagonal, lambda d, e: la.eigh_tridiagonal(d, e, True, "i", (0, 1)), (4,), (3,))
sample(
    la.solveh_banded,
    lambda ab, b: [
        la.solveh_banded(ab + np.array([[0], [0], [4]], ab.dtype), b),
        la.solveh_banded(ab[:2] + np.array([[3], [0]], ab.dtype), b[:, 0], lower=True),
    ],
    (3, 4),
    (4, 2),
    complex=True,
    thorough=True,
)
sample(
    la.solve_toeplitz,
    lambda c, b: [la.solve_toeplitz(c[0], b), la.solve_toeplitz((c[0], c[1]), b)],
    dominant(3, 3),
    (3,),
    complex=True,
    thorough=True,
)
sample(la.eigh, lambda a: la.pinvh(a), SQUARE, thorough=True)


def turned(a):
    """It has a real eigenvalue and a complex pair."""
    return a + np.array([[0, 3, 0], [-3, 0, 0], [0, 0, 2]], a.dtype)


def scaled(pairs):
    return pairs[0], *[v / v[:1] for v in pairs[1:]]


def positive(band, row):
    return band + 4 * (np.arange(len(band)) == row)[:, None]


def banded_solves(ab, b):
    factors = [(la.cholesky_banded(positive(ab, 0 if low else 1), lower=low), low) for low in (False, True)]
    return [factors[0][0], factors[1][0], *[la.cho_solve_banded(factor, b) for factor in factors]]


def more(covers, f, *inputs, **options):
    sample(covers, f, *inputs, thorough=True, **options)


sample([la.lu, pivoted_lu], lambda a: (*la.lu(a), *la.lu(a.T, True)), signed(3, 2), complex=True, order=1)
more(la.lu, lambda a: la.lu(a, p_indices=True)[1:], signed(3, 3))
more(
    la.qr,
    lambda a: (*la.qr(a, mode="economic", pivoting=True)[:2], la.qr(a, mode="r")[0]),
    signed(3, 2),
    complex=True,
)
more(la.qr, lambda a: la.qr(a, mode="r", pivoting=True)[0], signed(2, 3))
more(la.rq, lambda a: (*la.rq(a, mode="economic"), la.rq(a.T, mode="r")), signed(2, 3), complex=True)
more([la.eig, any_phase], lambda a: scaled(la.eig(turned(a), left=True)), SQUARE, complex=True, order=1)
more(la.eig, lambda a, b: scaled(la.eig(turned(a), b, left=True)), SQUARE, SQUARE, order=1)
more(la.eig, lambda a, b: unsigned(la.eig(a + a.T, b @ b.T)), SQUARE, SQUARE)
more(la.eigvals, lambda a, b: np.sort(np.abs(la.eigvals(a, b))), SQUARE, SQUARE, complex=True, order=1)
sample(la.eigh, lambda a: unsigned(la.eigh(a, subset_by_index=[1, 2])), SQUARE, single=False, order=1)
more(la.eigh, lambda a, b: unsigned(la.eigh(a, b, subset_by_index=[0, 1])), SQUARE, SQUARE, complex=True)
more(la.eigvalsh, lambda a: la.eigvalsh(a, subset_by_value=[0, 99]), SQUARE)
more(la.eigh_tridiagonal, lambda d, e: unsigned(la.eigh_tridiagonal(d, e, False, "i", (0, 1))), (4,), (3,))
more(la.eig_banded, lambda ab: unsigned(la.eig_banded(ab)) + unsigned(la.eig_banded(ab, True)), (2, 4))
more([la.cholesky_banded, la.cho_solve_banded], banded_solves, (2, 4), (4,), complex=True)
more(la.fractional_matrix_power, lambda a, t: la.fractional_matrix_power(a, t), SQUARE, float, single=False)
more(la.pinv, lambda a: la.pinv(a, return_rank=True)[0], signed(3, 2))
more(la.svd, lambda a: [x**2 for x in la.svd(a, False, lapack_driver="gesvd")], signed(3, 2), complex=True)
more(la.pinv, lambda a: [la.pinv(a, rtol=0.5), np.linalg.pinv(a.T, 0.5)], (4, 3), complex=True)
more(la.lstsq, lambda a, b: la.lstsq(a, b, 0.5)[0], (4, 3), (4,))


def lowest_pair(a):
    w, v = la.eigh(la.block_diag(a, a), subset_by_index=[0, 1])
    return w, v @ v.T


more(la.eigh, lowest_pair, SQUARE, single=False, order=1)

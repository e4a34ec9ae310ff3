import copy
import tracemalloc

import numpy as np
import pytest
from checking import check
from scipy import sparse
from scipy.sparse import linalg

import adjoint

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")

FORMATS = ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"]
ROWS, COLUMNS = np.array([0, 1, 2, 0, 2, 1, 0]), np.array([0, 1, 2, 1, 0, 2, 0])
X = [3.0, 4.0, 5.0, 0.0, 0.7, -0.6, 0.5]  # a zero that has a derivative, and two values for one entry
DENSE = np.array([[4.0, 1, 0], [0, 3, -1], [2, 0, 5]])
CONSTANT = sparse.csr_array(DENSE)


def matrix(x, cls=sparse.csr_array):
    return cls((x, (ROWS, COLUMNS)), shape=(3, 3))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", FORMATS)
def test_constants_in_products(form, kind):
    a = getattr(sparse, f"{form}_{kind}")(DENSE[:2])

    def f(x):
        block = x[:6].reshape(3, 2)
        return (a @ x[:3]) * a.dot(x[3:6]) + (x[:2] @ a @ block) + (a @ block)[0] + (a.T @ x[:2])[1:]

    check(f, X, order=1)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", FORMATS)
def test_formats(form, kind):
    cls, coo = getattr(sparse, f"{form}_{kind}"), getattr(sparse, f"coo_{kind}")

    def f(x):
        a = cls(matrix(x, coo))
        b = (2 * a.T - a * x[1] + a / x[2] + a @ a).asformat(form)
        assert type(b) is cls and b.shape == (3, 3)
        return (
            linalg.spsolve(a, b @ x[:3]) + a.diagonal() + np.asarray(b.sum(axis=1)).ravel() + b.toarray()[0]
        )

    check(f, X, order=1)


def assembled(x, cls):
    k = cls((4, 4))
    for e in range(3):
        for i in range(2):
            for j in range(2):
                k[e + i, e + j] += x[e + 2] * (1 if i == j else -1)
    k[np.ix_([1, 2], [1, 2])] += x[0] * np.eye(2)
    k[2:, 2:] = k[2:, 2:] + k[:2, :2] * x[6]
    k[0, :] = 0
    k[0, 0] = 1.0
    k[-1, -1] += x[1]
    return linalg.spsolve(k.tocsr(), x[:4])


def with_boundary_rows(x):
    a = matrix(x) + CONSTANT
    a[0, :] = 0
    a[0, 0] = x[3] + 1
    a.setdiag(x[:2], 1)
    a.eliminate_zeros()
    a *= x[1]
    a += CONSTANT
    return a.toarray()


def through_data(x):
    a = CONSTANT.copy()
    view = a.T
    a.data[:] = x[:6]
    a.data *= x[6]
    before = view @ x[:3]
    a[1, 1] = x[0] ** 2
    return before + view @ x[:3] + copy.deepcopy(CONSTANT) @ x[:3] + matrix(x).data.sum()


def constant_that_changes(x):
    a, u = CONSTANT.copy(), x[:3]
    for _ in range(3):
        u = np.sin(a @ u)
        a.data *= 0.5
    return u


def time_stepping(x):
    solve, fixed, u = linalg.factorized(matrix(x).tocsc()), linalg.splu(CONSTANT.tocsc()), x[:3]
    for _ in range(2):
        u = solve(u) + fixed.solve(u, "T") + linalg.splu(matrix(x).tocsc()).solve(u, "T")
    return u


def helmholtz(x):
    u = linalg.spsolve(matrix(x) + 1j * x[0] * CONSTANT, x[:3]) + (1j * CONSTANT) @ (x[:3] + 1j * x[3:6])
    return np.abs(u + linalg.spsolve(CONSTANT, u))


def symmetric(x):
    return matrix(x) + matrix(x).T


FREE = [0, 2]
PROGRAMS = {
    "lil": lambda x: assembled(x, sparse.lil_matrix),
    "dok": lambda x: assembled(x, sparse.dok_array),
    "boundary": with_boundary_rows,
    "data": through_data,
    "changing": constant_that_changes,
    "factors": time_stepping,
    "complex": helmholtz,
    "lists": lambda x: sparse.coo_matrix(([x[0], 2, x[3]], ([0, 0, 1], [1, 1, 0]))).tocsc() * x[:2],
    "compressed": lambda x: sparse.csr_array((x[:6], CONSTANT.indices, CONSTANT.indptr)) @ x[:3],
    "dense": lambda x: linalg.spsolve(
        sparse.csr_matrix(DENSE * np.outer(x[:3], x[:3]) + x[3]), np.ones((3, 2))
    ),
    "full": lambda x: (
        sparse.csr_array(np.outer(np.tile(x, 2), np.tile(x, 2))) @ sparse.csr_array(np.ones((14, 14)))
    ).toarray(),
    "diags": lambda x: sparse.diags([-1.0, x[1:5], x[2:5]], [-1, 0, 1], (4, 4), "csc") @ x[:4],
    "scalar diags": lambda x: sparse.diags([x[0], -2, x[3]], [-1, 0, 1], shape=(4, 4)).toarray(),
    "spdiags": lambda x: (sparse.spdiags(x[:6].reshape(2, 3), [0, -1], 3, 3) @ CONSTANT).toarray(),
    "dia": lambda x: sparse.dia_array((x[:6].reshape(2, 3), [0, 1]), shape=(3, 3)).T @ x[:3],
    "galerkin": lambda x: (CONSTANT.T @ sparse.diags_array(x[2:5]) @ CONSTANT).toarray(),
    "free": lambda x: linalg.spsolve(matrix(x)[FREE, :][:, FREE], x[:2] - matrix(x)[FREE][:, [1]] @ x[:1]),
    "items": lambda x: matrix(x)[0, 1] * matrix(x)[[0, 1], [0, 2]] + matrix(x)[1:, :2].toarray(),
    "blocks": lambda x: sparse.bmat([[matrix(x), CONSTANT], [None, sparse.eye(3) * x[3]]]).toarray(),
    "stacks": lambda x: (
        sparse.vstack([sparse.hstack([matrix(x), CONSTANT]), sparse.block_diag([DENSE * x[0]] * 2)]) @ x[:6]
    ),
    "kron": lambda x: (sparse.kron(matrix(x), sparse.eye(3)) + sparse.kronsum(CONSTANT, matrix(x))).toarray(),
    "triangles": lambda x: (sparse.triu(matrix(x, sparse.coo_array)) - sparse.tril(matrix(x), -1)).toarray(),
    "elementwise": lambda x: (
        matrix(x) * CONSTANT + CONSTANT.multiply(x[:3]) + matrix(x).power(2).tanh()
    ).toarray(),
    "plus dense": lambda x: DENSE * x[0] - matrix(x) + (CONSTANT - np.outer(x[:3], x[:3])),
    "sums": lambda x: matrix(x).sum() * matrix(x).mean(0) + matrix(x).trace() + linalg.norm(matrix(x)),
    "matrices": lambda x: (
        matrix(x, sparse.csr_matrix).sum(1).A1 + np.array((matrix(x, sparse.csr_matrix) ** 2).todense())
    ),
    "triangular": lambda x: linalg.spsolve_triangular(sparse.tril(matrix(x), format="csr"), x[:3]),
    "cg": lambda x: linalg.cg(symmetric(x), x[:3], rtol=1e-13)[0],
    "gmres": lambda x: (
        linalg.gmres(matrix(x), x[:3], rtol=1e-13)[0] + linalg.bicgstab(CONSTANT, x[:3], rtol=1e-13)[0]
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    check(PROGRAMS[name], X)


@pytest.mark.parametrize("form", ["csr_array", "csc_matrix", "coo_array", "dia_matrix", "bsr_array"])
def test_a_loop_of_products_is_specialised(form):
    def f(u, a):
        for _ in range(a.shape[0]):
            u = np.tanh(a @ u - u @ a + a.dot(u))
        return np.sum(u)

    df, a = adjoint.grad(f), getattr(sparse, form)(DENSE / 9)
    np.testing.assert_allclose(df(np.eye(3), a), adjoint.grad(f)(np.eye(3), DENSE / 9))
    assert df.latest.reason is None
    np.testing.assert_allclose(adjoint.hessian(f)(np.ones(3), a), adjoint.hessian(f)(np.ones(3), DENSE / 9))


def test_values_written_into_a_matrix_from_outside(analyses):
    def f(x, a):
        a.data[:] = x[:6]
        return np.sum((a.T @ x[:3]) ** 2)

    check(lambda x: f(x, CONSTANT.copy()), X)
    want = adjoint.grad(lambda x: f(x, CONSTANT.copy()))(np.array(X))
    np.testing.assert_allclose(adjoint.grad(f)(np.array(X), CONSTANT.copy()), want)


def test_nothing_dense_is_made():
    n = 20_000

    def compliance(k):
        e = np.arange(n)
        rows, columns = np.r_[e, e, e + 1, e + 1], np.r_[e, e + 1, e, e + 1]
        stiffness = sparse.coo_array((np.concatenate([k, -k, -k, k]), (rows, columns))).tocsr()[1:, 1:]
        return linalg.spsolve(stiffness, 1.0 * (e == n - 1))[-1]

    k = np.linspace(1, 2, n)
    tracemalloc.start()
    try:
        gradient = adjoint.grad(compliance)(k)
        assert tracemalloc.get_traced_memory()[1] < n * n / 4
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(gradient, -1 / k**2, 1e-5)


def test_a_pullback_outlives_a_change_to_a_constant(analyses):
    a = CONSTANT.copy()
    pullback = adjoint.vjp(lambda x: a @ x, np.ones(3))[1]
    a.data[:] = 0
    assert pullback(np.ones(3))[0].tolist() == DENSE.sum(0).tolist()


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: linalg.cg(symmetric(x), x[:3], maxiter=1)[0], "did not converge"),
        (lambda x: linalg.spsolve(0 * matrix(x), x[:3]), "singular"),
        (lambda x: linalg.svds(symmetric(x), 1)[1], "`svds`"),
        (lambda x: matrix(x).max(), "`max`"),
        (lambda x: sparse.csr_array(np.diag(x)).data, "dropped differentiated zeros"),
        (lambda x: x / sparse.csr_array(np.diag(x)).nnz, "dropped differentiated zeros"),
        (lambda x: linalg.splu(matrix(x).tocsc()).U.diagonal(), "`U`"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(adjoint.AdjointError, match=message):
        adjoint.grad(lambda x: np.sum(f(x)))(np.array(X))


def test_the_result_of_todense_multiplies_as_a_matrix():
    check(lambda x: (matrix(x, sparse.csr_matrix).todense() * DENSE).A, X, order=1)


def test_a_ufunc_takes_a_matrix_for_one_object():
    def f(x):
        a = matrix(x * (1 + 2j), sparse.csr_matrix)
        return np.negative(np.conj(a) * a + np.abs(a * a + CONSTANT)).toarray().real

    check(f, np.add(X, 0.1), order=1)

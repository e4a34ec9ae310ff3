"""The functions that kernels get from definitions give what the library does.

A definition is plain Python, so its edge cases are checked without compiling. Kernels then hold several each.
"""

import cmath
import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from adjoint import grad, jvp, source, value_and_grad
from adjoint.errors import SlowLoopWarning
from adjoint.ops.registry import record_of
from adjoint.runtime.special import polygamma

pytestmark = pytest.mark.filterwarnings("error::adjoint.errors.SlowLoopWarning")
RNG = np.random.default_rng(0)
X, A = RNG.uniform(0.5, 1.5, 6), RNG.uniform(0.5, 1.5, (4, 4)) + 2 * np.eye(4)
PLACES = np.array([0, 2, 2, 1, 3, 0])
VECTORS = [X, X[:1], X[:2], X[:0], X.astype(np.float32), PLACES]
ARRAYS = [*VECTORS, A, A[:1], A[:, :0], A.reshape(2, 2, 4)]
ODD = np.array([0.0, 1.0, 1 + 1e-7, -1e-9, np.inf, -np.inf, np.nan])
MODES = ["edge", "wrap", "reflect", "symmetric"]
INDICES = [0, -1, 6, -7, [0, 0, -1], [1, 9], PLACES[:0]]

# Per function, the choices for each argument.
CHOICES = {
    **{
        f: [[(x, x) for x in ARRAYS] + [(1.0, 2), (X, 1.0), (A, A[0]), A]]
        for f in (np.hstack, np.vstack, np.dstack, np.column_stack)
    },
    np.fliplr: [ARRAYS],
    np.flipud: [ARRAYS],
    np.tile: [[*ARRAYS, 2.0], [0, 1, 2, -1, (2, 3), (1, 2, 1)]],
    np.repeat: [[*ARRAYS, 2.0], [0, 2, -1, [2], PLACES, -PLACES, [1, 0, 2, 1]], [None, 0, -1]],
    np.pad: [ARRAYS, [0, 1, (2, 0), (7, 15), -1], ["constant", *MODES]],
    np.delete: [ARRAYS, [*INDICES, slice(1, None, 2)], [None, 0, -1]],
    np.insert: [VECTORS, [0, 1, -1, 6, -6, 7, -7], [2.5, [1, 2]]],
    np.take: [ARRAYS, INDICES, [None, 0, -1]],
    np.take_along_axis: [
        [A, A[:1]],
        [PLACES.reshape(1, 6), -PLACES[:4, None], PLACES, 9 + A.astype(int)],
        [0, -1],
    ],
    np.ix_: [[PLACES, [1], X > 1, PLACES[:0]], [[0, -1], X > 9]],
    np.argwhere: [[X > 1, A > 1, X[:0]]],
    np.diag_indices: [[0, 3], [2, 3]],
    np.tril_indices: [[0, 1, 4], [-1, 0, 2], [None, 2]],
    np.triu_indices: [[0, 1, 4], [-1, 0, 2], [None, 2]],
    np.sort: [[*ARRAYS, ODD], [0, -1, None]],
    np.digitize: [[ODD, 1.0], [[0, 1, 1, 2], [1.0]], [False, True]],
    np.bincount: [[PLACES, PLACES[:1], -PLACES], [None, *VECTORS], [0, 2, 9, -1]],
    np.convolve: [[*VECTORS, X[:5], 2.0], [*VECTORS, [1, -2, 1], X[:4] * 1j], ["full", "same", "valid"]],
    np.isclose: [[ODD[:, None], 1], [ODD, 1, 1.0, X.astype(np.float32)[:1]]],
    np.allclose: [ODD, ODD],
    np.array_equal: [[X, X[:1], A, ODD], [X, X[:1], X[:0], ODD]],
    math.isclose: [[*ODD, 1 + 1e-10], ODD],
    np.arange: [[0, 0.1, 1.0], [1.0, -0.3, 0.7], [0.1, -0.25, 3]],
    np.heaviside: [[ODD, ODD.astype(np.float32), PLACES], [0.5]],
    math.log: [[0.5, 3], [2, 0.1]],
    math.factorial: [[-1, 0, 1, 20]],
    math.comb: [[-1, 0, 1, 30], [-1, 0, 1, 7, 31]],
    linalg.solve_triangular: [
        [A, A[:1, :1], A[:3], 0 * A],
        [X[:4], A[:, :2], X[:1]],
        [0, "T", 2],
        [0, 1],
        [0, 1],
    ],
    linalg.cholesky: [[A + 9 * np.eye(4), -A], [False, True]],
    polygamma: [[1e-3, 0.5, 1.0, 11.9, 12.0, 1e9, -0.3, -20.5], [0]],
}


def outcome(f, args):
    try:
        with np.errstate(all="ignore"):
            result = f(*args)
    except (ValueError, IndexError):
        return None
    return [*map(np.asarray, result if isinstance(result, tuple) else [result])]


@pytest.mark.parametrize("f", CHOICES, ids=lambda f: f.__name__)
def test_a_definition_agrees_with_the_library(f):
    definition = record_of(f).kernel
    for args in itertools.product(*CHOICES[f]):
        got, want = outcome(definition, args), outcome(f, args)
        if got is None:  # the library then has its say, which is slow unless there is nothing to do
            assert want is None or np.size(args[0]) == 0, args
            continue
        assert want is not None, args
        for x, y in zip(got, want, strict=True):
            assert (x.shape, x.dtype) == (y.shape, y.dtype), args
            assert_allclose(x, y, 1e-5 if x.dtype == np.float32 else 1e-13, 1e-14, err_msg=str(args))


def weigh(x):
    """A sum that tells the elements' places apart."""
    return np.sum(np.ravel(x) * np.arange(1, np.size(x) + 1))


def padding(x, n):
    total = 0.0
    for k in range(n):
        rows = x[:, None] * x
        total += weigh(np.pad(x, (k, 8), "reflect")) + weigh(np.pad(np.arange(3), k, "symmetric"))
        total += weigh(np.pad(rows, ((0, 0), (1, 2)), "wrap")) + weigh(np.pad(x, 1, "edge"))
        total += weigh(np.pad(rows, k, constant_values=x[0]))
    return total


def joining(x, n):
    total = 0.0
    for k in range(n):
        total += weigh(np.hstack([x, 1.0, x[:k]])) * weigh(np.vstack([x, x * x]))
        total += weigh(np.fliplr(np.column_stack([x, x * k]))) + weigh(np.tile(x, (k, 2)))
        total += weigh(np.repeat(x, k)) + weigh(np.insert(np.delete(x, -1), 0, x[0] ** 2))
    return total


def assembling(x, n):
    matrix, total = np.zeros((4, 4), x.dtype), 0.0
    for k in range(n):
        nodes = PLACES[k : k + 3] - 1  # they repeat, and one is negative
        matrix[np.ix_(nodes, nodes)] += x[0] * np.outer(x[:1] + nodes, nodes).astype(x.dtype)
        bins = np.bincount(PLACES[: len(x)], weights=x * x, minlength=2 * k)
        total += weigh(bins) * weigh(np.bincount(PLACES[:k])) + weigh(np.repeat(x, PLACES[: len(x)]))
    return total + weigh(matrix * matrix)


def filtering(x, n):
    total = 0.0
    for k in range(n):
        total += weigh(np.convolve(x, [1, -2, 1], "same")) + weigh(np.correlate(x[: k + 1], x))
    return total


def ordering(x, n):
    total = 0.0
    for k in range(n):
        y = np.sin(x * (k + 3))
        total += weigh(np.sort(y)) + weigh(x[np.argsort(y)]) + weigh(x[np.where(y > 0)])
        total += weigh(np.argsort(np.outer(PLACES, PLACES - k), 0, stable=True)) * np.take(x, 9, mode="wrap")
    return total


def numbers(x, n):
    total = 0.0
    for k in range(n):
        total += math.hypot(k, 2) * x[0] + np.interp(k - 0.5, [0, 1, 3], [2, 5, 4]) * math.log(x[0], 3)
        total += math.lgamma(x[0] - k) * math.factorial(k) * math.comb(4, k) + math.fmod(-7 * x[0], 0.3)
        total += math.cbrt(-x[0]) * math.exp2(x[0]) * math.isclose(k, 1) + abs(cmath.sinh(x[0] + 1j))
        z = complex(x[0], k - 1.5)
        total += pow(x[0], 1.5) * pow(k + 0.5, 0.3) * pow(k, 2) + (cmath.asin(z) * cmath.acos(k + 0.5)).imag
        total += (cmath.atan(z) * cmath.asinh(z) + cmath.acosh(z) * cmath.atanh(z) + cmath.acos(z)).real
        total += weigh(np.heaviside(np.arange(-0.5, k, 0.25), x[0])) * np.allclose(x, x + 1e-6 * k**9)
    return total


@pytest.mark.parametrize("f", [padding, joining, assembling, filtering, ordering, numbers])
def test_the_gradient_is_that_of_numpy(f):
    native = value_and_grad(f, backend="numba")
    for x in (X, X[:2] * 2, X[:1]):
        check(native, f, x, 3)


def test_a_composite_of_constants_is_native():
    def f(x, places):
        total = 0.0
        for k in range(3):
            total += (
                weigh(np.append(places, k)) + weigh(np.kron(places[:2], places)) + weigh(np.gradient(places))
            )
            total += weigh(np.polyder(A[0], k)) + weigh(
                np.pad(places[:, None], k, "edge")
            )  # one shrinks in a loop
            total += np.isnan(np.interp(ODD[-1 - k], [0, 1, 2], [3, 4, 4])) + np.array_equal(
                places, places * k
            )
        return total * x[0]

    check(value_and_grad(f, backend="numba"), f, X, PLACES)


def test_single_precision():
    for f in (filtering, determinants):
        check(value_and_grad(f, backend="numba"), f, (X if f is filtering else A).astype(np.float32), 3)


def check(native, f, x, *rest):
    (value, gradient), tolerance = native(x, *rest), np.finfo(x.dtype).eps * 1e3
    assert gradient.dtype == x.dtype
    assert_allclose(value, f(x, *rest), tolerance)
    assert_allclose(gradient, grad(f)(x, *rest), tolerance, tolerance)
    text = source(native)
    assert "_native(" in text and "stays in Python" not in text


def determinants(a, n):
    total = 0.0
    for k in range(n):
        total += np.linalg.det(a[k:, k:])
    return total


def test_a_singular_determinant_is_left_to_numpy():
    native = value_and_grad(determinants, backend="numba")
    check(native, determinants, A, 4)
    with pytest.warns(SlowLoopWarning, match="ran in Python"):
        assert_allclose(native(np.array([[1.0, 2], [2, 4]]), 1)[1], [[4, -2], [-2, 1]])


def test_triangular_systems():
    def f(a, n):
        total = 0.0
        for k in range(n):
            total += weigh(linalg.solve_triangular(a + k, a[0]))
        return total

    def g(a, n):
        for _ in range(n):
            a = linalg.cho_solve(linalg.cho_factor(a + 9 * np.eye(4)), linalg.inv(a)) * linalg.det(a)
        return a

    check(value_and_grad(f, backend="numba"), f, A, 2)
    assert_allclose(jvp(lambda t: t * g(A, 2), (1.0,), (1.0,), backend="numba")[1], g(A, 2))


def test_a_cross_product_is_compiled_for_the_length_of_its_vectors():
    def planar(x, fixed):
        total = 0.0
        for i in range(len(x) - 1):
            total += weigh(np.cross(x[i], x[i + 1]) * np.cross(fixed[i], fixed[-1]))
        return total

    def twice(x, fixed):
        total = 0.0
        for i in range(len(x) - 1):
            total += weigh(np.cross(np.cross(x[i], x[i + 1]), np.cross(fixed[i], fixed[-1])))
        return total

    check(value_and_grad(twice, backend="numba"), twice, A[:, :3], A[:, 1:])
    native = value_and_grad(planar, backend="numba")
    check(native, planar, A[:, :3], A[:, 1:])
    if np.lib.NumpyVersion(np.__version__) < "2.5.0":  # which takes only length 3
        with pytest.warns(DeprecationWarning):
            check(native, planar, A[:, :2], A[:, 2:])
    with pytest.raises(ValueError, match="incompatible dimensions"):
        grad(planar)(A, A)


def test_what_a_kernel_does_not_take_is_left_to_numpy():
    def f(x, places):
        total = 0.0
        for k in range(2):
            total += weigh(np.bincount(places + k, x)) + weigh(np.argsort(x)) * x[0]
            total += weigh(A[np.ix_(places, places)])
        return total

    native = value_and_grad(f, backend="numba")
    check(native, f, X, PLACES)
    check(native, f, np.array([2.0]), PLACES[:1])
    for places, error in [(-PLACES, ValueError), (PLACES[1:], ValueError), (PLACES + 1, IndexError)]:
        with pytest.raises(error):
            native(X, places)
    with pytest.warns(SlowLoopWarning, match="equal values"):
        check(native, f, PLACES * 1.0, PLACES)


def test_a_new_array_is_not_a_view_of_its_operand():
    def f(x, n):
        for _ in range(n):
            y = np.tile(x, 1)
            y[0] = 0.0
            x = x + y * x[0]
        return weigh(x)

    check(value_and_grad(f, backend="numba"), f, X, 2)

"""Options that do not change a result."""

import numpy as np
import pytest
from checking import check
from scipy import fft, linalg, special

from adjoint import AdjointError, grad, jvp

X = np.array([1.3, 0.4, 2.2])


def matrix(x):
    return np.asfortranarray(np.diag(2 + x**2) + 0.1 * np.outer(x, x))


HARMLESS = {
    "solve": lambda x: linalg.solve(
        matrix(x), np.ones(3), assume_a="pos", overwrite_a=True, overwrite_b=True
    ),
    "positional": lambda x: linalg.cholesky(matrix(x), True, True, False),
    "with ties": lambda x: linalg.svd(matrix(x), compute_uv=False, overwrite_a=True, lapack_driver="gesdd"),
    "tuple": lambda x: linalg.lu_solve(linalg.lu_factor(matrix(x), overwrite_a=True), x),
    "median": lambda x: np.median(np.abs(x - 0.1), overwrite_input=True),
    "defaults": lambda x: (
        np.linalg.pinv(matrix(x), hermitian=False) @ linalg.inv(matrix(x), overwrite_a=False)
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_flag_that_changes_nothing(name):
    check(HARMLESS[name], X, order=1 + (name == "solve"))


def test_a_result_that_takes_the_place_of_its_argument():
    def f(x):
        b = x + 1j * x**2
        spectrum = fft.fft(b, overwrite_x=True)
        spectrum *= 2
        return np.abs(b)

    check(f, X, order=1)


def median_then(x, use):
    y = x * x
    return np.median(y, overwrite_input=True) + use(y)


@pytest.mark.parametrize("differentiate", [lambda f: grad(f)(X), lambda f: jvp(f, (X,), (X,))])
def test_what_is_left_in_a_workspace_is_refused(differentiate):
    with pytest.raises(AdjointError, match="`median` has overwritten an argument"):
        differentiate(lambda x: median_then(x, lambda y: y[0]))
    differentiate(lambda x: median_then(x, len))


def test_an_argument_is_left_as_f_leaves_it():
    ours, theirs = X.copy(), X.copy()
    slopes = grad(lambda x: np.sum(x**2) + np.median(x, overwrite_input=True))(ours)
    np.median(theirs, overwrite_input=True)
    assert ours.tolist() == theirs.tolist() != X.tolist()
    np.testing.assert_allclose(slopes, 2 * X + [1, 0, 0])


@pytest.mark.parametrize("outer", [grad, lambda g: lambda x: jvp(g, (x,), (1.0,))])
def test_what_has_no_rule_is_refused_at_an_exact_fit(outer):
    """The first derivative is zero there whatever the slope, but the second is not."""
    target = special.kolmogorov(0.7)
    gradient = grad(lambda x: (special.kolmogorov(x) - target) ** 2)
    assert gradient(0.7) == 0
    with pytest.raises(AdjointError, match="kolmogorov"):
        outer(gradient)(0.7)

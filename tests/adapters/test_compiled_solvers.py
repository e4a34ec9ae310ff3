"""Calls of scipy.optimize that are compiled with the function around them, and those that must not be."""

import numpy as np
import pytest
from scipy import optimize

import adjoint

T = np.linspace(0, 1, 5)
CUBE_ROOTS = {
    "brentq": lambda a: optimize.brentq(lambda x: x**3 - a, 0, 3),
    "newton": lambda a: optimize.newton(lambda x, a: x**3 - a, 1.0, lambda x, a: 3 * x * x, args=(a,)),
    "root": lambda a: optimize.root(lambda x: [x[0] * x[1] - a, x[1] - x[0] ** 2], [1, 1])["x"][0],
    "minimize": lambda a: optimize.minimize(
        lambda x: x[0] ** 4 / 4 - a * x[0] + x[1] * (1 + x[0] ** 2),
        [1, 1],
        bounds=[(0, 3), (0, 1)],
        tol=1e-12,
    ).x[0],
    "curve_fit": lambda a: optimize.curve_fit(lambda t, b, c: b**3 * t + c, T, a * T + 1)[0][0],
}


def is_compiled(derivative):
    return derivative.latest.reason is None and derivative.latest.dynamic is None


@pytest.mark.parametrize("name", CUBE_ROOTS)
def test_two_orders(name):
    first, second = adjoint.grad(CUBE_ROOTS[name]), adjoint.hessian(CUBE_ROOTS[name])
    assert first(8.0) == pytest.approx(1 / 12) and is_compiled(first)
    assert second(8.0) == pytest.approx(-1 / 144, 1e-5) and is_compiled(second)


def test_a_batch():
    a = np.array([1.0, 8.0, 20.0])
    np.testing.assert_allclose(adjoint.vmap(adjoint.grad(CUBE_ROOTS["brentq"]))(a), a ** (-2 / 3) / 3)


def test_a_doubtful_root_after_plain_ones():
    gradient = adjoint.grad(lambda a: optimize.brentq(lambda x: (x - 1) ** 3 - a, -1, 3.5, maxiter=500))
    assert gradient(1.0) == pytest.approx(1 / 3) and is_compiled(gradient)
    with pytest.raises(adjoint.AdjointError, match="singular"):
        gradient(0.0)
    assert gradient(8.0) == pytest.approx(1 / 12) and is_compiled(gradient)
    with pytest.raises(ValueError, match="different signs"):
        gradient(100.0)


def test_a_callback_that_reads_what_the_function_has_written():
    shared = np.zeros(1)

    def f(a):
        total = 0.0
        for k in range(1, 3):
            shared[0] = k
            total += optimize.brentq(lambda x: shared[0] * x - a, 0, 3)
        return total

    gradient = adjoint.value_and_grad(f)
    for _ in range(3):
        assert gradient(1.0) == pytest.approx((1.5, 1.5))


def test_an_effect_in_an_arm_that_the_root_does_not_take():
    def f(a):
        far = [0]

        def residual(x):
            if x > 2:
                far[0] += 1
            return x - a

        return optimize.brentq(residual, 0, 3) * far[0]

    gradient = adjoint.grad(f)
    assert [gradient(1.0) for _ in range(3)] == [1, 1, 1]


def test_the_curvature_of_a_constraint_that_is_one_number():
    """A Lagrangian makes a vector of it so."""
    hessian = adjoint.hessian(lambda x: np.sum(np.ravel(np.asarray(x[0] * x[1])) ** 2))
    np.testing.assert_allclose(hessian(np.array([1.0, 3.0])), [[18, 12], [12, 2]])
    assert is_compiled(hessian)

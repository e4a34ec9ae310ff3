"""A special case that rounding, a kink or the edge of the domain could hide from the neighbours."""

import contextlib

import numpy as np
import pytest

import adjoint


def versine_ratio(x):
    return 0.0 if x == 0 else (1 - np.cos(x)) / x


def growth(x):
    return 1.0 if x == 0 else (np.exp(x) - 1) / x


def outflow(depth):
    return np.sqrt(depth) * (depth if depth > 1e-8 else 0.0)


def ramp(x):
    return x if x > 0 else 0.0


@pytest.fixture
def is_large(monkeypatch):
    """Any function then outgrows the series that are only a second opinion."""
    monkeypatch.setattr("adjoint.ties.settling.HASTE", 10**9)


@pytest.mark.parametrize("unit", [1e-12, 1e-6, 1e-3, 1e12])
@pytest.mark.parametrize("f", [versine_ratio, growth])
def test_cancellation_in_any_units(f, unit, is_large):
    assert adjoint.grad(lambda x, unit: f(x * unit))(0.0, unit) / unit == pytest.approx(0.5)


@pytest.mark.parametrize("size", [1e-9, 1e-6, 1e-3])
@pytest.mark.parametrize("f", [versine_ratio, growth])
def test_cancellation_between_small_equal_arguments(f, size):
    np.testing.assert_allclose(adjoint.grad(lambda p: f(p[0] - p[1]))(np.full(2, size)), [0.5, -0.5])


def test_cancellation_beside_a_term_that_moves_the_value():
    def f(p):
        return versine_ratio(p[0]) + 1e7 * p[1]

    with contextlib.suppress(adjoint.AdjointError):
        np.testing.assert_allclose(adjoint.grad(f)(np.array([0, 1e-7])), [0.5, 1e7])


@pytest.mark.parametrize("other", [ramp, outflow])
def test_beside_a_kink_or_an_edge(other, is_large):
    assert adjoint.grad(lambda p: growth(p[0]) + other(p[1]))(np.zeros(2))[0] == pytest.approx(0.5)


def test_erratic_neighbours_beside_a_kink():
    def f(p):
        return (0.5 if p[0] == 0 else (1 - np.cos(p[0]) + p[0] ** 3) / p[0] ** 2) + ramp(p[1])

    assert adjoint.grad(f)(np.zeros(2))[0] == pytest.approx(1)


@pytest.mark.parametrize("other", [ramp, outflow])
def test_a_limit_that_is_too_large_is_refused_there_too(other, monkeypatch):
    monkeypatch.setattr("adjoint.dynamic.ties.limits.MOST_VALUES", 3)
    with pytest.raises(adjoint.AdjointError, match="too large"):
        adjoint.grad(lambda p: growth(p[0]) + other(p[1]))(np.zeros(2))


def test_a_side_that_is_refused_is_no_edge():
    def f(x):
        size = 0.0 if abs(x) < 1e-9 else abs(x)
        return size if x >= 0 else -float(repr(float(size)))

    try:
        assert adjoint.grad(f)(0.0) == 1
    except adjoint.AdjointError as error:
        assert "text" in str(error)


def test_a_small_error_inside_a_wide_tolerance():
    def f(x):
        return 1.0 if abs(x) < 1e-5 else np.cos(x) + 1e-4 * x

    assert adjoint.grad(f)(0.0) == pytest.approx(1e-4)


TOLERANCES = {
    "relative": lambda a, rtol: 1e-9 * np.abs(a),
    "mixed": lambda a, rtol: 1e-12 + rtol * a,
    "one for each entry": lambda a, rtol: np.full(2, rtol),
}


@pytest.mark.parametrize("name", TOLERANCES)
def test_an_array_of_tolerances(name, analyses):
    tolerance = TOLERANCES[name]

    def log_mean(a, b, rtol):
        mean, is_apart = a.copy(), np.abs(a - b) > tolerance(a, rtol)
        mean[is_apart] = (a - b)[is_apart] / np.log(a / b)[is_apart]
        return np.sum(mean)

    b = np.array([1.0, 2.0])
    np.testing.assert_allclose(adjoint.grad(log_mean)(b.copy(), b, 1e-9), 0.5)
    with contextlib.suppress(adjoint.AdjointError):
        np.testing.assert_allclose(adjoint.grad(log_mean)(b + 1e-14, b, 1e-9), 0.5)


def test_a_length_that_is_given_a_sign():
    def height(p):
        x, y = 5e6 + p[0] - 5e6, 5e6 + 2 * p[0] - 5e6
        return np.hypot(x, y) * (-1 if p[0] < 0 else 1) + growth(p[1])

    np.testing.assert_allclose(adjoint.grad(height)(np.zeros(2)), [5**0.5, 0.5])


def test_a_norm_in_a_ratio_of_zeros():
    def f(v):
        angle = np.linalg.norm(v)
        return 1.0 if angle < 1e-8 else np.sin(angle) / angle

    np.testing.assert_allclose(adjoint.hessian(f)(np.zeros(2)), -np.eye(2) / 3, atol=1e-12)


def test_a_write_to_a_number_raises_as_in_python():
    def f(x):
        y = 2 * x
        try:
            y[y < 0] = 0
        except TypeError:
            y = 3 * y
        return y

    assert adjoint.grad(f)(1.0) == adjoint.grad(f)(np.float64(1)) == 6


def test_a_zero_beside_an_entry_in_small_units(is_large):
    gradient = adjoint.grad(lambda p: versine_ratio(p[0]) + 1e7 * p[1])(np.array([0, 1e-7]))
    np.testing.assert_allclose(gradient, [0.5, 1e7])

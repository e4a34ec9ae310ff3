"""Harmless ties take few probes, or none. Beside each is the nearest tie that is not harmless."""

import math

import numpy as np
import pytest

import adjoint
from adjoint.ties.neighbours import Neighbours


@pytest.fixture
def probes(monkeypatch):
    """The answers of the unseen runs."""
    made, attempt = [], Neighbours.attempt
    monkeypatch.setattr(Neighbours, "attempt", lambda *args: made.append(attempt(*args)) or made[-1])
    return made


def halley(a, x):
    for _ in range(30):
        step = x * (x**3 - a) / (2 * x**3 + a)
        x -= step
        if abs(step) < 1e-14:
            break
    return x


def test_an_iteration_that_has_converged_is_confirmed_from_one_side(probes, analyses):
    assert adjoint.grad(halley)(8.0, 2.01) == pytest.approx(1 / 12, rel=1e-14)
    assert len(probes) == 2


@pytest.mark.parametrize("share", [1, 1e-4])
def test_a_slope_that_a_tolerance_hides_from_the_short_step(share, analyses):
    def f(x):
        return math.exp(x) + share * (1.0 if abs(x - 1) < 1e-5 else math.log(x) / (x - 1))

    assert adjoint.grad(f)(1.0) == pytest.approx(math.e - share / 2, rel=1e-9)


def test_a_tie_that_stays_needs_no_pullback(probes, analyses):
    rain = np.array([0.0, 2.0])
    assert adjoint.grad(lambda x: np.sum(np.where(rain * x > 0, rain * x, 0)))(3.0) == 2
    assert [answer.derivative for answer in probes] == [None]


def test_a_tie_that_moves_beside_one_that_stays(analyses):
    weights = np.array([0.0, 2.0])
    assert adjoint.grad(lambda x: np.sum((weights * x)[weights * x != 0]))(0.0) == 2


def with_rounding(x, share=0.0):
    """Whether the first test ties is up to rounding. The second loses a slope."""
    total = np.sum(x**3)
    for k in range(1, 40):
        total += max(x[0] * k / 7 * 7 / k - x[0], 0.0)
    return total + (0.0 if x[1] == 2 else share * (x[1] - 2))


def test_the_change_of_the_value_saves_the_second_probe(probes, analyses):
    np.testing.assert_allclose(adjoint.grad(with_rounding)(np.array([1.0, 2.0])), [3, 12])
    assert len(probes) == 1


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("share", [1e-3, -2e-5])
def test_an_error_no_larger_than_the_curvature_is_found(share, offset):
    gradient = adjoint.grad(lambda x, a, b: with_rounding(x, a) + b)(np.array([1.0, 2.0]), share, offset)
    np.testing.assert_allclose(gradient, [3, 12 + share], rtol=1e-10)


def real_parts(x):
    if np.any(np.iscomplex(x)) or not np.isreal(x[0]):
        return np.sum(np.abs(x))
    return x[0] ** 2 if x[0].imag == 0 and abs(x[1].imag / x[1].real) < 1e-12 else x[1]


def test_a_real_number_cannot_leave_the_real_axis(probes):
    assert adjoint.grad(real_parts)(np.array([3.0, 1.0])).tolist() == [6, 0]
    assert not probes


@pytest.mark.parametrize("is_real", [np.isreal, lambda z: not np.iscomplex(z), lambda z: z.imag == 0])
def test_a_complex_number_can(is_real, analyses):
    def f(x):
        z = 1 + 1j * x
        return 0.0 if is_real(z) else np.angle(z)

    assert adjoint.grad(f)(0.0) == pytest.approx(1)


def pivoted(x, tolerance):
    return x[1] if x[0] <= tolerance * abs(x[1]) else x[1] * np.expm1(x[0]) / x[0]


@pytest.mark.parametrize("tolerance", [0, 1e-12])
def test_a_tolerance_that_is_far_from_being_met(tolerance, probes):
    adjoint.grad(pivoted)(np.array([1.0, 2.0]), tolerance)
    assert not probes


@pytest.mark.parametrize("tolerance", [0, 1e-12])
def test_the_same_tolerance_when_it_is_met(tolerance):
    def f(x):
        return x[1] if x[0] * x[0] * x[2] <= tolerance * abs(x[1]) else x[1] * np.expm1(x[0]) / x[0]

    np.testing.assert_allclose(adjoint.grad(f)(np.array([0.0, 2.0, 1.0])), [1, 1, 0], atol=1e-9)


def test_a_residual_with_a_tiny_factor():
    def f(x):
        return 1.0 if 1e-6 * abs(x[0]) < 1e-14 * x[1] else np.expm1(x[0]) / x[0]

    np.testing.assert_allclose(adjoint.grad(f)(np.array([0.0, 2.0])), [0.5, 0], atol=1e-9)


def test_a_table_that_is_only_read_needs_no_run_to_put_it_back(probes):
    table = pytest.importorskip("pandas").DataFrame({"rain": [0.0, 2.0]})
    assert adjoint.grad(lambda x: np.maximum(table["rain"].fillna(0) * x, 0).sum())(3.0) == 2
    assert len(probes) == 1


@pytest.mark.parametrize("column", ["w", "new"])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_table_that_is_written_is_put_back(column, in_place):
    table = pytest.importorskip("pandas").DataFrame({"w": [5.0, 5.0]})

    def f(w):
        if in_place:
            table.loc[:, column] = adjoint.stop_gradient(w)
        else:
            table[column] = adjoint.stop_gradient(w)
        return np.sum(w[w != 0])

    np.testing.assert_allclose(adjoint.grad(f)(np.zeros(2)), 1)
    assert list(table[column]) == [0, 0]

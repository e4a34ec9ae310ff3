"""Arithmetic on the columns of a table is compiled, and the rest is left to pandas."""

import numpy as np
import pytest
from checking import slope

import adjoint

pd = pytest.importorskip("pandas")

FULL = pd.DataFrame({"x": [0.5, 1.0, 2.0, 3.0], "y": [1.0, 0.7, 0.4, 0.1], "n": [1, 2, 2, 5]})
GAPS = FULL.assign(y=[1.0, np.nan, 0.4, 0.1])
WEIGHTS = pd.Series([1.0, 2.0, 3.0, 4.0])


def misfit(p, table, weights):
    errors = (table.y - p[0] * np.exp(-p[1] * table["x"])) / table.n
    return (weights * errors**2).mean() + np.sum(np.arange(4) * abs(errors)) + errors.std() + weights.sum()


def updated(p, table, weights):
    total = second_name = p[0] * table.x
    total += p[1] * weights
    return (second_name**2).sum()


@pytest.mark.parametrize(
    ("f", "table", "weights", "is_compiled"),
    [
        (misfit, FULL, WEIGHTS, True),
        (misfit, GAPS, WEIGHTS, True),
        (misfit, FULL, WEIGHTS[::-1], False),
        (updated, FULL, WEIGHTS, False),
    ],
)
def test_columns(f, table, weights, is_compiled):
    p, derivative = np.array([1.1, 0.6]), adjoint.value_and_grad(f)
    value, gradient = derivative(p, table, weights)
    assert value == pytest.approx(f(p, table, weights), 1e-14)
    np.testing.assert_allclose(
        gradient, [slope(lambda p: f(p, table, weights), p, v) for v in np.eye(2)], 1e-8
    )
    assert (derivative.latest.reason is None) == is_compiled

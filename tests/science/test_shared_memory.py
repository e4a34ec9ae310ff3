"""Libraries that keep, or write to, the arrays that they are given."""

import numpy as np
import pandas as pd
import pytest
from science.checking import check
from scipy import interpolate, sparse
from scipy.sparse.linalg import splu, spsolve

import adjoint

X = [0.7, 1.3, 0.4]
INTERPOLATORS = {
    "kept": lambda y: interpolate.interp1d([0, 1, 2], y, copy=False, assume_sorted=True),
    "copied": lambda y: interpolate.interp1d([0, 1, 2], y, copy=False),
    "knots": lambda y: interpolate.interp1d(
        y[2::-2], [1.0, 2], copy=False, assume_sorted=True, fill_value="extrapolate"
    ),
    "BSpline": lambda y: interpolate.BSpline(np.arange(-1.0, 4), y, 1),
    "PPoly": lambda y: interpolate.PPoly(y[:, None], [0, 1]),
    "make_interp_spline": lambda y: interpolate.make_interp_spline([0, 1, 2], y, k=1),
}


@pytest.mark.parametrize("name", INTERPOLATORS)
def test_an_interpolator_sees_the_writes_that_scipys_does(name):
    def f(x):
        y = x * 1
        curve = INTERPOLATORS[name](y)
        before = curve(0.5)
        y *= x
        return before + curve(0.6)

    check(f, X)


@pytest.mark.parametrize("solve", [spsolve, lambda a, b: splu(a).solve(b)])
def test_a_solver_sorts_its_matrix(solve):
    def f(x, copy=True):
        a = sparse.csc_array((x * 1, [1, 0, 1], [0, 2, 3]), copy=copy)
        return (a @ x[:2]).sum() * solve(a, np.array([1.0, 2])).sum() + a.data[0]

    check(f, X)
    with pytest.raises(adjoint.AdjointError, match="reorders") as caught:
        adjoint.grad(f)(np.array(X), False)
    assert __file__ in str(caught.value)


@pytest.mark.parametrize("table", [pd.Series, pd.DataFrame])
def test_an_array_that_is_updated_with_a_table_becomes_one(table):
    shuffled, weights = table([1.0, 2, 3], [2, 0, 1]), table([1.0, 10, 100])

    def f(x, assigns=False):
        y = array = (x * x).reshape(shuffled.shape)
        y *= shuffled
        array[0] += x[1]
        if assigns:
            y.iloc[1] = 0.0
        return np.sum((y * weights).to_numpy()) + array.sum()

    check(f, X)
    with pytest.raises(adjoint.AdjointError, match="changes the array too") as caught:
        adjoint.grad(f)(np.array(X), True)
    assert "y.iloc[1] = 0.0" in str(caught.value)

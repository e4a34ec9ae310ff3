"""Libraries that keep, or write to, the arrays that they are given."""

import numpy as np
import pandas as pd
import pytest
from checking import check
from scipy import interpolate, sparse
from scipy.sparse.linalg import norm, splu, spsolve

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


SORTING = {
    "spsolve": lambda a: spsolve(a, np.array([1.0, 2])),
    "splu": splu,
    "sort_indices": lambda a: a.sort_indices(),
    "abs": abs,
    "tolil": lambda a: a.tolil(),
    "count_nonzero": lambda a: a.count_nonzero(),
    "norm": norm,
}


@pytest.mark.parametrize("rows", [[1, 0, 0, 1], [1, 0, 1, 1]], ids=["unsorted", "duplicates"])
@pytest.mark.parametrize("name", SORTING)
def test_sorting_a_matrix_reaches_all_that_shares_its_arrays(name, rows):
    def f(x):
        values = np.append(x, x[0] * x[1])
        a = sparse.csc_array((values, rows, [0, 2, 4]))
        data, indices, transposed, before = a.data, a.indices, a.T, a @ x[:2]
        SORTING[name](a)
        return np.concatenate([values, data * indices, a.data, before, transposed @ x[1:]])

    check(f, X, order=2 if name == "spsolve" else 1)


def test_a_matrix_of_triplets_is_sorted_too():
    def f(x):
        a = sparse.coo_array((x * x, ([1, 0, 1], [0, 1, 0])))
        return abs(a).data + a.data

    check(f, X, order=1)


def test_a_conversion_that_needs_no_copy_makes_none():
    def f(x):
        a = sparse.csr_array(np.outer(x, x))
        a.astype(float, copy=False).data[0] = 0
        return a.toarray()

    check(f, X, order=1)


def test_values_that_eliminate_zeros_has_moved_are_refused():
    def f(x, looks=False):
        a = sparse.csr_array((values := x * [0, 1, 1], [0, 1, 1], [0, 2, 3]))
        a.eliminate_zeros()
        return values[0] if looks else (a @ x[:2]).sum()

    check(f, X, order=1)
    with pytest.raises(adjoint.AdjointError, match="eliminate_zeros") as caught:
        adjoint.grad(f)(np.array(X), True)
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
    check(lambda x: f(x, True), X)


def made_without_a_copy(x):
    a = x * 1
    s = pd.Series(a, copy=False)
    a[0] = x[1] ** 2
    s.iloc[2] = x[0] * x[2]
    return s.to_numpy() * a


def viewed_before_a_write(x):
    s = pd.Series(x * 1)
    view, copy, head = s.to_numpy(), s.to_numpy(copy=True), s.iloc[[2, 0]]
    s.iloc[0] = x[1] ** 2
    s *= x
    return view * copy + head.sum()


def constant_until_written(x):
    table = pd.DataFrame({"measured": [1.0, 2, 3], "time": [0.5, 1, 1]})
    before, time = table["measured"].to_numpy(), table["time"].to_numpy()
    table.loc[1, "measured"] = x[0] ** 2
    return before * time + table.groupby("time")["measured"].transform("sum").values


def all_of_a_frame(x):
    table = pd.DataFrame(np.outer(x, x))
    values, column = np.asarray(table), table[1]
    table[table > 0.6] = x[0]
    return values @ column.values


@pytest.mark.parametrize(
    "f", [made_without_a_copy, viewed_before_a_write, constant_until_written, all_of_a_frame]
)
def test_a_table_shares_memory_as_in_f(f):
    check(f, X)


def test_a_view_across_constant_and_differentiated_columns_is_refused_after_a_write():
    def f(x):
        table = pd.DataFrame({"a": x, "b": np.ones(3)})
        values = table.to_numpy()
        table.loc[0, "a"] = x[1] ** 2
        return values.sum()

    with pytest.raises(adjoint.AdjointError, match="second name"):
        adjoint.grad(f)(np.array(X))

"""Recursion that changes its caller's arrays, lists and variables."""

import warnings

import numpy as np
import pytest
from checking import slope

from adjoint import AdjointError, explain, grad, hessian, jvp, source
from adjoint.errors import SlowLoopWarning

X = np.random.default_rng(0).uniform(0.3, 1, 9)


def minor(a, m, following):
    """`following` is a linked list of the columns that are left."""
    n = len(a)
    column, before = following[n], n
    if m == 1:
        return a[n - 1, column]
    total = 0.0
    for k in range(m):
        following[before] = following[column]
        total += (-1) ** k * a[n - m, column] * minor(a, m - 1, following)
        following[before] = column
        before, column = column, following[column]
    return total


def determinant(x):
    a = x.reshape(3, -1)
    return minor(a, len(a), np.arange(1, len(a) + 2) % (len(a) + 1))


def memo_table(x):
    table, is_known = np.zeros(len(x)), np.zeros(len(x), bool)

    def term(k):
        if not is_known[k]:
            table[k] = x[k] if k < 2 else np.sin(term(k - 1)) * x[k] + term(k - 2)
            is_known[k] = True
        return table[k]

    return term(len(x) - 1) + table @ table


def extend(x, path, start):
    total = 1.0
    for k in path:
        total *= x[k]
    for k in range(start, len(x), 3):
        path.append(k)
        total += extend(x, path, k + 2)
        path.pop()
    return total


def backtracking(x):
    return extend(x, [], 0)


def running_total(x):
    total = 0.0

    def visit(low, high):
        nonlocal total
        if high - low == 1:
            total = np.cos(total) * x[low]
        else:
            visit(low, (low + high) // 2)
            visit((low + high) // 2, high)

    visit(0, len(x))
    return total


def smooth(u, other, n):
    if n > 0:
        u[n] = u[n] * other[n - 1] + other[n + 1]
        smooth(u, other, n - 1)
        u[n] *= other[n + 1]


def twice_in_place(x):
    u = np.sin(x)
    tail = u[1:]
    for _ in range(2):
        smooth(u, x, len(x) - 2)
    return tail @ tail


@pytest.mark.parametrize("f", [determinant, memo_table, backtracking, running_total, twice_in_place])
def test_it_is_specialised_in_both_modes(f):
    value, tangent = jvp(f, (X,), (X[::-1],))
    assert value == f(X)
    np.testing.assert_allclose([tangent, grad(f)(X) @ X[::-1]], slope(f, X, X[::-1]), rtol=1e-7)
    assert "It is specialised" in str(explain(grad(f), X))


def test_it_has_second_derivatives():
    np.testing.assert_allclose(hessian(memo_table)(X) @ X, slope(grad(memo_table), X, X), rtol=1e-7)


def test_the_array_is_not_copied_for_each_call():
    assert "snapshot(following" not in source(grad(determinant), X)


def test_it_is_native():
    with warnings.catch_warnings():
        warnings.simplefilter("error", SlowLoopWarning)
        found = grad(determinant, backend="numba")(X)
    a = X.reshape(3, 3)
    np.testing.assert_allclose(found.reshape(3, 3), np.linalg.det(a) * np.linalg.inv(a).T)


def passed_twice(x):
    smooth(u := np.sin(x), u, len(x) - 2)
    return u @ u


def beside_its_view(x):
    smooth(u := np.sin(x), u.reshape(3, 3).ravel(), len(x) - 2)
    return u @ u


def through_a_view(x):
    smooth((u := np.sin(x))[1:], x, len(x) - 3)
    return u @ u


def trade(a, b, n):
    if n > 0:
        a[n] = a[n] * b[n - 1]
        trade(b, a, n - 1)


def trading_places(x):
    trade(a := np.sin(x), b := np.cos(x), len(x) - 1)
    return a @ b


@pytest.mark.parametrize("f", [passed_twice, beside_its_view, through_a_view, trading_places])
def test_an_array_with_another_name_is_right(f):
    np.testing.assert_allclose(grad(f)(X) @ X[::-1], slope(f, X, X[::-1]), rtol=1e-7)


def halve(bracket, a, n):
    if n > 0:
        middle = (bracket[0] + bracket[1]) / 2
        if middle * middle > a:
            bracket[1] = middle
        else:
            bracket[0] = middle
        halve(bracket, a, n - 1)


def root_in_an_array(a, n):
    halve(bracket := np.array([0.0, 2.0]), a, n)
    return bracket[0]


def root_in_variables(a, n):
    low, high = 0.0, 2.0

    def narrow(n):
        nonlocal low, high
        if n > 0:
            if ((low + high) / 2) ** 2 > a:
                high = (low + high) / 2
            else:
                low = (low + high) / 2
            narrow(n - 1)

    narrow(n)
    return low


@pytest.mark.parametrize("f", [root_in_an_array, root_in_variables])
def test_a_bisection_is_still_refused(f):
    with pytest.raises(AdjointError, match="search"):
        grad(f)(2.0, 50)

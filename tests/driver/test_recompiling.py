"""What a user is told of why a call needed another version."""

import sys

import numpy as np
import pytest

import adjoint
from adjoint.driver import versions
from adjoint.driver.guard_function import GuardPrinter
from adjoint.driver.recompiling import Comparison
from adjoint.ir.guards import Activity, Argument, Guard, Holds

SCALE = 2.0
X = np.ones(3)


@pytest.fixture(autouse=True)
def own_versions(monkeypatch):
    monkeypatch.setattr(versions, "_versions", {})


def difference(f, first, second, between=lambda: None):
    df = adjoint.grad(f)
    df(*first)
    assert df.latest.difference is None
    between()
    df(*second)
    return df.latest.difference


def scaled(x, by):
    return np.sum(x * by) * SCALE


def chosen(x, options):
    return np.sum(x) * options["rate"] if options["mode"] == "linear" else np.sum(x**2)


def total(x, items):
    return np.sum(x) * sum(items)


def applied(x, function):
    return np.sum(function(x))


def filled(x, out, other):
    out[0] = 1.0
    return np.sum(x * out * other)


class Model:
    def rate(self):
        return 2.0

    def __repr__(self):
        raise AssertionError


def rated(x, model):
    return np.sum(x) * model.rate()


LINEAR = {"mode": "linear", "rate": 1.0}
SHARED = np.ones(3)
CASES = [
    (
        (scaled, [X], [np.ones((2, 3), np.float32)]),
        "`by` was an array of float64 with 1 axis, and is now an array of float32 with 2 axes",
    ),
    ((scaled, [X], [2]), "`by` was an array of float64 with 1 axis, and is now of type int"),
    ((scaled, [2.0], [2]), "`by` was of type float, and is now of type int"),
    ((scaled, [True], [False]), "`by` was True, and is now False"),
    ((chosen, [LINEAR], [{"mode": "square"}]), "`options['mode']` was 'linear', and is now 'square'"),
    ((total, [(1.0, 2.0)], [(1.0,)]), "`len(items)` was 2, and is now 1"),
    ((total, [[1.0]], [[1, 2.0]]), "`items` was a list of float, and is now a list of float and int"),
    ((applied, [np.sin], [np.cos]), "`function` was `sin`, and is now `cos`"),
    ((applied, [lambda x: x], [lambda x: -x]), "`function` is now another function"),
    ((filled, [np.ones(3), np.ones(3)], [SHARED, SHARED]), "`out` now shares memory with `other`"),
]


@pytest.mark.parametrize(("calls", "expected"), CASES)
def test_the_first_difference_is_named(calls, expected):
    f, first, second = calls
    assert difference(f, [X, *first], [X, *second]) == expected


def test_globals_and_free_variables_go_by_their_names(monkeypatch):
    found = difference(scaled, (X, X), (X, X), lambda: monkeypatch.setattr(sys.modules[__name__], "SCALE", 2))
    assert found == "`SCALE` was of type float, and is now of type int"

    def scaling(weight):
        return lambda x: x * weight

    found = difference(applied, (X, scaling(1.0)), (X, scaling(X)))
    assert found == "`weight` was of type float, and is now an array of float64 with 1 axis"


def test_a_replaced_method_is_named(monkeypatch):
    call = X, Model()
    found = difference(rated, call, call, lambda: monkeypatch.setattr(Model, "rate", lambda self: 3.0))
    assert found == "`Model.rate` has changed"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"k": 1.0}, None),
        ({}, "`p['k']` is now missing"),
        ({"k": 0.0}, "`p['k']` was differentiated, and is now constant"),
    ],
)
def test_the_function_and_the_words_agree(value, expected):
    guard = Guard()
    guard.require(Holds(Activity(guard.read(Argument(1), "k", False)), True))
    assert Comparison([scaled, value], ["p"], bool).first_difference(guard.steps) == expected
    assert (GuardPrinter(guard, 1).returning_tuples()(bool, scaled, [value]) is None) == bool(expected)


def test_explain_says_why_it_compiled_again():
    df = adjoint.grad(scaled)
    assert "compiled again" not in str(adjoint.explain(df, X, 2.0))
    text = " ".join(str(adjoint.explain(df, X, 2)).split())
    assert "It was compiled again for this call: `by` was of type float, and is now of type int." in text


def test_too_many_versions_name_what_differs(monkeypatch):
    monkeypatch.setattr(versions, "MOST_VERSIONS", 2)
    df = adjoint.grad(total)
    for count in (1, 2, 3):
        np.testing.assert_array_equal(df(X, (1.0,) * count), X * count)
    text = " ".join(str(adjoint.explain(df)).split())
    assert "too many different calls (for example, `len(items)` was 2, and is now 3)" in text

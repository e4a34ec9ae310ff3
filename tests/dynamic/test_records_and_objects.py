"""Arithmetic on arrays of objects, and those arrays and records as arguments and results."""

import math
import os
from fractions import Fraction

import numpy as np
import pytest
from checking import check
from numpy.lib import recfunctions

import adjoint

X = np.array([0.6, 1.3, 0.8, 1.1])
ORDER = 2 if os.environ.get("ADJOINT_ALL_TESTS") else 1
BODY = np.dtype([("mass", "f8"), ("kind", "i1"), ("speed", "f8", 2)], align=True)


class Number:
    def __init__(self, value):
        self.value = value

    def __add__(self, other):
        return Number(self.value + getattr(other, "value", other))

    def __mul__(self, other):
        return Number(self.value * getattr(other, "value", other))

    __radd__, __rmul__ = __add__, __mul__

    def sin(self):
        return Number(math.sin(self.value))

    def __float__(self):
        return float(2 * self.value)


class State:
    factor = 1.0


SCALED = np.frompyfunc(lambda a: a * State.factor, 1, 1)


def bodies(x):
    made = np.zeros(2, BODY)
    made["mass"], made["kind"], made["speed"] = x[:2], [3, 2], np.reshape(x, (2, 2)) ** 2
    return made


def energy(b):
    return np.sum(b["kind"] * b["mass"] * b["speed"].T ** 2)


def table_of_floats(x):
    table = (x**2).astype(object)
    table[1:] += np.where(table > 1, table, x)[:-1] / Fraction(3)
    square = table.reshape(2, 2)
    parts = np.cumsum(table), square @ x[:2], square.var(0), np.clip(table, 0.5, x[3]), x * Fraction(1, 3)
    return np.concatenate([*parts, x]).astype(float)


def items_with_their_own_arithmetic(x):
    items = np.array([Number(value) for value in x])
    total = np.sum([*items[:2]]) + np.dot(items, x)
    return np.sin(items * x + total).astype(float)


def ufuncs_of_python_functions(x):
    State.factor = x[0]
    constant, State.factor = SCALED(np.arange(4.0)), 1.0
    fold = np.frompyfunc(lambda a, b: a * b + x[1], 2, 1)
    return (constant + fold.accumulate(x.astype(object))).astype(float)


def vectorize_keeps_a_mask(x):
    return np.vectorize(lambda a, b: a * a * b)(np.ma.masked_less(x, 0.7), x[0]).filled(0)


def records_are_moved(x):
    b = np.where([True, False], bodies(x), bodies(x**2)[::-1])
    b.sort(order="kind")
    more = recfunctions.append_fields(b[["mass"]], "charge", x[2:] ** 2, usemask=False)
    return np.array([b[1], b[0]])["mass"] * more["charge"] + b.item(1)[0]


def inner_derivatives_take_them(x):
    gradient = adjoint.grad(energy)(bodies(x))
    table = adjoint.grad(lambda t: t.prod())(x.reshape(2, 2).astype(object))
    return gradient["speed"] * gradient["mass"] + table.astype(float)


def an_array_stands_for_a_list(x):
    pulled = adjoint.vjp(lambda y: [y[0] ** 2, y[0] * y[1]], x)[1](x[2:] ** 2)[0]
    return pulled + adjoint.jvp(math.prod, ([x[0], x[1]],), (x[2:] ** 2,))[1]


@pytest.mark.parametrize(
    "f",
    [
        table_of_floats,
        items_with_their_own_arithmetic,
        ufuncs_of_python_functions,
        vectorize_keeps_a_mask,
        records_are_moved,
        inner_derivatives_take_them,
        an_array_stands_for_a_list,
    ],
)
def test_inside_a_function(f):
    check(f, X, ORDER)


def test_records_get_records():
    b = bodies(X).view(np.recarray)
    gradient = adjoint.grad(energy)(b)
    assert gradient.dtype == b.dtype and gradient.kind.tolist() == [0, 0]
    np.testing.assert_allclose(gradient.mass, b.kind * np.sum(b.speed**2, 1))
    np.testing.assert_allclose(adjoint.hessian(energy)(b)["mass"]["speed"][0, 0], 6 * b.speed[0])
    vector, unflatten = adjoint.flatten(b)
    np.testing.assert_array_equal(adjoint.grad(lambda v: energy(unflatten(v)))(vector)[:2], gradient.mass)
    adjoint.check_grads(energy, (b,))


def test_records_as_a_result():
    tangent = adjoint.jvp(bodies, (X,), (np.ones(4),))[1]
    np.testing.assert_allclose(tangent["speed"].ravel(), 2 * X)
    np.testing.assert_allclose(adjoint.vjp(bodies, X)[1](np.ones(2, BODY))[0], 2 * X + [1, 1, 0, 0])
    for jacobian in (adjoint.jacfwd, adjoint.jacrev):
        np.testing.assert_allclose(jacobian(bodies)(X)["mass"], np.eye(2, 4))


def test_a_write_reaches_the_callers_array():
    def f(b, table):
        b["mass"] *= table[1]
        table[1] = 0.0
        return b["mass"].sum()

    b, table = bodies(X), np.array(["name", 2.0], object)
    by_b, by_table = adjoint.grad(f, (0, 1))(b, table)
    assert by_b["mass"].tolist() == [2, 2] and by_table.tolist() == [None, X[:2].sum()]
    assert b["mass"].tolist() == [1.2, 2.6] and table[1] == 0


def test_a_tie_among_objects():
    def f(x):
        table = x.astype(object)
        return np.sum(np.maximum(table, table[::-1]) + np.minimum(table, table[::-1]) * [1, 1])

    assert adjoint.grad(f)(np.ones(2)).tolist() == [2, 2]


def test_one_record_and_a_field_of_names():
    rows = np.rec.array([("a", 2.0, 3.0), ("b", 4.0, 5.0)], [("name", object), ("u", float), ("v", float)])
    assert adjoint.grad(lambda r: r[1].u * r[1].v)(rows).tolist() == [(None, 0, 0), (None, 5, 4)]
    assert adjoint.grad(lambda r: r.u * r.v)(rows[0]).tolist() == (None, 3, 2)
    assert adjoint.jvp(lambda x: bodies(x)[1], (X,), (X,))[1]["mass"] == X[1]
    rows.name[0] = 1.5
    with pytest.raises(adjoint.AdjointError, match="floats in a field of objects"):
        adjoint.grad(lambda r: r.name[0])(rows)

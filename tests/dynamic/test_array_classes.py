"""Subclasses of `ndarray`, wrappers that use NumPy's protocols, and arrays of records or of objects."""

import copy
import math
import os
import weakref

import numpy as np
import pytest
from checking import check, slope
from dynamic.array_classes import Holder, Length, Passing, Scaled, Tagged, Unit, tagged
from scipy import integrate

import adjoint

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
X = np.array([0.6, 1.3, 0.8, 1.1])
MASK = [False, True, False, False]
TANK = np.dtype([("count", "i4"), ("leak", "f8"), ("gain", "f8")])
ORDER = 2 if os.environ.get("ADJOINT_ALL_TESTS") else 1


def attributes_are_inherited(x):
    y = np.sin(tagged(x, x[0] ** 2))[[1, 0]].reshape(2, 1).T
    return np.asarray(np.linalg.inv(y.T @ y + np.eye(2))) * y.tag * copy.deepcopy(y).tag


def units_are_converted(x):
    total = Length(x, "m") + Length(x**2, "km")
    total[1:3] = Length(x[:2], "cm")
    total += Length(x[0], "km")
    return np.concatenate([total.cumsum(), Length(x, "cm")]).to("km") * (total - total.mean()).max().to("km")


def compiled_code_asks_for_a_float(x):
    a, b = Length(x[0], "cm"), Length(x[1], "km")
    out = np.zeros(2)
    out[0] = a
    return out + np.array([a, b]) / 1000 + math.sin(a) + np.fromiter(iter([a, a]), float)


def constant_subclass_with_active_attribute(x):
    ones = tagged(np.ones(2), x[0])
    return np.asarray(np.exp(ones)) * np.exp(ones).tag


def each_call_is_passed_on(x):
    y = x.view(Passing)
    return np.asarray(np.diff(y).std() * y.clip(0.7, 1.2) + np.add.outer(y, y).trace())


def masks_hide_entries(x):
    y = np.ma.masked_array(x**2, MASK)
    z = np.ma.log(x - 0.7) * np.sqrt(y) / y.mean()
    z[2] = x[0]
    return z.filled(x[1]) + y.std() + np.ma.dot(y, y).filled(0) + np.sum(np.ma.asarray(X) - x)


def matrices_multiply(x):
    m = np.asmatrix(x.reshape(2, 2)).copy()
    m[:, 0] = m * m[:, 1]
    return (m.I * m**2 + m.T.sum(axis=0) * 2).A1 + np.linalg.det(m)


def matrices_keep_two_axes(x):
    m = np.asmatrix(x.reshape(2, 2) ** 2)
    parts = m.take([3, 0]), np.array([1, 0]).choose(m), np.gradient(m)[0], np.tile(m, [2, 1, 3])
    return np.concatenate([np.asarray(part)[-1] for part in parts])


def arguments_are_overwritten_once(x):
    y, z, w = tagged(x**2), tagged(x**2), x**3
    y.cumsum(0, None, y)
    z.clip(x[0], 1.5, z)
    tagged(w).cumprod(0, None, w)
    return np.asarray(y + z + w)


class Doubling(np.ndarray):
    def __iter__(self):
        return iter(2 * np.asarray(self))


def iteration_is_the_classes_own(x):
    return np.fromiter(x.view(Doubling), float)


def wrappers_compute(x):
    y = Scaled(x, Unit(0.5))
    return np.asarray(x * y + np.mean(y) - 2 / np.sin(y / 4))


def wrappers_are_converted(x):
    held = Holder(x.reshape(2, 2))
    return np.linalg.solve(held, x[:2] * Holder(x[2:])) + np.sum(held)


def protocols_of_plain_arrays(x):
    return x.__array_namespace__().sin(x.__array__())


def weak_references(x):
    owner = Holder(x**2)
    return weakref.ref(owner)().numbers


def records(x):
    tanks = np.zeros(3, TANK)
    tanks["leak"], tanks[1]["gain"] = x[:3], x[3]
    tanks[0] = 7, x[0] ** 2, x[1]
    tanks = np.concatenate([tanks[[1, 0]], np.array([(1, x[2], 2.0)], TANK), tanks[::-1].copy()])
    _, leak, gain = tanks[1]
    return tanks["leak"] * tanks["gain"] + leak * gain + tanks.tolist()[0][1]


def records_with_attributes(x):
    points = np.rec.fromarrays([x, x**2], names="a,b")
    points.a = points.a * points[1].b
    points[0].b = x[3]
    return points[points.b > 0.7].a * x.view([("u", float), ("v", float)])["v"][0] + points[0].b


def tables_of_objects(x):
    table = np.empty((2, 2), object)
    table[0, 0], table[0, 1], table[1] = x, [x[0]], x[:2] ** 2
    ragged = np.array([x[:1], x[1:]], object)
    row = copy.deepcopy(table.T.reshape(-1))[[1, 3]].astype(float)
    return table[0, 0] * table[0, 1][0] + ragged[1][0] * row[1] + x.astype(object)[2]


@pytest.mark.parametrize(
    "f",
    [
        attributes_are_inherited,
        compiled_code_asks_for_a_float,
        constant_subclass_with_active_attribute,
        each_call_is_passed_on,
        masks_hide_entries,
        matrices_multiply,
        matrices_keep_two_axes,
        arguments_are_overwritten_once,
        iteration_is_the_classes_own,
        wrappers_compute,
        wrappers_are_converted,
        protocols_of_plain_arrays,
        weak_references,
        records,
        records_with_attributes,
        tables_of_objects,
    ],
)
def test_derivatives(f):
    check(f, X, ORDER)


def test_second_order_with_units(analyses):
    check(units_are_converted, X)


def test_a_solver_finds_them_among_its_parameters():
    def f(x):
        near, far, tank = Length(x[:1], "cm"), Length(x[1:2], "km"), np.zeros(1, TANK)
        tank["leak"], tank["gain"] = x[2:]

        def rate(t):
            return np.exp(-t * near.to("cm")[0] * tank["leak"][0]) * far.to("km")[0] * tank[0]["gain"]

        return integrate.quad(rate, 0, 1)[0]

    check(f, X, ORDER)


@pytest.mark.filterwarnings("ignore:Warning. converting a masked element")
def test_a_masked_entry_is_a_constant_nan_as_a_float():
    value, tangent = adjoint.jvp(lambda x: np.fromiter(np.ma.array(x**2, mask=MASK), float), (X,), (X,))
    np.testing.assert_allclose(value, np.where(MASK, np.nan, X**2))
    np.testing.assert_allclose(tangent, np.where(MASK, 0, 2 * X**2))


def squares(y):
    return np.sum(y * y)


@pytest.mark.parametrize(
    ("make", "weights"),
    [
        (tagged, 1),
        (lambda x: Length(x, "km"), 1),
        (lambda x: np.ma.masked_array(x, MASK), np.logical_not(MASK)),
    ],
)
def test_an_argument_gets_a_plain_gradient(make, weights):
    value, gradient = adjoint.value_and_grad(squares)(make(X))
    assert type(value) is type(squares(make(X))) and type(gradient) is np.ndarray
    np.testing.assert_allclose(gradient, 2 * X * weights)
    np.testing.assert_allclose(adjoint.hessian(squares)(make(X)), np.diag(np.full(4, 2) * weights))


def test_a_result_keeps_its_class():
    def f(y):
        return Length(1.0, "m") + y

    value, tangent = adjoint.jvp(f, (Length(X, "km"),), (X,))
    assert (type(value), value.unit, type(tangent)) == (Length, "m", np.ndarray)
    np.testing.assert_allclose(tangent, 1000 * X)
    for jacobian in (adjoint.jacfwd, adjoint.jacrev):
        np.testing.assert_allclose(jacobian(f)(Length(X, "km")), 1000 * np.eye(4))


def test_a_wrapper_keeps_its_labels():
    unit = Unit(2.0)
    gradient = adjoint.grad(lambda y: np.mean(y * y))(Scaled(X, unit))
    assert gradient.unit is unit and gradient.name == "length"
    np.testing.assert_allclose(gradient.numbers, 1e4 * X / 2)


def test_a_special_case_is_seen_through_a_subclass():
    def f(y):
        return np.sum(np.where(y == 0, 1, np.asarray(np.expm1(y)) / np.where(y == 0, 1, y)))

    assert adjoint.grad(f)(Length([0.0], "m")) == pytest.approx(0.5)


STATE = np.zeros(2, TANK), tagged(np.zeros(2))


def remember(x):
    STATE[0]["gain"], STATE[1][:] = x[:2], x[2:]


def recall():
    return STATE[0]["gain"][0] * np.asarray(STATE[1])[1]


def test_compiled_code_does_not_take_them_for_constants():
    def f(x):
        remember(x * x)
        return recall() * STATE[0]["gain"][1]

    gradient = adjoint.grad(f)
    for x in (X, X + 1, X + 2):
        assert gradient(x) @ X == pytest.approx(slope(f, x, X))


class Normalised(np.ndarray):
    def __array_finalize__(self, parent):
        if type(parent) is Normalised:
            self.view(np.ndarray)[...] /= 2


class Exposed:
    def __init__(self, x):
        self.__array_interface__ = x.__array_interface__


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: x.view(Normalised)[[0, 1]], "changes its numbers"),
        (lambda x: np.asarray(Exposed(x)), "holds differentiated values"),
        (lambda x: x.view(Tagged).view(np.int64), "another type"),
        (lambda x: np.frombuffer(x.view(Tagged).data), "`data`"),
        (lambda x: x.view(Tagged)[1:].base, "`base` is read"),
        (lambda x: x.view(Passing).round(1), "runs the `__array_ufunc__`"),
        (lambda x: {x[0]}, "the result is a set"),
        (lambda x: np.unique(x.view([("u", float)]))["u"], "meets an array of dtype"),
    ],
)
def test_refusals(f, cause):
    with pytest.raises(adjoint.AdjointError, match=cause):
        adjoint.jvp(f, (X.copy(),), (X,))


def test_errors_are_the_classes_own():
    with pytest.raises(TypeError, match="no implementation found"):
        adjoint.grad(lambda x: np.sum(Scaled(x, Unit(0.0))))(X)


def test_a_tangent_in_another_unit_is_not_taken_for_its_numbers():
    with pytest.raises(adjoint.AdjointError, match="has the unit 'm', but its value has 'km'"):
        adjoint.jvp(squares, (Length(X, "km"),), (Length(X, "m"),))


def test_copies_that_adjoint_makes_keep_the_unit():
    def f(y):
        return np.sum(np.linspace(Length(0.0, "m") + adjoint.stop_gradient(y)[0], y[1], 3).to("m"))

    value, gradient = adjoint.value_and_grad(f)(Length(X, "km"))
    assert value == pytest.approx(1500 * (X[0] + X[1])) and gradient.tolist() == [0, 1500, 0, 0]
    adjoint.check_grads(lambda y: np.sum(y.to("m") ** 2), (Length(X, "km"),))


class Choosy(np.ndarray):
    """It keeps its scale while it keeps its shape, and takes a function only if no other class is there."""

    def __array_finalize__(self, parent):
        self.whole = self
        self.scale = getattr(parent, "scale", 2.0) if self.shape == parent.shape else 0.0

    def __array_function__(self, function, types, args, kwargs):
        return -1.0 if types == (Choosy,) else NotImplemented


def test_a_plain_array_answers_for_a_class_that_declines():
    check(lambda x: np.asarray(np.einsum("i,i->i", x.view(Choosy), x)), X, ORDER)


def test_a_view_is_finalised_before_it_is_transposed():
    def f(x):
        y = (x[:, None] * x[:3]).reshape(2, 2, 3).view(Choosy)
        y.scale = x[0]
        return sum(
            z.scale * np.asarray(z.whole).ravel() for z in (y.T, y.swapaxes(1, 2), y.transpose(2, 0, 1))
        )

    check(f, X, ORDER)

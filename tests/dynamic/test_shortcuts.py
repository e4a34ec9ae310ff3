"""A shortcut gives what resolving the call would."""

import collections
import gc
import math
import operator
import warnings

import numpy as np
import pytest

from adjoint import debug_nans, grad, jvp, value_and_grad, vjp
from adjoint.driver.settings import Settings
from adjoint.dynamic import session, store
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.shortcuts.terms import is_elementwise
from adjoint.errors import Position, Refusal
from adjoint.ops.registry import RECORDS, load_families
from adjoint.ties.watch import Watch

WHERE = Position("", 0, "", "")


@pytest.fixture(autouse=True)
def general_route(monkeypatch):
    monkeypatch.setenv("ADJOINT_ANALYSES", "0")


def plain_run(f, *args):
    """The value, both derivatives before any tie is settled, and the ties; or the class of an exception."""
    settings, targets = Settings(analyses=False), range(len(args))
    try:
        with Watch() as watch, np.errstate(all="ignore"):
            pulled = session.Pulled(f, [*map(fresh, args)], {}, targets, settings, None, WHERE)
            gradient = pulled.pull([pulled.value], [ones(pulled.value)])
            ties = sorted((kind.name, count) for (kind, _), count in watch.tally.items())
            if not all(np.isfinite(d).all() for d in gradient):  # a shortcut then hands over, and notes again
                ties = [name for name, _ in ties]
            directions = [[*map(ones, args)], [0.5 * k * ones(x) for k, x in enumerate(args)]]
            pushed = session.push_forward(
                f, [*map(fresh, args)], {}, targets, directions, settings, None, WHERE
            )
    except (ArithmeticError, ValueError, TypeError, IndexError, Refusal) as error:
        return type(error), [], []
    return (type(pulled.value), ties), [pulled.value, pushed[0]], [*gradient, *pushed[1]]


def fresh(x):
    return x.copy("K") if isinstance(x, np.ndarray) else x


def ones(x):
    return np.ones_like(x)[()]


@pytest.fixture
def check(monkeypatch):
    def check(f, *args):
        quick = plain_run(f, *args)
        with monkeypatch.context() as patch:
            patch.setattr(Calls, "sees_every_call", True)
            slow = plain_run(f, *args)
        assert quick[0] == slow[0], (f, f.__defaults__, args)
        np.testing.assert_equal(quick[1], slow[1])
        for found, wanted in zip(quick[2], slow[2], strict=True):
            np.testing.assert_allclose(found, wanted, 1e-12, 1e-300, err_msg=str((f, args)))

    return check


def elementwise(count):
    load_families()
    functions = [record.function for record in RECORDS.values()]
    names = ("math", "_operator", "builtins", "numpy")
    functions = [
        f for f in functions if getattr(f, "__module__", "numpy") in names or hasattr(np, f.__name__)
    ]
    return [f for f in functions if is_elementwise(f, count) and getattr(f, "nin", count) == count]


def test_every_function_of_one_number(check):
    for f in elementwise(1):
        for x in (0.3, np.float64(-1.7), 0.0, 1.0, 800.0, np.array([0.0, 0.4, -2.0])):
            check(lambda x, f=f: f(x), x)


def test_every_function_of_two_numbers(check):
    for f in elementwise(2):
        for x, y in ((0.3, 1.7), (np.float64(-1.5), 2.0), (0.0, 0.0), (np.array([0.0, 0.4]), 2.0)):
            check(lambda x, y, f=f: f(x, y), x, y)
        check(lambda x, f=f: f(x, 2), -0.7)
        check(lambda y, f=f: f(3, y), 0.7)


TABLE = {"a": 2.0, (1, 2): 0.5}


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: x * y + x / y - 3 * x**2 + y**-1.5,
        lambda x, y: x**0 + y / 1e200 / x + np.float64(x) ** 0,
        lambda x, y: math.log(1 / (1 + math.exp(-x * y))),
        lambda x, y: np.sqrt(x * x) * 0 + abs(y - x) % 0.7,
        lambda x, y: abs((x - 5) ** 0.5) + y,
        lambda x, y: float(+x) * np.float32(2) + np.maximum(x, y * 1),
        lambda x, y: [x, y][1] * TABLE["a"] - TABLE[1, 2] * x * 1e300 * 1e300,
        lambda x, y: sum([x, 2, y, x]) * max([x, y, 1.0]) + min(k * x for k in (y, 1.5, np.float32(3))),
        lambda x, y: (x if x < y else y * y) + (x if abs(x) < 1e-8 else 0) + (y if y and x != 1 else x),
    ],
)
def test_expressions(check, f):
    for x, y in ((0.3, 1.7), (0.0, 1.0), (1.0, 1.0), (-370.0, 1.0), (1e-9, 0.0), (2.0, math.inf)):
        check(f, x, y)
        check(f, np.float64(x), y)


def elements(a):
    b = np.zeros((2, 3))
    for i in range(3):
        b[0, i] = a[i, 0] * a[i][1] + b[0][i - 1]
        a[np.int64(i), -1] = b[0, i] / 2
        b[1][i] += a.T[1, i] ** 2
        a[i, 0] = 1
    b[1, 2] = b[1, 2]
    return np.sum(a * a) + b[1, 2] * b.ravel()[2]


def accumulations(a):
    b = np.ones(a.shape)
    b += a
    c = b * b
    b[1:] -= b[:-1]
    b[0] += a[1, 1]
    b += b
    b[:, 0] += 1
    b[::2] = b[::-2]
    return np.sum((b + b) * c - (a + c) * np.exp(a[0]) / (b > -100))


def whole_arrays(a):
    u, v = a.T
    b = np.dot(a, a.T).copy()
    c = np.reshape(b @ a, (2, 3)) + np.array([float(u[0]), 2, max(v) * min(u)])
    b *= np.sum(c, 0)
    return np.trace(b) + sum(np.ravel(a.T)) * np.dot(u, np.asarray(v)) + np.float64(np.linalg.det(a[:2]))


@pytest.mark.parametrize("f", [elements, accumulations, whole_arrays])
def test_arrays_in_any_layout(check, f):
    a = np.linspace(0.1, 1, 6).reshape(3, 2)
    for x in (a, np.asfortranarray(a), a.astype(np.float32), a.astype(">f8")):
        if x.dtype == np.float32:
            np.testing.assert_allclose(grad(f)(x.copy()), grad(f)(a.copy()), 1e-4)
        else:
            check(f, x)
    spaced = np.repeat(a, 2, 1)[:, ::2]
    np.testing.assert_allclose(grad(f)(spaced), grad(f)(a.copy()))


def test_a_tape_may_be_pulled_again_or_watched():
    a = np.linspace(0.1, 1, 6).reshape(3, 2)
    for f in (elements, accumulations, whole_arrays):
        wanted, pullback = grad(f)(a.copy()), vjp(f, a.copy())[1]
        np.testing.assert_allclose(pullback(2.0)[0], 2 * wanted)
        with debug_nans():
            np.testing.assert_allclose(pullback(1.0)[0], wanted)
        np.testing.assert_allclose(jvp(lambda d, back=pullback: back(d)[0], (1.0,), (3.0,))[1], 3 * wanted)


def test_a_single_does_not_round_the_cotangent_of_a_double():
    def f(x):
        y = x * 1.1
        return y * 0.1 + float(np.float32(y)) * 2.0**-40

    assert grad(f)(1.0) == pytest.approx(1.1 * (0.1 + 2.0**-40), 1e-14)


def test_numpy_warns_once():
    with warnings.catch_warnings(record=True, action="always") as caught:
        jvp(lambda x: np.log(x - 2) * x + x / np.float64(0), (np.float64(1),), (1.0,))
    assert len(caught) == 2


def test_a_large_array_is_saved_before_it_changes():
    constant = np.ones(4000)

    def f(x):
        y = x + 1
        total = np.sum(y * y) + np.sum(constant * x) + y @ y
        y[7] = 0.0
        y *= 0
        constant[5] = 3
        total += np.sum(constant * x)
        constant[5] = 1
        return total + np.sum(np.sin(x))

    x, wanted = np.zeros(4000), np.full(4000, 7.0) + 2 * (np.arange(4000) == 5)
    np.testing.assert_allclose(grad(f)(x), wanted)
    pullback = vjp(f, x)[1]
    x += 1
    np.testing.assert_allclose(pullback(1.0)[0], wanted)


def test_an_operator_that_changes_a_later_operand():
    scale = [1.0]

    class Counter:
        def __rmul__(self, x):
            scale[0] += 1
            return x

    counter = Counter()
    assert value_and_grad(lambda x: x * counter * scale[0])(3.0) == (6.0, 2.0)


def test_a_class_or_a_global_that_changes_during_the_call(module_from):
    program = module_from(
        """
from math import cos, sin
class Box:
    size = 1.0
def f(x):
    global sin
    box, total = Box(), 0.0
    box.x = x
    for k in range(3):
        total += box.size * sin(x) * 2
        if k:
            Box.size, sin = property(lambda box: box.x * box.x), cos
    return total
"""
    )
    assert grad(program.f)(1.0) == pytest.approx(4 * math.cos(1) + 4 * math.cos(1) - 2 * math.sin(1))


def test_a_large_constant_is_not_searched(monkeypatch):
    looked_at, referents = [], store.referents
    table = collections.ChainMap({}, {k: {"factor": [1.0 * k]} for k in range(2000)})
    monkeypatch.setattr(store, "referents", lambda x: looked_at.append(x) or referents(x))

    def f(x):
        table.maps[1][1999]["factor"][0] = x
        return x * table[3]["factor"][0] * table.get(1999)["factor"][0] if 3 in table else x

    assert grad(f)(2.0) == 12.0
    assert len(looked_at) < 500


@pytest.mark.parametrize("update", [operator.imul, operator.itruediv, operator.ipow])
def test_updates_in_place(check, update):
    def f(x, y):
        a = x + 1
        view = a[::-1]
        update(a, y)
        update(view, a)
        return update(np.full(3, 2.0), a) * view

    for y in (1.5, np.array([0.5, 0.7, 1.2]), np.array([0.9]), np.ones((2, 3))):
        check(f, np.array([0.1, 0.0, 0.3]), y)


def test_the_collector_is_left_as_it_was():
    before = gc.get_threshold()
    with pytest.raises(ZeroDivisionError):
        grad(lambda x: grad(lambda y: y / 0.0)(x))(1.0)
    assert gc.get_threshold() == before

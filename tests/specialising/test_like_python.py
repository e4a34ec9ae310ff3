"""Corners of Python in which a shortcut of the front end or the specialiser would give another answer."""

import collections
import copy
import datetime
import itertools
from typing import NamedTuple

import numpy as np
import pytest
from comparing import POINTS, check

import adjoint

X = POINTS[0]
PROGRAMS = []


def program(*rest):
    """Adds a function of x, and of these other arguments, to those that are compared with plain Python."""
    return lambda f: PROGRAMS.append(pytest.param(f, rest, id=f.__name__)) or f


class Thing:
    scale = 1.0

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __eq__(self, other):
        return vars(self) == vars(other)

    def __repr__(self):
        return repr(vars(self))


# Statements


@program()
def catching_inside_finally(x):
    total = 0.0
    for v in x:
        try:
            total += v * v
            break
        finally:
            try:
                int("none")
            except ValueError:
                pass
    return total


@program()
def else_inside_finally(x):
    y = x * x
    for _ in range(2):
        try:
            continue
        finally:
            try:
                pass
            except ValueError:
                pass
            else:
                y *= x
    return np.sum(y)


@program()
def failed_pattern(x):
    a = x[0]
    match (x[1], 1):
        case (a, 0):
            return a
    return a * a


def doubled(x):
    yield x[0]
    return 2.0


def scaled(x):
    factor = yield from doubled(x)
    yield x[1] * (factor or 1.0)


@program()
def result_of_yield_from(x):
    return sum(scaled(x))


def always_fails(log):
    try:
        raise ValueError
    finally:
        log.append(3.0)


@program()
def finally_after_a_certain_error(x):
    log = [1.0]
    try:
        always_fails(log)
    except ValueError:
        pass
    return np.sum(x) * log[-1]


# Iterators


@program()
def pairs_of_an_array_that_changes(x):
    y = x * 1.0
    for k, (a, b) in enumerate(itertools.pairwise(y)):
        y[k + 1] = a * b
    return np.sum(y)


@program()
def product_of_a_list_that_changes(x):
    ys = [x[0], x[1]]
    for a, b in itertools.product(ys, ys):
        ys[1] = a * b
    return ys[1]


@program()
def combinations_of_a_dict(x):
    masses = {"sun": x[0], "earth": x[1], "moon": x[2]}
    return sum(masses[a] * masses[b] for a, b in itertools.combinations(masses, 2))


@program()
def pairs_of_integer_keys(x):
    return sum(x[a] * x[b] ** 2 for a, b in itertools.pairwise({0: 3, 1: 4, 2: 0}))


class Ring:
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)

    def __reversed__(self):
        return iter([self.items[0], *self.items[:0:-1]])


@program()
def reversed_by_its_own_code(x):
    return sum(k * v for k, v in enumerate(reversed(Ring([x[0], x[1], x[2]]))))


# Containers


@program(2)
def slice_of_a_tuple_as_an_index(x, n):
    return np.sum(np.outer(x, x)[(1, 2, 3)[:n]])


@program()
def slices_of_a_tuple_in_a_loop(x):
    t, total = (x[0], x[1], x[2]), 0.0
    for k in range(40):
        total += sum(t[: k % 3] + t[k % 3 + 1 :]) * np.sum(np.array(t[: k % 3 + 1]) ** 2)
    return total


@program()
def copy_of_a_deque(x):
    queue = collections.deque([x[0]])
    other = copy.copy(queue)
    other.append(x[1])
    return sum(queue)


@program()
def list_plus_an_array_in_place(x):
    items = [x[0]]
    items += x
    return sum(items)


@program()
def dict_of_a_defaultdict(x):
    bonds = collections.defaultdict(float)
    bonds[0, 1] += x[0]
    return x[1] * sum(dict(bonds).values())


@program()
def deep_copy_of_one_tuple_twice(x):
    pair = (x * 1.0,)
    first, second = copy.deepcopy([pair, pair])
    second[0][0] = 0.0
    return np.sum(pair[0] ** 2) + np.sum(first[0])


@program(Thing(**dict.fromkeys("ab", np.ones(5))))
def deep_copy_of_tied_arrays(x, model):
    mine = copy.deepcopy(model)
    mine.a *= x
    return np.sum(mine.b)


@program(Thing())
def copy_with_a_new_attribute(x, thing):
    thing.scale = 3.0
    return np.sum(x) * copy.copy(thing).scale


@program({"a": 1.0})
def length_before_a_new_key(x, table):
    count = len(table)
    table["b"] = 2.0
    return np.sum(x * count)


@program()
def row_plus_a_matrix_of_one_row(x):
    a = np.ones((2, 5))
    a[0] = a[0] + x[None, :]
    return np.sum(a * a)


# Questions about values


@program(datetime.timedelta(0))
def truth_of_a_library_object(x, delay):
    return np.sum(x * x) if delay else np.sum(x)


@program()
def attribute_that_is_none(x):
    return np.sum(x * x) if np.ones(2).base is None else np.sum(x)


@program()
def attributes_of_built_in_types(x):
    return np.sum(x) * (1 + hasattr(slice(1), "start") + 2 * hasattr(collections.deque(), "items"))


@program()
def scalar_compared_with_a_tuple(x):
    return np.sum(np.sum((np.sign(x[0]) == (1.0, 1.0, 2.0)) * x[1]) ** 2)


@program()
def dtype_that_depends_on_a_branch(x):
    like = np.ones(5, int) if x[0] > 0 else np.ones(5)
    y = np.zeros(5, like.dtype)
    y[:] = 3.3 * x
    return np.sum(y * x)


@pytest.mark.parametrize(("f", "rest"), PROGRAMS)
def test_it_means_what_python_means(f, rest, analyses):
    check(f, X, *rest)


def unassigned_result(x):
    if x[0] < 0:
        result = x[0]
    return result


def never_passes(x):
    raise KeyError(1)


def raising_test(x):
    if x[0] > 0:
        while never_passes(x):
            pass
    return x[0]


@pytest.mark.parametrize(("f", "error"), [(unassigned_result, UnboundLocalError), (raising_test, KeyError)])
def test_it_raises_what_python_raises(f, error):
    with pytest.raises(error):
        adjoint.grad(f)(X)


SCALE = 1.0


class Vector(NamedTuple):
    u: float

    def __mul__(self, k):
        return self.u * k * SCALE


def test_an_operator_on_constants_reads_its_globals_at_each_call(monkeypatch):
    df = adjoint.grad(lambda x: x * (Vector(2.0) * 3))
    assert df(1.0) == 6
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert df(1.0) == 12


# Arrays that are stored outside


def test_an_array_stored_twice_is_one_array_and_two_are_two():
    def f(x, thing):
        thing.a = thing.b = np.zeros(3)
        thing.c = np.zeros(3)
        return x

    adjoint.grad(f)(1.0, thing := Thing())
    assert thing.a is thing.b is not thing.c


def test_a_stored_view_shares_its_memory():
    def f(x, thing):
        thing.grid = thing.flat.reshape(2, 2)
        return x

    adjoint.grad(f)(1.0, thing := Thing(flat=np.zeros(4)))
    assert np.shares_memory(thing.grid, thing.flat)


def test_a_view_that_is_stored_beside_its_base_shares_its_memory():
    def f(x, thing):
        thing.flat = np.zeros(4)
        thing.grid = thing.flat.reshape(2, 2)
        return x

    adjoint.grad(f)(1.0, thing := Thing())
    assert np.shares_memory(thing.grid, thing.flat)


def test_an_array_that_is_stored_and_returned_is_one_array():
    def f(x, thing):
        thing.a = a = np.zeros(3)
        return x, a

    _, a = adjoint.grad(f, has_aux=True)(1.0, thing := Thing())
    assert a is thing.a

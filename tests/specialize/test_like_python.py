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

    def __repr__(self):
        return repr(vars(self))


# Values of one sort where another is usual


@program()
def unzipping_a_row(x):
    rows = []
    for v in x:
        rows.append([(v, v * v), (2.0 * v, 1.0)])
    first, second = zip(*rows[-1])
    return first[1] * second[0]


@program()
def stopping_on_an_array(x):
    return x[0] * x[1] if any(x[k : k + 1] > 1.0 for k in (0, 3, 4)) else x[2]


@program(np.array(2))
def enumerating_from_an_array(x, start):
    return sum(k * v for k, v in enumerate(x, start))


@program()
def asarray_with_a_dtype_in_a_tuple(x):
    return np.sum(np.asarray(x, (float, ())) ** 2)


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


@program(0.0)
def class_of_a_caught_exception(x, gap):
    try:
        rate = 1.0 / gap
    except Exception as error:
        rate = 2.0 if isinstance(error, ZeroDivisionError) else 3.0
    return np.sum(x) * rate


@program(2.0)
def array_attribute_of_a_python_float(x, weight):
    try:
        count = weight.size
    except AttributeError:
        count = 7
    return np.sum(x) * count


@program(2.0)
def write_to_a_reshaped_array_inside_try(x, gap):
    a = np.outer(x, x)
    try:
        flat = a.reshape(-1)
        flat += 1.0
        total = np.sum(flat * flat) * (1.0 / gap)
    except ValueError:
        total = 0.0
    return total


@program(2.0)
def write_to_a_raveled_array_before_a_caught_error(x, gap):
    a = np.outer(x, x)
    try:
        a.ravel()[0] = 5.0
        total = 1.0 / (gap - 2.0)
    except ZeroDivisionError:
        total = 0.0
    return total + np.sum(a * a)


@program(2.0)
def unused_subscript_inside_try(x, gap):
    try:
        x[9]
        return x[0]
    except IndexError:
        return x[1] * gap


@program([1.0, 2.0])
def chosen_array_written_inside_try(x, gaps):
    a, b = x * 1.0, x * 2.0
    try:
        c = a if x[0] > 0 else b
        c *= 3.0
        return np.sum(c * c) / gaps[1]
    except IndexError:
        return x[0]


@program()
def generator_closed_inside_finally(x):
    log = [1.0]

    def items():
        try:
            yield x[0]
            yield x[1]
        finally:
            log[0] = 2.0

    for v in items():  # noqa: B007
        break
    return v * log[0]


@program()
def with_inside_a_generator_that_is_left(x):
    def items():
        with np.errstate(all="ignore"):
            yield from x

    return next(v for v in items() if v < 0) ** 2


# Iterators


class Countdown:
    def __init__(self, n):
        self.n = n

    def __iter__(self):
        return self

    def __next__(self):
        self.n -= 1
        if self.n < 0:
            raise StopIteration
        return self.n


@program()
def object_that_is_its_own_iterator(x):
    return sum(x[k] ** 2 for k in Countdown(3))


@program()
def largest_of_a_shared_iterator(x):
    items = iter([x[0], x[1], x[2]])
    return max(items) * max(items, default=2.0)


@program()
def unpacked_in_pairs(x):
    return sum(a * b for a, b in zip(*[iter(x[:4])] * 2))


@program()
def columns_as_an_index(x):
    rows, columns = zip(*[(k, 1) for k in range(len(x)) if x[k] > 0.5])
    return np.sum(np.outer(x, x)[rows]) + len(columns)


def columns_as_numbers(x):
    us, vs = zip(*[(v, v * v) for v in x if v > 0])
    return (
        np.sum(us) * np.mean(vs)
        + np.dot(us, vs)
        + np.std(np.array(us))
        + max(vs)
        + us[-1]
        + np.sum(np.stack(vs[1:]))
    )


def test_columns_of_unknown_length_stay_specialised():
    assert check(columns_as_numbers, X, second=True).latest.reason is None


@program()
def items_of_an_array_that_is_written_ahead(x):
    y, total = x * 1.0, 0.0
    for k, v in enumerate(sorted(y)):
        y[-k] = v
        total += v * y[0]
    for k, v in enumerate(list(y)):
        y[(k + 1) % 5] = v * v
    return total + np.sum(y)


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


class Label:
    level = 0

    def __str__(self):
        return "#" * self.level


LABEL = Label()


@program()
def text_of_an_object_that_changes(x):
    LABEL.level = 1
    before = f"{LABEL}"
    LABEL.level = 3
    return np.sum(x) * (len(f"{LABEL}") - len(before))


@program([1.0, 2.0])
def list_compared_before_it_grows(x, ys):
    mine = [1.0]
    for _ in range(len(ys) * 20):
        mine.append(2.0)
    same = mine[:2] == ys
    return np.sum(x) * (2.0 if same else 3.0)


@program()
def list_of_arrays_that_holds_the_item(x):
    a, b = x * 2.0, x * 3.0
    return np.sum(a * b) * (1 + [a, b].index(a) + (a in [a, b]))


@program(np.arange(3))
def sum_of_booleans(x, ks):
    return np.sum(x) * (any([ks[1] > 0]) + (True if ks[2] > 0 else False))


@program(np.ones(5))
def truth_that_is_kept(x, mask):
    flag = mask[:1] * 1.0
    found = any([flag])
    chosen = flag or 2.0
    return np.sum(x * chosen) * found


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


# Copies that a class takes part in


class Gathered(Thing):
    def __getstate__(self):
        return {**super().__getstate__(), "w": 2 * self.w}


class Reduced(Thing):
    def __reduce__(self):
        return Reduced, (), {"w": np.sin(self.w)}


class WithView(Thing):
    def __setstate__(self, state):
        self.w = state["w"]
        self.tail = self.w[1:]


class Tripling:
    def __init__(self, w):
        self.w = w

    w = property(lambda self: vars(self)["w"], lambda self, w: vars(self).update(w=3 * w))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("cls", [Gathered, Reduced, WithView, Tripling])
def test_a_copy_runs_the_hooks_of_its_class_and_no_others(duplicate, cls):
    def f(x):
        other = duplicate(cls(w=x * x))
        other.w[1] *= x[0]
        return np.sum(other.w**2) + np.sum(getattr(other, "tail", 0))

    check(f, X)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("cls", [np.polynomial.Polynomial, np.poly1d])
def test_a_copy_of_a_polynomial(duplicate, cls):
    check(lambda x: duplicate(cls(x))(2.0), X)


class Scaling(NamedTuple):
    a: float
    b: float

    def __rmul__(self, factor):
        return Scaling(factor * self.a, self.b)


def test_a_numpy_scalar_takes_a_sequence_as_an_array():
    check(lambda x: (x[0] * Scaling(x[1], x[2]))[1] + (float(x[0]) * Scaling(x[1], x[3]))[1], X)
    check(lambda x: (x[0] * np.poly1d(x[1:]))[0], X)

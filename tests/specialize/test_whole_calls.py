"""Kinds of program that are specialised whole, and their near relations that must not be."""

import bisect
import copy
import enum
import itertools
import math
import operator
import random
import statistics
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import numpy as np
import pytest
from comparing import POINTS, check

import adjoint

SPECIALISED, GENERAL = [], []
Point = namedtuple("Point", "at weight")
CALLS = 0


def specialised(f):
    SPECIALISED.append(f)
    return f


def only_right(f):
    GENERAL.append(f)
    return f


def weighted(items):
    return sum((k + 1) * item**2 for k, item in enumerate(items))


# Lists of unknown length


@specialised
def list_of_tuples(x):
    pairs = [(k, v * v) for k, v in enumerate(x) if v > 0]
    counts, squares = zip(*pairs)
    return (
        sum(k * np.sin(v) for k, v in pairs) + pairs[-1][1] + np.array(pairs).prod() + np.dot(counts, squares)
    )


@specialised
def list_of_records(x):
    history = []
    for v in x:
        history.append({"point": Point(v * x, np.cos(v)), "step": len(history)})
    return sum(h["point"].at[1] * h["point"].weight * h["step"] for h in history)


@specialised
def triangular_table(x):
    table = [[0.5] * (i + 1) for i in range(len(x))]
    for i in range(1, len(x)):
        for j in range(i):
            table[i][j] = table[i - 1][j] * x[i] + table[i][-1]
    table[0], table[-1] = table[-1], table[0]
    return sum(weighted(row) for row in table) + table[0][1]


@specialised
def table_of_three_levels(x):
    cube = [[[v * w for w in x] for v in x] for _ in range(2)]
    cube[1][2][0] = np.sin(x[0])
    return np.sum(np.array(cube[1]) ** 3) + cube[0][2][0]


@only_right
def one_row_many_times(x):
    table = [[0.0] * len(x)] * len(x)
    for i, v in enumerate(x):
        table[i][i] = v * v
    return weighted(table[0])


@only_right
def row_with_a_second_name(x):
    table = []
    for v in x:
        row = [v, 1.0]
        table.append(row)
    table[-1][1] = x[0] ** 2
    return row[1] * row[0]


@only_right
def first_row_with_a_second_name(x):
    first = [x[0], x[1]]
    table = [first]
    for v in x:
        table.append([v, v])
        table[0][0] = table[0][0] * v
    return first[0]


@only_right
def row_changed_after_it_is_appended(x):
    table = []
    for v in x:
        row = [v]
        table.append(row)
        row[0] = v**3
    return sum(row[0] for row in table)


@specialised
def rearranged(x):
    items = [v * v for v in x]
    items.insert(0, x[1])
    items.insert(-2, x[2])
    first = items.pop(0)
    del items[1]
    items.reverse()
    items[1:3] = [first * x[0]]
    head, *middle, last = items
    return weighted(items[::-2]) + weighted(items[-3:]) + head * last * weighted(middle) + weighted(items[9:])


@specialised
def replaced_while_iterated_over(x):
    items, table = list(x), {"a": x[0], "b": x[1]}
    for k, v in enumerate(items):
        items[(k + 1) % len(items)] = v * items[k - 1] + 1
    for key, v in table.items():
        table["b"] = v * table[key]
    return weighted(items) + table["b"]


@specialised
def sorted_by_value(x):
    pairs = sorted(((v, k) for k, v in enumerate(x)), reverse=True)
    items = [np.sin(v) for v in x]
    items.sort(key=abs)
    return weighted(items) + sum(v * k for v, k in pairs[:3]) + items[bisect.bisect(sorted(x), 0.3)]


@specialised
def extremes_with_keys(x):
    table = {"a": x[0], "b": x[1], "c": x[2]}
    best = max(range(len(x)), key=lambda k: x[k] ** 2)
    return x[best] * min(table.items(), key=operator.itemgetter(1))[1] + max(
        (v for v in x if v > 9), default=x[0]
    )


@specialised
def queues_and_default_dicts(x):
    window, totals = deque([0.5], maxlen=3), defaultdict(float)
    for v in x:
        window.append(v * window[0])
        totals["sum"] += np.mean(window) if "sum" in totals else 0.0
    return totals["sum"] * window.popleft() + statistics.fmean(window)


EDGES = [(k % 5, k * k % 5, 0.1 * k) for k in range(70)]
NEIGHBOURS = [[1, 2], [], [0, 3, 4], [2], [0], [], [5]]
SAMPLES, WEIGHTS = [np.full(2, 0.1 * k) for k in range(70)], {0: 1.0, 1: 2.5, 2: -1.0}


@specialised
def long_lists_from_outside(x):
    total = sum(w * (x[i] - x[j]) ** 2 for i, j, w in EDGES) + sum(np.sin(s @ x[:2]) for s in SAMPLES)
    return total + sum(x[i] * x[j] * WEIGHTS[j % 3] for i in range(len(x)) for j in NEIGHBOURS[i])


@specialised
def sets_and_arrangements(x):
    seen, total = {0}, 0.0
    for i, j in itertools.permutations(range(len(x)), 2):
        if i * j not in seen:
            seen.add(i * j)
            total += x[i] * x[j] ** 2
    total += sum(v * v * sign for v, sign in zip(x, itertools.cycle([1, -2])))
    return total + sum(a * b for a, b in itertools.zip_longest(x, x[:3], fillvalue=2.0))


# Lengths that are compiled in


@dataclass
class Body:
    at: float
    speed: float = 0.0

    @cached_property
    def start(self):
        return self.at**2


@specialised
def objects_that_change(x):
    bodies = [Body(v) for v in x]
    before = bodies[0].start, copy.deepcopy(bodies)
    for _ in range(20):
        for body, other in zip(bodies, bodies[1:]):
            body.speed += 0.1 * np.sin(other.at - body.at)
            body.at += body.speed
    return weighted(body.at for body in bodies) * bodies[0].start + before[1][1].at


@specialised
def spread_arguments(x):
    return math.hypot(*x) + sum((lambda a, b: a * b)(*x[k : k + 2]) for k in range(len(x) - 1))


@specialised
def recursion_that_constants_end(x):
    memo = {}

    def count(n):
        try:
            return memo[n]
        except KeyError:
            memo[n] = x[n] if n < 2 else count(n - 1) * x[2] + count(n - 2)
        return memo[n]

    return count(8)


@specialised
def squeezed(x):
    return np.sum(x[:, None].squeeze() * x) + np.corrcoef(x, x**2)[0, 1] + np.cov(x)


@specialised
def eigenvalues_real_or_complex(x):
    return np.abs(np.linalg.eigvals(np.array([[x[0], x[1]], [x[2], 0.3]]))).max()


# None, and other values that differ between paths


class Phase(enum.Enum):
    RISING, FALLING = 1, 2


@specialised
def none_at_first(x):
    previous = best = None
    total, phase = 0.0, Phase.RISING
    for v in x:
        if previous is not None:
            total += (v - previous) ** 2 * (2 if phase is Phase.RISING else 3)
            phase = Phase.RISING if v > previous else Phase.FALLING
        if best is None or v > best[0]:
            best = v, v * x
        previous = v
    return total * best[1].sum() * (previous or 1.0)


def test_arithmetic_on_none_raises():
    def f(x):
        found = None
        for v in x:
            found = v if v > 1.8 else found
        return found * 2

    df = adjoint.grad(f)
    assert df(POINTS[0]).tolist() == [0, 0, 0, 2, 0] and df.latest.reason is None
    with pytest.raises(TypeError, match="NoneType"):
        df(POINTS[1])


# Generators


def powers(v):
    term = 1.0
    while True:
        term = term * v
        yield term


@specialised
def generators_left_early(x):
    total = next(v for v in x if v > 0.3) + any(v > 1 for v in x)
    for term in powers(x[0]):
        if abs(term) < 0.01:
            break
        total += term
    total += sum(a * b for a, b in zip(x, powers(x[1]))) + sum(itertools.islice(powers(x[2]), 1, 6, 2))
    return total + weighted(
        itertools.accumulate(itertools.chain(x, filter(lambda v: v > 0, x)), operator.mul)
    )


@specialised
def zip_advances_a_generator_as_python_does(x):
    steps = 0

    def counted():
        nonlocal steps
        while True:
            steps += 1
            yield steps

    return sum(a * b for a, b in zip(x, counted())) * steps + sum(a * b for a, b in zip(counted(), x)) * steps


# Exceptions


@specialised
def exceptions_choose_a_path(x):
    results = []
    for k, v in enumerate(x):
        try:
            results.append(math.log(v) / (k - 2))
        except ZeroDivisionError:
            results.append(v**2)
        except ValueError as error:
            if "zero" in str(error):
                raise
            results.append(v**3)
        else:
            results[-1] *= v
    return weighted(results)


@specialised
def array_returned_from_a_loop(x):
    def solve(y):
        for _ in range(20):
            try:
                y += np.linalg.solve(np.diag(3 * y**2), x**2 + 1 - y**3)
            except np.linalg.LinAlgError:
                return y
        return y

    return weighted(solve(np.ones(len(x)))) + weighted(solve(x * (x > 0)))


@only_right
def assignment_before_an_exception(x):
    total = x[0]
    try:
        total = total * x[2]
        total = total * math.sqrt(x[1])
    except ValueError:
        total = total * 2
    return total


# Views


@specialised
def writes_through_views(x):
    work = np.outer(x, x)
    column, tail = work[:, 1], work[2, -3:]
    for k in range(3):
        column[k] *= x[k]
        tail[-1 - k] += column[k]
        work.T[k, 3] = tail[0] ** 2
    work[1:][:, ::2][1:] *= x[0]
    work.flat[::3] = x[1]
    return np.sum(np.sin(work) * np.arange(len(x)))


@specialised
def writes_to_a_reshaped_result(x):
    cube = np.moveaxis(np.outer(x, x).reshape(1, len(x), -1), 0, 2)
    cube[1, 2] *= x[0]
    return np.sum(cube**2)


@only_right
def writes_to_a_reshaped_array_in_use(x):
    square = np.outer(x, x)
    flat = square.reshape(-1)
    flat[1] = x[0]
    return np.sum(square**2)


@specialised
def draws_from_the_standard_library(x):
    random.seed(1)
    own = random.Random(2)
    return sum(v * v * random.gauss(0, 1) * own.random() for v in x) * x[own.randrange(len(x))]


@specialised
def shuffled(x):
    rng, order, items = np.random.default_rng(3), np.arange(len(x)), list(range(len(x)))
    rng.shuffle(order)
    rng.shuffle(items)
    return weighted(x[order] * x[items]) * rng.random()


@pytest.mark.parametrize("f", SPECIALISED, ids=lambda f: f.__name__)
def test_is_specialised_and_right(f):
    for x in POINTS:
        assert check(f, x, second=x is POINTS[0]).latest.reason is None


@pytest.mark.parametrize("f", GENERAL, ids=lambda f: f.__name__)
def test_is_right(f):
    check(f, POINTS[0])
    check(f, np.cos(np.arange(20.0)))  # too long to unroll


def test_an_index_past_the_end_of_a_row_raises():
    def f(x, j):
        return [[v, v] for v in x][0][j]

    with pytest.raises(IndexError):
        adjoint.grad(f)(np.ones(20), 2)


# Changes outside the function


def changes_its_arguments(x, state, log, settings):
    global CALLS
    CALLS += 1
    for v in x:
        state.mean = 0.5 * state.mean + v
        state.last = v * x
        log.append((float(v), {"mean": state.mean}))
    settings["scale"] *= x[0]
    return state.mean * state.last.sum() * settings["scale"]


def test_changes_outside_happen_once():
    df = check(changes_its_arguments, POINTS[0], SimpleNamespace(mean=0.2), ["start"], {"scale": 2.0})
    before = CALLS
    df(POINTS[0], SimpleNamespace(mean=0.2), [], {"scale": 2.0})
    assert df.latest.reason is None and CALLS == before + 1


def test_changes_outside_survive_an_exception():
    def f(x, log):
        for v in x:
            log.append(v)
            assert v < 1
        return x.sum()

    with pytest.raises(AssertionError):
        adjoint.grad(f)(POINTS[0], log := [])
    assert log == [0.7, -1.2, 0.4, 1.9]


def test_a_change_is_seen_through_a_second_name():
    def f(x, a, b):
        a.scale = x[0]
        return b.scale * x[1]

    same = SimpleNamespace(scale=2.0)
    check(f, POINTS[0], same, SimpleNamespace(scale=3.0))
    check(f, POINTS[0], same, same)


def test_an_array_that_is_stored_outside_and_then_written_to():
    def f(x, state):
        state.y = y = x * 2
        y[0] = x[1] ** 2
        return state.y.prod()

    check(f, POINTS[0], SimpleNamespace())

"""A dynamic call works on copies, and a side exit starts the call again. Nobody must be able to tell."""

import collections
import functools
import io
import itertools
import queue
import threading
import types

import numpy as np
import pytest
from scipy import stats
from speculative import settled, unfollowable

import adjoint
from adjoint.driver import versions

cubes, identity = unfollowable(lambda x: np.sum(x**3)), unfollowable(lambda x: x)


def through_flat(a):
    a.flat[0] = 4.0


@pytest.mark.parametrize(
    "write",
    [
        lambda a: np.copyto(a, a + 1),
        lambda a: a.cumsum(out=a)[0],
        lambda a: np.random.default_rng(0).random(out=a)[0],
        through_flat,
    ],
)
def test_a_write_to_a_constant_argument_is_seen(write):
    hidden = unfollowable(write)

    def f(x):
        a = np.ones(10_000)
        hidden(a)
        return x * a.sum()

    versions.forget()
    df = adjoint.grad(f)
    assert [df(1.0) for _ in range(3)] == [f(1.0)] * 3


def test_an_array_with_two_names_is_one_object():
    kernel = unfollowable(lambda a, b: a @ b + (a.sum() if a is b else 0.0))

    def f(x):
        y = 2 * x
        return kernel(y, y)

    def g(x):
        y = 2 * x
        return y.sum() if identity(y) is y else y @ y

    def h(x):
        y = 2 * x
        return kernel(identity(y), y)

    assert settled(f, [0.6, 0.35], 2).latest.dynamic
    settled(g, [0.6, 0.35], 2)
    settled(h, [0.6, 0.35], 3)


def test_a_list_from_a_dynamic_call_is_unpacked():
    listed = unfollowable(lambda x: [x[0] * x[1], x[1] ** 2])

    def f(x):
        a, b = listed(x)
        return a * b

    assert settled(f, [0.6, 0.35], 2).latest.dynamic


def iterator():
    numbers = iter(list(range(100)))
    return lambda: sum(itertools.islice(numbers, 2))


def file():
    lines = io.BufferedReader(io.BytesIO(b"1\n2\n3\n4\n5\n6\n"))
    return lambda: len(lines.readline() + lines.peek())


def simple_queue():
    waiting = queue.SimpleQueue()
    return lambda: waiting.put(1) or waiting.qsize()


def counter():
    counts = collections.Counter()
    return lambda: counts.update("a") or counts["a"]


def default_dict():
    groups = collections.defaultdict(list)
    return lambda: groups[len(groups)] or len(groups)


def thread_local():
    local = threading.local()
    local.count = 0

    def step():
        local.count += 1
        return local.count

    return step


def distribution():
    normal = stats.norm()
    normal.random_state = np.random.default_rng(0)
    return lambda: normal.rvs()


def spawning():
    rng = np.random.default_rng(0)
    return lambda: rng.spawn(1)[0].random()


def shrinking_set():
    left = set(range(10))
    return lambda: left.difference_update({len(left) - 1}) or len(left)


def callback():
    seen = []
    note = np.vectorize(lambda t: seen.append(t) or len(seen))
    return lambda: note(0.0) + np.apply_along_axis(note.pyfunc, 0, np.zeros(1))


def sequence():
    points = stats.qmc.Sobol(1, seed=0)
    return lambda: points.random(1)[0, 0]


@pytest.mark.parametrize(
    "stateful",
    [iterator, file, simple_queue, counter, default_dict, shrinking_set, thread_local, callback]
    + [distribution, spawning, sequence],
)
def test_state_moves_once_in_a_call_that_exits(stateful):
    step, twin = unfollowable(stateful()), stateful()

    def f(x):
        return step() * (cubes(x) if x > 5 else x)

    versions.forget()
    df = adjoint.grad(f)
    assert [df(x) for x in (1.0, 1.0, 1.0, 6.0)] == [twin() * slope for slope in (1, 1, 1, 108)]


def test_a_zero_keeps_its_sign():
    signs = -np.zeros(2)

    def f(x):
        signs[0] += 1
        return cubes(x) if x > 5 else x

    adjoint.grad(f)(6.0)
    assert signs[0] == 1 and np.signbit(signs[1])


def test_a_change_to_a_long_dict_is_seen():
    table = dict.fromkeys(range(100), 1.0)
    change = unfollowable(lambda: table.__setitem__(3, table[3] + 1))

    def f(x):
        change()
        return x * sum([table[k] for k in range(int(x))])

    df = adjoint.grad(f)
    assert [df(5.5) for _ in range(3)] == [6, 7, 8]


def test_a_tie_in_the_truth_of_a_number_before_an_arm_that_is_left_out():
    def f(x):
        y = x * x
        if x:
            y += x * cubes(x + 1)
        return y

    assert adjoint.grad(f)(0.0) == pytest.approx(1)


def test_a_tie_between_the_texts_of_two_numbers():
    df = adjoint.grad(lambda x, y: 2 * x if str(x) == str(y) else x + y)
    assert df(1.0, 1.0) == pytest.approx(1)


def test_a_tie_beside_random_draws():
    scaled, rng = unfollowable(lambda x: 1.0 if x == 0 else 1 + x), np.random.default_rng(0)
    df = adjoint.grad(lambda x: scaled(x) * rng.random())
    np.testing.assert_allclose([df(x) for x in (0.5, 0.5, 0.0)], np.random.default_rng(0).random(3))


@pytest.mark.parametrize("room", [None, 0])
def test_a_cached_function_runs_when_f_calls_it(room):
    state = types.SimpleNamespace(calls=0)
    cached = functools.lru_cache(room)(lambda: float(state.calls))

    def f(x):
        state.calls += 1
        return x * cached()

    df = adjoint.grad(f)
    versions.forget()
    for calls in range(1, 4):
        assert df(1.0) == calls
        cached.cache_clear()


@pytest.mark.parametrize("view", [vars, lambda x: collections.ChainMap(vars(x))])
def test_a_change_is_seen_through_the_objects_dict(view):
    table = view(state := types.SimpleNamespace(a=1.0))

    def f(x):
        state.a += 1
        return x * table["a"]

    assert adjoint.grad(f)(1.0) == 2


def test_a_pooled_object_is_changed_through_its_dict():
    class Bead:
        def __init__(self):
            self.x = 1.0

    beads = [Bead() for _ in range(100)]
    table = vars(beads[3])

    def f(p):
        table["x"] = p * p
        return p * sum(bead.x for bead in beads)

    assert adjoint.value_and_grad(f)(3.0) == (3 * 108, 99 + 27)


def test_what_a_repr_changes_is_undone_before_a_side_exit():
    class Loud:
        count = 0

        def __repr__(self):
            self.count += 1
            return "loud"

    loud, cube = Loud(), unfollowable(lambda x: x**3)
    size = unfollowable(lambda x: x * len(repr(loud)))
    df = adjoint.grad(lambda x: size(x) + (cube(x) if x > 1 else 0.0))
    assert [df(x) for x in (0.5, 0.5, 0.5, 2.0)] == [4, 4, 4, 16] and loud.count == 4

"""The general translation follows what Python calls implicitly, and hands over to specialised code."""

import contextlib
import copy
import functools
import heapq
import io
import warnings
from collections import namedtuple

import numpy as np
import pytest

from adjoint import AdjointError, grad, jvp, source

pytestmark = pytest.mark.usefixtures("analyses")


class Converged(Exception):
    def __init__(self, value):
        super().__init__("done")
        self.value = value**2


def exception_computes(x):
    try:
        raise Converged(x)
    except Converged as done:
        return done.value


class Squaring:
    def __get__(self, instance, owner=None):
        return instance.stored

    def __set__(self, instance, value):
        instance.stored = value * value


class Hooked:
    level = Squaring()

    def __setattr__(self, name, value):
        super().__setattr__(name, value)


def descriptor_behind_setattr(x):
    hooked = Hooked()
    hooked.level = x
    return hooked.level


class Job:
    def __init__(self, size):
        self.size = size

    @functools.cached_property
    def cost(self):
        return self.size**2

    def __lt__(self, other):
        return self.cost < other.cost


def cache_filled_by_a_comparison(x):
    heap = [Job(x + 1)]
    heapq.heappush(heap, Job(x))
    return heap[0].cost


class Restored:
    def __setstate__(self, state):
        self.value = state["value"] ** 2


def copy_hook(x):
    original = Restored()
    original.value = x
    return copy.copy(original).value


@contextlib.contextmanager
def squared_on_exit(a):
    yield
    a *= a


def manager_entered_while_constant(x):
    a = np.zeros(1)
    with squared_on_exit(a):
        a += x
    return a[0]


def exit_stack_callback(x):
    a = np.array([x])
    with contextlib.ExitStack() as stack:
        stack.callback(np.multiply, a, x, out=a)
    return a[0]


class Point(namedtuple("Point", "a b")):
    def __new__(cls, a, b):
        return super().__new__(cls, a * a, b)


def named_tuple_with_new(x):
    return Point(x, 1.0).a


def generator_that_only_returns(x):
    def nothing():
        return x**2
        yield

    try:
        next(nothing())
    except StopIteration as stop:
        return stop.value


def memoised_recursion(x):
    @functools.cache
    def half_sum(n):
        return x * x if n == 0 else 0.5 * (half_sum(n - 1) + half_sum(n - 1))

    return half_sum(60)


def deep_recursion(x, depth=400):
    return x * x if depth == 0 else deep_recursion(x, depth - 1)


@pytest.mark.parametrize(
    "square",
    [
        exception_computes,
        descriptor_behind_setattr,
        cache_filled_by_a_comparison,
        copy_hook,
        manager_entered_while_constant,
        exit_stack_callback,
        named_tuple_with_new,
        generator_that_only_returns,
        memoised_recursion,
        deep_recursion,
    ],
)
def test_roundabout_ways_to_square(square):
    assert grad(square)(3.0) == 6.0
    assert jvp(square, (3.0,), (1.0,)) == (9.0, 6.0)


def test_a_captured_print_is_not_read_back():
    def f(x):
        with contextlib.redirect_stdout(io.StringIO()) as buffer:
            print(x)
        return float(buffer.getvalue()) * x

    with pytest.raises(AdjointError, match="written out as text"):
        grad(f)(3.0)


def test_writes_reach_an_argument_made_of_integers():
    def f(x):
        x[0] = x[1] * 2
        return x[0] * x[2]

    for argument in (np.arange(3), [0, 1, 2]):
        assert list(grad(f)(argument)) == [0, 4, 2]
        assert list(argument) == [2, 1, 2]


def test_a_patched_library_function_is_followed(monkeypatch):
    df = grad(lambda x: np.sin(x))
    assert df(0.0) == 1
    monkeypatch.setattr(np, "sin", np.negative)
    assert df(0.0) == -1


def test_wrt_is_not_guessed_through_a_wrapper_that_adds_an_argument():
    def scaled(k, a, b):
        return k * a * b

    wrapper = functools.wraps(scaled)(lambda *args: scaled(10.0, *args))
    with pytest.raises(AdjointError, match="does not fit"):
        grad(wrapper, wrt="a")(2.0, 3.0)


def test_the_source_says_why_it_is_general(analyses):
    text = " ".join(source(grad(exception_computes), 3.0).replace("#", "").split())
    assert ("It was not specialised" if analyses else "analyses are switched off") in text


def test_one_array_under_two_names_warns_where_they_are_compared():
    def f(a, b):
        return np.sum(a * b) if a is not b else 0.0

    x = np.ones(2)
    with pytest.warns(RuntimeWarning, match="two names") as caught:
        assert grad(f)(x, x) == pytest.approx(x)
    assert caught[0].lineno == f.__code__.co_firstlineno + 1
    with warnings.catch_warnings(action="error"):
        assert grad(f)(x, 2 * x) == pytest.approx(2 * x)


def test_an_object_whose_class_names_no_module():
    class Proxy:
        __module__ = property(lambda self: "elsewhere")
        scale = 3.0

    assert grad(lambda x, settings: x * settings.scale)(2.0, Proxy()) == 3.0


def test_the_dict_of_an_object_holds_its_derivatives(analyses):
    class Pair:
        def __init__(self, a, b):
            self.a, self.b = a, b

    def f(x):
        return np.sum(copy.deepcopy(vars(Pair(x * x, 3 * x)))["a"])

    assert grad(f)(np.arange(3.0)).tolist() == [0, 2, 4]

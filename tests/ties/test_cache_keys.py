"""A cache that plain f has filled skips work that has a derivative, whatever its keys are made of."""

import contextlib
import dataclasses
import hashlib
import types
from collections import OrderedDict

import numpy as np
import pytest

import adjoint


@dataclasses.dataclass(frozen=True)
class Parameters:
    rate: float


def in_a_dict(cache, key, x):
    if key not in cache.table:
        cache.table[key] = x**3
    return cache.table[key]


def in_a_list(cache, key, x):
    if key not in cache.keys:
        cache.keys.append(key)
        cache.value = x**3
    return cache.value


def by_position(cache, key, x):
    try:
        cache.keys.index(key)
    except ValueError:
        cache.keys.append(key)
        cache.value = x**3
    return cache.value


def as_the_last(cache, key, x):
    if key != cache.last:
        cache.last, cache.value = key, x**3
    return cache.value


def tabulated(key):
    if key != 1.5:
        raise LookupError
    return 3.375


def in_a_handler(cache, key, x):
    try:
        return tabulated(key)
    except LookupError:
        return x**3


def after_suppressing(cache, key, x):
    value = x**3
    with contextlib.suppress(LookupError):
        value = tabulated(key)
    return value


@pytest.mark.parametrize(
    ("cached", "key"),
    [
        (in_a_dict, lambda x: str(hash(OrderedDict(rate=x).__repr__()))),
        (in_a_dict, lambda x: int(hashlib.sha1(repr(x).encode()).hexdigest(), 16)),
        (in_a_dict, lambda x: Parameters(x)),
        (in_a_list, lambda x: Parameters(x)),
        (in_a_list, lambda x: f"rate {x}"),
        (as_the_last, lambda x: (str(x), 1)),
        (by_position, lambda x: x),
        (in_a_handler, lambda x: x),
        (after_suppressing, lambda x: x),
    ],
)
def test_the_skipped_work_has_its_derivative(cached, key):
    cache, x = types.SimpleNamespace(table={}, keys=[], last=None, value=0.0), np.array([1.5, 2.0])

    def f(x):
        return cached(cache, key(x[0]), x[0]) * x[1]

    assert f(x) == 6.75
    df = adjoint.grad(f)
    for _ in range(2):
        np.testing.assert_allclose(df(x), [13.5, 3.375], rtol=1e-9)


def summed(x):
    if x[0] != 1.5:
        raise LookupError
    total = 0.0
    for _ in range(200):
        total = total + x[1] / 200
    return total * 3.375


def test_the_handler_is_in_a_caller_that_is_not_specialised():
    def f(x):
        eval("1")
        try:
            return summed(x)
        except LookupError:
            return x[0] ** 3 * x[1]

    df = adjoint.grad(f)
    for _ in range(6):
        np.testing.assert_allclose(df(np.array([1.5, 2.0])), [13.5, 3.375], rtol=1e-9)

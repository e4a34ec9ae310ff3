"""Compiled code that iterates or asks, given objects that compute as they are read."""

import collections
import heapq
import itertools
import math
from collections.abc import Mapping

import numpy as np
import pytest
from checking import check

from adjoint import AdjointError, grad

X = np.array([0.6, 1.3, 0.8, 1.1])


class Squares(Mapping):
    def __init__(self, x):
        self.x = x

    def __iter__(self):
        return iter(range(len(self.x)))

    def __len__(self):
        return len(self.x)

    def __getitem__(self, k):
        return self.x[k] ** 2


class Series:
    """It has keys, but iterates over its values."""

    def __init__(self, x):
        self.x = x

    def keys(self):
        return range(len(self.x))

    def __iter__(self):
        return (self[k] for k in self.keys())

    def __getitem__(self, k):
        return self.x[k] ** 3


class Doubled(dict):
    def __getitem__(self, key):
        return 2 * super().__getitem__(key)


def values_are_read(x):
    s, found = Series(x), []
    found.extend(s)
    found += [*tuple(s), *sorted(s), max(s), *map(math.sin, s), *itertools.chain(s), *heapq.nlargest(2, s)]
    return np.array(found + [a * b for a, b in zip(s, collections.deque(s))])


def entries_are_read(x):
    updated, merged = {}, {}
    updated.update(Series(x))
    updated.update(np.stack([[7, 8], x[:2]], 1))
    merged |= Squares(x)
    made = [kind(Squares(x)) for kind in (collections.OrderedDict, collections.Counter, Doubled)]
    made += [collections.defaultdict(float, Series(x)), {**Series(x)}, dict(Doubled(a=x[0]))]
    return np.array([value for d in (updated, merged, *made) for value in d.values()])


def flat_keeps_its_place(x):
    items = (x**2).reshape(2, 2).T.flat
    first = next(items)
    return np.array([first, *(a * b**2 for a, b in zip(items, items)), next(items, x[0]), *x.flat.copy()])


def flat_is_used_up(x):
    items = x.flat
    return np.array([v**2 for v in items] + [v**3 for v in items])


def masked_flat(x):
    y = np.ma.masked_less(x**2, 0.5).reshape(2, 2)
    y.flat[1] = x[0] * y.flat[2]
    return np.array([*(v for v in y.flat if v is not np.ma.masked), *y.flat[1:3]])


def reflected_methods(x):
    return (x * 2).__rsub__(x**2) + x[0].__rtruediv__(x[1])


@pytest.mark.parametrize(
    "f",
    [
        values_are_read,
        entries_are_read,
        flat_keeps_its_place,
        flat_is_used_up,
        masked_flat,
        reflected_methods,
    ],
)
def test_items_keep_their_derivatives(f):
    check(f, X, order=1)


class Lazy:
    def __init__(self, x):
        self.x, self.known = x, None

    @property
    def squares(self):
        if self.known is None:
            self.known = self.x**2
        return self.known

    @squares.deleter
    def squares(self):
        self.known = 2 * self.squares

    def __len__(self):
        return len(self.squares)

    def __int__(self):
        return int(self.squares[0])

    def __delitem__(self, k):
        self.known = np.delete(self.squares, k)

    def __array__(self, dtype=None, copy=None):
        return self.squares


@pytest.mark.usefixtures("analyses")
def test_what_a_special_method_keeps_has_its_derivative():
    def f(x):
        a, b, c, d, e, g, h = made = [Lazy(k * x) for k in range(1, 8)]
        del d[0], e.squares
        count = hasattr(a, "squares") + len(b) + int(c) + np.ndim(g) + (1 if h else 0)
        return count * np.concatenate([item.squares for item in made])

    check(f, X, order=1)


class LazyKey(Lazy):
    def __hash__(self):
        return hash(self.squares[0])

    __index__ = Lazy.__int__


@pytest.mark.parametrize("use", [lambda key: {key: 1}, lambda key: key in {1}, range])
def test_what_a_key_keeps_out_of_sight_is_refused(use):
    def f(key, is_read_first=False):
        size = len(key.squares) if is_read_first else 1
        use(key)
        return size * key.squares[1]

    for g, x in (f, LazyKey(X)), (lambda x: f(LazyKey(x)), X):
        with pytest.raises(AdjointError, match="`LazyKey.known` was computed while"):
            grad(g)(x)
    np.testing.assert_allclose(grad(lambda x: f(LazyKey(x), True))(X), [0, 8 * X[1], 0, 0])

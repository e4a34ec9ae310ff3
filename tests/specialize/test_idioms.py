"""Everyday idioms that must compile, and the guards that keep them right when their surroundings change."""

import collections
import contextlib
import copy
import enum
import functools
import inspect
import math
import pathlib
import re
import sys
import types
import typing

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy import constants, sparse, stats
from scipy.sparse.linalg import spsolve
from scipy.spatial import distance

import adjoint

X = np.array([0.6, 0.35, 0.8])
NAMES, TYPES = {"a", "b"}, frozenset({np.float64})
ORDERED = collections.OrderedDict(a=2.0, b=3.0)
CHAIN = collections.ChainMap({}, {f"k{k}": {"factor": 1.0 + k} for k in range(1000)})
PATTERN = re.compile("([a-z]+)([0-9]+)")
BAND = sparse.csc_array(np.array([[2.5, -1, 0], [-0.5, 2.5, -1], [0, -1, 2.5]]))


class Level(enum.IntEnum):
    LOW, HIGH = 1, 2


class Lazy:
    def __init__(self, table):
        self.table = table

    def __getattr__(self, name):
        try:
            return self.table[name]
        except KeyError:
            raise AttributeError(name) from None

    @property
    def b(self):
        return self.absent  # so `__getattr__` is asked for `b`


class Lowered(collections.abc.Mapping):
    def __init__(self, **table):
        self.table = table

    def __getitem__(self, key):
        return self.table[key.lower()]

    def __iter__(self):
        return iter(self.table)

    def __len__(self):
        return len(self.table)


class Doubled:
    def __get__(self, instance, owner):
        return instance._value

    def __set__(self, instance, value):
        instance._value = 2 * value


class Made:
    value = Doubled()

    def __new__(cls, x):
        made = super().__new__(cls)
        made.first = x
        return made

    def __init__(self, x):
        self.value = x * x


class Stalled(Exception):
    def __init__(self, message, last):
        super().__init__(message)
        self.last = last


class Saved:
    __array__ = lambda self: self.x  # noqa: E731

    def __init__(self, x):
        self.x, self.scratch = x, None

    def __getstate__(self):
        return {name: x for name, x in super().__getstate__().items() if name != "scratch"}

    def __setstate__(self, state):
        self.__dict__.update(state, scratch=2.0)


SCALE = 1.0


class Scale:
    def __init__(self, new):
        self.new, self.old = new, SCALE

    def __enter__(self):
        global SCALE
        SCALE = self.new
        return self.old

    def __exit__(self, *error):
        global SCALE
        SCALE = self.old
        return error[0] is ZeroDivisionError


@contextlib.contextmanager
def scale(new):
    global SCALE
    old, SCALE = SCALE, new
    try:
        yield old
    finally:
        SCALE = old


LAZY = Lazy({"a": 2.0, "b": 3.0})


@functools.cache
def ramp(n):
    return np.arange(n) * 1.0


@functools.singledispatch
def scaled(x, k=2):
    return x * k


scaled.register(np.ndarray, lambda x: x * x)


def missing_parts(p):
    found = 0
    for read in (
        lambda: vars(LAZY)["z"],
        lambda: LAZY.z,
        lambda: p.shape[2],
        lambda: iter(p[0]),
        lambda: (1.5).shape,
    ):
        try:
            read()
        except (LookupError, AttributeError, TypeError):
            found += 1
    return found * p


def own_dict(p):
    made = Made(p)
    made.__dict__.update(z=p * 3)
    return made.z * made.__dict__["first"] * made.__class__(p).value * len(made.__dict__)


def placeholder(p):
    box = types.SimpleNamespace(before=p, last=np.atleast_2d(np.array([None] * 2)).T[:, 0].copy())
    for k in range(40):
        box.before, box.last = copy.deepcopy(p), p * k
    return box.before * box.last


def starts_as_a_list(p):
    found = []
    for k in range(40):
        found = np.append(found, p[0] * p[1] * k)
    return found


def checks_keywords(p):
    given = {"a": p, "c": 2}
    unknown = given.keys() - {"a", "b"}
    both = set(given) & NAMES | {"z"}
    return p * len(sorted(unknown)[0]) * len(both) * (set("a") <= both) * (not both.issubset(NAMES))


def own_exception(p):
    if p[0] > 5:
        raise Stalled("too large", last=p)
    return p * p


def copies(p):
    shallow, deep = copy.copy(saved := Saved(p * p)), copy.deepcopy(saved)
    saved.x *= 3
    return np.asarray(shallow) * deep.x * deep.scratch


def views(p):
    values = {"a": p[0], "b": p[1]}.values()
    return p * sum(values) * max(values) * len(values) * ({"a": "b"} == {"a": "b"})


def by_hand(p):
    items, pairs = iter(p), iter(range(100))
    total = next(items) * sum(x * x for x in items)
    for _ in range(60):
        total = total + 1e-5 * p[0] * next(pairs, 0.5) * next(pairs, p[1])
    return total


def silenced(p):
    old = np.seterr(invalid="ignore")
    roots = np.sqrt(p - 0.5)
    np.seterr(**old)
    return roots[::2]


def optional(p):
    return math.atan2(p[0] if p[1] > 0 else None, p[2])


def managers(p):
    with (
        Scale(3.0) as old,
        scale(2.0) as older,
        contextlib.suppress(KeyError),
        contextlib.nullcontext(p) as q,
    ):
        inside = q * SCALE * old * older
    return inside * SCALE


def named(p):
    try:
        p.name = "p"
    except AttributeError:
        return p * p


def conversions(p):
    q = p * p
    np.real(np.array(q, float, copy=None)).astype(float, copy=False)[0] = p[1]
    return q * q


def regular_covariance(p):
    return stats.multivariate_normal.logpdf(p, cov=np.diag(p) + 0.1, allow_singular=True)


def solves(p):
    for _ in range(3):
        p = spsolve(BAND, np.sin(p))
    return p


IDIOMS = {
    "sets": lambda p: p * ("a" in NAMES) * (p.dtype.type in TYPES) * len(sorted(NAMES)),
    "ordered": lambda p: p * ORDERED.get("z", 2) * sum(v for _, v in ORDERED.items()),
    "chain": lambda p: p * CHAIN["k3"]["factor"] * ("z" not in CHAIN),
    "enums": lambda p: p[0] * Level.HIGH * Level["HIGH"].value * Level(2).value * p,
    "signature": lambda p: p * ("k" in inspect.signature(scaled).parameters),
    "pattern": lambda p: p * int(PATTERN.match("ab12").group(2)) * len(str(pathlib.Path("ab"))),
    "version": lambda p: p * (sys.version_info >= (3, 8)) * constants.value("standard atmosphere"),
    "cache": lambda p: p * ramp(3),
    "dispatch": lambda p: scaled(p) + scaled(p[0]),
    "wraps": lambda p: functools.wraps(ramp)(lambda x: x * x)(p),
    "one-liners": lambda p: typing.cast(np.ndarray, p) * (not sparse.issparse(p)),
    "fallback": lambda p: Lazy({"a": p}).a * LAZY.b * getattr(LAZY, "z", 2) * hasattr(LAZY, "a"),
    "mapping": lambda p: (
        (m := Lowered(a=p, b=2)).get("A")
        * m.get("z", 3)
        * ("B" in m)
        * dict(m.items())["a"]
        * sum(m.values())
    ),
    "zip": lambda p: dict(zip("ab", p))["b"] * p,
    "list": lambda p: [p[0], p[1]] - p[2] ** 2,
    "roots": lambda p: np.abs(np.roots(p)),
    "eig": lambda p: scipy.linalg.eig(np.outer(p, p) + np.diag(p))[0].real ** 2,
    "emath": lambda p: np.abs(np.emath.sqrt(p - 0.5)) + np.real_if_close(p * p + 0j).real,
    "squareform": lambda p: distance.squareform(p * p),
} | {
    f.__name__: f
    for f in (
        missing_parts,
        own_dict,
        placeholder,
        own_exception,
        copies,
        views,
        by_hand,
        silenced,
        optional,
        managers,
        named,
        starts_as_a_list,
        checks_keywords,
        conversions,
        regular_covariance,
        solves,
    )
}


def compiled(f, *args):
    gradient = adjoint.value_and_grad(f, backend="numpy")
    found = gradient(*args)
    assert gradient.latest.reason is None, gradient.latest.reason
    return found


def summed(f):
    def total(p):
        return np.sum(f(p))

    total.__code__ = total.__code__.replace()  # closures over one code object share a limit on their versions
    return total


@pytest.mark.parametrize("name", IDIOMS)
def test_it_compiles(name):
    value, gradient = compiled(f := summed(IDIOMS[name]), X)
    assert_allclose(value, f(X))
    assert_allclose(gradient, [(f(X + h) - f(X - h)) / 2e-6 for h in np.eye(3) * 1e-6], 1e-6, 1e-8)
    if name in ("list", "roots", "eig", "emath", "squareform", "solves", "conversions", "managers"):
        assert_allclose(adjoint.jvp(f, (X,), (X**2,))[1], gradient @ X**2)


def test_a_look_up_is_repeated_at_each_call():
    names, under, holder = {"a"}, {"a": 2.0}, Lazy({})
    chain = collections.ChainMap({}, under)

    def f(x):
        return x * (chain["a"] if "a" in names else 7.0) * getattr(holder, "k", 1.0)

    assert compiled(f, 1.0)[1] == 2
    under["a"] = 3.0
    assert compiled(f, 1.0)[1] == 3
    chain["a"], holder.k = 4.0, 2.0
    assert compiled(f, 1.0)[1] == 8
    names.clear()
    assert compiled(f, 1.0)[1] == 14


def test_a_look_up_sees_what_f_has_changed():
    under = {"a": 2.0}
    chain = collections.ChainMap({}, under)

    def f(x):
        under["a"] = under["a"] + 1
        return x * chain["a"]

    assert [adjoint.grad(f)(1.0) for _ in range(2)] == [3, 4]


@pytest.mark.parametrize("wrap", [collections.OrderedDict, collections.ChainMap])
def test_a_look_up_finds_a_differentiated_value(wrap):
    def read(table):
        return table["a"] * table.get("a") * sum(table.values())

    assert adjoint.grad(lambda x: read(wrap({"a": x})))(2.0) == 12


def test_a_differentiated_mapping():
    assert adjoint.grad(lambda table: table["a"] * table.get("a"))(ORDERED) == {"a": 4, "b": 0}


def test_a_cache_of_differentiated_values():
    def call(cached):
        return cached(2)

    assert adjoint.grad(lambda x: call(functools.cache(lambda n: x**n)))(3.0) == 6


def test_a_failed_look_up_is_tried_again():
    memo = {}

    def f(x):
        try:
            k = memo["a"]
        except KeyError:
            k = memo["a"] = float(id(memo) > 0)
        return x * k

    adjoint.value_and_grad(f, backend="numpy")(1.0)
    assert compiled(f, 1.0)[1] == 1


@pytest.mark.parametrize("error", [lambda y: ValueError("late", y), lambda y: Stalled(y, y)])
def test_a_caller_uses_the_value_in_an_exception(error):
    def square(x):
        if x > 1:
            raise error(x * x)
        return x

    def f(x):
        try:
            return square(x)
        except (ValueError, Stalled) as caught:
            return caught.args[-1]

    assert adjoint.grad(f)(3.0) == 6


def test_an_exception_of_the_users_class_is_raised():
    with pytest.raises(Stalled, match="too large") as caught:
        compiled(summed(own_exception), X * 10)
    assert_allclose(caught.value.last, X * 10)


def test_a_value_outlives_a_trial_that_always_raises():
    def f(p):
        q = p * p
        try:
            raise ValueError(np.sum(q) + 1)
        except ValueError:
            return np.sum(q * 2)

    assert_allclose(compiled(f, X)[1], 4 * X)


def test_a_manager_sees_an_exception():
    def f(x, y):
        with Scale(3.0), scale(2.0):
            x = x * SCALE
            x = x * math.sqrt(1 / y)
        return x * SCALE

    assert compiled(f, 1.0, 4.0) == (1, 1)
    assert adjoint.value_and_grad(f, backend="numpy")(1.0, 0.0) == (2, 2)
    with pytest.raises(ValueError, match="domain|nonnegative"):
        compiled(f, 1.0, -1.0)
    assert SCALE == 1


def test_a_side_exit_puts_back_the_error_modes():
    def f(x):
        old = np.seterr(under="warn")
        x = x * (2 if x < 5 else len(bytes(3)))
        np.seterr(**old)
        return x

    before = np.geterr()
    assert [adjoint.grad(f)(x) for x in (1.0, 7.0)] == [2, 3]
    assert np.geterr() == before


def test_grids_and_arrays_from_the_constructor():
    def f(x):
        n = len(x)
        i, j = np.mgrid[0:n, 1 : 2 * n : 2]
        u, v = np.ogrid[-1 : 1 : n * 1j, :n]
        table = np.ndarray((n, n), dtype=x.dtype)
        table[:] = x[i] * j + u * v
        return np.sum(table)

    value, gradient = compiled(f, X)
    assert value == f(X)
    assert_allclose(gradient, 9)

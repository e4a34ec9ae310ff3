"""Arguments whose classes build themselves in their own way."""

import enum
import random
import time
import types
from collections import OrderedDict, defaultdict, deque

import numpy as np
import pytest

import adjoint


class Strict(dict):
    def update(self, other):
        raise ValueError("only its own kind can be merged")

    def clear(self):
        raise TypeError("it is frozen")

    __setitem__ = __copy__ = clear


class Named(OrderedDict):
    def __new__(cls, name, /, **items):
        return super().__new__(cls)

    def __init__(self, name, /, **items):
        super().__init__(items)
        self.name = name


class Defaulted(defaultdict):
    __slots__ = ("unit",)

    def __init__(self, **items):
        super().__init__(float, items)
        self.unit = "m"


class ItsOwnAttributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Mirrored(dict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items)


class Boxed(dict):
    def __init__(self, **items):
        super().__init__({key: [value] for key, value in items.items()})

    def __setitem__(self, key, value):
        super().__setitem__(key, [value])

    def __getitem__(self, key):
        return super().__getitem__(key)[0]

    def items(self):
        return [(key, self[key]) for key in self]


def test_a_dict_that_stores_other_things_than_it_shows(analyses):
    assert adjoint.grad(lambda p: p["a"] ** 2 * p["b"])(Boxed(a=3.0, b=2.0)).items() == [("a", 12), ("b", 9)]


class Point(list):
    def __init__(self, a, b):
        super().__init__([a, b])

    def extend(self, items):
        raise TypeError("it has two coordinates")

    append = extend


class Window(deque):
    def __init__(self, a, b):
        super().__init__([a, b], 2)


@pytest.mark.parametrize(
    "p", [Strict(a=3.0, b=2.0), Named("p", a=3.0, b=2.0), Defaulted(a=3.0, b=2.0)], ids=type
)
def test_a_dict_with_methods_of_its_own(p, analyses):
    found = adjoint.grad(lambda p: p["a"] ** 2 * p["b"])(p)
    assert type(found) is type(p) and dict(found) == {"a": 12, "b": 9} and dict(p) == {"a": 3, "b": 2}
    for setting in ("name", "unit", "default_factory"):
        assert getattr(found, setting, None) == getattr(p, setting, None)


@pytest.mark.parametrize("cls", [ItsOwnAttributes, Mirrored])
def test_items_that_are_attributes_too(cls, analyses):
    found = adjoint.grad(lambda p: p.a**2 * p["b"] + p["a"])(cls(a=3.0, b=2.0))
    assert (found.a, found["a"], found.b) == (13, 13, 9)


@pytest.mark.parametrize("cls", [Point, Window])
def test_a_sequence_with_a_constructor_of_its_own(cls, analyses):
    found = adjoint.grad(lambda p: p[0] ** 2 * p[1])(p := cls(3.0, 2.0))
    assert type(found) is cls and list(found) == [12, 9]
    assert getattr(found, "maxlen", None) == getattr(p, "maxlen", None)


def test_an_object_of_a_compiled_class_is_a_leaf(analyses):
    class Dice(random.Random):
        """Its base is on the heap, as those of pybind11 and nanobind are."""

    assert adjoint.grad(lambda p: p["a"] ** 2)({"a": 2.0, "dice": Dice(0)})["a"] == 4


def test_an_array_keeps_its_dtype_beside_others_in_a_tuple(analyses):
    real, wide = np.array([1, -2], np.float32), np.array([1j, 2])
    _, tangent = adjoint.jvp(lambda a, b, k: (a, b)[k] * 2, (real, wide, 0), (real, wide, None))
    assert tangent.dtype == np.float32 and tangent.tolist() == [2, -4]


class Scaled(tuple):
    scale = 1.0

    def __new__(cls, items, scale):
        self = super().__new__(cls, items)
        self.scale = scale
        return self


class Weighted(list):
    def __init__(self, items, scale):
        super().__init__(items)
        self.scale, self.name = scale, "weights"


@pytest.mark.parametrize("cls", [Scaled, Weighted])
def test_a_float_beside_the_items_is_differentiated(cls):
    value, gradient = adjoint.value_and_grad(lambda x: x[0] * x.scale)(cls([2.0], 3.0))
    assert (value, gradient[0], gradient.scale) == (6, 3, 2)
    assert adjoint.jvp(lambda x: cls([x], x * x), (3.0,), (1.0,))[1].scale == 6
    vector, unflatten = adjoint.flatten(cls([2.0], 3.0))
    assert unflatten(2 * vector).scale == 6
    assert adjoint.jacobian(lambda x: x[0] * x.scale)(cls([2.0], 3.0)).scale == 2


class Doubling(float):
    def __mul__(self, other):
        return Doubling(super().__mul__(other) * 2)


class Level(float, enum.Enum):
    HIGH = 2.0


def test_a_subclass_of_float_keeps_its_meaning():
    def f(p):
        return (p["x"] * p["x"]).real * (3 if p["level"] is Level.HIGH else 1) + p["day"].tm_mday

    p = types.MappingProxyType({"x": Doubling(5), "level": Level.HIGH, "day": time.gmtime(0)})
    value, gradient = adjoint.value_and_grad(f)(p)
    assert (value, gradient["x"], gradient["level"]) == (151, 60, None)
    assert adjoint.jvp(adjoint.grad(lambda x: x * x), (Doubling(5),), (1.0,)) == (20, 4)


def test_containers_in_the_attributes_of_a_subclass(analyses):
    class Settings(dict):
        pass

    p = Settings(a=1.0)
    p.weights, p.inner, p.names = [3.0], types.SimpleNamespace(rate=4.0, owner=p), ["x"]
    found = adjoint.grad(lambda p: p["a"] * p.weights[0] * p.inner.rate)(p)
    assert (found["a"], found.weights, found.inner.rate, found.names) == (12, [4], 3, ["x"])


def test_an_object_is_not_asked_for_attributes_while_it_is_half_built(analyses):
    class Table:
        __slots__ = ("first", "items")

        def __new__(cls, x):
            self = object.__new__(cls)
            self.first = x
            self.items = {"square": x * x}
            return self

        def __getattr__(self, name):
            return self.items[name]

    assert adjoint.grad(lambda x: Table(x).square)(3.0) == 6

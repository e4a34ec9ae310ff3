"""Containers, iterators and the object protocol."""

import collections
import copy
import dataclasses
import functools
import itertools as it
import operator
from types import SimpleNamespace

import numpy as np
from case import Case


def weigh(items):
    return sum(k * v * v for k, v in enumerate(items, 1))


def deque_rotates_and_extends_left(x):
    d = collections.deque(x[:3], maxlen=4)
    d.rotate(1)
    d.extendleft(x[3:5] ** 2)
    d.reverse()
    d[1] *= d.popleft()
    d += [x[5]]
    return weigh(d)


def equal_values_keep_their_own_derivatives(x):
    frozen = float(np.round(x[0] * 0))
    a = [frozen, x[1], x[2], frozen + 1]
    a.remove(0.0)
    a *= 2
    a[::3] = a[1::3]
    return weigh(a) * a.index(x[2]) + a.count(x[2]) * x[0]


def dict_views_are_live(x):
    d = dict(zip("abc", x))
    values = d.values()
    d["a"] *= x[3]
    d.update(z=x[4], b=d.pop("c"))
    key, last = d.popitem()
    chain = collections.ChainMap({}, {**d, key: last * x[5]})
    chain["a"] = chain["z"] * 2
    return weigh(values) + weigh(chain.values())


def shallow_and_deep_copies(x):
    y = x**2
    box = {"a": y, "b": [y]}
    shallow, deep = copy.copy(box), copy.deepcopy(box)
    deep["a"][0] *= x[1]
    shallow["a"][1] *= x[2]
    return weigh(deep["b"][0]) + 2 * weigh(box["b"][0])


def itertools_medley(x):
    a, b = it.tee(v * v for v in x)
    next(b)
    parts = [
        it.starmap(operator.mul, zip(a, b)),
        it.islice(it.cycle(x[:2]), 5),
        it.compress(x, [1, 0, 1]),
        it.takewhile(lambda v: v < 4, it.count(x[0], x[1])),
        (p - q for p, q in it.pairwise(x)),
        map(sum, it.zip_longest(x, x[:2], fillvalue=x[3])),
        it.accumulate(x, operator.mul, initial=x[2]),
        it.repeat(x[4], 2),
    ]
    return weigh(it.chain.from_iterable(parts))


def operator_functions_mutate(x):
    y = x * 2
    operator.imul(y, x)
    operator.setitem(y, 0, operator.methodcaller("dot", x)(y))
    rows = functools.reduce(operator.iadd, [y[:2], y[2:4], y[4:]])
    return weigh(y) + weigh(rows)


def zip_takes_one_too_many(x):
    source = iter(x**2)
    pairs = list(zip(source, range(2)))
    return pairs[1][0] * next(source) + weigh(source) + next(source, x[0])


def tuple_slot_is_changed_before_the_error(x):
    t = (x**2,)
    try:
        t[0] *= x
    except TypeError:
        pass
    return weigh(t[0])


def set_of_active_values(x):
    return weigh(sorted({v * v for v in x.tolist()}))


def active_values_as_keys(x):
    names = {v * 2: i for i, v in enumerate(x)}
    return sum(k * k * i for k, i in names.items())


class Path(list):
    def append(self, v):
        super().append(v * self[-1] if self else v)


class Config(dict):
    __getattr__ = dict.__getitem__

    def __missing__(self, key):
        self[key] = self["base"] ** len(key)
        return self[key]


def subclasses_of_list_and_dict(x):
    path = Path()
    for v in x:
        path.append(v)
    config = Config(base=x[0])
    return weigh(path) * config.abc + config["abc"]


@dataclasses.dataclass(order=True)
class Box:
    side: float
    scale: dataclasses.InitVar[float] = 1.0
    area: float = dataclasses.field(init=False)

    def __post_init__(self, scale):
        self.area = scale * self.side**2


def dataclass_helpers(x):
    a = Box(x[0], x[1])
    b = dataclasses.replace(a, side=x[2], scale=a.area)
    return weigh(dataclasses.astuple(b)) + dataclasses.asdict(max(a, b))["area"]


class Squared:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, obj, owner=None):
        return getattr(obj, self.name) * 3

    def __set__(self, obj, v):
        setattr(obj, self.name, v * v)


class Proxy:
    level = Squared()

    def __init__(self, inner):
        object.__setattr__(self, "inner", inner)

    def __getattr__(self, name):
        return 2 * getattr(self.inner, name)

    def __setattr__(self, name, v):
        super().__setattr__(name, v + 1)


def descriptors_and_attribute_hooks(x):
    p = Proxy(SimpleNamespace(a=x[0]))
    p.level = x[1]
    p.a *= x[2]
    first = p.a
    del p.a
    return first * p.a * p.level


class Base:
    shared = []

    def value(self, v):
        return v * v

    @classmethod
    def make(cls, v):
        cls.shared.append(v)
        return cls()


class Left(Base):
    def value(self, v):
        return np.sin(super().value(v))


class Right(Base):
    def value(self, v):
        return super(Right, self).value(v + self.shared[-1])


class Diamond(Left, Right):
    pass


def diamond_and_class_state(x):
    result = Diamond.make(x[0] * x[1]).value(x[2])
    return result * Base.shared.pop()


class Money:
    __array_ufunc__ = None

    def __init__(self, v):
        self.v = v

    def __rmul__(self, k):
        return Money(self.v * np.sum(k**2))

    def __iadd__(self, other):
        self.v = self.v + 2 * other.v
        return self

    def __add__(self, other):
        return NotImplemented

    def __radd__(self, other):
        return Money(self.v * 3)

    def __bool__(self):
        return bool(self.v > 0)

    def __float__(self):
        return float(self.v**2)


class Coin(Money):
    def __radd__(self, other):
        return Money(self.v * other.v)


def reflected_and_in_place_operators(x):
    a = alias = x * Money(x[0])
    a += Money(x[1])
    b = Money(-x[2]) or alias + Coin(x[3])
    return float(b) + sum([b]).v


class Field:
    def __init__(self, data):
        self.data = data

    def __array__(self, dtype=None, copy=None):
        return self.data**2


def array_protocol(x):
    return np.sum(np.sin(Field(x))) + np.asarray(Field(x))[0] + (x * Field(x)).sum()


class Countdown:
    def __init__(self, v):
        self.v = v

    def __iter__(self):
        return self

    def __next__(self):
        if self.v < 0.1:
            raise StopIteration
        self.v *= 0.4
        return self.v


class Powers:
    def __init__(self, v):
        self.v = v

    def __getitem__(self, i):
        if i > 2:
            raise IndexError(i)
        return self.v**i


def iterator_and_sequence_protocols(x):
    a, b, c = Powers(x[1])
    return weigh(Countdown(x[0])) * b + c + np.array(list(Powers(x[2]))).sum()


class Tagged(np.ndarray):
    def __mul__(self, other):
        return np.asarray(self) + other


def array_subclass_overrides_times(x):
    return np.sum((x.view(Tagged) * x) ** 2)


def matrix_class_multiplies_as_matrices(x):
    m = np.matrix(x[:4].reshape(2, 2))
    return (m * m)[0, 1]


def masked_array_skips_entries(x):
    return np.ma.masked_array(x**2, mask=[0, 1, 0, 0, 1, 0]).mean()


def vector(r):
    return (r.uniform(0.5, 1.5, 6),)


CASES = [
    Case(f, vector)
    for f in (
        deque_rotates_and_extends_left,
        equal_values_keep_their_own_derivatives,
        dict_views_are_live,
        shallow_and_deep_copies,
        itertools_medley,
        operator_functions_mutate,
        zip_takes_one_too_many,
        tuple_slot_is_changed_before_the_error,
        subclasses_of_list_and_dict,
        dataclass_helpers,
        descriptors_and_attribute_hooks,
        diamond_and_class_state,
        reflected_and_in_place_operators,
        iterator_and_sequence_protocols,
        array_protocol,
        array_subclass_overrides_times,
        matrix_class_multiplies_as_matrices,
        masked_array_skips_entries,
    )
] + [
    Case(f, vector, expect="either")
    for f in (
        set_of_active_values,
        active_values_as_keys,
    )
]

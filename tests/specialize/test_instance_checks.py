"""`isinstance` with a class that looks at the object itself."""

import typing

import numpy as np

from adjoint import grad


class ByValue(type):
    def __instancecheck__(cls, x):
        return x > 1


class Large(metaclass=ByValue):
    pass


@typing.runtime_checkable
class HasShape(typing.Protocol):
    shape: tuple


def test_a_metaclass_that_looks_at_the_value():
    slope = grad(lambda x: 3 * x if isinstance(x, (str, Large)) else x)
    assert [slope(2.0), slope(0.5)] == [3, 1]


def test_a_protocol_with_an_attribute():
    slope = grad(lambda x: 3 * x if isinstance(x, HasShape | str) else x)
    assert [slope(np.float64(2)), slope(2.0)] == [3, 1]

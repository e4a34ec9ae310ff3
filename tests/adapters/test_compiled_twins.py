"""Bottleneck's reductions, and wrapt's wrappers."""

import numpy as np
import pytest
from checking import check

X = np.array([0.3, -1.1, 2.5, 0.7, -0.2, 1.6])


def test_bottleneck():
    bn = pytest.importorskip("bottleneck")

    def f(x):
        a = (x * [1, 1, np.nan, 1, 1, 1]).reshape(2, 3)
        return bn.nanstd(a, 1, 1) * bn.nanmedian(a) + x[bn.nanargmax(a)]

    check(f, X, order=1)


def test_wrapt():
    wrapt = pytest.importorskip("wrapt")

    @wrapt.decorator
    def scaled(wrapped, instance, args, kwargs):
        return getattr(instance, "scale", 2.0) * wrapped(*args, **kwargs)

    class Model:
        scale = 3.0

        @scaled
        def square(self, x):
            return x * x

        @scaled
        @classmethod
        def cube(cls, x):
            return x**3

    def f(x):
        model = Model()
        model.scale = x[0]
        return scaled(np.sin)(x) + model.square(x) + Model.square(model, x) + model.cube(x)

    check(f, X, order=1)

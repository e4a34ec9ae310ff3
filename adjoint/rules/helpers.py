"""The helpers that derivatives call. With rules of their own, a derivative can be differentiated again."""

import numpy as np

from adjoint.rules.registry import constant, linear, primitive
from adjoint.runtime import arrays

linear(arrays.unbroadcast, lambda d, ans, x, shape: arrays.expand(d, np.shape(x)), view=True)
linear(arrays.expand, lambda d, ans, x, shape: arrays.unbroadcast(d, np.shape(x)), view=True)
linear(
    arrays.unreduce,
    lambda d, ans, x, shape, axis, keepdims=False: np.sum(d, axis, keepdims=keepdims),
    view=True,
)
linear(arrays.scatter, lambda d, ans, x, index, shape: arrays.unbroadcast(d[index], np.shape(x)))
linear(arrays.cast, lambda d, ans, x, dtype: d, view=True)
linear(arrays.own, lambda d, ans, x: d)
primitive(arrays.add_lists, [lambda d, ans, a, b: d] * 2, [lambda t, ans, a, b: t] * 2)
constant(arrays.last_writes, arrays.zeros_for)

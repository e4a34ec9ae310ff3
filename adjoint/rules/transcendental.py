"""Exponential, logarithmic and trigonometric functions."""

import math

import numpy as np

from adjoint.rules.registry import elementwise

elementwise([np.exp, math.exp], lambda ans, x: ans)
elementwise(np.log, lambda ans, x: 1 / x)
elementwise(
    math.log,
    lambda ans, x, base=None: 1 / x if base is None else 1 / (x * np.log(base)),
    lambda ans, x, base=None: -ans / (base * np.log(base)),
)
elementwise([np.sin, math.sin], lambda ans, x: np.cos(x))
elementwise([np.cos, math.cos], lambda ans, x: -np.sin(x))
elementwise([np.tanh, math.tanh], lambda ans, x: 1 - ans * ans)

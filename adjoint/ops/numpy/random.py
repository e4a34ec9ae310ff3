"""Random draws whose location or scale is differentiated.

Each is a standard draw, moved and stretched as NumPy does it, so the stream advances as it would have.
"""

from typing import Any

import numpy as np

from adjoint.ops.registry import Action, composite, without_rule


def draw_size(size: Any, first: Any, second: Any = 0.0) -> Any:
    shape = np.broadcast_shapes(np.shape(first), np.shape(second))
    if size is None:
        return shape if shape else None
    if np.broadcast_shapes(shape, size) != np.broadcast_shapes(size):
        raise ValueError(f"Output size {size} is not compatible with broadcast dimensions of inputs {shape}.")
    return size


def checked(scale: Any) -> Any:
    scale = np.asarray(scale, float)
    if np.any(scale < 0):
        raise ValueError("scale < 0")
    return scale


def drawn(x: Any, size: Any) -> Any:
    return float(x) if size is None else np.asarray(x)


def register_draws(cls: Any) -> None:
    def located(name: str) -> None:
        @composite(getattr(cls, name), writes=True)
        def draw(self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
            size, scale = draw_size(size, loc, scale), checked(scale)
            return drawn(np.asarray(loc, float) + scale * getattr(self, name)(0.0, 1.0, size), size)

    def scaled(name: str) -> None:
        @composite(getattr(cls, name), writes=True)
        def draw(self: Any, scale: Any = 1.0, size: Any = None) -> Any:
            size, scale = draw_size(size, scale), checked(scale)
            return drawn(scale * getattr(self, name)(1.0, size), size)

    for name in ("normal", "laplace", "logistic", "gumbel"):
        located(name)
    for name in ("exponential", "rayleigh"):
        scaled(name)

    @composite(cls.uniform, writes=True)
    def uniform(self: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        size, low = draw_size(size, low, high), np.asarray(low, float)
        width = np.asarray(high, float) - low
        if isinstance(self, np.random.Generator) and np.any(width < 0):
            raise ValueError("high - low < 0")
        return drawn(low + width * self.random(size), size)

    @composite(cls.lognormal, writes=True)
    def lognormal(self: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return drawn(np.exp(self.normal(mean, sigma, size)), draw_size(size, mean, sigma))

    @composite(cls.gamma, writes=True)
    def gamma(self: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        size, scale = draw_size(size, shape, scale), checked(scale)
        return drawn(scale * self.standard_gamma(shape, size), size)


# The functions of `np.random` are the methods of one RandomState.
register_draws(np.random.Generator)
register_draws(np.random.RandomState)
without_rule(np.random.default_rng, np.random.RandomState, np.random.seed, effect=Action.SEEDS)

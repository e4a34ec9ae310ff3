"""Random draws whose location, scale or population is differentiated.

Each is a standard draw, moved and stretched as NumPy does it, or a draw of positions. So the stream advances as it
would have.
"""

from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.ops.registry import Action, composite, without_rule
from adjoint.runtime.special import frozen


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

    @composite(cls.multivariate_normal, writes=True)
    def multivariate_normal(
        self: Any,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        **options: str,
    ) -> Any:
        mean, cov = np.asarray(mean, float), np.asarray(cov, float)
        self.multivariate_normal(frozen(mean), frozen(cov), 0, check_valid, tol, **options)  # for its checks
        noise = self.standard_normal((*np.broadcast_shapes(() if size is None else size), len(mean)))
        if options.get("method") == "cholesky":
            return mean + noise @ np.linalg.cholesky(cov).T
        if options.get("method") == "eigh":
            s, u = np.linalg.eigh(cov)
            return mean + noise @ (u * np.sqrt(np.abs(s))).T
        u, s, vh = np.linalg.svd(cov)
        return mean + (noise * np.sqrt(s)) @ (u.T if isinstance(self, np.random.Generator) else vh)


@composite(np.random.Generator.permutation, writes=True)
def permutation(self: Any, x: Any, axis: int = 0) -> Any:
    return np.take(x, self.permutation(np.shape(x)[axis]), axis)


@composite(np.random.Generator.shuffle, writes=True)
def shuffle(self: Any, x: Any, axis: int = 0) -> None:
    x[:] = (
        permutation(self, x, axis) if isinstance(x, np.ndarray) else [x[k] for k in self.permutation(len(x))]
    )


def population(a: Any) -> Any:
    if np.ndim(a) == 0:
        cause = "`choice` draws with differentiated probabilities, and one draw says nothing of their effect"
        refuse(cause, "sum over the outcomes, or pass `adjoint.stop_gradient(p)`.")
    return np.asarray(a)


@composite(np.random.Generator.choice, writes=True)
def choice(
    self: Any,
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    axis: int = 0,
    shuffle: bool = True,
) -> Any:
    return np.take(a, self.choice(population(a).shape[axis], size, replace, p, 0, shuffle), axis)


@composite(np.random.RandomState.choice, writes=True)
def legacy_choice(self: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    if population(a).ndim != 1:
        raise ValueError("a must be 1-dimensional")
    return np.take(a, self.choice(len(a), size, replace, p))


composite(np.random.RandomState.permutation, writes=True)(lambda self, x: permutation(self, x))
composite(np.random.RandomState.shuffle, writes=True)(lambda self, x: shuffle(self, x))
# The functions of `np.random` are the methods of one RandomState.
register_draws(np.random.Generator)
register_draws(np.random.RandomState)
without_rule(np.random.default_rng, np.random.RandomState, np.random.seed, effect=Action.SEEDS)

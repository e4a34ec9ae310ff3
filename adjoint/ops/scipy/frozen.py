"""scipy.stats: frozen distributions, such as `norm(mu, sigma)`, which hold their parameters."""

from typing import Any

import numpy as np
from scipy import stats

from adjoint.errors import refuse
from adjoint.ops.registry import composite
from adjoint.ops.scipy.multivariate import (
    dirichlet_logpdf,
    multivariate_normal_entropy,
    multivariate_normal_logpdf,
)
from adjoint.ops.scipy.stats import CONTINUOUS

ORIGINALS = {type(d): d for d in [*CONTINUOUS, stats.poisson, stats.binom, stats.nbinom, stats.bernoulli]}
"""Freezing copies a distribution, and the rules above belong to the methods of the original."""


class StandIn:
    """Stands in for a frozen distribution whose parameters are differentiated."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        cause = f"`{name}` of a distribution with differentiated parameters has no derivative rule"
        refuse(cause, "compute it from the parameters.")


class Frozen(StandIn):
    def __init__(self, dist: Any, args: Any, kwds: Any) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        return self.dist.rvs(*self.args, size=size, random_state=random_state, **self.kwds)


def forward_method(name: str, *classes: type) -> None:
    @composite(*[getattr(cls, name) for cls in classes if hasattr(cls, name)])
    def forwarded(self: Any, *point: Any, **named: Any) -> Any:
        dist = ORIGINALS.get(type(self.dist), self.dist)
        values = (*point, *[named[key] for key in named if key in ("x", "k", "q", "confidence")])
        if len(values) != len(point) + len(named):
            raise TypeError(f"{name}() got an unexpected keyword argument")
        return getattr(dist, name)(*values, *self.args, **self.kwds)

    setattr(Frozen, name, forwarded)


for name in "pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf".split():
    forward_method(name, type(stats.norm()), type(stats.poisson(1)))
for name in "mean var std median entropy interval support".split():
    forward_method(name)


@composite(type(stats.norm).__call__, type(stats.norm).freeze)
def freeze(self: Any, *args: Any, **kwds: Any) -> Any:
    return Frozen(self, args, kwds)


class Multivariate(StandIn):
    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))


class FrozenNormal(Multivariate):
    def __init__(self, mean: Any, cov: Any, allow_singular: Any) -> None:
        # SciPy factorises the covariance when it freezes, so a later change to it has no effect.
        n = np.size(mean) if mean is not None else np.shape(cov)[0] if np.ndim(cov) == 2 else 1
        self.mean = np.zeros(n) if mean is None else np.atleast_1d(mean)
        self.cov = np.array(cov if np.ndim(cov) == 2 else np.multiply(cov, np.eye(n)))
        self.allow_singular = allow_singular

    def logpdf(self, x: Any) -> Any:
        return multivariate_normal_logpdf(x, self.mean, self.cov, self.allow_singular)

    def entropy(self) -> Any:
        return multivariate_normal_entropy(self.mean, self.cov)


class FrozenDirichlet(Multivariate):
    def __init__(self, alpha: Any) -> None:
        self.alpha = alpha

    def logpdf(self, x: Any) -> Any:
        return dirichlet_logpdf(x, self.alpha)


@composite(type(stats.multivariate_normal).__call__)
def freeze_normal(self: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    return FrozenNormal(mean, cov, allow_singular)


@composite(type(stats.dirichlet).__call__)
def freeze_dirichlet(self: Any, alpha: Any) -> Any:
    return FrozenDirichlet(alpha)


# SciPy's own frozen distributions have constant parameters, but the point may be differentiated.
for real, stand_in in [
    (stats.multivariate_normal(), FrozenNormal),
    (stats.dirichlet([1, 1]), FrozenDirichlet),
]:
    composite(type(real).logpdf)(stand_in.logpdf)  # type: ignore[attr-defined]
    composite(type(real).pdf)(stand_in.pdf)  # type: ignore[attr-defined]

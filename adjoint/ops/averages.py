"""The means, spreads and quantiles of Python's `statistics`, whose own code works on exact fractions."""

import math
import statistics
from typing import Any

import numpy as np

from adjoint.ops.registry import composite, constant, elementwise


def exactly(function: Any, *args: Any) -> Any:
    return function(*args)


constant(exactly, tie=None)


@composite(statistics.mean, writes=True)
def mean(data: Any) -> Any:
    items = list(data)
    total = sum(items)
    if not isinstance(total, (float, np.floating)):  # integers and fractions keep their types
        return exactly(statistics.mean, items)
    return type(total)(math.fsum(items) / len(items))


@composite(statistics.fmean, writes=True)
def fmean(data: Any, weights: Any = None) -> Any:
    items = list(data)
    if len(items) == 0:
        raise statistics.StatisticsError("fmean requires at least one data point")
    if weights is None:
        return math.fsum(items) / len(items)
    weights = list(weights)
    if len(weights) != len(items):
        raise statistics.StatisticsError("data and weights must be the same length")
    if math.fsum(weights) == 0:
        raise statistics.StatisticsError("sum of weights must be non-zero")
    return math.fsum([x * w for x, w in zip(items, weights)]) / math.fsum(weights)


def mean_square(data: Any, centre: Any, ddof: int) -> Any:
    items = list(data)
    if len(items) <= ddof:
        raise statistics.StatisticsError("too few data points")
    centre = mean(items) if centre is None else centre
    return type(sum(items) + centre)(math.fsum([(x - centre) ** 2 for x in items]) / (len(items) - ddof))


def spread(function: Any, data: Any, centre: Any, ddof: int, is_root: bool) -> Any:
    items = list(data)
    if not isinstance(sum(items) + (0 if centre is None else centre), (float, np.floating)):
        return exactly(function, items, centre)
    square = mean_square(items, centre, ddof)
    return math.sqrt(square) if is_root else square


@composite(statistics.variance, writes=True)
def variance(data: Any, xbar: Any = None) -> Any:
    return spread(statistics.variance, data, xbar, 1, False)


@composite(statistics.stdev, writes=True)
def stdev(data: Any, xbar: Any = None) -> Any:
    return spread(statistics.stdev, data, xbar, 1, True)


@composite(statistics.pvariance, writes=True)
def pvariance(data: Any, mu: Any = None) -> Any:
    return spread(statistics.pvariance, data, mu, 0, False)


@composite(statistics.pstdev, writes=True)
def pstdev(data: Any, mu: Any = None) -> Any:
    return spread(statistics.pstdev, data, mu, 0, True)


def standard_quantile(p: float) -> float:
    return statistics.NormalDist().inv_cdf(p)


elementwise(standard_quantile, lambda ans, p: math.sqrt(math.tau) * np.exp(ans * ans / 2), tie=None)


@composite(statistics.NormalDist.inv_cdf)
def inv_cdf(self: statistics.NormalDist, p: float) -> float:
    return self.mean + self.stdev * standard_quantile(p)

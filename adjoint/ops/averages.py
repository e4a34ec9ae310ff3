"""The means of Python's `statistics`, whose own code works on exact fractions."""

import math
import statistics
from typing import Any

import numpy as np

from adjoint.ops.registry import composite, constant


def exact_mean(items: Any) -> Any:
    return statistics.mean(items)


constant(exact_mean, tie=None)


@composite(statistics.mean, writes=True)
def mean(data: Any) -> Any:
    items = list(data)
    total = sum(items)
    if not isinstance(total, (float, np.floating)):  # integers and fractions keep their types
        return exact_mean(items)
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

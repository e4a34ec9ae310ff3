"""Iterators written in C, as Python that the specialiser can turn into plain nested loops."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np


def nth(pool: Any, k: int) -> Any:
    return pool.start + k * pool.step if isinstance(pool, range) else pool[k]


def product(*pools: Any, repeat: int = 1) -> Iterator[Any]:
    pools = pools * repeat
    if not pools:
        yield ()
    else:
        for head in pools[0]:
            for rest in product(*pools[1:]):
                yield (head, *rest)


def combinations(pool: Any, r: int, start: int = 0) -> Iterator[Any]:
    if r == 0:
        yield ()
    else:
        for k in range(start, len(pool)):
            for rest in combinations(pool, r - 1, k + 1):
                yield (nth(pool, k), *rest)


def pairwise(pool: Any) -> Iterator[Any]:
    for k in range(1, len(pool)):
        yield nth(pool, k - 1), nth(pool, k)


def ndindex(*shape: Any) -> Iterator[Any]:
    if len(shape) == 1 and isinstance(shape[0], tuple):
        shape = shape[0]
    return product(*[range(n) for n in shape])


DEFINITIONS = {
    itertools.product: product,
    itertools.combinations: combinations,
    itertools.pairwise: pairwise,
    np.ndindex: ndindex,
}

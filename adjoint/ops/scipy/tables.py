"""What images and interpolators share: a weighted sum over a block of a table."""

from typing import Any

import numpy as np


def tensor_product(table: Any, weights: list[Any], indices: list[Any]) -> Any:
    """For each leading axis of the table, `weights` and `indices` have a column for each point."""
    rank, flat = len(indices), indices[0]
    for k in range(1, rank):
        flat = np.expand_dims(flat * table.shape[k], k) + indices[k]
    block = np.reshape(table, (-1, *table.shape[rank:]))[flat]
    for k in range(rank):
        axes = (*range(1, rank - k), *range(rank - k + 1, block.ndim))
        block = np.sum(np.expand_dims(weights[k], axes) * block, 0)
    return block

"""Joining and splitting."""

from typing import Any

import numpy as np

from adjoint.rules.registry import linear


def concatenate_transpose(d: Any, ans: Any, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    pieces, start = [], 0
    for array in arrays:
        if axis is None:
            stop = start + np.size(array)
            pieces.append(np.reshape(d[start:stop], np.shape(array)))
        else:
            stop = start + np.shape(array)[axis]
            pieces.append(d[(slice(None),) * (axis % np.ndim(d)) + (slice(start, stop),)])
        start = stop
    return pieces


linear(np.concatenate, concatenate_transpose, sequence=True)

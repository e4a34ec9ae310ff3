"""The products of matrices that passes put in place of `@`."""

from __future__ import annotations

import numpy as np


def stack_times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b` for a stack and one matrix, as a single product."""
    if not (a.flags.c_contiguous and a.size and a.shape[-1] == len(b)):
        return a @ b
    return (a.reshape(-1, len(b)) @ b).reshape(*a.shape[:-1], b.shape[1])


def gram(a: np.ndarray) -> np.ndarray:
    return a.swapaxes(-1, -2) @ a

"""The batching rules that several families share. A function with none is called for each example in turn.

A rule is `(f, stacked, *args, **kwargs)`. `stacked` says, per positional argument, whether it has the batch as
its first axis. Such an argument is an array, except as `operand_for` says: in a list, every item has the batch.
The result is cast to the dtype of one example's. Elementwise functions and subscripts need no rule.
"""

from typing import Any

import numpy as np

from adjoint.runtime import arrays


class NoShortcut(Exception):
    """A rule raises this, for arguments that are known while compiling, to have the function looped."""


def first_only(stacked: Any) -> None:
    if True in stacked[1:]:
        raise NoShortcut


def nested(items: Any) -> Any:
    if not isinstance(items, (list, tuple)):
        return items
    return np.stack([nested(item) for item in items], 1)


def operand_for(f: Any, takes_sequence: bool, x: Any) -> Any:
    """A batch in the form that the rule expects, whether its examples are lists or arrays."""
    if takes_sequence:
        return x if isinstance(x, (list, tuple)) else np.swapaxes(x, 0, 1)
    return x if f is np.array or f is arrays.zeros_for else nested(x)


def as_lengths(shape: Any) -> Any:
    if isinstance(shape, np.ndarray):
        raise NoShortcut
    return tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)


def shifted(axis: Any, rank: int) -> Any:
    """An example's axes, as those of a batch of this rank."""
    if axis is None:
        return 1 if rank == 2 else tuple(range(1, rank))
    if isinstance(axis, tuple):
        return tuple([shifted(k, rank) for k in axis])
    if not 1 - rank <= axis < rank - 1:
        raise NoShortcut
    return axis if axis < 0 else axis + 1


def aligned(x: Any, rank: int) -> Any:
    """A batch whose examples have gained leading axes of length 1, up to this rank."""
    missing = rank + 1 - np.ndim(x)
    return x[(slice(None),) + (None,) * missing] if missing > 0 else x


def rows(x: Any) -> Any:
    """Each example, flat."""
    length = 1
    for n in np.shape(x)[1:]:
        length *= n
    return x if np.ndim(x) == 2 else np.reshape(x, (len(x), length))


# The rules


def unchanged(f: Any, stacked: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    first_only(stacked)
    return f(x, *args, **kwargs)


def broadcast(f: Any, stacked: Any, x: Any, shape: Any) -> Any:
    first_only(stacked)
    shape = as_lengths(shape)
    if np.ndim(x) > len(shape) + 1:
        raise NoShortcut
    return f(aligned(x, len(shape)), (len(x), *shape))


def over_axes(f: Any, stacked: Any, x: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
    first_only(stacked)
    return f(x, shifted(axis, np.ndim(x)), *args, **kwargs)


def along_axis(f: Any, stacked: Any, x: Any, axis: Any = None, **kwargs: Any) -> Any:
    if axis is None and "keepdims" in kwargs:
        raise NoShortcut
    return f(rows(x), 1, **kwargs) if axis is None else f(x, shifted(axis, np.ndim(x)), **kwargs)


def rearranged(f: Any, stacked: Any, x: Any, how: Any, axis: Any = None, *args: Any) -> Any:
    first_only(stacked)
    return f(rows(x), how, 1) if axis is None else f(x, how, shifted(axis, np.ndim(x)), *args)


def of_matrices(f: Any, stacked: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    first_only(stacked)
    if np.ndim(a) < 3:
        raise NoShortcut
    return f(a, *args, **kwargs)

"""Arithmetic for derivatives: exact zeros, and IEEE results where Python would raise.

What a mask or an index did not select has a zero cotangent, and must contribute zero even where the
other factor is NaN or infinite. These products compute as usual, test once for NaN and repair only then.
A zero that meets an infinite slope may stand for a finite limit, as in `sqrt(x) ** 2`, so that is noted as a tie.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adjoint.errors import refuse
from adjoint.runtime.ties import note_kink


def _has_nan(x: Any) -> bool:
    if type(x) is not np.ndarray:
        return bool(x != x)
    flat = x if x.ndim == 1 else x.ravel("K")
    # `argmax` finds a NaN, sooner than a sum and with no warning.
    largest = flat.item(flat.argmax()) if x.size else 0
    return largest != largest


def times(a: Any, b: Any) -> Any:
    """`a * b`, where zero times anything is zero."""
    product = a * b
    if isinstance(product, float):
        if product == product:
            return product
    elif isinstance(b, float) and 1e-37 < math.fabs(b) < 1e38:  # neither zero nor infinite, even as float32
        return product
    elif (type(a) is np.float64 and 0 < math.fabs(a) < math.inf) or not _has_nan(product):
        return product
    note_kink(((a == 0) & np.isinf(b)) | (np.isinf(a) & (b == 0)))
    return np.where((a == 0) | (b == 0), 0, product).astype(np.result_type(product))[()]


def over(a: Any, b: Any) -> Any:
    """`a / b`, where zero over anything is zero."""
    try:
        quotient = a / b
    except ZeroDivisionError:
        quotient = np.divide(a, b)
    if quotient == quotient if isinstance(quotient, float) else not _has_nan(quotient):
        return quotient
    note_kink((a == 0) & (b == 0))
    return np.where(a == 0, 0, quotient).astype(np.result_type(quotient))[()]


def _stacked_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`, where one has more axes. NumPy calls BLAS for each pair of matrices, and reads the shared one anew."""
    if not (a.size and b.size) or a.shape[-1] != b.shape[-2]:
        return a @ b
    if b.ndim == 2:
        return (a.reshape(-1, len(b)) @ b).reshape(*a.shape[:-1], -1)
    if a.ndim == 2 and 2 * b.shape[-1] <= min(16, *a.shape):  # or the copies would cost more than they save
        return np.ascontiguousarray(_stacked_product(b.swapaxes(-1, -2), a.T).swapaxes(-1, -2))
    if a.ndim == b.ndim + 1 and a.shape[1:-2] == b.shape[:-2] and a.shape[-2] <= 8:
        rows = np.moveaxis(a, 0, -3)
        product = rows.reshape(*b.shape[:-2], -1, a.shape[-1]) @ b
        return np.ascontiguousarray(np.moveaxis(product.reshape(*rows.shape[:-1], -1), -3, 0))
    return a @ b


def matrix_times(a: Any, b: Any) -> Any:
    """`a @ b`, where zero times anything is zero."""
    if not (type(a) is type(b) is np.ndarray and a.ndim > 1 and b.ndim > 1):
        product = a @ b
    elif a.ndim == b.ndim == 2 and a.size < 256:
        product = a.dot(b)  # the method takes half as long to start
    else:
        product = a @ b if a.ndim == b.ndim or a.size + b.size < 256 else _stacked_product(a, b)
    if not _has_nan(product):
        return product
    note_kink(np.isinf(a).any() or np.isinf(b).any())
    finite_a, finite_b = np.isfinite(a), np.isfinite(b)
    spoilt = (~finite_a @ (b != 0)) | ((a != 0) @ ~finite_b)
    return np.where(spoilt, product, np.where(finite_a, a, 0) @ np.where(finite_b, b, 0))[()]


def sum_times(a: Any, b: Any) -> Any:
    """The sum of `times(a, b)`, for real arrays."""
    if a.shape != b.shape:
        return times(a, b).sum()
    total = a.dot(b) if a.ndim == 1 else np.vdot(a, b)
    return total if total == total else times(a, b).sum()


def sum_of_outers(columns: list[Any], rows: list[Any]) -> Any:
    """The sum of the outer products of two lists of vectors."""
    if len({(len(column), len(row)) for column, row in zip(columns, rows)}) == 1:
        return matrix_times(np.array(columns).T, np.array(rows))
    return sum(times(column[:, None], row) for column, row in zip(columns, rows))  # none, or some broadcast


def winnings(wins: Any, ties: Any) -> Any:
    """One operand's share of an elementwise maximum or minimum: all of it where it wins, half in a tie."""
    return wins + 0.5 * ties if np.count_nonzero(ties) else wins


def share_out(d: Any, wins: Any, axis: Any) -> Any:
    """`d`, shared evenly among the elements that equal an extreme along an axis."""
    found = wins.any(axis)
    if np.count_nonzero(wins) == found.size == np.count_nonzero(found):  # no tie, and no NaN
        shares = np.zeros(np.broadcast(d, wins).shape)
        np.copyto(shares, d, where=wins)
        return shares
    return times(d, wins / wins.sum(axis, keepdims=True))


def divide(a: Any, b: Any) -> Any:
    try:
        return a / b
    except ZeroDivisionError:
        return np.divide(a, b)


def power(a: Any, b: Any) -> Any:
    try:
        return a**b
    except (ZeroDivisionError, OverflowError):
        return np.power(a * 1.0, b)


def real_power(a: Any, b: Any) -> Any:
    """`a ** b` in code that was compiled for a real result. Python makes a negative base's complex."""
    result = a**b
    if isinstance(result, complex):
        refuse(
            "a negative Python float is raised to a fractional power",
            "write `complex(a) ** b`, or use `abs(a)`.",
        )
    return result

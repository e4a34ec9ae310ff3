"""Which elements of an operand can reach each element of a primitive's result, whatever their values.

All of it is read from the function's record. Where that does not tell, every element reaches all of the result.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from adjoint.frontend.callees import Callee, Kwargs
from adjoint.matrices.sets import Integers, Sets
from adjoint.ops import batching
from adjoint.ops.registry import Primitive, has, record_of
from adjoint.ops.traits import Trait
from adjoint.runtime import sparse

Entries: TypeAlias = tuple[Integers, Integers]
"""The rows and columns of a pattern."""
Map: TypeAlias = Callable[[np.ndarray], np.ndarray]

PERIODS = [n for n in range(2, 132) if all(n % k for k in range(2, n))]
"""A row's entries are looked for in this many groups of columns. They are primes, since a grid's side often is not."""
OPTIONS = (int, np.integer, np.bool_, str, type, np.dtype, slice, type(None), type(...))


class Call(NamedTuple):
    rule: Primitive
    function: Callee
    args: list[Any]
    """Its operands are arrays or NumPy's scalars, or a list of those."""
    kwargs: Kwargs
    ans: Any


def flat(x: Any) -> np.ndarray:
    return np.concatenate([*map(np.ravel, x)]) if isinstance(x, list) else np.ravel(x)


def _like(x: Any, vector: np.ndarray) -> Any:
    if isinstance(x, list):
        return [*map(_like, x, np.split(vector, np.cumsum([*map(np.size, x)])[:-1]))]
    return (vector * (1 + 0.618j) if np.iscomplexobj(x) else vector).reshape(np.shape(x))[()]


def _generic(size: int) -> np.ndarray:
    """Numbers that cancel in no sum."""
    return np.random.default_rng(size).uniform(1, 2, size)


def probed(apply: Map, size: int, period: int) -> Entries | None:
    """The pattern of a linear map, if no row has two entries a multiple of `period` apart.

    Among the columns of one residue, a row's entry then shows in just one of the two halves that each bit of the
    column's number makes. Only exact zeros are relied on, so rounding can add an entry but never hide one.
    """
    weights, rows, columns = _generic(size), [], []

    def hit(residue: int, chosen: np.ndarray | bool) -> np.ndarray:
        seed = np.zeros(size)
        seed[residue::period] = weights[residue::period] * chosen
        return apply(seed) != 0

    for residue in range(min(period, size)):
        numbers = np.arange(len(range(residue, size, period)))
        found = np.flatnonzero(hit(residue, True))
        place = np.zeros(len(found), np.int64)
        for bit in range(int(numbers[-1]).bit_length()):
            is_set = (numbers >> bit & 1).astype(bool)
            upper, lower = hit(residue, is_set), hit(residue, ~is_set)
            if np.any(upper & lower) or not np.array_equal(np.flatnonzero(upper | lower), found):
                return None
            place |= upper[found].astype(np.int64) << bit
        rows.append(found)
        columns.append(residue + period * place)
    return np.concatenate(rows), np.concatenate(columns)


def _is_option(x: object) -> bool:
    """Whether it can only say where numbers go, and holds no coefficient that might just happen to be zero."""
    if isinstance(x, (tuple, list)):
        return all(map(_is_option, x))
    return x.dtype.kind in "biu" if isinstance(x, np.ndarray) else isinstance(x, OPTIONS)


def by_probing(call: Call, k: int) -> Entries | None:
    """For a function that is linear in this operand. Its own rule is probed, with generic values for the others."""
    rule, function, args, kwargs, ans = call
    x, size, count = args[k], flat(args[k]).size, len(rule.formulas)
    operands = [j for j, formula in enumerate(rule.formulas[: len(args)]) if formula is not None]
    if not _is_option([args[j] for j in range(len(args)) if j not in operands] + [*kwargs.values()]):
        return None
    args = [_like(y, _generic(np.size(y))) if j in operands and j != k else y for j, y in enumerate(args)]

    def push(seed: np.ndarray) -> np.ndarray:
        if rule.linear:
            return flat(function(_like(x, seed), *args[count:], **kwargs))
        return flat(rule.jvps[k](_like(x, seed), ans, *args, **kwargs))  # type: ignore[misc]

    def pull(seed: np.ndarray) -> np.ndarray:
        return flat(rule.vjps[k](_like(ans, seed), ans, *args, **kwargs))  # type: ignore[misc]

    with np.errstate(all="ignore"):
        if (found := probed(push, size, 1)) is not None:  # it selects
            return found
        if not rule.sequence and (found := probed(pull, np.size(ans), 1)) is not None:  # it adds up
            return found[::-1]
        return next(filter(None, (probed(push, size, period) for period in PERIODS)), None)


def by_storage(call: Call, k: int) -> Entries | None:
    """For a product with a sparse matrix, in which each entry that is stored counts."""
    *operands, matrix, is_transposed = call.args
    if call.function is not sparse.constant_times:
        rows, columns = matrix.coordinates
    elif getattr(matrix, "format", None) in (*sparse.IN_ORDER, "dia", "bsr") and matrix.ndim == 2:
        rows, columns = sparse.copy_pattern(matrix).coordinates
    else:
        return None
    rows, columns = (columns, rows) if is_transposed else (rows, columns)
    width, slots = math.prod(np.shape(operands[-1])[1:]), np.arange(len(rows))

    def across(index: np.ndarray) -> Integers:
        """Where these rows of a dense operand or result have their elements."""
        return (index.astype(np.int64)[:, None] * width + np.arange(width)).ravel()

    if call.function is sparse.sampled:
        return np.repeat(slots, width), across(columns if k else rows)
    return across(rows), across(columns) if k == len(operands) - 1 else np.repeat(slots, width)


def _key(x: Any) -> tuple[object, ...]:
    return tuple(map(_key, x)) if isinstance(x, (list, tuple)) else (type(x), x)


def _form(x: Any) -> Hashable:
    return tuple(map(_form, x)) if isinstance(x, list) else (np.shape(x), np.iscomplexobj(x))


class Reach:
    """For one run of a function."""

    def __init__(self, sets: Sets) -> None:
        self.sets = sets
        self.known: dict[Hashable, Entries | None] = {}
        """What probing has found, since a loop makes the same call again and again."""

    def labels(self, call: Call, k: int, labels: Any, result: Any) -> Integers:
        """What operand k, which has these labels, gives to one of the results. It broadcasts to that."""
        if call.rule.broadcasts:
            return labels
        if result is call.ans and flat(labels).size * np.size(result) > 1:
            if (entries := self.entries(call, k)) is not None:
                found = self.sets.unions(entries[0], flat(labels)[entries[1]], np.size(result))
                return found.reshape(np.shape(result))
        lanes = self.by_lanes(call, k, labels, np.shape(result)) if np.size(result) > 1 else None
        return self.over(flat(labels), [0])[0] if lanes is None else lanes

    def entries(self, call: Call, k: int) -> Entries | None:
        rule, function, args, kwargs, _ = call
        if function in (sparse.constant_times, sparse.sparse_times, sparse.sampled):
            return by_storage(call, k)
        if not (rule.linear or has(function, Trait.LINEAR) or {k} in record_of(function).linear_in):
            return None
        forms = (_form(x) if formula else _key(x) for x, formula in zip(args, rule.formulas))
        key = id(rule), k, *forms, _key([args[len(rule.formulas) :], [*kwargs.items()]])
        with contextlib.suppress(TypeError, KeyError):
            return self.known[key]
        found = by_probing(call, k)
        with contextlib.suppress(TypeError):  # an array of indices is no key
            self.known[key] = found
        return found

    def over(self, labels: Integers, axes: Sequence[int]) -> Integers:
        """The unions along these axes, which are left with a length of 1."""
        shape = [1 if axis in axes else n for axis, n in enumerate(labels.shape)]
        rows = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), labels.shape)
        return self.sets.unions(rows.ravel(), labels.ravel(), math.prod(shape)).reshape(shape)

    def by_lanes(self, call: Call, k: int, labels: Any, shape: tuple[int, ...]) -> Integers | None:
        """For a product, or a function that works along some axes, and keeps the others apart."""
        if isinstance(labels, list):
            return None
        if has(call.function, Trait.PRODUCT):
            ranks = [np.ndim(x) for x in call.args]
            if not min(ranks):
                return labels
            if call.function is np.dot and ranks[1] > 2:  # it does not broadcast as `@` does
                return None
            axis = ranks[k] - 1 if k == 0 else max(ranks[k] - 2, 0)
            found = self.over(labels, [axis])
            return found if min(ranks) > 1 else found.squeeze(axis)
        if record_of(call.function).batch is batching.of_matrices and labels.ndim > 2:
            found = self.over(labels, [labels.ndim - 2, labels.ndim - 1])
            return found.reshape(labels.shape[:-2] + (1,) * (len(shape) + 2 - labels.ndim))
        bound = call.rule.signature.bind(*call.args, **call.kwargs)
        bound.apply_defaults()
        others = dict([*bound.arguments.items()][1:])
        if k or not labels.ndim or (axis := others.pop("axis", None)) is None:
            return None
        if any(isinstance(x, (list, tuple, np.ndarray)) for x in others.values()):
            return None  # it may broadcast with the operand, or add an axis to the result, as quantiles do
        axes = [j % labels.ndim for j in np.ravel(axis).tolist()]
        found = self.over(labels, axes)
        if len(shape) == labels.ndim:
            return found if all(j in axes or n == shape[j] for j, n in enumerate(labels.shape)) else None
        return found.squeeze(tuple(axes)) if found.squeeze(tuple(axes)).shape == shape else None

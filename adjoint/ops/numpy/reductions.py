"""Sums, products, means and extremes."""

from typing import Any, Unpack

import numpy as np

from adjoint.ops import batching, expansions, type_rules
from adjoint.ops.expansions import SeriesRule
from adjoint.ops.numpy.shape import along, kept
from adjoint.ops.registry import Parts, composite, like, linear, methods, primitive
from adjoint.ops.ties import Role, Site
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import scatter, unreduce
from adjoint.runtime.products import times
from adjoint.runtime.ranges import cumprod_derivative
from adjoint.runtime.sequences import segments, shift
from adjoint.runtime.special import product_of_others


def count(a: Any, axis: Any) -> Any:
    """How many elements a reduction combines."""
    if axis is None:
        return np.size(a)
    total = 1
    for k in axis if isinstance(axis, tuple) else (axis,):
        total *= np.shape(a)[k]
    return total


def count_where(a: Any, axis: Any, where: Any, keepdims: Any = True) -> Any:
    if where is True:
        return count(a, axis)
    return np.sum(np.broadcast_to(where, np.shape(a)), axis, keepdims=keepdims)


def only(where: Any, x: Any, fill: Any = 0) -> Any:
    """`x`, with `fill` in place of what a reduction's `where` leaves out."""
    return x if where is True else np.where(where, x, fill)


def present(a: Any, where: Any) -> Any:
    """What a function that skips NaN looks at."""
    return ~np.isnan(a) if where is True else ~np.isnan(a) & where


def sum_transpose(
    d: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    return only(where, unreduce(d, np.shape(a), axis, keepdims))


def mean_transpose(
    d: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    return only(where, unreduce(d / count_where(a, axis, where, keepdims), np.shape(a), axis, keepdims))


def nanmean_vjp(
    d: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    return mean_transpose(d, ans, a, axis, keepdims=keepdims, where=present(a, where))


def nanmean_jvp(
    t: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    where = present(a, where)
    return np.sum(t, axis, keepdims=keepdims, where=where) / np.maximum(
        count_where(a, axis, where, keepdims), 1
    )


linear(
    np.sum,
    sum_transpose,
    traits=Trait.PLAIN
    | Trait.KEEPS_SIGN
    | Trait.KEEPS_ZERO
    | Trait.ODD
    | Trait.HAS_DEFAULTS
    | Trait.CALLS_METHOD,
    type=type_rules.reduction,
    batch=batching.over_axes,
    series=expansions.SUM,
)
linear(
    np.mean,
    mean_transpose,
    traits=Trait.PLAIN | Trait.KEEPS_SIGN | Trait.HAS_DEFAULTS | Trait.CALLS_METHOD,
    type=type_rules.reduction,
    batch=batching.over_axes,
    series=expansions.SUM,
)
primitive(np.nanmean, [nanmean_vjp], [nanmean_jvp], tie=None, traits=Trait.PLAIN, batch=batching.over_axes)


def others_along(a: Any, axis: Any) -> Any:
    backwards, last = along(a, axis, slice(None, None, -1)), along(a, axis, slice(-1, None))
    before, after = np.cumprod(a, axis), np.cumprod(a[backwards], axis)
    product = times(shift(before, 1, axis, 1), shift(after, 1, axis, 1)[backwards])
    product = cumprod_derivative(product, None, a, before, axis, True)
    whole = before[last]  # taken backwards, it may leave the range of floats on the way
    return product_of_others(
        product, a, whole, np.abs(after[last] - whole) * (whole != 0) > 0.001 * np.abs(whole)
    )


def others(a: Any, axis: Any) -> Any:
    """For each element, the product of the others. Dividing it out of the whole would fail at a zero."""
    if axis is None or np.ndim(a) == 0:
        return np.reshape(others_along(np.ravel(a), 0), np.shape(a))
    if not isinstance(axis, tuple):
        return others_along(a, axis)
    product = 1
    for k in axis:
        product = product * others_along(a, k)
        a = np.prod(a, k, keepdims=True)
    return product


def prod_vjp(
    d: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    return only(where, times(unreduce(d, np.shape(a), axis, keepdims), others(only(where, a, 1), axis)))


def prod_jvp(
    t: Any, ans: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    return np.sum(only(where, times(t, others(only(where, a, 1), axis))), axis, keepdims=keepdims)


primitive(
    np.prod,
    [prod_vjp],
    [prod_jvp],
    tie=None,
    traits=Trait.PLAIN | Trait.HAS_DEFAULTS | Trait.CALLS_METHOD,
    type=type_rules.reduction,
    batch=batching.over_axes,
)


def shares(ans: Any, a: Any, axis: Any, keepdims: Any, initial: Any, where: Any) -> Any:
    """Each element's share of an extreme. Ties share evenly, also with `initial`."""
    extreme = unreduce(ans, np.shape(a), axis, keepdims)
    wins = only(where, a == extreme, False)
    winners = np.sum(wins, axis, keepdims=True)
    if initial is not None:
        winners = winners + (extreme == np.asarray(initial, np.result_type(ans)))
    return only(where, wins / winners)


def shared_extreme(ans: Any, a: Any, axis: Any = None, *, keepdims: Any = False, **options: Any) -> Any:
    return np.count_nonzero(np.equal(a, kept(ans, axis, keepdims))) - np.size(ans)


def found_by(find: Any) -> SeriesRule:
    def definition(a: Any, axis: Any = None, *, keepdims: Any = False, **options: Any) -> Any:
        if options or isinstance(axis, tuple) or not np.size(a):
            return NotImplemented
        if axis is None:
            found = np.ravel(a)[find(a)]
            return np.reshape(found, (1,) * np.ndim(a)) if keepdims else found
        found = np.take_along_axis(np.asarray(a), find(a, axis, keepdims=True), axis)
        return found if keepdims else np.squeeze(found, axis)[()]

    return SeriesRule(definition=definition)


def register_extremes(functions: list[Any], skips_nan: bool, **parts: Unpack[Parts]) -> None:
    def slopes(ans: Any, a: Any, axis: Any, keepdims: Any, initial: Any, where: Any) -> Any:
        return shares(ans, a, axis, keepdims, initial, present(a, where) if skips_nan else where)

    primitive(
        functions,
        [
            lambda d, ans, a, axis=None, *, keepdims=False, initial=None, where=True: times(
                unreduce(d, np.shape(a), axis, keepdims), slopes(ans, a, axis, keepdims, initial, where)
            )
        ],
        [
            lambda t, ans, a, axis=None, *, keepdims=False, initial=None, where=True: np.sum(
                times(t, slopes(ans, a, axis, keepdims, initial, where)), axis, keepdims=keepdims
            )
        ],
        tie=Site(shared_extreme, Role.EXTREME),
        **parts,
    )


register_extremes([np.nanmax, np.nanmin], skips_nan=True, traits=Trait.PLAIN, batch=batching.over_axes)
register_extremes(
    [np.amin],
    skips_nan=False,
    traits=Trait.PLAIN,
    type=type_rules.reduction,
    batch=batching.over_axes,
    series=found_by(np.argmin),
)
like(np.amin, np.amax, traits=Trait.KEEPS_SIGN, series=found_by(np.argmax))
like(np.amin, np.min, traits=Trait.HAS_DEFAULTS | Trait.CALLS_METHOD)
like(np.amax, np.max, traits=Trait.HAS_DEFAULTS | Trait.CALLS_METHOD)
methods("sum", "prod", "mean", "max", "min")


@composite(np.ptp, traits=Trait.TAKES_INTEGERS)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@composite(np.nansum)
def nansum(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), axis, dtype, **options)


@composite(np.nanprod)
def nanprod(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return np.prod(np.where(np.isnan(a), 1, a), axis, dtype, **options)


@composite(np.add.reduce)
def add_reduce(array: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
    return np.sum(array, axis, dtype, **options)


@composite(np.multiply.reduce)
def multiply_reduce(array: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
    return np.prod(array, axis, dtype, **options)


@composite(np.maximum.reduce)
def maximum_reduce(array: Any, axis: Any = 0, **options: Any) -> Any:
    return np.max(array, axis, **options)


@composite(np.minimum.reduce)
def minimum_reduce(array: Any, axis: Any = 0, **options: Any) -> Any:
    return np.min(array, axis, **options)


@composite(np.fmax.reduce)
def fmax_reduce(array: Any, axis: Any = 0, *, keepdims: Any = False) -> Any:
    largest = np.max(np.where(np.isnan(array), -np.inf, array), axis, keepdims=keepdims)
    return np.where(np.all(np.isnan(array), axis, keepdims=keepdims), np.nan, largest)[()]


@composite(np.fmin.reduce)
def fmin_reduce(array: Any, axis: Any = 0, *, keepdims: Any = False) -> Any:
    return -np.fmax.reduce(np.negative(array), axis, keepdims=keepdims)


def first_and_rest(array: Any, axis: Any, keepdims: Any) -> Any:
    a = np.asarray(array)
    return a[along(a, axis, slice(1) if keepdims else 0)], a[along(a, axis, slice(1, None))]


@composite(np.subtract.reduce)
def subtract_reduce(array: Any, axis: Any = 0, *, keepdims: Any = False) -> Any:
    first, rest = first_and_rest(array, 0 if axis is None and np.ndim(array) == 1 else axis, keepdims)
    return first - np.sum(rest, axis, keepdims=keepdims)


@composite(np.divide.reduce)
def divide_reduce(array: Any, axis: Any = 0, *, keepdims: Any = False) -> Any:
    first, rest = first_and_rest(array, 0 if axis is None and np.ndim(array) == 1 else axis, keepdims)
    return first / np.prod(rest, axis, keepdims=keepdims)


def exp_shares(ans: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    """The softmax. Equal infinities share evenly, and the division undoes the rounding of a huge `ans`."""
    total = unreduce(ans, np.shape(a), axis, keepdims)
    weights = np.exp(np.where(np.isinf(a) & (a == total), 0, a - total))
    return weights / np.sum(weights, axis, keepdims=True)


def logaddexp_vjp(d: Any, ans: Any, array: Any, axis: Any = 0, *, keepdims: Any = False) -> Any:
    return times(unreduce(d, np.shape(array), axis, keepdims), exp_shares(ans, array, axis, keepdims))


def logaddexp_jvp(t: Any, ans: Any, array: Any, axis: Any = 0, *, keepdims: Any = False) -> Any:
    return np.sum(times(t, exp_shares(ans, array, axis, keepdims)), axis, keepdims=keepdims)


def reduceat_transpose(d: Any, ans: Any, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
    results, elements = segments(indices, np.shape(array)[axis])
    return scatter(d[along(d, axis, results)], along(d, axis, elements), np.shape(array))


primitive(np.logaddexp.reduce, [logaddexp_vjp], [logaddexp_jvp], tie=None, traits=Trait.PLAIN)
linear(np.add.reduceat, reduceat_transpose, traits=Trait.PLAIN)

"""The helpers that derivatives call. With rules of their own, a derivative can be differentiated again."""

from typing import Any

import numpy as np

from adjoint.ops.registry import constant, elementwise, linear, primitive
from adjoint.runtime import arrays, batches, lanes, ranges, sequences, special, surgery
from adjoint.runtime.products import times
from adjoint.runtime.sequences import recur, shift

linear(arrays.unbroadcast, lambda d, ans, x, shape: arrays.expand(d, np.shape(x)), view=True)
linear(arrays.expand, lambda d, ans, x, shape: arrays.unbroadcast(d, np.shape(x)), view=True)
linear(
    arrays.unreduce,
    lambda d, ans, x, shape, axis, keepdims=False: np.sum(d, axis, keepdims=keepdims),
    view=True,
)
linear(arrays.scatter, lambda d, ans, x, index, shape: arrays.unbroadcast(d[index], np.shape(x)))
linear(arrays.cast, lambda d, ans, x, dtype: d, view=True)
linear(surgery.checked, lambda d, ans, x, shape, what, may_broadcast, batch_axes=0: d, view=True)
linear(surgery.distinct, lambda d, ans, x: d)
linear(arrays.own, lambda d, ans, x: d)
primitive(arrays.add_lists, [lambda d, ans, a, b: d] * 2, [lambda t, ans, a, b: t] * 2)
primitive(
    lanes.add_up,
    [lambda d, ans, start, terms: d, lambda d, ans, start, terms: arrays.expand(d, np.shape(terms))],
    [lambda t, ans, start, terms: t, lambda t, ans, start, terms: np.sum(t)],
)
primitive(
    lanes.row_dots,
    [lambda d, ans, a, b: times(d[:, None], b), lambda d, ans, a, b: times(d[:, None], a)],
    [lambda t, ans, a, b: np.sum(times(t, b), 1), lambda t, ans, a, b: np.sum(times(t, a), 1)],
)
constant(arrays.last_writes, arrays.zeros_for, batches.unit_vectors, batches.integers)
constant(special.frozen, special.real_sign, special.passes_on_order)
constant(sequences.segments, sequences.quantile_sources, sequences.bin_counts)
constant(sequences.grid_counts, predictable=False)

elementwise(
    special.exp_share,
    lambda ans, x, y: ans * special.exp_share(y, x),
    lambda ans, x, y: -ans * special.exp_share(y, x),
)
elementwise(special.sech_squared, lambda ans, x: -2 * ans * np.tanh(x))
elementwise(
    special.product_of_others,
    lambda ans, product, x, whole, is_spoilt: ~is_spoilt,
    lambda ans, product, x, whole, is_spoilt: np.where(is_spoilt, -ans / x, 0),
    lambda ans, product, x, whole, is_spoilt: np.where(is_spoilt, 1 / x, 0),
)
elementwise(special.sinc_derivative, lambda ans, x, n: special.sinc_derivative(x, n + 1))
elementwise(special.bessel_i, lambda ans, x, n: (special.bessel_i(x, n - 1) + special.bessel_i(x, n + 1)) / 2)
elementwise(special.quiet_lgamma, lambda ans, x: special.polygamma(x, 0))
elementwise(special.quiet_gamma, lambda ans, x: ans * special.polygamma(x, 0))
elementwise(special.polygamma, lambda ans, x, n: special.polygamma(x, n + 1))


def recur_vjp(d: Any, ans: Any, a: Any, b: Any, axis: int, backwards: bool = False) -> Any:
    total = recur(a, d, axis, not backwards)
    return times(shift(total, 1, axis), ans) if backwards else times(total, shift(ans, 1, axis))


def recur_jvp(t: Any, ans: Any, a: Any, b: Any, axis: int, backwards: bool = False) -> Any:
    source = shift(times(t, ans), -1, axis) if backwards else times(t, shift(ans, 1, axis))
    return recur(a, source, axis, backwards)


primitive(
    recur,
    [recur_vjp, lambda d, ans, a, b, axis, backwards=False: recur(a, d, axis, not backwards)],
    [recur_jvp, lambda t, ans, a, b, axis, backwards=False: recur(a, t, axis, backwards)],
)
primitive(
    shift,
    [lambda d, ans, x, by, axis, fill=0: shift(d, -by, axis)],
    [lambda t, ans, x, by, axis, fill=0: shift(t, by, axis)],
)


def repair(function: Any, operands: int) -> None:
    """In exact arithmetic it returns its first operand, so that one has the whole derivative."""

    def nothing(k: int) -> Any:
        return lambda d, ans, *args: arrays.zeros_for(args[k])

    vjps = [lambda d, ans, *args: d, *map(nothing, range(1, operands))]
    jvps: list[Any] = [
        lambda t, ans, *args: t,
        *[lambda t, ans, *args: arrays.zeros_for(ans)] * (operands - 1),
    ]
    primitive(function, vjps, jvps, view=True)


repair(ranges.norm_divisor, 2)
repair(ranges.cumprod_derivative, 4)

"""The helpers that derivatives call. With rules of their own, a derivative can be differentiated again."""

import math
from typing import Any

import numpy as np

from adjoint.ir.ops import DIVISIONS
from adjoint.ir.shapes import dims_given
from adjoint.ir.types import Number
from adjoint.ops import batching, expansions, type_rules
from adjoint.ops.batching import NoShortcut, aligned, shifted
from adjoint.ops.expansions import SeriesRule
from adjoint.ops.registry import constant, decline, linear, primitive, smooth, without_rule
from adjoint.ops.ties import SIGN_TEST
from adjoint.ops.traits import Trait
from adjoint.ops.type_rules import Outcome
from adjoint.runtime import (
    arrays,
    batches,
    budgets,
    floats,
    lanes,
    ranges,
    schedule,
    sequences,
    special,
    surgery,
    ties,
)
from adjoint.runtime.products import times
from adjoint.runtime.sequences import recur, shift


def batched_unbroadcast(f: Any, stacked: Any, d: Any, shape: Any) -> Any:
    extra = np.ndim(d) - 1 - len(tuple(shape))
    if extra < 0:
        raise NoShortcut
    return f(np.sum(d, shifted(None, extra + 1)) if extra else d, (len(d), *shape))


def batched_unreduce(f: Any, stacked: Any, d: Any, shape: Any, axis: Any, keepdims: Any = False) -> Any:
    rank = len(tuple(shape))
    if axis is None or keepdims or not rank:
        return arrays.expand(aligned(d, rank), (len(d), *shape))
    return f(d, (len(d), *shape), shifted(axis, rank + 1))


def batched_checked(
    f: Any, stacked: Any, d: Any, shape: Any, what: Any, may_broadcast: Any, batch_axes: Any = 0
) -> Any:
    return f(d, shape, what, may_broadcast, batch_axes + 1)


linear(
    arrays.unbroadcast,
    lambda d, ans, x, shape: arrays.expand(d, np.shape(x)),
    traits=Trait.STATIC | Trait.DENSE | Trait.ODD | Trait.KEEPS_ZERO,
    type=type_rules.reshaping(type_rules.given_shape, gives_scalars=True),
    batch=batched_unbroadcast,
    series=expansions.SUM,
)
linear(
    arrays.expand,
    lambda d, ans, x, shape: arrays.unbroadcast(d, np.shape(x)),
    traits=Trait.STATIC | Trait.DENSE | Trait.STRIDED | Trait.KEEPS_ZERO,
    type=type_rules.reshaping(type_rules.given_shape),
    batch=batching.broadcast,
)
linear(
    arrays.unreduce,
    lambda d, ans, x, shape, axis, keepdims=False: np.sum(d, axis, keepdims=keepdims),
    traits=Trait.STATIC | Trait.DENSE | Trait.STRIDED,
    type=type_rules.reshaping(type_rules.given_shape),
    batch=batched_unreduce,
)
linear(
    arrays.scatter,
    lambda d, ans, x, index, shape: arrays.unbroadcast(d[index], np.shape(x)),
    traits=Trait.STATIC | Trait.FRESH,
    type=type_rules.reshaping(lambda values, index, shape: dims_given(shape), gives_arrays=True),
)
linear(
    arrays.cast,
    lambda d, ans, x, dtype: d,
    traits=Trait.STATIC | Trait.DENSE,
    type=type_rules.shape_kept,
    batch=batching.unchanged,
)
linear(
    surgery.checked,
    lambda d, ans, x, shape, what, may_broadcast, batch_axes=0: d,
    traits=Trait.DENSE | Trait.STATIC_SHAPE,
    type=lambda trial, args, kwargs: Outcome(args[0].type, True),
    batch=batched_checked,
)
linear(surgery.distinct, lambda d, ans, x: d, traits=Trait.PLAIN, batch=batching.unchanged)
linear(
    arrays.own, lambda d, ans, x: d, traits=Trait.PLAIN, type=type_rules.shape_kept, batch=batching.unchanged
)
without_rule(arrays.snapshot, traits=Trait.DENSE | Trait.LINEAR, batch=batching.unchanged)
primitive(
    arrays.add_lists, [lambda d, ans, a, b: d] * 2, [lambda t, ans, a, b: t] * 2, tie=None, traits=Trait.PLAIN
)
primitive(
    lanes.add_up,
    [lambda d, ans, start, terms: d, lambda d, ans, start, terms: arrays.expand(d, np.shape(terms))],
    [lambda t, ans, start, terms: t, lambda t, ans, start, terms: np.sum(t)],
    tie=None,
    traits=Trait.PLAIN,
)
primitive(
    lanes.row_dots,
    [lambda d, ans, a, b: times(d[:, None], b), lambda d, ans, a, b: times(d[:, None], a)],
    [lambda t, ans, a, b: np.sum(times(t, b), 1), lambda t, ans, a, b: np.sum(times(t, a), 1)],
    tie=None,
    traits=Trait.PLAIN,
)

constant(
    arrays.last_writes,
    tie=None,
    type=lambda trial, args, kwargs: Outcome(Number(frozenset({np.bool_}), None, None), False),
)
constant(
    arrays.zeros_for,
    tie=None,
    traits=Trait.STATIC | Trait.LINEAR,
    type=type_rules.shape_kept,
    batch=batching.unchanged,
)
constant(ties.shake, tie=None, traits=Trait.STATIC_TYPE)
constant(ties.counted, tie=None, traits=Trait.PLAIN)
constant(batches.integers, tie=None, traits=Trait.STATIC_TYPE | Trait.DENSE, batch=batching.unchanged)
smooth(ties.nudge, lambda ans, x, salt: 0)
smooth(ties.freezing, lambda ans, d: 0)
without_rule(lanes.outer_passes, lanes.inner_counters, floats.is_numpys, traits=Trait.DENSE)
without_rule(floats.as_it_was, traits=Trait.DENSE | Trait.TAKES_EITHER)


def check_in_kernel(function: Any, is_numpys: Any, result: Any, *operands: Any) -> Any:
    """Python raises rather than make a NaN of numbers, or an infinity of finite ones."""
    if function in DIVISIONS:
        is_fine = operands[1] != 0
    else:
        is_fine = np.isfinite(result)
        for x in operands:
            is_fine = is_fine | np.isnan(x) | (np.isinf(x) & (result == result))
    if not np.all(is_fine | is_numpys):
        raise ValueError
    return ()


without_rule(lanes.check_like_python, kernel=check_in_kernel)


def check_room_in_kernel(state: int, iteration: int, parts: int, reserved: int, ceiling: int) -> Any:
    if budgets.least_needed(state, iteration, parts, reserved) > ceiling:
        raise ValueError
    return ()


without_rule(budgets.check_room, kernel=check_room_in_kernel)
for _function in (schedule.plan, schedule.next_snapshot, schedule.is_in_reach):
    without_rule(_function, kernel=_function)


def frozen_in_kernel(x: Any) -> Any:
    return x


constant(special.frozen, tie=None, traits=Trait.STATIC_TYPE | Trait.DENSE, kernel=frozen_in_kernel)
constant(
    special.real_sign,
    tie=SIGN_TEST,
    traits=Trait.STATIC_TYPE | Trait.DENSE,
    on_arrays=np.sign,
    series=SeriesRule(decide=lambda series, function, x: np.sign(series(x).sign()[()])),
)
constant(special.passes_on_order, tie=None, traits=Trait.STATIC_TYPE)
constant(
    sequences.segments,
    sequences.smooth_piece,
    sequences.quantile_sources,
    sequences.bin_counts,
    tie=None,
    traits=Trait.STATIC_TYPE | Trait.DENSE,
)
constant(sequences.grid_counts, tie=None)

smooth(
    special.exp_share,
    lambda ans, x, y: ans * special.exp_share(y, x),
    lambda ans, x, y: -ans * special.exp_share(y, x),
)
smooth(special.sech_squared, lambda ans, x: -2 * ans * np.tanh(x), traits=Trait.TAKES_EITHER)
smooth(
    special.product_of_others,
    lambda ans, product, x, whole, is_spoilt: ~is_spoilt,
    lambda ans, product, x, whole, is_spoilt: np.where(is_spoilt, -ans / x, 0),
    lambda ans, product, x, whole, is_spoilt: np.where(is_spoilt, 1 / x, 0),
)
smooth(special.sinc_derivative, lambda ans, x, n: special.sinc_derivative(x, n + 1))
smooth(special.bessel_i, lambda ans, x, n: (special.bessel_i(x, n - 1) + special.bessel_i(x, n + 1)) / 2)
smooth(special.quiet_lgamma, lambda ans, x: special.polygamma(x, 0))
smooth(special.quiet_gamma, lambda ans, x: ans * special.polygamma(x, 0))


def digamma(x: Any, n: Any) -> Any:
    """The derivative of `math.lgamma`, as `special.polygamma` computes it."""
    if n != 0:
        decline("only the first derivative is taken")
    x, total = float(x), 0.0
    if x <= 0 and x == np.rint(x):  # a pole
        raise ValueError
    if x < 0:
        x, total = 1 - x, -math.pi / math.tan(math.pi * (x - float(np.rint(x))))
    while x < 12:
        total -= 1 / x
        x += 1
    t = 1 / (x * x)
    tail = 1 / 240 - t * (1 / 132 - t * (691 / 32760 - t / 12))
    return total + math.log(x) - 0.5 / x - t * (1 / 12 - t * (1 / 120 - t * (1 / 252 - t * tail)))


smooth(special.polygamma, lambda ans, x, n: special.polygamma(x, n + 1), kernel=digamma)


def recur_vjp(d: Any, ans: Any, a: Any, b: Any, axis: int, backwards: bool = False) -> Any:
    total = recur(a, d, axis, not backwards)
    return times(shift(total, 1, axis), ans) if backwards else times(total, shift(ans, 1, axis))


def recur_jvp(t: Any, ans: Any, a: Any, b: Any, axis: int, backwards: bool = False) -> Any:
    source = shift(times(t, ans), -1, axis) if backwards else times(t, shift(ans, 1, axis))
    return recur(a, source, axis, backwards)


def batched_recur(f: Any, stacked: Any, a: Any, b: Any, axis: Any, backwards: Any = False) -> Any:
    shape = np.shape(a) if stacked[0] else np.shape(b)
    return f(arrays.expand(a, shape), arrays.expand(b, shape), shifted(axis, len(shape)), backwards)


primitive(
    recur,
    [recur_vjp, lambda d, ans, a, b, axis, backwards=False: recur(a, d, axis, not backwards)],
    [recur_jvp, lambda t, ans, a, b, axis, backwards=False: recur(a, t, axis, backwards)],
    tie=None,
    traits=Trait.PLAIN,
    batch=batched_recur,
)
primitive(
    shift,
    [lambda d, ans, x, by, axis, fill=0: shift(d, -by, axis)],
    [lambda t, ans, x, by, axis, fill=0: shift(t, by, axis)],
    tie=None,
    traits=Trait.PLAIN,
    batch=batching.rearranged,
)


def batched_norm_divisor(f: Any, stacked: Any, norm: Any, x: Any, axis: Any, *rest: Any) -> Any:
    if not (stacked[0] and stacked[1]) or True in stacked[2:4]:
        raise NoShortcut
    return f(norm, x, shifted(axis, np.ndim(x)), *rest)


def batched_cumprod_derivative(
    f: Any, stacked: Any, estimate: Any, seed: Any, a: Any, ans: Any, axis: Any, backwards: Any
) -> Any:
    if not stacked[0]:
        raise NoShortcut
    shape = np.shape(estimate)
    seed = None if seed is None else arrays.expand(seed, shape)
    a, ans = arrays.expand(a, shape), arrays.expand(ans, shape)
    return f(estimate, seed, a, ans, shifted(axis, len(shape)), backwards)


def repair(function: Any, operands: int, batch: Any, **facts: Any) -> None:
    """In exact arithmetic it returns its first operand, so that one has the whole derivative."""

    def nothing(k: int) -> Any:
        return lambda d, ans, *args: arrays.zeros_for(args[k])

    vjps = [lambda d, ans, *args: d, *map(nothing, range(1, operands))]
    jvps: list[Any] = [
        lambda t, ans, *args: t,
        *[lambda t, ans, *args: arrays.zeros_for(ans)] * (operands - 1),
    ]
    primitive(
        function,
        vjps,
        jvps,
        tie=None,
        traits=Trait.STATIC | Trait.DENSE | Trait.FIXED_JACOBIAN,
        batch=batch,
        **facts,
    )


repair(
    ranges.norm_divisor,
    2,
    batched_norm_divisor,
    series=SeriesRule(definition=lambda norm, *rest: norm + (norm == 0)),
)
repair(ranges.cumprod_derivative, 4, batched_cumprod_derivative)

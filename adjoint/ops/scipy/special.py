"""scipy.special: exponentials and entropies."""

from typing import Any

import numpy as np
from scipy import special

from adjoint.errors import refuse
from adjoint.ops import batching
from adjoint.ops.numpy.arithmetic import nonzero
from adjoint.ops.numpy.shape import kept
from adjoint.ops.registry import composite, elementwise, primitive, smooth
from adjoint.ops.scipy.precision import in_double, written_as
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import unbroadcast
from adjoint.runtime.products import over, times


def real_only(x: Any, name: str) -> Any:
    if np.iscomplexobj(x):
        refuse(f"`{name}` has no derivative rule for complex numbers", "pass it real values.")
    return x


# The logistic function, and entropies


def expit_slope(value: Any, x: Any) -> Any:
    return value * special.expit(-x)  # 1 - value would cancel for large x


smooth(special.expit, lambda ans, x: expit_slope(ans, x))
elementwise(
    expit_slope,
    lambda ans, value, x: 0,
    lambda ans, value, x: -ans * np.tanh(0.5 * x),
    inline=True,
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)
smooth(special.log_expit, lambda ans, x: special.expit(-x))
smooth(special.logit, lambda ans, x: 1 / (x * (1 - x)))
smooth(special.expm1, lambda ans, x: np.exp(x))
smooth(special.lambertw, lambda ans, z, k=0, tol=1e-8: 1 / (z + np.exp(ans)))
smooth(special.exp1, lambda ans, x: -np.exp(-x) / x)
smooth(special.expi, lambda ans, x: np.exp(x) / x)
smooth(special.log1p, lambda ans, x: 1 / (1 + x))
smooth(special.xlogy, lambda ans, x, y: np.log(y), lambda ans, x, y: over(x, y))
smooth(special.xlog1py, lambda ans, x, y: np.log1p(y), lambda ans, x, y: over(x, 1 + y))
smooth(special.entr, lambda ans, x: -1 - np.log(x))
smooth(special.rel_entr, lambda ans, x, y: np.log(x) - np.log(y) + 1, lambda ans, x, y: -over(x, y))
smooth(special.kl_div, lambda ans, x, y: np.log(x) - np.log(y), lambda ans, x, y: 1 - over(x, y))
smooth(
    special.huber,
    lambda ans, delta, r: np.maximum(np.abs(r) - delta, 0),
    lambda ans, delta, r: np.where(np.abs(r) <= delta, r, delta * np.sign(r)),
)
smooth(special.exprel, lambda ans, x: np.where(x < -60, (1 / x) ** 2, 0.5 * special.hyp1f1(2.0, 3.0, x)))


def box_cox_by_power(log: Any, power: Any) -> Any:
    """Of `expm1(power * log) / power`."""
    is_far = power * log < -60
    near = np.where(is_far, 0, log)
    return np.where(
        is_far, np.where(is_far, power, 1) ** -2.0, 0.5 * near * near * special.hyp1f1(2.0, 3.0, power * near)
    )


in_double(
    special.boxcox,
    lambda ans, x, power: np.power(x, power - 1.0),
    lambda ans, x, power: box_cox_by_power(np.log(x), power),
)
in_double(
    special.boxcox1p,
    lambda ans, x, power: np.exp(special.xlog1py(power - 1.0, x)),
    lambda ans, x, power: box_cox_by_power(np.log1p(x), power),
)
written_as(special.cosm1, lambda x: np.cos(x) - 1)
written_as(special.sindg, lambda x: np.sin(np.deg2rad(x)))
written_as(special.cosdg, lambda x: np.cos(np.deg2rad(x)))

# Normalised exponentials. Where one probability is nearly 1, its share of a derivative is the difference of two
# nearly equal terms. Taking the sum or the mean out a second time takes out the rounding of the first.


def balanced(d: Any, p: Any, axis: Any) -> Any:
    """`d`, less its sum shared out in the proportions p."""
    d = d - times(np.sum(d, axis, keepdims=True), p)
    return d - times(np.sum(d, axis, keepdims=True), p)


def centred(t: Any, p: Any, axis: Any) -> Any:
    """`t`, less its mean with the weights p."""
    t = t - np.sum(times(t, p), axis, keepdims=True)
    return t - np.sum(times(t, p), axis, keepdims=True)


def softmax_change(t: Any, ans: Any, x: Any, axis: Any = None) -> Any:
    """The Jacobian is symmetric, so this serves both modes."""
    return balanced(times(t, ans), ans, axis)


primitive(
    special.softmax,
    [softmax_change],
    [softmax_change],
    tie=None,
    traits=Trait.PLAIN,
    batch=batching.over_axes,
)
primitive(
    special.log_softmax,
    [lambda d, ans, x, axis=None: balanced(d, np.exp(ans), axis)],
    [lambda t, ans, x, axis=None: centred(t, np.exp(ans), axis)],
    tie=None,
    traits=Trait.PLAIN,
    batch=batching.over_axes,
)


def terms(total: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    """Each exponential over the sum, but for the rounding of `total`. Where every one is -inf they are all 0."""
    return np.exp(np.where(a == np.inf, 0, a - kept(np.where(total == -np.inf, 0, total), axis, keepdims)))


def log_sum_exp_vjp(d: Any, ans: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    weights = terms(ans, a, axis, keepdims)
    return times(over(kept(d, axis, keepdims), nonzero(np.sum(weights, axis, keepdims=True))), weights)


def log_sum_exp_jvp(t: Any, ans: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    weights = terms(ans, a, axis, keepdims)
    total = np.sum(weights, axis, keepdims=keepdims)
    return over(np.sum(times(t, weights), axis, keepdims=keepdims), nonzero(total))


def log_sum_exp(a: Any, axis: Any, keepdims: Any) -> Any:
    return special.logsumexp(a, axis, keepdims=keepdims)


def signed_log_sum_exp(a: Any, b: Any, axis: Any, keepdims: Any) -> Any:
    return special.logsumexp(a, axis, b, keepdims, return_sign=True)


def signed_shares(ans: Any, a: Any, b: Any, axis: Any, keepdims: Any) -> Any:
    weights = terms(ans[0], a, axis, keepdims)
    size = np.abs(np.sum(times(b, weights), axis, keepdims=True))
    return times(kept(ans[1], axis, keepdims) / nonzero(size), weights)


def signed_vjp(d: Any, ans: Any, a: Any, b: Any, factor: Any, axis: Any, keepdims: Any) -> Any:
    return times(kept(d[0], axis, keepdims), times(factor, signed_shares(ans, a, b, axis, keepdims)))


def signed_jvp(t: Any, ans: Any, a: Any, b: Any, axis: Any, keepdims: Any) -> Any:
    change = np.sum(times(t, signed_shares(ans, a, b, axis, keepdims)), axis, keepdims=keepdims)
    return change, np.zeros_like(change)[()]


primitive(
    log_sum_exp,
    [log_sum_exp_vjp],
    [log_sum_exp_jvp],
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
    batch=batching.over_axes,
)
primitive(
    signed_log_sum_exp,
    [
        lambda d, ans, a, b, axis, keepdims: unbroadcast(
            signed_vjp(d, ans, a, b, b, axis, keepdims), np.shape(a)
        ),
        lambda d, ans, a, b, axis, keepdims: unbroadcast(
            signed_vjp(d, ans, a, b, np.ones_like(b), axis, keepdims), np.shape(b)
        ),
    ],
    [
        lambda t, ans, a, b, axis, keepdims: signed_jvp(times(t, b), ans, a, b, axis, keepdims),
        lambda t, ans, a, b, axis, keepdims: signed_jvp(t, ans, a, b, axis, keepdims),
    ],
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
)


@composite(special.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    """The weights come after the axis, and operands must lead, hence the two functions above."""
    a = np.atleast_1d(a)
    if b is None and not return_sign:
        return log_sum_exp(a, axis, keepdims)
    name = "logsumexp with weights or a sign"
    weights = np.ones_like(a) if b is None else real_only(b, name)
    value, sign = signed_log_sum_exp(real_only(a, name), weights, axis, keepdims)
    return (value, sign) if return_sign else np.where(sign < 0, np.nan, value)[()]

"""Runs a derivative until it has settled on its code, and checks every call on the way."""

import numpy as np
from checking import slope

import adjoint


def unfollowable(f):
    """The same function, behind a variable that has no one type."""

    def call(*args):
        label = "none"
        for k in range(40):
            label = (k,) if k % 2 else "even"
        return f(*args) if len(label) else None

    return call


def remarks(df, topic):
    return [remark for remark in df.latest.remarks if remark.topic == topic]


def settled(f, x, calls=4, **options):
    """The gradient of f. Each of its calls, and those of the other modes, has been compared with differences."""
    x, df = np.array(x, float), adjoint.value_and_grad(f, **options)
    v = np.random.default_rng(0).normal(size=x.shape)
    want, along = f(x.copy()), slope(f, x, v)
    assert along
    for _ in range(calls):
        value, gradient = df(x.copy())
        again, tangent = adjoint.jvp(f, (x.copy(),), (v,))
        last, pullback = adjoint.vjp(f, x.copy())
        np.testing.assert_allclose([value, again, last], want, 1e-12)
        pulled = [pullback(1.0)[0] @ v, pullback(2.0)[0] @ v / 2]
        np.testing.assert_allclose([gradient @ v, tangent, *pulled], along, 1e-6)
    return df

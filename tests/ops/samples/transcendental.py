import cmath
import math

import numpy as np
from ops.table import sample


def unary(function, shape, offset=0.0, complex=False):
    sample(function, lambda x: function(x + offset), shape, complex=complex)


for name in (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh atanh acosh".split()
):
    offset = 1.0 if name == "acosh" else 0.0
    unary(getattr(np, name), (2, 3), offset, complex=True)
    unary(getattr(math, name), float, offset)
    if hasattr(cmath, name):
        unary(getattr(cmath, name), float, -2 + 0.5j, complex=True)
for function in (np.deg2rad, np.rad2deg, np.radians, np.degrees):
    unary(function, (3,))
for function in (math.radians, math.degrees, math.erf, math.erfc, math.gamma, math.lgamma):
    unary(function, float)
    unary(function, float, -3.2)

sample(
    cmath.acos, lambda x: (cmath.acos(x + 1), cmath.asin(x + 1), cmath.acosh(-x), cmath.atanh(x + 1)), float
)
sample(math.log, lambda x, b: (math.log(x, b), math.log(x, 2), cmath.log(x, -b)), float, float)
sample([np.logaddexp, np.logaddexp2], lambda x, y: (np.logaddexp(x, y), np.logaddexp2(x, y)), (2, 3), (3,))
sample(np.logaddexp, lambda x: np.logaddexp(x, x), (3,))
sample(np.arctan2, lambda y, x: (np.arctan2(y, x - 0.6), math.atan2(-y[0, 0], x[0])), (2, 3), (3,))
sample(np.sinc, lambda x: (np.sinc(x - 0.6), np.sinc(5 * x)), (5,), complex=True)
sample(np.i0, lambda x: (np.i0(x - 0.6), np.i0(10 * x), np.i0(-30 - x) / 1e12), (5,))
sample(np.unwrap, lambda p: (np.unwrap(20 * p), np.unwrap(p, axis=0, period=0.3)), (3, 4))

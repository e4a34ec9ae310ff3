import cmath
import math

import numpy as np
from ops.table import sample

MASK = np.array([True, False, True])


def signed(rng):
    return rng.uniform(0.3, 0.9, (2, 3)) * [1, -1, 1]


sample([np.add, np.subtract], lambda x, y: (x + y, np.subtract(x, y)), (2, 3), (3,), complex=True)
sample([np.multiply, np.divide], lambda x, y: (x * y, x / y), (2, 1), (3,), complex=True)
sample([np.multiply, np.divide], lambda x, y: (x * y, x / y, np.multiply([x, y], 2)), float, float)
sample([np.negative, np.positive], lambda x: (-x, +x), (3,), complex=True)
sample([np.reciprocal, np.square], lambda x: (np.reciprocal(x), np.square(x)), (3,), complex=True)
sample(np.power, lambda x, y: (x**y, x**2, x**0, 2**y, np.float_power(x, y)), (2, 3), (3,), complex=True)
sample(np.power, lambda x, y: (x**y, math.pow(x, y), (-x) ** (y + 1j)), float, float)
sample(np.sqrt, lambda x: np.sqrt(x), (3,), complex=True)
sample(np.cbrt, lambda x: np.cbrt(x), signed)
sample([np.sqrt, np.cbrt], lambda x: (math.sqrt(x), math.cbrt(-x), cmath.sqrt(-x)), float)
sample([np.remainder, np.fmod], lambda x, y: (7 * x % y, np.fmod(7 * x, y)), signed, (3,))
sample(np.fmod, lambda x, y: (math.fmod(-7 * x, y), math.remainder(7 * x, y)), float, float)
sample([divmod, np.divmod], lambda x, y: divmod(7 * x, y) + np.divmod([x, 3 * x], y), signed, (3,))
sample([np.modf, np.frexp], lambda x: np.modf(7 * x) + np.frexp(7 * x), signed)
sample([np.modf, np.frexp], lambda x: math.modf(7 * x) + math.frexp(7 * x), float)
sample(np.ldexp, lambda x, y: (np.ldexp(x, [[1], [-2]]), math.ldexp(y, 3)), (3,), float)
sample([np.absolute, np.sign], lambda x: (np.abs(x), np.sign(x)), signed, complex=True)
sample(np.copysign, lambda x, y: (np.copysign(x, y - 0.6), math.copysign(y[0], -1)), signed, (3,))
sample(
    [np.nextafter, np.heaviside], lambda x, y: (np.nextafter(x, y), np.heaviside([0, 1, -1], y)), (3,), (3,)
)
sample(np.hypot, lambda x, y: np.hypot(x, y), signed, (3,))
sample(math.hypot, lambda x, y: (math.hypot(x, y), math.hypot(-x), math.hypot(x, 2, y)), float, float)
sample(math.dist, lambda p, y: math.dist(p, (y, 2.0)), (2,), float)
sample([np.maximum, np.minimum], lambda x, y: (np.maximum(x, y), np.minimum(x, y)), (2, 3), (3,))
sample(
    [np.fmax, np.fmin],
    lambda x, y: (np.fmax(x, np.where(MASK, y, np.nan)), np.fmin(np.where(MASK, y, np.nan), x)),
    (2, 3),
    (3,),
)
sample(np.clip, lambda x, a, b: np.clip(x, a - 0.1, b), (4, 3), (3,), (4, 1))
sample(np.clip, lambda x, a: (np.clip(x, a, None), np.clip(x, a_min=None, a_max=a)), (4, 3), float)
sample(".clip", lambda x, a: (x.clip(0.4, 0.7), x.clip(max=a), x.clip(a)), (4, 3), float)
sample(
    np.nan_to_num,
    lambda x: np.nan_to_num(x + np.array([0, np.nan, np.inf], x.dtype), posinf=2),
    (3,),
    complex=True,
)
sample(np.nan_to_num, lambda x, y: np.nan_to_num(np.where(MASK, x, np.nan), False, y), (3,), float)
sample([np.real, np.imag], lambda z: (z.real * z.imag, np.real(z * z), np.imag(z * z)), (3,), complex=True)
sample(np.conjugate, lambda z: (np.conj(z), z.conj() * z.conjugate()), (3,), complex=True)
sample(np.angle, lambda z: (np.angle(z), np.angle(z + 1j, deg=True)), (3,), complex=True)
sample(
    np.real_if_close, lambda z: (np.real_if_close(z * z), np.real_if_close(z.real + 0j)), (3,), complex=True
)
sample([cmath.phase, cmath.polar], lambda z: (cmath.phase(z + 1j), *cmath.polar(z - 1j)), float, complex=True)
sample(cmath.rect, lambda r, phi: cmath.rect(r, phi), float, float)


def outer(ufunc):
    sample(ufunc.outer, lambda x, y: ufunc.outer(x, y) * y, (2, 2), (3,))


for name in """
    add subtract multiply divide power float_power remainder fmod copysign hypot arctan2
    maximum minimum fmax fmin logaddexp logaddexp2 floor_divide less less_equal greater greater_equal equal not_equal
""".split():
    outer(getattr(np, name))
sample([".conj", ".conjugate"], lambda x: x.conj() * x.conjugate() ** 2, (3,), complex=True)

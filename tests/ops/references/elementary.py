"""The functions of NumPy, `math` and `cmath`."""

import cmath
import math
import operator

import mpmath as mp
import numpy as np
from ops.references.table import (
    FEW,
    LINE,
    MODEST,
    NEAR_ONE,
    PLANE,
    POSITIVE,
    UNIT,
    WAVE,
    WHOLE_PLANE,
    around,
    numbers,
    reference,
    signed,
)


def unary(name, exact, points, plane=(), other=None):
    """NumPy's function, with the spellings of `math` and `cmath`."""
    spellings = [getattr(np, name), *(getattr(m, other or name, None) for m in (math, cmath))]
    for axis in filter(None, [points, plane]):
        reference([*filter(None, spellings)], exact, axis)


# Arithmetic

reference(np.add, operator.add, FEW[::2], signed(FEW[::4]))
reference(np.subtract, operator.sub, FEW[::2], signed(FEW[::4]))
reference(np.multiply, operator.mul, [0.0, *FEW], signed(FEW[::2]))
reference(np.divide, operator.truediv, [0.0, *FEW], signed(FEW[::2]))
reference(np.power, mp.power, [*FEW, 1.0, 1e-300, 1e300], signed(numbers("0 1e-12 0.5 1 2 3.5 40")))
reference(np.power, mp.power, PLANE[::5], [0.5 + 0j, -2 + 1j, 3 + 0j])
for power in (-2, -0.5, 0, 1, 2, 3, 1.5):
    reference(
        np.power,
        lambda x, p=power: x**p,
        LINE[1:],
        call=(lambda p: lambda x: x**p)(power),
        name=f"x**{power}",
    )
reference(np.hypot, mp.hypot, [*signed(FEW), 1e-200, 1e200], [0.0, *FEW, 1e-200, 1e200])
reference(np.arctan2, mp.atan2, [*signed(FEW), 1e-200, 1e200], [0.0, *signed(FEW[::2]), 1e-200, 1e200])
reference(np.remainder, lambda x, y: x - y * mp.floor(x / y), signed(FEW[:7]), numbers("0.3 -1.7 1e12"))
reference(np.fmod, lambda x, y: x - y * int(x / y), signed(FEW[:7]), numbers("0.3 -1.7 1e12"))
reference(np.copysign, lambda x, y: abs(x) * mp.sign(y), signed(FEW), [-2.0, 3.0])
reference(np.nextafter, lambda x, y: x, signed(FEW), [-2.0, 3.0])
reference(np.heaviside, lambda x, y: x > 0, signed(FEW), [0.5])
reference(np.maximum, max, signed(FEW), [0.0, -2.0])
reference(np.minimum, min, signed(FEW), [0.0, -2.0])
reference(np.fmax, max, signed(FEW), [0.0])
reference(np.fmin, min, signed(FEW), [0.0])
reference(np.clip, lambda x, low, high: min(max(x, low), high), signed(FEW), [-1.0], [3.0])
reference(np.abs, abs, signed(POSITIVE))
unary("negative", operator.neg, LINE)
unary("positive", operator.pos, LINE)
unary("square", lambda x: x * x, LINE, PLANE)
unary("reciprocal", lambda x: 1 / x, LINE[1:], WHOLE_PLANE)
unary("sqrt", mp.sqrt, POSITIVE, WHOLE_PLANE)
unary("cbrt", lambda x: mp.sign(x) * mp.cbrt(abs(x)), signed(POSITIVE))
unary("radians", mp.radians, LINE)
unary("degrees", mp.degrees, LINE)


def of_parts(function, exact):
    """A real function of a complex number, as one of two real numbers."""
    parts = [(a * r, b * r) for r in FEW for a, b in [(1, 0.5), (-0.25, 1), (-1, -2)]]
    reference(
        function, lambda x, y: exact(mp.mpc(x, y)), points=parts, call=lambda x, y: function(x + 1j * y)
    )


of_parts(np.real, mp.re)
of_parts(np.imag, mp.im)
of_parts(np.absolute, abs)
of_parts(np.angle, mp.arg)
of_parts(cmath.phase, mp.arg)

# Elementary functions


def inverse(name):
    """mpmath's formulas for complex numbers cancel near 0."""
    return mp.extradps(120)(getattr(mp, f"a{name}"))


unary("exp", mp.exp, LINE, PLANE)
unary("exp2", lambda x: 2**x, LINE, PLANE)
unary("expm1", mp.expm1, LINE, PLANE)
unary("log", mp.log, POSITIVE, WHOLE_PLANE)
reference(math.log, mp.log, FEW, [*FEW[::2], *NEAR_ONE[1:3]], name="log to a base")
unary("log2", lambda x: mp.log(x, 2), POSITIVE, PLANE)
unary("log10", mp.log10, POSITIVE, PLANE)
unary("log1p", mp.log1p, [0.0, *POSITIVE, *(-x for x in UNIT)], WHOLE_PLANE)
for name in "sin cos tan".split():
    unary(name, getattr(mp, name), WAVE, PLANE + around([60, 400]))
reference(math.sin, mp.sin, WAVE[::4], name="math.sin")
reference(math.cos, mp.cos, WAVE[::4], name="math.cos")
for name in "sinh cosh tanh".split():
    unary(name, getattr(mp, name), LINE, PLANE + around([60, 400]))
reference(math.tanh, mp.tanh, LINE, name="math.tanh")
reference(cmath.tanh, mp.tanh, PLANE, name="cmath.tanh")
for name in "sin cos tanh".split():
    unary(f"arc{name}", inverse(name), [0.0, *signed(UNIT)], WHOLE_PLANE, f"a{name}")
for name in "tan sinh".split():
    unary(f"arc{name}", inverse(name), LINE, WHOLE_PLANE, f"a{name}")
unary("arccosh", mp.acosh, [x for x in POSITIVE + NEAR_ONE if x > 1], WHOLE_PLANE, "acosh")
unary("sinc", mp.sincpi, [0.0, *signed(MODEST[:-2])], PLANE)
unary("i0", lambda x: mp.besseli(0, x), WAVE)


def log_add(x, y):
    return max(x, y) + mp.log1p(mp.exp(-abs(x - y)))


EXPONENTS = [0.0, *signed(numbers("1e-12 2.5 40 90 700 1e5"))]
reference(np.logaddexp, log_add, EXPONENTS, [0.0, 40.0, -1e5])
reference(np.logaddexp2, lambda x, y: log_add(x * mp.ln2, y * mp.ln2) / mp.ln2, EXPONENTS, [0.0, 40.0])

"""The parts of complex numbers."""

import cmath
import math
from typing import Any

import numpy as np

from adjoint.ops import batching, type_rules
from adjoint.ops.numpy.arithmetic import nonzero
from adjoint.ops.registry import (
    ATTRIBUTES,
    composite,
    elementwise,
    linear,
    method,
    primitive,
)
from adjoint.ops.ties import (
    Site,
    at_zero,
)
from adjoint.ops.traits import Trait
from adjoint.runtime.ties import Tie

elementwise(
    np.real,
    lambda ans, val: 1,
    tie=None,
    traits=Trait.STATIC | Trait.DENSE | Trait.LINEAR | Trait.FIXED_JACOBIAN | Trait.REARRANGES,
)
elementwise(
    np.imag,
    lambda ans, val: -1j,
    tie=None,
    traits=Trait.STATIC | Trait.DENSE | Trait.LINEAR | Trait.FIXED_JACOBIAN | Trait.REARRANGES,
)
linear(np.conjugate, lambda d, ans, x: np.conj(d), traits=Trait.PLAIN, batch=batching.unchanged)
ATTRIBUTES.update(real=np.real, imag=np.imag)


@method("conj")
@method("conjugate")
def conjugated(a: Any) -> Any:
    """Unlike the function, the method returns a real array itself."""
    return np.conjugate(a) if np.iscomplexobj(a) else a


primitive(
    np.real_if_close,
    [lambda d, ans, a, tol=100: d],
    [lambda t, ans, a, tol=100: t],
    tie=Site(lambda ans, a, tol=100: np.iscomplexobj(a) and np.isrealobj(ans), kind=Tie.EQUAL),
    traits=Trait.DENSE | Trait.FIXED_JACOBIAN,
    type=type_rules.complex_or_real,
)
elementwise(
    np.angle,
    lambda ans, z, deg=False: angle_slope(z) * (180 / np.pi) if deg else angle_slope(z),
    tie=Site(at_zero),
    traits=Trait.PLAIN,
)
elementwise(
    cmath.phase, lambda ans, z: angle_slope(z), tie=Site(at_zero), traits=Trait.PLAIN, on_arrays=np.angle
)


def angle_slope(z: Any) -> Any:
    return -1j * (z != 0) / nonzero(z) if np.iscomplexobj(z) else 0


@composite(cmath.polar)
def polar(z: Any, /) -> Any:
    return float(abs(z)), cmath.phase(z)


@composite(cmath.rect)
def rect(r: Any, phi: Any, /) -> Any:
    return complex(r * math.cos(phi), r * math.sin(phi))

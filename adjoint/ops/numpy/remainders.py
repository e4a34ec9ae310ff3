"""Remainders, and the parts of a float."""

import math
import operator
from typing import Any

import numpy as np

from adjoint.ops.registry import (
    composite,
    elementwise,
    like,
    primitive,
)
from adjoint.ops.ties import (
    Site,
    at_whole,
    vanishes,
)
from adjoint.ops.traits import Trait

elementwise(
    np.remainder,
    lambda ans, x, y: 1,
    lambda ans, x, y: -np.floor_divide(x, y),
    tie=Site(vanishes),
    traits=Trait.PLAIN,
)


like(np.remainder, operator.mod, traits=Trait.CHEAP_ON_SCALARS)

elementwise(
    [np.fmod, math.remainder],
    lambda ans, x, y: 1,
    lambda ans, x, y: np.rint((ans - x) / y),
    tie=Site(vanishes),
    traits=Trait.PLAIN,
    scalar=math.fmod,
)


@composite(divmod, traits=Trait.TAKES_INTEGERS)
def quotient_and_remainder(x: Any, y: Any) -> Any:
    return x // y, x % y


@composite(np.divmod)
def array_quotient_and_remainder(x: Any, y: Any, /) -> Any:
    return np.floor_divide(x, y), np.remainder(x, y)


primitive(
    [np.ldexp, math.ldexp],
    [lambda d, ans, x, i: np.ldexp(d, i)],
    [lambda t, ans, x, i: np.ldexp(t, i)],
    broadcasts=True,
    tie=None,
    traits=Trait.PLAIN,
)
primitive(
    [np.frexp, math.frexp],
    [lambda d, ans, x: np.ldexp(d[0], -ans[1])],
    [lambda t, ans, x: (np.ldexp(t, -ans[1]), np.zeros_like(t))],
    tie=None,
    traits=Trait.PLAIN,
)
primitive(
    [np.modf, math.modf],
    [lambda d, ans, x: d[0]],
    [lambda t, ans, x: (t, np.zeros_like(t))],
    tie=Site(at_whole),
    traits=Trait.PLAIN,
)

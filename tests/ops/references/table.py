"""The table of references. Each file beside it adds functions in mpmath's terms, and the points to check."""

import cmath
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

inf = math.inf
REFERENCES = []


@dataclass
class Reference:
    covers: list[Any]
    f: Any
    exact: Any
    points: list[tuple[Any, ...]]
    fixed: int
    name: str
    stride: int
    thorough: bool


def reference(functions, exact, *axes, points=(), fixed=0, call=None, name=None, stride=1, thorough=False):
    """Checks the first of these spellings of one rule, at `points` and on the grid of `axes`.

    The first `fixed` arguments have no derivative. A point at which the library's own value is not finite,
    or not accurate, is passed over. At an infinite argument every derivative must be 0. A slow
    reference has a `stride`, which thins out its points unless ADJOINT_ALL_TESTS is set. One that is
    `thorough` runs only then.
    """
    functions = functions if isinstance(functions, list) else [functions]
    points = [*points, *(itertools.product(*axes) if axes else ())]
    name = (name or functions[0].__name__) + "-complex" * np.iscomplexobj(points)
    REFERENCES.append(
        Reference(functions, call or functions[0], exact, points, fixed, name, stride, thorough)
    )


def numbers(text):
    """Rounded to single precision where they fit, so that both precisions share their references."""
    values = map(float, text.split())
    return [float(np.float32(x)) if 1e-37 < abs(x) < 1e38 else x for x in values]


def signed(values):
    return [*values, *(-x for x in values)]


def around(sizes, turns=(0.03, 0.2, 0.3, 0.49, 0.55, 0.8, 0.97, -0.97, -0.6, -0.45, -0.22, -1e-6)):
    points = [cmath.rect(r, math.pi * t) for r in sizes for t in turns]
    return [complex(np.complex64(z)) if 1e-30 < abs(z) < 1e38 else z for z in points]


SMALL = numbers("1e-100 1e-30 1e-12 1e-5 0.03 0.3 0.5 0.9")
MIDDLE = numbers("1 1.7 2 3.3 4.5 6.9 7 7.1 12 20 26 30 40 100 200 350 700")
LARGE = numbers("1e3 1e5 1e8 1e12")
HUGE = numbers("1e18 1e30 1e100 1e170 1e300")
NEAR_ONE = [1 - 2.0**-52, 1 - 2.0**-40, 1 - 2.0**-23, 1 - 2.0**-10, 1 + 2.0**-23, 1 + 2.0**-52]
MODEST = SMALL + MIDDLE + LARGE
POSITIVE = [1e-300, 1e-170, *MODEST, *HUGE]
WAVE = [0.0, *signed(MODEST)]
LINE = [0.0, *signed([*POSITIVE, inf])]
UNIT = [1e-300, *SMALL, *NEAR_ONE]
FEW = numbers("1e-30 1e-12 1e-3 0.7 2.5 40 1e5 1e12 1e30")
PLANE = around(numbers("1e-12 0.4 1.5 6.9 7.1 25 1e5"))
WHOLE_PLANE = PLANE + around(numbers("1e-100 60 400 1e12 1e25 1e100 1e200"))

"""The table of samples. Each file in samples/ adds the calls that exercise one family of rules."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.ops.registry import RECORDS

SAMPLES = []
LEFT_OUT = []
"""The samples that run only if ADJOINT_ALL_TESTS is set."""


def rules():
    return [(record.function, record.rule) for record in RECORDS.values() if record.rule]


@dataclass
class Sample:
    covers: list[Any]
    f: Any
    inputs: tuple[Any, ...]
    complex: bool
    single: bool
    order: int

    @property
    def name(self):
        code = self.f.__code__
        family = code.co_filename.rpartition("/")[2].removesuffix(".py")
        return f"{family}:{code.co_firstlineno}:{getattr(self.covers[0], '__name__', self.covers[0])}"

    def arguments(self, dtype):
        rng = np.random.default_rng(0)

        def draw(spec):
            if callable(spec) and spec is not float:
                value = spec(rng)
            else:
                value = rng.uniform(0.3, 0.9, spec) if spec is not float else rng.uniform(0.3, 0.9)
            if np.dtype(dtype).kind == "c":
                value = value + 0.3j * rng.uniform(0.2, 1, np.shape(value))
            return value if spec is float and dtype is not np.float32 else np.asarray(value, dtype)

        return tuple(map(draw, self.inputs))


def sample(covers, f, *inputs, complex=False, single=True, order=2, thorough=False):
    """`f` calls the functions in `covers` (a name such as ".sum" for a method or attribute).

    Each input is a shape, drawn from (0.3, 0.9); or `float`, for a Python float; or a function of a random
    generator. `complex` and `single` say whether to try complex and float32 inputs too. A `thorough` one
    is left out of the usual run.
    """
    (LEFT_OUT if thorough and not os.environ.get("ADJOINT_ALL_TESTS") else SAMPLES).append(
        Sample(covers if isinstance(covers, list) else [covers], f, inputs, complex, single, order)
    )

"""Functions that write into an array."""

from typing import Any

import numpy as np

from adjoint.rules.registry import composite
from adjoint.runtime.arrays import scatter


@composite(np.add.at, writes=True)
def add_at(a: Any, indices: Any, b: Any) -> None:
    a += scatter(b, indices, np.shape(a))

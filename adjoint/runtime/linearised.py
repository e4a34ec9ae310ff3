"""A value that was computed elsewhere, with the linear map that is its derivative."""

from __future__ import annotations

from typing import Any

import numpy as np


def linearised(parameters: Any, value: Any, jacobian: Any) -> Any:
    """`value`, as a function of `parameters`. `jacobian` has the methods `push` and `pull`."""
    return np.array(value)


def pushed(tangent: Any, jacobian: Any) -> Any:
    return jacobian.push(tangent)


def pulled(cotangent: Any, jacobian: Any) -> Any:
    return jacobian.pull(cotangent)

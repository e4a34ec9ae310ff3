"""`np.emath`: a whole array turns complex if any element is outside the real domain."""

from typing import Any

import numpy as np

from adjoint.ops import type_rules
from adjoint.ops.registry import composite


def complex_where(is_outside: Any, x: Any) -> Any:
    if not np.any(is_outside):
        return x
    return x.astype(np.complex64 if x.dtype.char in "fbBhH" else np.complex128)


def define(name: str, is_outside: Any) -> None:
    function = getattr(np, name)

    @composite(getattr(np.emath, name), type=type_rules.real_or_complex)
    def definition(x: Any) -> Any:
        x = np.asarray(x)
        return function(x if np.iscomplexobj(x) else complex_where(is_outside(x), x))


for name in ("sqrt", "log", "log2", "log10"):
    define(name, lambda x: x < 0)
for name in ("arccos", "arcsin", "arctanh"):
    define(name, lambda x: np.abs(x) > 1)


def signed(x: Any) -> Any:
    x = np.asarray(x)
    return x if np.iscomplexobj(x) else complex_where(x < 0, x)


@composite(np.emath.power, type=type_rules.real_or_complex)
def power(x: Any, p: Any) -> Any:
    p = np.asarray(p)
    return np.power(signed(x), p * 1.0 if p.dtype.kind == "i" and np.any(p < 0) else p)


@composite(np.emath.logn, type=type_rules.real_or_complex)
def logn(n: Any, x: Any) -> Any:
    return np.log(signed(x)) / np.log(signed(n))

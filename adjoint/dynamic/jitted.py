"""Follows functions that are under `numba.njit`, with Numba's meaning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from types import BuiltinMethodType
from typing import Any, NoReturn

import numpy as np

from adjoint.dynamic.calls import JITTED, Calls, handles
from adjoint.frontend.callees import Callee, is_jitted
from adjoint.ir.types import Number, type_of_value
from adjoint.jitted import calls as numba_calls
from adjoint.jitted import frozen, unified
from adjoint.runtime import language

WORK_OF_AN_OPERATION = 40
"""With Numba's meaning, it takes as long to follow as so many ordinary ones."""


@dataclass
class Following:
    calls: Calls

    def call(self, f: Callee, /, *args: object, **kwargs: object) -> Any:
        return self.calls.apply(f, *args, **kwargs)

    as_libm = call

    def draw(self, compiled: Callee, f: Callee, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return compiled(*args, **kwargs)

    def unfollowed(self, compiled: Callee, f: Callee, x: object) -> Any:
        return compiled(x)

    def constant(self, value: object) -> Any:
        return value

    def known(self, x: object) -> Any:
        return x

    def type_of(self, x: object) -> Number | None:
        return typ if isinstance(typ := type_of_value(x), Number) else None

    def items(self, x: object) -> Sequence[Any] | None:
        return x if type(x) is tuple else None

    def tuple_of(self, items: Sequence[Any]) -> Any:
        return tuple(items)

    def numba_type(self, x: object) -> Any:
        return numba_calls.type_of(x)

    def has_singles(self, x: object) -> bool:
        return unified.has_singles(x)

    def bits(self, x: Any) -> int:
        return (int(x) if x >= 0 else ~int(x)).bit_length()

    def varies(self, *values: object) -> bool:
        level: Calls | None = self.calls
        while level is not None and not level.store.reaches(*values):
            level = level.outer
        return level is not None

    def may_overlap(self, a: Any, b: Any) -> bool:
        return np.shares_memory(a, b) and a.__array_interface__ != b.__array_interface__

    def refuse(self, cause: str, way_out: str) -> NoReturn:
        self.calls.refuse(cause, way_out)
        raise AssertionError


@handles(JITTED)
def call_from_python(calls: Calls, f: Callee, /, *args: Any, **kwargs: Any) -> Any:
    if any(map(calls.store.reaches, frozen.values_read_by(f))):
        calls.refuse(
            f"Numba compiles a differentiated value into `{f.__name__}` as a constant",
            "pass it as an argument, rather than in a global or a closure.",
        )
    if not calls.store.reaches(args, kwargs):
        return calls.run(f, *args, **kwargs)
    if stale := frozen.verdict_on(f).stale:
        calls.refuse(*stale)
    return numba_calls.from_python(Following(calls), f, args, kwargs)


@handles(language.as_compiled)
def call_inside(calls: Calls, _: object, error_model: str, f: Any, /, *args: Any, **kwargs: Any) -> Any:
    if calls.settings.takes_profile and (profile := calls.settings.profile) is not None:
        profile.work += WORK_OF_AN_OPERATION
    if is_jitted(f) and not numba_calls.own_keywords(kwargs) and not calls.store.reaches(args):
        result = call_from_python(calls, f, *args)  # it runs as it is, but gives Python's numbers
        version = f.overloads.get(tuple(map(numba_calls.type_of, args)))
        return numba_calls.converted(
            Following(calls), result, getattr(getattr(version, "signature", None), "return_type", None)
        )
    if "of_variable" in kwargs and all(isinstance(x, (int, np.integer)) for x in args):
        if abs(args[0]) > 1 and args[1] < 0:  # Numba makes a variable a float if it is one on any path
            calls.refuse(
                "jitted code raises an integer to a negative power, which is 0 unless Numba has made it a float",
                "write `float(n) ** -k`.",
            )
    if type(f) is BuiltinMethodType and f.__name__ == "argsort":
        f, args = np.argsort, (f.__self__, *args)
    return numba_calls.from_jitted(Following(calls), error_model, f, args, kwargs)

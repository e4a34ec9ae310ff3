"""Lets Numba type a derivative, so that a function under `numba.njit` can call it."""

from __future__ import annotations

from typing import Any

from adjoint.compiler import Settings, compile_call
from adjoint.frontend.callees import Request


def numba_function(derivative: Any) -> Any:
    from adjoint.backends.native.nopython import as_numba_function

    def specialise(args: list[Any]) -> Any:
        settings, notes = Settings("numba", is_one_kernel=True), ["Numba has given the types."]
        version = compile_call(derivative, args, {}, Request("call", ()), settings, notes=notes)
        if version.reason is not None:
            raise version.reason
        assert version.program is not None
        return version.program.function, version.program.writable, derivative

    return as_numba_function(repr(derivative), specialise)

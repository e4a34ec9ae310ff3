"""Lets Numba type a derivative, so that a function under `numba.njit` can call it."""

from __future__ import annotations

from typing import Any

from adjoint.driver.arguments import position_of
from adjoint.driver.compiler import compile_call
from adjoint.driver.settings import Settings
from adjoint.driver.switches import skipped_passes
from adjoint.frontend.callees import Derived, Request


def numba_function(derivative: Derived) -> Any:
    from adjoint.backends.numba.nopython import Whole, as_numba_function

    def specialise(args: list[Any]) -> Whole:
        settings = Settings("numba", is_one_kernel=True, skipped=skipped_passes())
        notes = ["Numba has given the types."]
        version = compile_call(derivative, args, {}, Request("call", ()), settings, notes=notes)
        if version.reason is not None:
            raise version.reason
        program = version.program
        assert program is not None
        return Whole(
            program.function,
            program.writable,
            derivative,
            version.is_watched,
            position_of(derivative.function),
        )

    return as_numba_function(repr(derivative), specialise)

"""How an exported module compiles a kernel: with plain `numba.njit`, and no cache."""

from __future__ import annotations

import warnings
from types import FunctionType

import numba
from numba.core.dispatcher import Dispatcher

from adjoint.backends.kernel.loop_ir.interface import Parameter
from adjoint.backends.numba.jit import signature_of


def compiled(function: FunctionType, takes: tuple[Parameter, ...]) -> Dispatcher:
    """A Numba function that takes just the one signature."""
    if numba.config.DISABLE_JIT:
        raise ValueError("NUMBA_DISABLE_JIT is set")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return numba.njit(signature_of(takes), error_model="numpy", nogil=True, no_rewrites=True)(
                function
            )
    except Exception as error:  # Numba may have changed since this was written
        raise ValueError(f"Numba cannot compile it ({type(error).__name__})") from error

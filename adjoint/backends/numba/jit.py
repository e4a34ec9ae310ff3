"""Has Numba compile a kernel, unless the disk cache has it."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import pickle
import sys
import warnings
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core import compiler, config, serialize
from numba.core.codegen import Codegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

from adjoint.backends.kernel.loop_ir.interface import Parameter
from adjoint.backends.numba import cache
from adjoint.backends.numba.pipeline import Pipeline
from adjoint.runtime.interrupts import interrupts_held
from adjoint.runtime.locks import collector_paused

# NumPy's infinities and NaNs rather than Python's exceptions. A kernel checks its own indices.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}
SETTINGS = ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "ENABLE_AVX", "DEBUGINFO_DEFAULT", "BOUNDSCHECK")


def signature_of(takes: tuple[Parameter, ...]) -> tuple[types.Type, ...]:
    found = [types.uint8[::1], types.int64[::1]]
    for form, dtype, rank, use, _ in takes:
        element = numba.from_dtype(np.dtype(np.int64 if dtype == "shape" else dtype))
        if form == "number":
            found.append(element)
        elif form == "shape":
            found.append(types.UniTuple(element, rank) if rank else types.Tuple(()))
        elif form == "array":
            found.append(types.Array(element, rank, "C", readonly=use == "read"))
        else:
            found += [types.Array(part, 1, "C", readonly=True) for part in (element, types.int64)]
    return tuple(found)


@functools.cache
def _surroundings(codegen: Codegen) -> str:
    """Everything but its text that a kernel's machine code depends on."""
    here = Path(__file__)
    files = [
        here,
        here.with_name("pipeline.py"),
        *sorted(here.parent.glob("*/*.py")),
    ]
    own = [path.read_bytes() for path in files]
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = [getattr(config, name, None) for name in SETTINGS]
    return repr((hashlib.sha256(b"".join(own)).hexdigest(), versions, codegen.magic_tuple(), settings))


def _key(function: FunctionType, signature: tuple[types.Type, ...], codegen: Codegen) -> str:
    code = function.__code__
    names = [getattr(function.__globals__.get(name), "__name__", name) for name in code.co_names]
    text = repr((code.co_code, code.co_consts, names, signature, _surroundings(codegen)))
    return hashlib.sha256(text.encode()).hexdigest()


@interrupts_held()
def compiled(function: FunctionType, takes: tuple[Parameter, ...]) -> Dispatcher:
    """A Numba function that takes just the one signature."""
    signature, copy = signature_of(takes), FunctionType(function.__code__, function.__globals__)
    native = numba.njit(**OPTIONS, pipeline_class=Pipeline)(copy)
    if native is copy:
        raise ValueError("NUMBA_DISABLE_JIT is set")
    with global_compiler_lock, collector_paused(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            key = _key(function, signature, native.targetctx.codegen())
        except OSError:  # adjoint's own source cannot be read
            key = None
        if key is None or not _load(native, key):
            # Machine code from different processes shares one table of symbols.
            copy.__qualname__, copy.__module__ = f"kernel_{key or ''}", __name__
            native.compile(signature)
            if key is not None:
                with contextlib.suppress(AttributeError, TypeError):  # Numba's private names may change
                    cache.write(key, serialize.dumps(native.overloads[signature]._reduce()))
    native.disable_compile()
    return native


def _load(native: Dispatcher, key: str) -> bool:
    if (stored := cache.read(key)) is None:
        return False
    try:
        rtsys.initialize(native.targetctx)
        result = compiler.CompileResult._rebuild(native.targetctx, *pickle.loads(stored))
        native.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        native.add_overload(result)
    except Exception:
        return False
    return True

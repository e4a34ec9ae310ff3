"""Numba gives a variable one type where paths meet, so a float32 becomes a float64 if any path has one there.

A single run cannot tell that, so Numba's own inference is asked.
"""

from __future__ import annotations

import warnings
import weakref
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from adjoint.frontend.callees import is_jitted
from adjoint.frontend.jitted import Widening
from adjoint.frontend.source import nested_codes
from adjoint.ir.types import SINGLES

if TYPE_CHECKING:
    from numba.core.annotations.type_annotations import TypeAnnotation
    from numba.core.compiler import CompileResult
    from numba.core.dispatcher import Dispatcher
    from numba.core.ir import Stmt

WORDS = {"float32", "complex64", "single", "csingle", "f4", "c8"}
DOUBLES = {"float64": np.float64, "complex128": np.complex128}

_makes_singles: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()
_found: weakref.WeakKeyDictionary[Any, dict[Any, tuple[frozenset[Widening], Any]]] = (
    weakref.WeakKeyDictionary()
)


def compiled_again(f: Dispatcher, version: CompileResult) -> Any:
    from numba.core import dispatcher

    with warnings.catch_warnings(action="ignore"):
        if not isinstance(f, dispatcher.Dispatcher):  # the kernel of a ufunc
            return type(f)(f.py_func, f.locals, f.targetoptions).compile(version.signature)
        again = type(f)(f.py_func, f.locals, f.targetoptions, pipeline_class=f._compiler.pipeline_class)
        again.compile(version.signature)
    return again.overloads[version.signature.args]


def has_singles(x: object) -> bool:
    """Numba's lists have items of one type, so the first speaks for all."""
    if isinstance(x, (tuple, list)):
        return any(map(has_singles, x if isinstance(x, tuple) else x[:1]))
    return _is_single(x)


def makes_singles(f: Dispatcher) -> bool:
    """Whether it, or a function that it calls, names single precision or reads such a number."""
    if f not in _makes_singles:
        _makes_singles[f], function = False, f.py_func
        codes = [function.__code__, *nested_codes(function.__code__)]
        names = {word for code in codes for word in (*code.co_names, *code.co_consts) if type(word) is str}
        values = [
            *map(function.__globals__.get, names),
            *(c.cell_contents for c in function.__closure__ or ()),
        ]
        _makes_singles[f] = not WORDS.isdisjoint({*names, *map(str, f.locals.values())}) or any(
            makes_singles(x) if is_jitted(x) else has_singles(x) for x in values
        )
    return _makes_singles[f]


def _is_single(x: object) -> bool:
    cls = x.dtype.type if isinstance(x, (np.ndarray, np.generic)) else x
    return any(cls is single for single in SINGLES)


def widenings(f: Dispatcher, types: tuple[Any, ...]) -> tuple[frozenset[Widening], Any]:
    """The reads that Numba widens for arguments of these types, and the type of the result."""
    known = _found.setdefault(f, {})
    if types not in known:
        if types not in f.overloads:
            with warnings.catch_warnings(action="ignore"):  # they may be about types that f is never given
                f.compile(types)
        version = f.overloads[types]
        if not hasattr(version.type_annotation, "blocks"):  # the disk cache keeps no types
            version = compiled_again(f, version)
        known[types] = _widened_reads(version.type_annotation), version.signature.return_type
    return known[types]


def _widened_reads(typed: TypeAnnotation) -> frozenset[Widening]:
    from numba.core import ir

    stmts = [stmt for block in typed.blocks.values() for stmt in block.body if not isinstance(stmt, ir.Del)]
    copies = [stmt for stmt in stmts if isinstance(stmt, ir.Assign) and isinstance(stmt.value, ir.Var)]
    wide: dict[str, type] = {}
    for _ in copies:
        count = len(wide)
        for target, source in ((stmt.target.name, stmt.value.name) for stmt in copies):
            if (cls := DOUBLES.get(str(typed.typemap.get(target)))) is not None:
                if source in wide or typed.typemap.get(source) != typed.typemap[target]:
                    wide[target] = cls
        if len(wide) == count:
            break
    return frozenset(
        Widening(stmt.loc.line, None if var.is_temp else var.name.partition(".")[0], wide[var.name])
        for stmt in stmts
        for var in (_read_by(stmt, ir))
        if var.name in wide
    )


def _read_by(stmt: Stmt, ir: ModuleType) -> list[Any]:
    """A copy from one version of a variable to the next is no read of the source's."""
    if not isinstance(stmt, ir.Assign):
        return list(stmt.list_vars())
    if not isinstance(stmt.value, ir.Var):
        return [var for var in stmt.list_vars() if var is not stmt.target]
    is_own = stmt.value.name.partition(".")[0] == stmt.target.name.partition(".")[0]
    return [] if is_own else [stmt.value]

"""The pipeline for any function, whatever its types: lower -> the general translation -> print -> load."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from adjoint.backends.python.lifetimes import release_temporaries
from adjoint.backends.python.module import print_module
from adjoint.backends.python.symbols import identifier
from adjoint.driver.loader import load
from adjoint.dynamic.translation import General
from adjoint.errors import is_strict
from adjoint.frontend.lower import lower
from adjoint.ir.verify import verify
from adjoint.runtime.language import module_of
from adjoint.runtime.locks import collector_paused


@dataclass
class GeneralVersion:
    primal: Callable[..., Any]
    pullback: Callable[..., Any]
    text: str
    builtins_read: frozenset[str]
    identities: Any
    """Keeps alive the objects by whose identities it is cached."""


_known: dict[Any, GeneralVersion] = {}


def general(function: FunctionType, journalled: bool) -> GeneralVersion:
    code, scope = function.__code__, function.__globals__
    key = id(code), id(scope), journalled
    version = _known.get(key)
    if version is None or not scope.keys().isdisjoint(version.builtins_read):
        with collector_paused():
            translation = General(lower(code, scope), module_of(scope))
            name = identifier(code.co_name)
            functions = translation.functions(f"{name}_jvp" if journalled else name, journalled)
            for translated in functions if is_strict() else ():
                verify(translated)
            release_temporaries(functions[0], code.co_names)
            module = print_module(functions)
            namespace = load(module, name)
        first, last = namespace[functions[0].name], namespace[functions[-1].name]
        version = GeneralVersion(
            first, last, module.text, frozenset(translation.builtins_read), (code, scope)
        )
        _known[key] = version
    return version

"""Compiles a function for arguments of any type, and caches the result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from adjoint.backends.python.module import print_module
from adjoint.backends.python.symbols import identifier
from adjoint.driver.loader import load
from adjoint.driver.passes import GENERAL
from adjoint.driver.runner import run
from adjoint.driver.steps import GeneralCompilation
from adjoint.driver.switches import requested_dump
from adjoint.frontend.callees import is_ours
from adjoint.frontend.lower import Lowered
from adjoint.frontend.scopes import parameter_names
from adjoint.ir.nodes import Function
from adjoint.runtime.language import module_of
from adjoint.runtime.locks import collector_paused


@dataclass
class GeneralVersion:
    primal: Callable[..., Any]
    text: str
    builtins_read: frozenset[str]
    code: CodeType
    scope: dict[str, Any]
    """It is cached by the identities of these two."""
    positional: int
    """How many positional arguments need no binding; or -1."""


_known: dict[tuple[int, int, bool], GeneralVersion] = {}


def general(function: FunctionType, profiles: bool = False) -> GeneralVersion:
    code, scope = function.__code__, function.__globals__
    key = id(code), id(scope), (profiles := profiles and not is_ours(code))
    version = _known.get(key)
    if version is None or not scope.keys().isdisjoint(version.builtins_read):
        version = _known[key] = _compile(code, scope, profiles)
    return version


def forget() -> None:
    _known.clear()


def _compile(code: CodeType, scope: dict[str, Any], profiles: bool) -> GeneralVersion:
    name, builtins_read = identifier(code.co_name), set[str]()

    def translate(lowered: Lowered) -> list[Function]:
        from adjoint.dynamic.profiling import Profiling  # most programs are specialised
        from adjoint.dynamic.translation import General

        translation = (Profiling if profiles else General)(lowered, module_of(scope))
        function = translation.function(name)
        builtins_read.update(translation.builtins_read)
        return [function]

    with collector_paused():
        run(GENERAL, c := GeneralCompilation(code, scope, translate), requested_dump())
        module = print_module(c.functions)
        namespace = load(module, name)
    positional = code.co_argcount if code.co_argcount == len(parameter_names(code)) else -1
    return GeneralVersion(
        namespace[c.functions[0].name], module.text, frozenset(builtins_read), code, scope, positional
    )

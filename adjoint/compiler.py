from __future__ import annotations
from dataclasses import dataclass
from types import FunctionType
from typing import Any
from adjoint.backends.module import print_module
from adjoint.backends.symbols import identifier
from adjoint.frontend.lower import lower
from adjoint.loader import load
from adjoint.runtime.language import module_of
from adjoint.transforms.general import General


@dataclass(frozen=True)
class Settings:
    backend: str = "numpy"
    analyses: bool = True


@dataclass
class GeneralVersion:
    primal: Any
    pullback: Any
    text: str
    builtins_read: frozenset[str]
    key: Any


_general: dict[Any, GeneralVersion] = {}


def general(function: FunctionType, journalled: bool) -> GeneralVersion:
    code, scope = function.__code__, function.__globals__
    key = id(code), id(scope), journalled
    version = _general.get(key)
    if version is None or not scope.keys().isdisjoint(version.builtins_read):
        translation = General(lower(code, scope), module_of(scope))
        name = identifier(code.co_name)
        functions = translation.functions(f"{name}_jvp" if journalled else name, journalled)
        module = print_module(functions)
        namespace = load(module, name)
        version = _general[key] = GeneralVersion(
            namespace[functions[0].name], namespace[functions[-1].name], module.text,
            frozenset(translation.builtins_read), (code, scope))
    return version

"""The module-level names of generated code: how it spells functions, modules and constants."""

from __future__ import annotations

import ast
import builtins
import math
import sys
import types
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from adjoint.backends.python.printer import comment_text
from adjoint.ir.nodes import is_name

# Where a library function is looked for, under its own name, in the order in which people would spell it.
USUAL_MODULES = (
    "numpy",
    "numpy.linalg",
    "numpy.fft",
    "numpy.random",
    "math",
    "cmath",
    "operator",
    "scipy.special",
)
ALIASES = {"numpy": "np"}


def identifier(text: str) -> str:
    if is_name(text):
        return text
    text = unicodedata.normalize("NFKC", text)
    name = "".join(c if ("_" + c).isidentifier() else "_" for c in text).strip("_") or "value"
    return name if is_name(name) else f"_{name}"


def name_node(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def attribute_node(value: ast.expr, *names: str) -> ast.expr:
    for name in names:
        value = ast.Attribute(value, name, ast.Load())
    return value


class Symbols:
    def __init__(self, reserved: Iterable[str]) -> None:
        self.used = set(reserved)
        """The users' names, which are kept as they are, and every name that has been handed out."""
        self.bindings: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._imports: set[str] = set()
        self._imported_from: dict[str, list[str]] = {}
        self._supplied: list[str] = []
        self._counters: dict[str, int] = {}

    def unique(self, wanted: str, numbered: bool = False) -> str:
        name = wanted
        while numbered or name in self.used:
            count = self._counters[wanted] = self._counters.get(wanted, 0) + 1
            name, numbered = f"{wanted}{'' if wanted == 't' else '_'}{count}", False
        self.used.add(name)
        return name

    def header(self) -> list[str]:
        lines = sorted(self._imports)
        for module, names in sorted(self._imported_from.items()):
            one_line = f"from {module} import {', '.join(sorted(names))}"
            wrapped = [f"from {module} import (", *(f"    {name}," for name in sorted(names)), ")"]
            lines += [one_line] if len(one_line) < 100 else wrapped
        if self._supplied:
            lines.append(comment_text("Supplied by the loader: " + ", ".join(self._supplied)))
        return lines

    def _bind(self, value: Any, wanted: str) -> str:
        name = self._names[id(value)] = self.unique(identifier(wanted))
        self.bindings[name] = value
        return name

    def refer(self, value: Any) -> ast.expr:
        if id(value) in self._names:
            return name_node(self._names[id(value)])
        return self._literal(value) or self._module(value) or self._member(value) or self._supply(value)

    def _literal(self, value: Any) -> ast.expr | None:
        cls = type(value)
        if cls is float and not math.isfinite(value):
            special = attribute_node(self.refer(np), "nan" if value != value else "inf")
            return ast.UnaryOp(ast.USub(), special) if value < 0 else special
        if cls in (int, float) and repr(value)[0] == "-":
            return ast.UnaryOp(ast.USub(), ast.Constant(-value))
        if cls is complex and not (repr(value)[0].isdigit() and math.isfinite(value.imag)):
            return ast.Call(self.refer(complex), [self.refer(value.real), self.refer(value.imag)], [])
        if cls in (bool, int, float, complex, str, bytes) or value is None or value is ...:
            return ast.Constant(value)
        if cls is tuple:
            return ast.Tuple([self.refer(item) for item in value], ast.Load())
        if isinstance(value, np.dtype) and value == np.dtype(value.type):
            return ast.Call(self.refer(np.dtype), [self.refer(value.type)], [])
        if isinstance(value, (np.number, np.bool_)) and value.item() == value:
            return ast.Call(self.refer(cls), [self.refer(value.item())], [])
        return None

    def _module(self, value: Any) -> ast.expr | None:
        if not isinstance(value, types.ModuleType) or sys.modules.get(value.__name__) is not value:
            return None
        path = value.__name__.split(".")
        if not all(map(is_name, path)):
            return None
        if path[0] == "numpy" and len(path) == 2 and value.__name__ in USUAL_MODULES:
            return attribute_node(self.refer(np), path[1])
        name = self._bind(value, ALIASES.get(value.__name__, path[-1]))
        self._imports.add(f"import {value.__name__}" + ("" if name == value.__name__ else f" as {name}"))
        return name_node(name)

    def _member(self, value: Any) -> ast.expr | None:
        name: Any = getattr(value, "__name__", None)
        if not is_name(name):
            return None
        if (owner := getattr(value, "__objclass__", None)) and vars(owner).get(name) is value:
            return attribute_node(self.refer(owner), name)
        if vars(builtins).get(name) is value:
            return self._import_from("builtins", name, value)
        defined_in = getattr(value, "__module__", None)
        for module in map(sys.modules.get, USUAL_MODULES):
            if module is not None and vars(module).get(name) is value:
                return attribute_node(self.refer(module), name)
        if isinstance(defined_in, str) and getattr(sys.modules.get(defined_in), name, None) is value:
            if all(map(is_name, defined_in.split("."))):
                return self._import_from(defined_in, name, value)
        return None

    def _import_from(self, module: str, name: str, value: Any) -> ast.expr:
        local = self._bind(value, name)
        if module != "builtins" or local != name:
            self._imported_from.setdefault(module, []).append(name if local == name else f"{name} as {local}")
        return name_node(local)

    def _supply(self, value: Any) -> ast.expr:
        wanted = f"{identifier(value.co_name)}_code" if isinstance(value, types.CodeType) else None
        name = self._bind(value, identifier(str(wanted or getattr(value, "__name__", type(value).__name__))))
        self._supplied.append(name)
        return name_node(name)

"""A ufunc of Numba's with `target="parallel"` keeps no reference to its Python function.

So the statement that defined it is run again for one thread, which gives a twin that does. Nothing proves that the
file is unchanged, but for the two giving the same values.
"""

from __future__ import annotations

import ast
import linecache
import sys
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np


def _definitions(module: ModuleType, ufunc: np.ufunc) -> list[tuple[str, Any]]:
    """The statements at the top of a module that bind a name of that ufunc."""
    names = [name for name, x in list(vars(module).items()) if x is ufunc]
    lines = linecache.getlines(vars(module).get("__file__") or "", vars(module)) if names else []
    found: list[tuple[str, Any]] = []
    for node in ast.parse("".join(lines)).body:
        if isinstance(node, ast.FunctionDef) and len(node.decorator_list) == 1:
            found.append((node.name, node))
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            found.append((node.targets[0].id, node))
    return [(name, node) for name, node in found if name in names]


@lru_cache(maxsize=256)
def serial_twin(ufunc: np.ufunc) -> Any:
    """Or None, if its definition cannot be found."""
    for module in [x for x in list(sys.modules.values()) if type(x) is ModuleType]:
        for name, node in _definitions(module, ufunc)[-1:]:
            making = (
                node.decorator_list[0]
                if isinstance(node, ast.FunctionDef)
                else getattr(node.value, "func", None)
            )
            if isinstance(making, ast.Call) and any(option.arg == "target" for option in making.keywords):
                making.keywords = [
                    option for option in making.keywords if option.arg not in ("target", "cache")
                ]
                made: dict[str, Any] = {}
                exec(
                    compile(ast.Module([node], []), str(module.__file__), "exec", dont_inherit=True),
                    vars(module),
                    made,
                )
                return made[name]
    return None

"""Finds the function that TARGET names, and evaluates its example."""

from __future__ import annotations

import difflib
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from adjoint.driver import arguments
from adjoint.errors import PACKAGE_FOLDER, UsageError
from adjoint.frontend.callees import is_installed


@dataclass
class Target:
    module: ModuleType
    dotted: str
    value: Any

    def example(self, text: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments of a call, evaluated among the module's globals."""
        scope = {"np": np, "numpy": np, **vars(self.module)}
        try:
            args, kwargs = eval(f"(lambda *args, **kwargs: (args, kwargs))({text}\n)", scope)
        except (Exception, SystemExit) as error:
            problem = error.msg if isinstance(error, SyntaxError) else error
            raise UsageError(f"cannot evaluate --example: {type(error).__name__}: {problem}") from None
        try:
            arguments.check_call(self.value, args, kwargs)
        except UsageError as error:
            if inspect.isfunction(self.value) and [*inspect.signature(self.value).parameters][:1] == ["self"]:
                raise UsageError(f"{error}. An example for a method starts with an instance") from None
            raise
        return args, kwargs


def summary(error: BaseException) -> str:
    """An exception of the user's, and the last line of theirs that it passed through."""
    if isinstance(error, SyntaxError):
        file, line, text, message = error.filename, error.lineno, error.text, error.msg
    else:
        frames = traceback.extract_tb(error.__traceback__)
        own = [
            x
            for x in frames
            if not (is_installed(x.filename) or x.filename.startswith((PACKAGE_FOLDER, "<")))
        ]
        file, line, text = (own[-1].filename, own[-1].lineno, own[-1].line) if own else (None, None, None)
        message = str(error)
    where = f'\n  File "{file}", line {line}\n    {(text or "").strip()}'.rstrip() if file and line else ""
    return f"{type(error).__name__}: {message}{where}"


def suggestion(name: str, names: Iterable[str]) -> str:
    found = difflib.get_close_matches(name, sorted(names), 1)
    return f"; did you mean {found[0]!r}?" if found else ""


class _FreshLoader(importlib.machinery.SourceFileLoader):
    """Cached bytecode goes by the second, so it can miss an edit that has only just been made."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def _import_file(path: Path) -> ModuleType:
    """As a script can, it imports its neighbours. Inside a package, it has the name that the package gives it."""
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    sys.path[:0] = dict.fromkeys([str(root), str(path.parent)])
    sys.path.append(os.getcwd())
    name = ".".join(parts) or path.stem
    if len(parts) > 1:
        importlib.import_module(".".join(parts[:-1]))
    known = sys.modules.get(name)
    if known is not None and getattr(known, "__file__", None) == str(path):
        return known
    spec = importlib.util.spec_from_file_location(name, path, loader=_FreshLoader(name, str(path)))
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    spec.loader.exec_module(module)
    return module


def _import(place: str) -> ModuleType:
    path = Path(place)
    is_file = place.endswith(".py") or os.sep in place
    if is_file and not os.path.isfile(path):
        beside = (
            [str(path.parent / x.name) for x in path.parent.glob("*.py")]
            if os.path.isdir(path.parent)
            else []
        )
        raise UsageError(f"there is no file {place}{suggestion(place, beside)}")
    sys.dont_write_bytecode = True
    argv, sys.argv = sys.argv, [place]  # a script may parse its arguments as it is imported
    folder = os.getcwd()
    try:
        if is_file:
            return _import_file(path.resolve())
        sys.path.insert(0, folder)
        return importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {place}: {summary(error)}") from None
    finally:
        sys.argv = argv


def load(target: str) -> Target:
    place, _, dotted = target.rpartition(":")
    if not place or not dotted:
        raise UsageError(f"TARGET must be path.py:name or package.module:name, not {target!r}")
    found = module = _import(place)
    names = dotted.split(".")
    for k, name in enumerate(names):
        try:
            found = getattr(found, name)
        except AttributeError:
            others = [".".join([*names[:k], other, *names[k + 1 :]]) for other in dir(found)]
            raise UsageError(f"{place} has no {dotted!r}{suggestion(dotted, others)}") from None
    if inspect.isclass(found):
        raise UsageError(f"{dotted} is a class: name one of its methods, as in {target}.METHOD")
    if not callable(found):
        raise UsageError(f"{dotted} is {arguments.summary(found)}, not a function")
    return Target(module, dotted, found)

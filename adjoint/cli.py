"""The `adjoint` command."""

from __future__ import annotations

import argparse
import contextlib
import difflib
import importlib
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from adjoint.api import arguments
from adjoint.api.gradients import Gradient
from adjoint.api.inspection import assumed_version, source, text_of
from adjoint.compiler import compile_call
from adjoint.errors import AdjointError, UsageError
from adjoint.frontend.callees import Request
from adjoint.rules.catalogue import catalogue

EXAMPLES = """examples:
  adjoint dump model.py:loss
  adjoint dump model.py:heat --wrt kappa --example '0.1, np.ones(50), 100'
  adjoint dump package.module:loss --backend numba --example 'np.ones((3, 3))'
  adjoint rules linalg
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="adjoint",
        description="Source-to-source automatic differentiation for NumPy code.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"adjoint {_version()}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    dump = commands.add_parser("dump", help="print the module that is generated for a derivative")
    dump.add_argument("target", metavar="TARGET", help="path.py:name or package.module:name")
    dump.add_argument(
        "--wrt", action="append", metavar="NAME", help="a parameter to differentiate (default: the first)"
    )
    dump.add_argument(
        "--mode",
        choices=["grad", "vjp", "jvp", "hessian"],
        default="grad",
        help="hessian is the jvp of the gradient",
    )
    dump.add_argument("--backend", choices=["numpy", "numba"])
    dump.add_argument(
        "--example", metavar="ARGS", help="arguments to specialise for, such as 'np.ones(3), 2.0'"
    )
    dump.set_defaults(run=_dump)
    rules = commands.add_parser("rules", help="list the functions that have a rule")
    rules.add_argument(
        "word", nargs="?", default="", metavar="WORD", help="list only the names that contain it"
    )
    rules.set_defaults(run=_rules)
    return parser


def _version() -> str:
    try:
        return importlib.metadata.version("adjoint")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def _import(place: str) -> ModuleType:
    path = Path(place)
    if not place.endswith(".py"):
        sys.path.insert(0, os.getcwd())
        return importlib.import_module(place)
    if not path.is_file():
        raise UsageError(f"there is no file {place}")
    sys.path.insert(0, str(path.resolve().parent))  # as for a script, its neighbours can be imported
    spec = importlib.util.spec_from_file_location(path.stem, path.resolve())
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)
    return module


def _load(target: str) -> tuple[ModuleType, Any]:
    place, _, dotted = target.rpartition(":")
    if not place or not dotted:
        raise UsageError(f"TARGET must be path.py:name or package.module:name, not {target!r}")
    try:
        found = module = _import(place)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {place}: {type(error).__name__}: {error}") from None
    for name in dotted.split("."):
        if not hasattr(found, name):
            nearest = difflib.get_close_matches(name, dir(found), 1)
            raise UsageError(
                f"{place} has no {dotted!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else "")
            )
        found = getattr(found, name)
    return module, found


def _example(text: str, module: ModuleType) -> tuple[tuple[Any, ...], dict[str, Any]]:
    try:
        return eval(
            f"(lambda *args, **kwargs: (args, kwargs))({text}\n)", {"np": np, "numpy": np, **vars(module)}
        )
    except Exception as error:
        raise UsageError(f"cannot evaluate --example: {type(error).__name__}: {error}") from None


def _dump(options: argparse.Namespace) -> str:
    module, f = _load(options.target)
    wrt = options.wrt and (options.wrt[0] if len(options.wrt) == 1 else options.wrt)
    if isinstance(f, Gradient) and options.mode == "grad" and not (wrt or options.backend):
        df = f  # it is a derivative already
    else:
        df = Gradient(f, 0, wrt, False, options.backend, with_value=False)
    args, kwargs = _example(options.example, module) if options.example is not None else ((), {})
    if options.example is not None:
        arguments.check_call(df.function, args, kwargs)
    if options.mode == "grad":
        return source(df, *args, **kwargs)

    mode = "vjp" if options.mode == "vjp" else "jvp"
    function = df if options.mode == "hessian" else df.function

    def request_for(count: int, keywords: tuple[str, ...]) -> Request:
        return Request(mode, df.selection.targets(count, keywords))

    if options.example is None:
        version = assumed_version(function, df.selection, request_for, df.settings)
    else:
        args, kwargs = df.completed(args, kwargs)
        version = compile_call(function, args, kwargs, request_for(len(args), tuple(kwargs)), df.settings)
    return text_of(function, version, is_forward=mode == "jvp")


def _rules(options: argparse.Namespace) -> str:
    return "".join(f"{name:<48} {kind}\n" for name, kind in catalogue().items() if options.word in name)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0; 1 for a refusal; or 2 for bad usage."""
    options = _parser().parse_args(argv)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # what the target prints on import stays out of the dump
            text = options.run(options)
    except AdjointError as error:
        print(f"adjoint: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0

"""The command's options, help and exit status."""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from adjoint.cli import commands, terminal
from adjoint.driver import switches
from adjoint.errors import AdjointError, UsageError

HEAT = "model.py:heat --wrt kappa --example '0.1, np.ones(50), 100'"
EXAMPLES = {
    "dump": [
        "model.py:loss",
        HEAT,
        "package.module:loss --mode jvp --backend numba --example 'np.eye(3)'",
        "model.py:loss --after differentiate --skip cse,licm",
    ],
    "export": [
        "model.py:loss -o loss_grad.py",
        f"{HEAT} -o heat_grad.py",
        "model.py:loss -o loss_grad.py --check",
    ],
    "check": ["model.py:loss --example 'np.ones(3)'", f"{HEAT} --order 2"],
    "explain": ["model.py:loss", f"{HEAT} --backend numba"],
    "rules": ["linalg"],
    "passes": [""],
}
STATUS = "The exit status is 0; 1 for a refusal or a failed check; or 2 for bad usage."


def _version() -> str:
    try:
        return importlib.metadata.version("adjoint")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def _help(description: str, examples: list[str]) -> dict[str, Any]:
    epilog = "\n".join(["examples:", *(f"  adjoint {line}".rstrip() for line in examples), "", STATUS])
    return {
        "description": description,
        "epilog": epilog,
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }


def _add_target(parser: argparse.ArgumentParser, needs_example: bool = False) -> None:
    add, default = parser.add_argument, "all that hold floats" if needs_example else "the first"
    add("target", metavar="TARGET", help="path.py:name or package.module:name; name may be Class.method")
    add(
        "--wrt",
        action="append",
        metavar="NAME",
        help=f"a parameter to differentiate; repeat it for several (default: {default})",
    )
    add("--backend", choices=["numpy", "numba"], help="default: numba for a Numba function, else numpy")
    otherwise = "" if needs_example else " (default: types come from annotations, or are guessed)"
    add(
        "--example",
        required=needs_example,
        metavar="ARGS",
        help=f"arguments, such as 'np.ones(3), 2.0'{otherwise}",
    )


def _add_mode(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mode", choices=["grad", "vjp", "jvp", "jacobian", "hessian"], help="default: grad")


def _add_skip(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--skip", action="append", metavar="PASS", help="compile without this optional pass, or without all"
    )


def _parser() -> argparse.ArgumentParser:
    firsts = [f"{name} {lines[0]}" for name, lines in EXAMPLES.items()]
    about = "Source-to-source automatic differentiation for NumPy code."
    parser = argparse.ArgumentParser("adjoint", **_help(about, firsts))
    parser.add_argument("--version", action="version", version=f"adjoint {_version()}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, prints_python: bool = False) -> argparse.ArgumentParser:
        examples = [f"{name} {line}" for line in EXAMPLES[name]]
        added = subparsers.add_parser(
            name, help=summary, **_help(f"{summary[0].upper()}{summary[1:]}.", examples)
        )
        added.set_defaults(run=getattr(commands, name), prints_python=prints_python, skip=None, after=None)
        return added

    dump = command("dump", "print the module that is generated for a derivative", True)
    _add_target(dump)
    _add_mode(dump)
    _add_skip(dump)
    dump.add_argument(
        "--after", action="append", metavar="PASS", help="print the IR after this pass, or after all, instead"
    )

    export = command("export", "write a derivative as a module that runs without adjoint", True)
    _add_target(export)
    _add_mode(export)
    export.add_argument(
        "-o",
        "--output",
        type=lambda name: None if name == "-" else Path(name),
        required=True,
        metavar="FILE",
        help="the module to write, or - to print it",
    )
    export.add_argument(
        "--check", action="store_true", help="write nothing, and exit 1 if FILE is out of date"
    )

    check = command("check", "compare a function's derivatives with finite differences")
    _add_target(check, needs_example=True)
    _add_skip(check)
    check.add_argument(
        "--order", type=int, default=1, metavar="N", help="the highest order to check (default: 1)"
    )

    explain = command(
        "explain", "say of each line whether it is differentiated, what it saves, and if it is native"
    )
    _add_target(explain)
    _add_skip(explain)

    rules = command("rules", "list the functions that have a rule")
    rules.add_argument(
        "word", nargs="?", default="", metavar="WORD", help="list only the names that contain it"
    )

    command("passes", "list the compiler's passes, in order")
    return parser


@contextlib.contextmanager
def _skipping(names: list[str]) -> Iterator[None]:
    """It sets the environment variable, so as to reach the derivatives that the target's module makes too."""
    skipped = switches.passes_named(",".join(names), "--skip", to_skip=True) | switches.skipped_passes()
    before = os.environ.get(switches.SKIP_VARIABLE)
    os.environ[switches.SKIP_VARIABLE] = ",".join(sorted(skipped))
    try:
        yield
    finally:
        del os.environ[switches.SKIP_VARIABLE]
        os.environ.update({} if before is None else {switches.SKIP_VARIABLE: before})


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0; 1 for a refusal or a failed check; or 2 for bad usage."""
    options = _parser().parse_args(argv)
    try:
        with (
            terminal.output_diverted(),
            _skipping(options.skip) if options.skip else contextlib.nullcontext(),
        ):
            text = options.run(options)
        if text:
            terminal.show(text, options.prints_python and not options.after)
    except AdjointError as error:
        terminal.complain(error)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    return 0

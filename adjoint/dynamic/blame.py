"""Words a refusal from deep inside a package for its user, who cannot edit the line that caused it."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType, ModuleType

from adjoint.errors import Position, Refusal
from adjoint.frontend.callees import is_installed, is_library, is_ours
from adjoint.frontend.source import DECOMPILED
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module

DISTRIBUTIONS = "scipy.stats._distn_infrastructure"
WRITE_THE_FORMULA = "write its formula with NumPy and `scipy.special`, or shift and scale a constant draw."
WRAP_THE_CALL = (
    "make this call in a function of your own that takes the differentiated numbers, "
    "and give that a rule with `adjoint.custom_vjp`."
)
UNFOLLOWED = "has no derivative rule, and its own code cannot be differentiated: "
Call = tuple[object, Sequence[object]]
Reaches = Callable[[object], bool]


def _is_followed(callee: Call) -> bool:
    """Whether it is not the user's. A library may have generated it."""
    if not isinstance(f := callee[0], FunctionType):
        return True
    is_generated = f.__code__.co_filename[:1] == "<" and "__spec__" not in f.__globals__
    return (
        is_library(f.__code__) or is_ours(f.__code__) or is_generated or f.__code__.co_filename == "<string>"
    )


def _called(callees: list[Call], inside: list[Position]) -> tuple[str, bool]:
    """The outermost of the library's functions, past any decorator; and whether it is a distribution's."""
    for f, args in ((f, args) for f, args in reversed(callees) if isinstance(f, FunctionType)):
        owner = args[0] if args else None
        if defining_module(f) == DISTRIBUTIONS and isinstance(name := getattr(owner, "name", None), str):
            return (f"`{name}`" if f.__name__.startswith("__") else f"`{name}.{f.__name__}`"), True
        if is_library(f.__code__) and "wrap" not in f.__name__:
            is_special = f.__name__.startswith("__") and "." in f.__qualname__ and owner is not None
            cls = owner if isinstance(owner, type) else type(owner)
            return (f"`{cls.__name__}.{f.__name__}`" if is_special else _quoted(f.__name__)), False
    named = [p.function for p in reversed(inside) if "wrap" not in p.function]
    return _quoted(named[0] if named else inside[-1].function), False


def _quoted(name: str) -> str:
    return f"this class's `{name}`" if name.startswith("__") else f"`{name}`"


def dotted_name(f: object) -> str | None:
    """The most public name under which a package that has been imported holds this function."""
    head, *rest = str(getattr(f, "__qualname__", None) or getattr(f, "__name__", "")).split(".")
    found = []
    for name, module in list(sys.modules.items()):
        x = vars(module).get(head) if type(module) is ModuleType else None
        for part in rest:
            x = vars(x).get(part) if isinstance(x, type) else None
        if x is f and is_installed(vars(module).get("__file__") or ""):
            found.append(".".join([name, head, *rest]))
    home = defining_module(f).partition(".")[0]
    return min(found, key=lambda x: (not x.startswith(home), x.count("._"), x.count("."), x), default=None)


def _with_results(callees: list[Call], inside: list[Position]) -> list[Call]:
    """One that is called as a statement works by writing to its arguments, which no rule can describe."""
    called = [None, *(position.function for position in inside)]
    unused = {name for name, call in zip(called, inside) if call.span and call.span[0] == 0}
    return [
        (f, args)
        for f, args in callees
        if (f.__name__ if isinstance(f, FunctionType) else None) not in unused
    ]


def _way_out(callees: list[Call], reaches: Reaches) -> str:
    """A rule for the innermost function that can have one: all that it is given must be numbers or constants."""
    for f, args in callees:
        if isinstance(f, type) or (name := dotted_name(f)) is None:
            continue
        if name.partition(".")[0] in ("adjoint", *sys.stdlib_module_names):  # everybody calls those
            continue
        if name.startswith(("numpy.", "scipy.")) and "._" in name:  # and these, without knowing it
            continue
        numbers = [x for x in args if isinstance(x, (*trees.NUMBERS, list, tuple, dict))]
        hidden = [x for x in args if not any(x is y for y in numbers)]
        hidden += [x for x in trees.leaves(numbers) if not trees.is_inexact(x)]
        if reaches(numbers) and not reaches([f, hidden]):
            return (
                f"register a rule from outside, with `adjoint.register_vjp({name}, fwd, bwd)`; or, if that gives only "
                f"indices or decisions, call `adjoint.nondifferentiable({name})`. Or {WRAP_THE_CALL}"
            )
    return WRAP_THE_CALL


def _is_inside(position: Position) -> bool:
    return is_installed(position.file) or position.file.startswith(DECOMPILED)


@contextlib.contextmanager
def in_users_terms(where: Position, reaches: Reaches) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        cause, way_out, chain = refusal.cause, refusal.way_out, list(refusal.chain) or [where]
        inside = list(itertools.takewhile(_is_inside, reversed(chain)))
        if len(inside) < len(chain) and any(is_installed(position.file) for position in inside):
            callees = [*itertools.takewhile(_is_followed, reversed(refusal.callees))]
            called, is_distribution = _called(callees, inside)
            if is_distribution:  # what stops these is deep in shared code, which says nothing of the call
                cause, way_out = f"{called} has no derivative rule for this call", WRITE_THE_FORMULA
            else:
                cause = (
                    f"{called} {UNFOLLOWED}{cause.rpartition(UNFOLLOWED)[2]}"  # a callback may have said so
                )
                way_out = _way_out(_with_results(callees, inside), reaches)
        raise Refusal(cause, way_out, chain) from None

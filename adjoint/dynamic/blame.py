"""Words a refusal from deep inside a library as one about the function that the user called."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from types import FunctionType

from adjoint.dynamic.calls import WRITE_IT_OUT
from adjoint.errors import Position, Refusal
from adjoint.frontend.callees import is_installed, is_library, is_ours
from adjoint.runtime.modules import defining_module

DISTRIBUTIONS = "scipy.stats._distn_infrastructure"
WRITE_THE_FORMULA = "write its formula with NumPy and `scipy.special`, or shift and scale a constant draw."


def _is_followed(callee: tuple[FunctionType, Sequence[object]]) -> bool:
    """Whether it is not the user's. A library may have generated it."""
    code = callee[0].__code__
    return is_library(code) or is_ours(code) or code.co_filename == "<string>"


def _called(refusal: Refusal, inside: list[Position]) -> tuple[str, bool]:
    """The outermost of the library's functions, past any decorator; and whether it is a distribution's."""
    for f, args in reversed([*itertools.takewhile(_is_followed, reversed(refusal.callees))]):
        owner = args[0] if args else None
        if defining_module(f) == DISTRIBUTIONS and isinstance(name := getattr(owner, "name", None), str):
            return (f"`{name}`" if f.__name__.startswith("__") else f"`{name}.{f.__name__}`"), True
        if is_library(f.__code__) and "wrap" not in f.__name__:
            return _quoted(f.__name__), False
    named = [p.function for p in reversed(inside) if "wrap" not in p.function]
    return _quoted(named[0] if named else inside[-1].function), False


def _quoted(name: str) -> str:
    return f"this class's `{name}`" if name.startswith("__") else f"`{name}`"


@contextlib.contextmanager
def in_users_terms(where: Position) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        cause, way_out, chain = refusal.cause, refusal.way_out, list(refusal.chain) or [where]
        inside = list(itertools.takewhile(lambda position: is_installed(position.file), reversed(chain)))
        if 0 < len(inside) < len(chain):
            called, is_distribution = _called(refusal, inside)
            if is_distribution:  # what stops these is generated code, which says nothing of the call
                cause, way_out = f"{called} has no derivative rule for this call", WRITE_THE_FORMULA
            else:
                cause = f"{called} has no derivative rule, and its own code cannot be differentiated: {cause}"
                way_out = WRITE_IT_OUT
        raise Refusal(cause, way_out, chain) from None

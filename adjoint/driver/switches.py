"""Which passes to switch off, and after which to dump the IR."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar

from adjoint.driver.passes import GENERAL, SPECIALISED
from adjoint.driver.runner import Dump
from adjoint.errors import UsageError

SKIP_VARIABLE, DUMP_VARIABLE = "ADJOINT_SKIP_PASSES", "ADJOINT_DUMP_AFTER"
_dump: ContextVar[Dump | None] = ContextVar("dump", default=None)


def passes_named(text: str, source: str, to_skip: bool = False) -> frozenset[str]:
    """`text` is names with commas between them, or `all`. `source` is the option or variable that gave it."""
    is_optional = {step.name: step.optional for steps in (SPECIALISED, GENERAL) for step in steps}
    allowed = frozenset(name for name, optional in is_optional.items() if optional or not to_skip)
    names = text.replace(",", " ").split()
    for name in names:
        if name != "all" and name not in allowed:
            if name in is_optional:
                problem = f"the pass {name!r} is required, so it cannot be skipped"
            else:
                import difflib

                close = difflib.get_close_matches(name, is_optional, 1)
                problem = f"there is no pass {name!r}" + (f" (did you mean {close[0]!r}?)" if close else "")
            raise UsageError(f"{source}: {problem}. `adjoint passes` lists the passes")
    return allowed if "all" in names else frozenset(names)


def skipped_passes() -> frozenset[str]:
    text = os.environ.get(SKIP_VARIABLE)
    return _skipped(text) if text else frozenset()


@functools.cache
def _skipped(text: str) -> frozenset[str]:
    """`jvp` and `vjp` ask at each call."""
    return passes_named(text, SKIP_VARIABLE, to_skip=True)


def requested_dump() -> Dump | None:
    dump, text = _dump.get(), os.environ.get(DUMP_VARIABLE)
    return Dump(passes_named(text, DUMP_VARIABLE), sys.stderr.write) if dump is None and text else dump


@contextlib.contextmanager
def collecting_dumps(after: frozenset[str]) -> Iterator[list[str]]:
    """Gives the dumps of what is compiled meanwhile. A version that is cached gives none."""
    texts: list[str] = []
    token = _dump.set(Dump(after, texts.append))
    try:
        yield texts
    finally:
        _dump.reset(token)

"""Listens to the run that the user has asked for. Unless that meets a tie or makes a NaN, nothing more is done."""

from __future__ import annotations

import cmath
from typing import Any

import numpy as np

from adjoint.driver.compiled import Version
from adjoint.dynamic.ties.replay import REPLAY, Replay
from adjoint.runtime.ties import TALLY, Tally
from adjoint.ties.question import numbers_in


class Watch:
    __slots__ = "tally", "replay", "tokens"

    def __init__(self, tally: Tally | None = None) -> None:
        self.tally = Tally() if tally is None else tally
        self.replay: Replay | None = None
        self.tokens: list[Any] = []

    def __enter__(self) -> Watch:
        self.tokens.append(TALLY.set(self.tally))
        return self

    def __exit__(self, *error: object) -> None:
        while self.tokens:
            token = self.tokens.pop()
            token.var.reset(token)

    def before(self, version: Version | None, f: Any, args: Any, kwargs: dict[str, Any]) -> None:
        """Keeps what this code is about to change, so that it can be run again."""
        self.tally.is_nested |= version is not None and version.is_nested
        if version is None or version.reason is not None or version.dynamic is not None:
            self.replay = self.replay or Replay()
            if not self.replay.roots:
                self.replay.roots = f, args, kwargs
                self.tokens.append(REPLAY.set(self.replay))
        if version is not None and version.reason is None and version.is_watched and not version.is_pure:
            self.replay = self.replay or Replay()
            for x in version.objects(None, f, (*args, *kwargs.values())):
                self.replay.changing(x)

    def has_doubts(self, derivative: Any) -> bool:
        return bool(self.tally) or not is_finite(derivative)


def is_finite(x: Any) -> bool:
    """Quickly, so that a number whose square overflows may count as infinite."""
    cls = type(x)
    if cls is np.ndarray:
        entries = x if x.flags.c_contiguous else x.T
        return x.dtype.kind not in "fc" or cmath.isfinite(np.vdot(entries, entries))
    if cls is tuple:
        return all(map(is_finite, x))
    if isinstance(x, (float, np.inexact, complex)):
        return cmath.isfinite(x)
    return all(is_finite(np.asarray(number)) for number in numbers_in(x))

"""Counts the work that a version does, so that a better one can take its place. It never reads the clock."""

from __future__ import annotations

import math
from collections.abc import Callable

from adjoint.analysis.work import Estimate
from adjoint.runtime.exits import Outgrown
from adjoint.runtime.ties import PROBE


class Meter:
    """The guard counts what is known before a call, and counters in the code count the rest."""

    __slots__ = ("estimate", "allowed", "left", "calls", "on_empty")

    def __init__(self, estimate: Estimate, allowed: float, on_empty: Callable[[Meter], bool]) -> None:
        """`on_empty` says whether it has retired the version."""
        self.estimate, self.allowed, self.on_empty = estimate, allowed, on_empty
        self.left = allowed
        self.calls = 0
        """They are counted only if it has counters."""

    @property
    def used(self) -> float:
        return self.allowed - self.left

    def allow(self, total: float) -> None:
        self.allowed, self.left = total, total - self.used

    def stop(self) -> None:
        self.left = math.inf

    def attach(self, may_exit: bool) -> None:
        """Puts its counters into the IR."""
        for body, counter in self.estimate.counters.items():
            function = self.count_or_exit if may_exit and counter.may_exit else self.count
            body.counters += ((function, counter.amount),)

    def count(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            self.on_empty(self)

    def count_or_exit(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0 and self.on_empty(self) and PROBE.get() is None:
            raise Outgrown(None)

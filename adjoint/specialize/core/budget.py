"""Bounds the work of specialising, which inlining, unrolling and nested loops can make exponential."""

from __future__ import annotations

import math

from adjoint.ir.nodes import Block

# The steps allowed for each one in the functions met, on top of a fixed allowance.
STEPS_PER_STATEMENT, SPARE_STEPS = 200, 100_000
LARGE = SPARE_STEPS // 8
MOST_NESTED_STEPS = 20_000
LONG_LOOP = 8_000
TOO_MUCH = "there is too much to inline"
MANY_BRANCHES = "it has many branches, so one run must first show which are taken"


class Budget:
    def __init__(self) -> None:
        self.steps, self.allowed = 0, SPARE_STEPS
        self.most: float = math.inf
        """However many functions are met."""
        self.spared = 0
        """The steps that do not count against that."""
        self.repeats = 1
        """How often the statement at hand may run in one call."""
        self.met: set[Block] = set()
        self.large: set[Block] = set()
        self.oversized: set[object] = set()
        """The user's blocks that have had a large share in an overrun."""
        self.arm_limit: float = math.inf
        """The count of steps at which an arm that has never run is found to be too large."""
        self.limits_branches = False
        self.has_many_branches = False
        self.open_arms = self.nested_steps = 0
        """Of the user's branches; and the steps spent inside two or more."""

    @property
    def is_overrun(self) -> bool:
        return self.steps > self.allowed or self.steps - self.spared > self.most or self.has_many_branches

    def spend(self, steps: int) -> None:
        self.steps += steps
        if (
            self.repeats > LONG_LOOP
        ):  # a wait is repaid here, and a run of the general translation would be worse
            self.spared += steps * 3 // 4
            self.limits_branches &= self.open_arms < 2
        if self.limits_branches and self.open_arms > 1:
            self.nested_steps += steps
            self.has_many_branches |= self.nested_steps > MOST_NESTED_STEPS

    def allow_for(self, body: Block) -> None:
        if body not in self.met:
            self.met.add(body)
            self.allowed += STEPS_PER_STATEMENT * len(body.stmts)

    def renew(self) -> None:
        self.allowed = self.steps + SPARE_STEPS

    def note(self, block: Block, start: int) -> None:
        """A visit to a block has ended, which began at this count of steps."""
        if self.steps - start > LARGE:
            self.large.add(block)
            if self.is_overrun and not self.has_many_branches:
                self.oversized.update(self.large)

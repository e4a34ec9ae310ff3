"""Leaves out the arms and handlers that have not run, where they are large or cannot be followed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import numpy as np

from adjoint.errors import NotStatic
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, Effect, If, Loop, Op, Try, Var, blocks_of
from adjoint.ir.types import Other
from adjoint.runtime.exits import SideExit
from adjoint.specialize.core.budget import LONG_LOOP, MANY_BRANCHES
from adjoint.specialize.core.frames import Frame
from adjoint.specialize.core.known_values import example_of
from adjoint.specialize.core.plans import Replan
from adjoint.specialize.core.regions import catching
from adjoint.specialize.core.speculation import Exit, Speculation
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Indexed, Unreachable
from adjoint.specialize.data.operands import static_key, value_of

SMALL_ARM = 200
"""In the specialiser's steps, of which an operation takes about four."""
MOST_NESTED_OPERATIONS = 800
FEW_ITERATIONS = 4
NOT_REACHED = "one arm of this branch has not run yet"


def follow_arm(s: Specialiser, frame: Frame, arm: Block, other: Block) -> None:
    """One arm of a branch that is decided at run time."""
    if frame.is_ours:
        return s.statements(frame, arm)
    s.may_gain_by_speculating = True
    s.budget.open_arms += 1
    try:
        if s.speculation is None or s.speculation.profile.has_reached(arm):
            return s.statements(frame, arm)
        return follow_or_exit(s, s.speculation, frame, arm, other)
    finally:
        s.budget.open_arms -= 1


def follow_or_exit(s: Specialiser, speculation: Speculation, frame: Frame, arm: Block, other: Block) -> None:
    restore, budget, where = s.restorer(), s.budget, s.where
    start, limit, may_call, prints = budget.steps, budget.arm_limit, speculation.may_call, s.prints
    is_skipped = speculation.profile.has_skipped(arm, other)
    if is_skipped:
        budget.arm_limit = min(limit, start + min(SMALL_ARM, speculation.spare_steps))
        speculation.may_call = False
    s.prints = False
    try:
        if is_skipped and not speculation.spare_steps:
            s.give_up(NOT_REACHED)
        s.statements(frame, arm)
        if s.prints and speculation.profile.runs:  # after which there could be no side exit
            s.give_up(NOT_REACHED)
    except (NotStatic, Replan) as failure:
        if budget.is_overrun or budget.steps > limit or (isinstance(failure, Replan) and not is_skipped):
            raise
        restore()
        s.prints = prints
        reason = NotStatic(NOT_REACHED, where)
        if isinstance(failure, NotStatic) and budget.steps <= budget.arm_limit:
            reason = NotStatic(failure.reason, failure.where)  # without its traceback
        exit_here(s, speculation, Exit(arm, reason))
    finally:
        budget.arm_limit, speculation.may_call, s.prints = limit, may_call, prints or s.prints
        if is_skipped:
            speculation.spare_steps = max(speculation.spare_steps - (budget.steps - start), 0)


def exit_here(s: Specialiser, speculation: Speculation, exit: Exit) -> NoReturn:
    known = [earlier.block for earlier in speculation.exits]
    if exit.block not in known:
        speculation.exits.append(exit)
    number = [*known, exit.block].index(exit.block)
    s.do(ops.raise_, s.emit(SideExit, [Const(number)], Other(SideExit), Effect.OPAQUE))
    raise Unreachable


def follow_try(s: Specialiser, frame: Frame, stmt: Try, with_handlers: Callable[[], None]) -> None:
    """If its handlers have not run, a `try` is only its body, and an exception is left to the general translation."""
    speculation = s.speculation
    s.may_gain_by_speculating |= not frame.is_ours
    if speculation is None or frame.is_ours or not may_exit_on_error(s, speculation):
        return with_handlers()
    if any(speculation.profile.has_reached(handler.body) for handler in stmt.handlers):
        return with_handlers()
    if not s.attempt(lambda: check_classes(s, frame, stmt)):
        return with_handlers()
    # Unless the body has been seen to run, a handler may well be the usual way through.
    if not speculation.profile.has_reached(stmt.body) and s.attempt(lambda: without_output(s, with_handlers)):
        return None
    restore = s.restorer()
    try:
        with catching(s):
            s.statements(frame, stmt.body)
    except Unreachable:
        restore()
        return with_handlers()
    speculation.exits_on_error = True
    s.statements(frame, stmt.orelse)
    return s.statements(frame, stmt.final)


def without_output(s: Specialiser, action: Callable[[], None]) -> None:
    count, prints = len(s.output), s.prints
    action()
    if len(s.output) > count:
        s.prints = prints
        s.give_up("it prints")


def check_classes(s: Specialiser, frame: Frame, stmt: Try) -> None:
    for handler in stmt.handlers:
        s.statements(frame, handler.matches)
        caught = static_key(s, value_of(s, frame, handler.matches.outs[0]))
        if any(issubclass(cls, Warning) for cls in (caught if isinstance(caught, tuple) else [caught])):
            s.give_up("a warning is caught, which a derivative may silence")


def may_exit_on_error(s: Specialiser, speculation: Speculation) -> bool:
    return speculation.profile.errors < 2 and not s.trials


@contextmanager
def repeating(s: Specialiser, frame: Frame, loop: Loop) -> Iterator[None]:
    """Guesses a loop's length. One that may stop early, inside another, is most likely a solver's."""
    before, count = s.budget.repeats, None
    if not frame.is_ours and s.guard_scope is not None:
        if isinstance(loop.over, Var) and isinstance(over := frame.values[loop.over], Indexed):
            count = example_of(s, over.length) or given_count(s, over.length)
        if before > 1 and (count is None or loop.stop is not None):
            count = min(count or FEW_ITERATIONS, FEW_ITERATIONS)
        s.budget.repeats *= LONG_LOOP + 1 if count is None else max(count, 1)
    try:
        yield
    finally:
        s.budget.repeats = before


def given_count(s: Specialiser, length: Atom) -> int | None:
    """For the length of an array such as `np.linspace(0, 1, n)`."""
    measure = s.defs.get(length)
    maker = s.defs.get(measure.args[0]) if measure is not None and measure.fn is len else None
    if maker is None or maker.fn is not np.linspace:
        return None
    return example_of(s, maker.args[2] if len(maker.args) > 2 else maker.kwargs.get("num", Const(50)))


def check_size(s: Specialiser) -> None:
    """Much code under several tests is mostly code that one call does not run."""
    bodies = [Block(s.stmts), *(callee.function.body for callee in s.callees.finished)]
    if (
        s.budget.limits_branches
        and sum(nested_operations(body, 0) for body in bodies) > MOST_NESTED_OPERATIONS
    ):
        s.budget.has_many_branches = True
        s.give_up(MANY_BRANCHES)


def nested_operations(block: Block, depth: int) -> int:
    """How many lie inside two branches or more."""
    own = sum(type(stmt) is Op for stmt in block.stmts) if depth > 1 else 0
    inner = ((b, depth + (type(stmt) is If)) for stmt in block.stmts for b in blocks_of(stmt))
    return own + sum(nested_operations(*pair) for pair in inner)

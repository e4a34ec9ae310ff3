"""`try` statements.

A pullback cannot start halfway through a block. So the body runs first as a *trial*, which has no derivative
and changes nothing, and then a plain branch chooses between a handler and the body itself.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from functools import partial

import numpy as np

from adjoint.analysis.aliasing import Aliasing
from adjoint.ir import ops
from adjoint.ir.nodes import Block, Const, Effect, Function, Handler, Op, Stmt, Try, walk
from adjoint.ir.types import BOOL, INT, Other
from adjoint.runtime import language
from adjoint.specialize.core.frames import Frame, yields
from adjoint.specialize.core.regions import catching, emit_branch
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import CONFLICT, Array, Box, Unreachable, Value, lift
from adjoint.specialize.data.operands import as_atom, static_key, value_of

CHECKS = (language.check_bound, language.check_length, language.check_not_empty, language.Trial)
REPEATABLE = (ops.raise_, ops.enter, ops.leave, *CHECKS)
WRITES = (ops.set_item, ops.add_item, ops.sub_item, operator.iadd, operator.isub, operator.imul)
NOT_FROM_A_WRITE = (ZeroDivisionError, np.linalg.LinAlgError, KeyError)


def is_repeatable(op: Op) -> bool:
    """Whether running it twice does no harm, provided that what it writes to is its own."""
    return op.effect is not Effect.OPAQUE or op.fn in REPEATABLE or makes_exception(op)


def makes_exception(op: Op) -> bool:
    return isinstance(op.fn, type) and issubclass(op.fn, BaseException)


def operations(stmts: list[Stmt]) -> list[Op]:
    return [op for op in walk(Block(stmts)) if isinstance(op, Op)]


@contextlib.contextmanager
def trying(s: Specialiser) -> Iterator[None]:
    s.trials += 1
    try:
        yield
    finally:
        s.trials -= 1


def run_try(s: Specialiser, frame: Frame, stmt: Try) -> None:
    try:
        run_handlers(s, frame, stmt) if stmt.handlers else s.statements(frame, stmt.body)
    except Unreachable:
        if stmt.final.stmts:
            s.give_up("a `finally` block runs only after an exception")
        raise
    count, start = len(s.stmts), s.now()
    s.statements(frame, stmt.final)
    # An exception skips this, so it must do nothing that could be seen afterwards.
    changed, emitted = s.changed_since(start), operations(s.stmts[count:])
    if any(op.effect in (Effect.OPAQUE, Effect.WRITE) for op in emitted) or any(
        b.is_outside for b in changed
    ):
        s.give_up("a `finally` block has effects")
    if s.trials and changed:
        s.give_up("a `finally` block changes something inside another `try`")


def run_handlers(s: Specialiser, frame: Frame, stmt: Try) -> None:
    if yields(stmt):
        s.give_up("a generator catches exceptions")
    where, classes = s.where, []
    for handler in stmt.handlers:
        s.statements(frame, handler.matches)
        classes.append(static_key(s, value_of(s, frame, handler.matches.outs[0])))
    trial, maybe_assigned = try_out(s, frame, stmt.body, classes)
    s.where = where

    def carry_on() -> None:
        with catching(s):
            s.statements(frame, stmt.body)
        s.statements(frame, stmt.orelse)

    if not trial:
        return carry_on()
    if (certain := certain_error(trial)) is not None:
        for handler, caught in zip(stmt.handlers, classes):
            if issubclass(certain, caught):
                with contextlib.suppress(Unreachable), trying(s):
                    s.statements(frame, stmt.body)
                s.stmts.pop()
                error = operations(s.stmts[-1:])[0]
                error.effect, error.generated = Effect.PURE, True
                return handle_error(s, frame, handler, error.results[0], [])
    manager = s.emit(
        language.Trial, [as_atom(s, lift(x)) for x in classes], Other(language.Trial), Effect.OPAQUE
    )
    manager.name = "trial"
    s.do(ops.enter, manager)
    s.stmts += trial
    s.do(ops.leave)
    chosen = s.emit(getattr, [manager, Const("handler")], INT, Effect.OPAQUE)
    s.tried.add(s.defs[chosen])

    def recover(k: int) -> None:
        error = s.emit(getattr, [manager, Const("error")], Other(maybe_active=True), generated=True)
        handle_error(s, frame, stmt.handlers[k], error, maybe_assigned)

    def dispatch(k: int) -> None:
        if k == len(classes):
            return carry_on()
        matches = s.emit(operator.eq, [chosen, Const(k)], BOOL, generated=True)
        return emit_branch(s, matches, partial(recover, k), partial(dispatch, k + 1))

    return dispatch(0)


def handle_error(
    s: Specialiser, frame: Frame, handler: Handler, error: Value, maybe_assigned: list[Box]
) -> None:
    s.redo(dict.fromkeys(maybe_assigned, CONFLICT))
    frame.values[handler.error] = error
    outer, frame.error = frame.error, error
    try:
        s.statements(frame, handler.body)
    finally:
        frame.error = outer


def try_out(
    s: Specialiser, frame: Frame, body: Block, classes: list[type | tuple[type, ...]]
) -> tuple[list[Stmt], list[Box]]:
    """The statements that may raise, and the variables that may have been assigned when one does."""
    began, count, changed = s.now(), 0, []
    flat = [cls for caught in classes for cls in (caught if isinstance(caught, tuple) else [caught])]
    if any(issubclass(cls, Warning) for cls in flat):  # a derivative may silence it
        s.give_up("a warning is caught")
    harmless = (ops.append, *(WRITES if all(cls in NOT_FROM_A_WRITE for cls in flat) else ()))
    with trying(s), s.region() as trial:
        for stmt in body.stmts:
            start, ends = len(s.stmts), False
            try:
                s.statements(frame, Block([stmt]))
            except Unreachable:
                ends = True
            if any(getattr(new, "fn", None) not in harmless for new in s.stmts[start:]):
                count = len(s.stmts)
                changed = s.changed_since(began)
            if ends:
                break
    s.undo(began)
    if any(isinstance(box, Array) or box.cls is list or box.is_outside for box in changed):
        s.give_up("an exception may be caught after a write")
    if writes_through_a_view(trial.stmts[:count]):
        s.give_up("an exception may be caught after a write")
    for op in operations(trial.stmts[:count]):
        if not is_repeatable(op) and op not in s.tried:
            s.give_up("an exception may be caught after something has been printed, drawn or changed")
        if op.effect is not Effect.WRITE:
            # So that it is neither differentiated, nor merged with its repetition.
            op.effect = Effect.OPAQUE
            s.tried.add(op)
    return trial.stmts[:count], changed


def writes_through_a_view(trial: list[Stmt]) -> bool:
    """An array that a trial has made by reshaping may not be its own."""
    found = operations(trial)
    if not any(op.effect is Effect.WRITE for op in found):
        return False
    consumed = Aliasing(Function("", [], Block(trial)), set(), set()).consumed
    return any(op.effect is Effect.VIEW and not consumed.isdisjoint(op.results) for op in found)


def certain_error(trial: list[Stmt]) -> type | None:
    """The class of the exception, if the trial does nothing but raise one."""
    if (steps := operations(trial)) != trial:
        return None
    *made, last = steps
    if last.fn is not ops.raise_ or not made or made[-1].results != last.args[:1]:
        return None
    return made[-1].fn if all(map(makes_exception, made)) else None

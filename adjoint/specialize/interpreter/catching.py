"""`try` statements.

A pullback cannot start halfway through a block. So the body runs first as a *trial*, which has no derivative
and changes nothing, and then a plain branch chooses between a handler and the body itself.
"""

from __future__ import annotations

import contextlib
import operator
from functools import partial
from typing import Any

import numpy as np

from adjoint.analysis.aliasing import Aliasing
from adjoint.ir import ops
from adjoint.ir.nodes import Block, Const, Effect, Function, Handler, Op, Stmt, Try, walk
from adjoint.ir.types import BOOL, INT, Other
from adjoint.runtime import language
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.core.values import CONFLICT, Array, Box, Unreachable, Value, lift
from adjoint.specialize.interpreter.statements import Frame, Interpreter, yields

CHECKS = (language.check_bound, language.check_length, language.check_not_empty, language.Trial)
REPEATABLE = (ops.raise_, ops.enter, ops.leave, *CHECKS)
WRITES = (ops.set_item, ops.add_item, ops.sub_item, operator.iadd, operator.isub, operator.imul)
NOT_FROM_A_WRITE = (ZeroDivisionError, np.linalg.LinAlgError, KeyError)


def is_repeatable(op: Op) -> bool:
    """Whether running it twice does no harm, provided that what it writes to is its own."""
    is_exception = isinstance(op.fn, type) and issubclass(op.fn, BaseException)
    return op.effect is not Effect.OPAQUE or op.fn in REPEATABLE or is_exception


def operations(stmts: list[Stmt]) -> list[Op]:
    return [op for op in walk(Block(stmts)) if isinstance(op, Op)]


class Catching(Interpreter):
    def __init__(self, externals: Externals | None) -> None:
        super().__init__(externals)
        self.trials = 0
        self.tried: set[Op] = set()
        """The operations that are opaque only because they belong to a trial."""

    def get_attribute(self, x: Value, name: str) -> Value:
        """Elsewhere a Python number passes for an array, but a `try` may be there to tell them apart."""
        typ = self.number_type(x) if self.trials and not self.in_rule else None
        if typ is not None and not typ.array and not all(hasattr(cls, name) for cls in typ.scalars):
            self.give_up(f"the attribute {name!r} may be missing")
        return super().get_attribute(x, name)

    def guarded(self, frame: Frame, stmt: Try) -> None:
        try:
            self.handled(frame, stmt) if stmt.handlers else self.statements(frame, stmt.body)
        except Unreachable:
            if stmt.final.stmts:
                self.give_up("a `finally` block runs only after an exception")
            raise
        count, start = len(self.stmts), self.now()
        self.statements(frame, stmt.final)
        # An exception skips this, so it must do nothing that could be seen afterwards.
        changed, emitted = self.changed_since(start), operations(self.stmts[count:])
        if any(op.effect in (Effect.OPAQUE, Effect.WRITE) for op in emitted) or any(
            b.is_outside for b in changed
        ):
            self.give_up("a `finally` block has effects")
        if self.trials and changed:
            self.give_up("a `finally` block changes something inside another `try`")

    def handled(self, frame: Frame, stmt: Try) -> None:
        if yields(stmt):
            self.give_up("a generator catches exceptions")
        where, classes = self.where, []
        for handler in stmt.handlers:
            self.statements(frame, handler.matches)
            classes.append(self.key(self.value(frame, handler.matches.outs[0])))
        trial, spoilt = self.try_out(frame, stmt.body, classes)
        self.where = where

        def carry_on() -> None:
            self.statements(frame, stmt.body)
            self.statements(frame, stmt.orelse)

        if not trial:
            return carry_on()
        if (certain := certain_error(trial)) is not None:
            for handler, caught in zip(stmt.handlers, classes):
                if issubclass(certain, caught):
                    with contextlib.suppress(Unreachable):
                        self.statements(frame, stmt.body)
                    self.stmts.pop()
                    self.stmts[-1].effect, self.stmts[-1].generated = Effect.PURE, True  # type: ignore[union-attr]
                    return self.handle_error(frame, handler, self.stmts[-1].results[0], [])
        manager = self.emit(language.Trial, [*map(lift, classes)], Other(language.Trial), Effect.OPAQUE)
        manager.name = "trial"
        self.do(ops.enter, manager)
        self.stmts += trial
        self.do(
            ops.leave,
        )
        chosen = self.emit(getattr, [manager, Const("handler")], INT, Effect.OPAQUE)
        self.tried.add(self.defs[chosen])

        def recover(k: int) -> None:
            error = self.emit(getattr, [manager, Const("error")], Other(maybe_active=True), generated=True)
            self.handle_error(frame, stmt.handlers[k], error, spoilt)

        def dispatch(k: int) -> None:
            if k == len(classes):
                return carry_on()
            matches = self.emit(operator.eq, [chosen, Const(k)], BOOL, generated=True)
            return self.branch(matches, partial(recover, k), partial(dispatch, k + 1))

        return dispatch(0)

    def handle_error(self, frame: Frame, handler: Handler, error: Value, spoilt: list[Box]) -> None:
        self.redo(dict.fromkeys(spoilt, CONFLICT))
        frame.values[handler.error] = error
        outer, frame.error = frame.error, error
        try:
            self.statements(frame, handler.body)
        finally:
            frame.error = outer

    def try_out(self, frame: Frame, body: Block, classes: list[Any]) -> tuple[list[Stmt], list[Box]]:
        """The statements that may raise, and the variables that may have been assigned when one does."""
        began, count, changed = self.now(), 0, []
        flat = [cls for caught in classes for cls in (caught if isinstance(caught, tuple) else [caught])]
        if any(issubclass(cls, Warning) for cls in flat):  # a derivative may silence it
            self.give_up("a warning is caught")
        harmless = (ops.append, *(WRITES if all(cls in NOT_FROM_A_WRITE for cls in flat) else ()))
        self.trials += 1
        try:
            with self.region() as trial:
                for stmt in body.stmts:
                    start, ends = len(self.stmts), False
                    try:
                        self.statements(frame, Block([stmt]))
                    except Unreachable:
                        ends = True
                    if any(getattr(new, "fn", None) not in harmless for new in self.stmts[start:]):
                        count = len(self.stmts)
                        changed = self.changed_since(began)
                    if ends:
                        break
        finally:
            self.trials -= 1
        self.undo(began)
        if any(isinstance(box, Array) or box.cls is list or box.is_outside for box in changed):
            self.give_up("an exception may be caught after a write")
        if writes_through_a_view(trial.stmts[:count]):
            self.give_up("an exception may be caught after a write")
        for op in operations(trial.stmts[:count]):
            if not is_repeatable(op) and op not in self.tried:
                self.give_up("an exception may be caught after something has been printed, drawn or changed")
            if op.effect is not Effect.WRITE:
                # So that it is neither differentiated, nor merged with its repetition.
                op.effect = Effect.OPAQUE
                self.tried.add(op)
        return trial.stmts[:count], changed


def writes_through_a_view(trial: list[Stmt]) -> bool:
    """An array that a trial has made by reshaping may not be its own."""
    found = operations(trial)
    if not any(op.effect is Effect.WRITE for op in found):
        return False
    consumed = Aliasing(Function("", [], Block(trial)), set(), set()).consumed
    return any(op.effect is Effect.VIEW and not consumed.isdisjoint(op.results) for op in found)


def certain_error(trial: list[Stmt]) -> Any:
    """The class of the exception, if the trial does nothing but raise one."""
    functions = [getattr(stmt, "fn", None) for stmt in trial]
    return functions[0] if functions[1:] == [ops.raise_] and isinstance(functions[0], type) else None

"""Steps through a function's statements, and keeps its variables."""

from __future__ import annotations

import builtins
import operator
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from adjoint.analysis.inference import COMPARISONS
from adjoint.errors import Position
from adjoint.frontend import records
from adjoint.ir import ops
from adjoint.ir.nodes import (
    FALSE,
    NONE,
    TRUE,
    Atom,
    Block,
    Const,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Try,
    Var,
    With,
    walk,
)
from adjoint.ir.ops import Local
from adjoint.ir.types import Other
from adjoint.runtime import language
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.core.values import (
    UNBOUND,
    Box,
    Closure,
    External,
    Marker,
    Maybe,
    Nullable,
    Unreachable,
    Value,
    entries,
    is_none,
    is_pack,
    lift,
    serials,
    set_name_hint,
    table,
)
from adjoint.specialize.data.outside import Outside
from adjoint.specialize.interpreter.budget import OVERSIZED, TOO_MUCH, Budget

MOST_STEPS_UNROLLED = 8_000
"""Code for one set of lengths, or for one loop of general code, is not worth a long wait."""
PLAIN_MANAGERS = (Other(np.errstate), Other(warnings.catch_warnings))
NEEDS_A_VALUE = (*ops.IN_PLACE, *ops.IN_PLACE.values(), *COMPARISONS[:4], operator.neg, abs, float, len, iter)


@dataclass(eq=False)
class Frame:
    """One call that is being inlined."""

    scope: dict[str, Any]
    is_ours: bool
    """Whether the function is a rule or a part of the prelude, rather than the user's."""
    visit: Callable[[Value], Any] | None = None
    """What a generator does with each item."""
    values: dict[Var, Value] = field(default_factory=dict)
    slots: dict[Local, Box] = field(default_factory=dict)
    serial: int = field(default_factory=lambda: next(serials))
    caller: Position | None = None
    closed: Box = field(default_factory=lambda: Box(FALSE, name="done"))
    """Whether a generator's consumer has stopped."""
    error: Value = None
    """The exception that is being handled."""

    def slot(self, local: Local) -> Box:
        if local not in self.slots:
            name = None if self.is_ours or local.is_temporary else local.name
            self.slots[local] = Box(UNBOUND, name=name, is_temporary=local.is_temporary, serial=self.serial)
        return self.slots[local]


def yields(stmt: Stmt) -> bool:
    return any(getattr(inner, "fn", None) is ops.yield_ for inner in walk(Block([stmt])))


class Interpreter(Outside):
    def __init__(self, externals: Externals | None) -> None:
        super().__init__(externals)
        self.steps_unrolled = 0
        self.budget = Budget()

    def value(self, frame: Frame, atom: Atom) -> Value:
        if isinstance(atom, Pack):
            return Pack(atom.cls, tuple(self.value(frame, item) for item in atom.items))
        value = frame.values[atom] if isinstance(atom, Var) else lift(atom.value)
        if isinstance(value, Marker):
            self.give_up(f"a variable {value.name}")
        return value

    def statements(self, frame: Frame, block: Block, finish: Callable[[], Any] = lambda: None) -> None:
        """`finish` runs at the end of the block, unless a generator has been closed before that."""
        budget, start = self.budget, self.budget.steps
        budget.steps += len(block.stmts)
        self.steps_unrolled += len(block.stmts) * self.cost_of_unrolling() if self.unrolling else 0
        is_hopeless = block in OVERSIZED and self.externals.is_active is not None
        if budget.is_overrun or is_hopeless or self.steps_unrolled > MOST_STEPS_UNROLLED:
            self.give_up(TOO_MUCH)
        try:
            self.step_through(frame, block, finish)
        finally:
            if not frame.is_ours:
                budget.note(block, start)

    def step_through(self, frame: Frame, block: Block, finish: Callable[[], Any]) -> None:
        for k, stmt in enumerate(block.stmts):
            self.in_rule = frame.is_ours
            if not frame.is_ours:
                self.where = stmt.where and stmt.where.called_from(frame.caller)
            if isinstance(stmt, Op):
                self.operation(frame, stmt)
            elif isinstance(stmt, If):
                self.conditional(frame, stmt)
            elif isinstance(stmt, Loop):
                self.repetition(frame, stmt)
            elif isinstance(stmt, With):
                self.managed(frame, stmt)
            else:
                self.guarded(frame, stmt)
            if frame.closed.state is not FALSE and yields(stmt):
                rest = Block(block.stmts[k + 1 :])
                self.branch(frame.closed.state, lambda: None, lambda: self.resume(frame, rest, finish))  # noqa: B023
                return
        finish()

    def cost_of_unrolling(self) -> int:
        """Per statement. Unrolling is free where no length has been pinned for it."""
        return 3 if self._externals is not None and self._externals.defers else int(bool(self.pins))

    def resume(self, frame: Frame, rest: Block, finish: Callable[[], Any]) -> None:
        self.put(frame.closed, FALSE)
        self.statements(frame, rest, finish)

    def guarded(self, frame: Frame, stmt: Try) -> None:
        self.give_up("exceptions are caught here")

    def conditional(self, frame: Frame, stmt: If) -> None:
        cond = self.truth(self.value(frame, stmt.cond))
        self.branch(
            cond, lambda: self.statements(frame, stmt.then), lambda: self.statements(frame, stmt.orelse)
        )

    def repetition(self, frame: Frame, loop: Loop) -> None:
        def body(item: Value) -> Atom:
            if loop.item is not None:
                frame.values[loop.item] = item
            stop = Box(TRUE, name="done")
            self.statements(frame, loop.body, lambda: self.put(stop, self.value(frame, loop.stop or FALSE)))
            return stop.state

        def test() -> Atom:
            assert loop.test is not None
            self.statements(frame, loop.test)
            return self.truth(self.value(frame, loop.test.outs[0]))

        if loop.over is None:
            whole = partial(self.loop, body, test=test)
            self.loop_or_peel(whole, runs=test, first=lambda: body(None), rest=whole)
        else:
            self.each(self.value(frame, loop.over), body)

    def managed(self, frame: Frame, stmt: With) -> None:
        manager = self.value(frame, stmt.manager)
        if not (isinstance(manager, Var) and manager.type in PLAIN_MANAGERS):
            self.give_up("a context manager runs code of its own")
        frame.values[stmt.entered] = NONE
        self.do(ops.enter, manager)
        try:
            self.statements(frame, stmt.body)
        finally:
            self.do(
                ops.leave,
            )

    def operation(self, frame: Frame, op: Op) -> None:
        fn = op.fn
        if fn in ops.SLOT_OPS:
            box = frame.slot(local := op.args[0].value)  # type: ignore[union-attr]
            if fn is ops.load:
                frame.values[op.results[0]] = self.read(box, local.is_result)
            else:
                self.assign_variable(box, self.value(frame, op.args[1]) if fn is ops.store else UNBOUND)
            return
        args = [self.value(frame, arg) for arg in op.args]
        if fn is ops.call:
            result = self.invoke(args, {k: self.value(frame, v) for k, v in op.kwargs.items()})
        elif fn is ops.project:
            frame.values.update(zip(op.results, args[0].items))
            return
        else:
            result = self.intrinsic(frame, fn, args)
        if op.results:
            frame.values[op.results[0]] = result

    def invoke(self, args: list[Value], kwargs: dict[str, Value]) -> Value:
        """Calls `args[0]`. What may be None is told apart, where the callee looks at it."""
        function = args[0].value if isinstance(args[0], Const) else None
        looked_at = args[:2] if function in (setattr, operator.setitem) else args
        k = next((k for k, x in enumerate(looked_at) if is_pack(x, Nullable)), None)
        if k is None or isinstance(args[0], (Closure, External)):
            return self.call(args[0], args[1:], kwargs)
        (is_set, value), result = args[k].items, Box(UNBOUND)
        if function in (operator.is_, operator.is_not) and is_none(args[3 - k]):
            return is_set if function is operator.is_not else self.negate(is_set)

        def given(x: Value) -> None:
            if x is NONE and function is getattr and len(args) == 3:
                self.fail(AttributeError, Const(f"'NoneType' object has no attribute {args[2].value!r}"))
            if x is NONE and (function in NEEDS_A_VALUE or (function is operator.getitem and k == 1)):
                if all(other is args[k] or is_plain_operand(other) for other in args[1:]):
                    message = f"unsupported operand type for {function.__name__}: 'NoneType'"  # type: ignore[union-attr]
                    self.fail(TypeError, Const(message))
            self.put(result, self.invoke([*args[:k], x, *args[k + 1 :]], kwargs))

        def is_plain_operand(x: Value) -> bool:
            return isinstance(x, Pack) or self.number_type(x) is not None

        self.branch(is_set, lambda: given(value), lambda: given(NONE))
        return result.state

    def read(self, box: Box, is_sure: bool = False) -> Value:
        """A variable's value. One of the user's is checked for having been assigned, unless that `is_sure`."""
        state, is_checked = box.state, box.name is not None and not is_sure
        if is_pack(state, Maybe):
            is_set, state = state.items
            if is_checked and not isinstance(is_set, Const):
                self.do(language.check_bound, is_set, Const(box.name))
        if state is UNBOUND and is_checked:  # an earlier pass of a loop may yet assign it
            self.fail(UnboundLocalError, Const(f"cannot access local variable {box.name!r}"))
        if state is UNBOUND:
            self.give_up(f"a variable {UNBOUND.name}")
        if is_pack(state, Nullable) and isinstance(is_set := self.known(state.items[0]), Const):
            return state.items[1] if is_set.value else NONE
        return state

    def assign_variable(self, box: Box, value: Value) -> None:
        if box.name not in ("result", "_"):
            set_name_hint(value, box.name)
        self.put(box, value)

    def intrinsic(self, frame: Frame, fn: Any, args: list[Value]) -> Value:
        """The front end's operations, other than calls and those on variables."""
        if fn is ops.bind:
            display = args[0]
            if display.cls is dict:
                return Box(
                    table({self.key(k): v for k, v in zip(display.items[::2], display.items[1::2])}), dict
                )
            return Box(display, list)
        if fn is ops.read_global:
            return self.read_global(frame, args[0].value)
        if fn is ops.new_cell:
            return Box(UNBOUND)
        if fn is ops.read_cell:
            cell = args[0]
            cell = cell.slots.get("cell_contents", cell) if isinstance(cell, External) else cell
            return (
                self.read(cell) if isinstance(cell, Box) else self.externals.part(cell, "cell_contents", True)
            )
        if fn is ops.write_cell and isinstance(args[0], Box):
            return self.assign_variable(args[0], args[1])
        if fn is ops.write_cell:
            return self.set_slot(args[0], "cell_contents", args[1])
        if fn is ops.write_global:
            if args[0].value not in frame.scope:
                self.give_up("a global is created")
            return self.set_slot(self.externals.scope(frame.scope), args[0].value, args[1])
        if fn is ops.closure:
            code, cells, defaults, keywords = args
            by_name = {name: (lambda value=value: value) for name, value in entries(keywords).items()}
            return Closure(
                code.value,
                frame.scope,
                list(cells.items),
                defaults.items.__getitem__,
                len(defaults.items),
                by_name,
            )
        if fn is ops.yield_ and frame.visit is not None:
            where = self.where

            def visit(item: Value) -> Atom:
                stop = frame.visit(item) or FALSE  # type: ignore[misc]
                if not (isinstance(stop, Const) and not stop.value):
                    self.put(frame.closed, stop)
                return stop

            self.each(args[0], visit) if len(args) > 1 else visit(args[0])
            self.where = where
            return Marker("holds what a generator returns") if len(args) > 1 else NONE
        if fn is ops.raise_ and (args or frame.error):
            self.do(ops.raise_, *map(self.atom, args or [frame.error]))
            raise Unreachable
        self.give_up(args[0].value if fn is ops.unsupported else "an exception is raised again")

    def read_global(self, frame: Frame, name: str) -> Value:
        is_global = name in frame.scope
        if not is_global and not hasattr(builtins, name):
            self.give_up(f"{name!r} is not defined")
        if frame.is_ours and not name.startswith(records.FIELD_GLOBALS):
            return lift(frame.scope[name] if is_global else getattr(builtins, name))
        externals = self.externals
        scope = externals.scope(frame.scope)
        if is_global:
            return externals.part(scope, name, True)
        if (name, "builtin") not in scope.parts:
            externals.require(f"{externals.constant(name)} not in {externals.constant(frame.scope)}")
            scope.parts[name, "builtin"] = Const(getattr(builtins, name))
        return scope.parts[name, "builtin"]

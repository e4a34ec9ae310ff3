"""Steps through a function's IR, inlining every call."""

from __future__ import annotations

import builtins
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adjoint.errors import Position
from adjoint.frontend import callees
from adjoint.frontend.lower import Lowered, lower
from adjoint.frontend.scopes import VARARGS, VARKEYWORDS, bind_arguments, parameter_names
from adjoint.frontend.source import NoSource
from adjoint.ir import ops
from adjoint.ir.kinds import Other
from adjoint.ir.nodes import FALSE, NONE, Atom, Block, Const, Effect, If, Loop, Op, Pack, Var, With, pack
from adjoint.ir.ops import Local
from adjoint.runtime import language
from adjoint.specialize.externals import Externals
from adjoint.specialize.iteration import Iteration
from adjoint.specialize.values import (
    CONFLICT,
    UNBOUND,
    Box,
    Closure,
    External,
    Generator,
    Maybe,
    Unreachable,
    Value,
    christen,
    entries,
    lift,
    serials,
    table,
)

DEEPEST_INLINING = 40
# The steps allowed for each one in the functions met, on top of a fixed allowance.
STEPS_PER_STATEMENT, SPARE_STEPS = 200, 100_000


@dataclass(eq=False)
class Frame:
    scope: dict[str, Any]
    is_ours: bool
    visit: Callable[[Value], None] | None = None
    """What a generator does with each item."""
    values: dict[Var, Value] = field(default_factory=dict)
    slots: dict[Local, Box] = field(default_factory=dict)
    serial: int = field(default_factory=lambda: next(serials))
    caller: Position | None = None

    def slot(self, local: Local) -> Box:
        if local not in self.slots:
            name = None if self.is_ours or local.is_temporary else local.name
            self.slots[local] = Box(UNBOUND, name=name, is_temporary=local.is_temporary, serial=self.serial)
        return self.slots[local]


@dataclass(frozen=True)
class Default:
    get: Callable[[], Value]


class Interpreter(Iteration):
    def __init__(self, externals: Externals | None) -> None:
        super().__init__(externals)
        self.inlining: list[types.CodeType] = []
        self.steps_left = SPARE_STEPS
        self.met: set[Lowered] = set()

    # Functions

    def closure_of(self, f: Const | External) -> Closure:
        function, code = f.value, f.value.__code__
        defaults, keywords = function.__defaults__ or (), function.__kwdefaults__ or {}
        if callees.is_ours(code) and isinstance(f, Const) and "<dataclass" not in code.co_filename:
            cells = [Box(lift(cell.cell_contents), frozen=True) for cell in function.__closure__ or ()]
            by_name = {name: (lambda name=name: lift(keywords[name])) for name in keywords}
            return Closure(
                code, function.__globals__, cells, lambda k: lift(defaults[k]), len(defaults), by_name
            )
        externals = self.externals
        outside = externals.root(function) if isinstance(f, Const) else f
        if "closure" not in outside.parts:
            constant, name = externals.constant, outside.name
            externals.require(
                f"{name}.__code__ is {constant(code)} and {name}.__globals__ is {constant(function.__globals__)}"
            )
            externals.require(f"len({name}.__defaults__ or ()) == {len(defaults)}")
            positional = parameter_names(code)[code.co_argcount - len(defaults) :]
            pin = "<locals>" not in code.co_qualname  # a local function's defaults differ from call to call

            def default(holder: str, key: Any, hint: str) -> Value:
                return externals.part(externals.part(outside, holder, True), key, False, hint, pin)

            count = len(code.co_freevars)
            cells = [
                externals.part(externals.part(outside, "__closure__", True), k, False) for k in range(count)
            ]
            outside.parts["closure"] = Closure(
                code,
                function.__globals__,
                cells,
                lambda k: default("__defaults__", k, positional[k]),
                len(defaults),
                {key: (lambda key=key: default("__kwdefaults__", key, key)) for key in keywords},
            )
        return outside.parts["closure"]

    def inline(self, f: Closure, args: list[Value], kwargs: dict[str, Value]) -> Value:
        code = f.code
        try:
            lowered = lower(code, f.scope)
            defaults = tuple(Default(lambda k=k: f.defaults(k)) for k in range(f.default_count))  # type: ignore[misc]
            keywords = {name: Default(get) for name, get in f.keyword_defaults.items()}
            values = bind_arguments(code, defaults, keywords, args, kwargs)
        except (NoSource, TypeError) as error:
            self.give_up(f"`{code.co_name}` cannot be inlined: {error}")
        values = [value.get() if isinstance(value, Default) else value for value in values]
        starred = code.co_argcount + code.co_kwonlyargcount
        if code.co_flags & VARARGS:
            values[starred] = pack(*values[starred])
        if code.co_flags & VARKEYWORDS:
            values[-1] = Box(table(values[-1]), dict)
        if lowered.is_generator:
            return Generator(lambda visit: self.run(lowered, f, values, visit))
        return self.run(lowered, f, values, None)

    def run(self, lowered: Lowered, f: Closure, values: list[Value], visit: Any) -> Value:
        frame = Frame(f.scope, callees.is_ours(f.code), visit, caller=self.where)
        if len(self.inlining) > DEEPEST_INLINING:
            self.give_up(f"calls nest more than {DEEPEST_INLINING} deep")
        if not frame.is_ours and self.inlining.count(f.code) > 2:
            self.give_up(f"`{f.code.co_name}` is recursive")
        if lowered not in self.met:
            self.met.add(lowered)
            self.steps_left += STEPS_PER_STATEMENT * len(lowered.body.stmts)
        frame.values.update(zip(lowered.params, [*values, *f.cells]))
        where, in_rule = self.where, self.in_rule
        self.inlining.append(f.code)
        try:
            self.statements(frame, lowered.body)
        finally:
            self.inlining.pop()
            self.where, self.in_rule = where, in_rule
        return self.value(frame, lowered.body.outs[0])

    # Statements

    def value(self, frame: Frame, atom: Atom) -> Value:
        if isinstance(atom, Pack):
            return Pack(atom.cls, tuple(self.value(frame, item) for item in atom.items))
        value = frame.values[atom] if isinstance(atom, Var) else lift(atom.value)
        if value is CONFLICT:
            self.give_up(f"a variable {CONFLICT.name}")
        return value

    def statements(self, frame: Frame, block: Block) -> None:
        self.steps_left -= len(block.stmts)
        if self.steps_left < 0:
            self.give_up("there is too much to inline")
        for stmt in block.stmts:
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
            self.statements(frame, loop.body)
            return self.value(frame, loop.stop or FALSE)

        def test() -> Atom:
            assert loop.test is not None
            self.statements(frame, loop.test)
            return self.truth(self.value(frame, loop.test.outs[0]))

        if loop.over is None:
            self.loop(body, test=test)
        else:
            self.each(self.value(frame, loop.over), body)

    def managed(self, frame: Frame, stmt: With) -> None:
        manager = self.value(frame, stmt.manager)
        if not (isinstance(manager, Var) and manager.kind == Other(np.errstate)):
            self.give_up("a context manager runs code of its own")
        frame.values[stmt.entered] = NONE
        self.emit_several(ops.enter, [manager], {}, [], Effect.OPAQUE)
        try:
            self.statements(frame, stmt.body)
        finally:
            self.emit_several(ops.leave, [], {}, [], Effect.OPAQUE)

    def operation(self, frame: Frame, op: Op) -> None:
        fn = op.fn
        if fn in ops.SLOT_OPS:
            box = frame.slot(op.args[0].value)  # type: ignore[union-attr]
            if fn is ops.load:
                frame.values[op.results[0]] = self.read(box)
            else:
                self.assign_variable(box, self.value(frame, op.args[1]) if fn is ops.store else UNBOUND)
            return
        args = [self.value(frame, arg) for arg in op.args]
        if fn is ops.call:
            result = self.call(args[0], args[1:], {k: self.value(frame, v) for k, v in op.kwargs.items()})
        elif fn is ops.project:
            frame.values.update(zip(op.results, args[0].items))
            return
        else:
            result = self.intrinsic(frame, fn, args)
        if op.results:
            frame.values[op.results[0]] = result

    def read(self, box: Box) -> Value:
        state = box.state
        if isinstance(state, Pack) and state.cls is Maybe:
            is_set, state = state.items
            if not isinstance(is_set, Const) and box.name not in (None, "result"):
                self.emit_several(language.check_bound, [is_set, Const(box.name)], {}, [], Effect.OPAQUE)
        if state is UNBOUND:
            self.give_up(f"a variable {UNBOUND.name}")
        return state

    def assign_variable(self, box: Box, value: Value) -> None:
        if box.name not in ("result", "_"):
            christen(value, box.name)
        self.put(box, value)

    def intrinsic(self, frame: Frame, fn: Any, args: list[Value]) -> Value:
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
            return (
                self.read(cell) if isinstance(cell, Box) else self.externals.part(cell, "cell_contents", True)
            )
        if fn is ops.write_cell and isinstance(args[0], Box):
            return self.put(args[0], args[1])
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
            self.each(args[0], frame.visit) if len(args) > 1 else frame.visit(args[0])
            self.where = where
            return NONE
        if fn is ops.raise_ and args:
            self.emit_several(ops.raise_, [*map(self.atom, args)], {}, [], Effect.OPAQUE)
            raise Unreachable
        self.give_up(
            "a variable outside the function is assigned" if fn is not ops.unsupported else args[0].value
        )

    def read_global(self, frame: Frame, name: str) -> Value:
        is_global = name in frame.scope
        if not is_global and not hasattr(builtins, name):
            self.give_up(f"{name!r} is not defined")
        if frame.is_ours and not name.startswith(("_make_", "_absent_", "_default_")):
            return lift(frame.scope[name] if is_global else getattr(builtins, name))
        externals = self.externals
        scope = externals.scope(frame.scope)
        if is_global:
            return externals.part(scope, name, True)
        if (name, "builtin") not in scope.parts:
            externals.require(f"{externals.constant(name)} not in {externals.constant(frame.scope)}")
            scope.parts[name, "builtin"] = Const(getattr(builtins, name))
        return scope.parts[name, "builtin"]

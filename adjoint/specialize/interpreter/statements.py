"""Steps through a function's statements, and keeps its variables."""

from __future__ import annotations

import builtins
import operator
import types
from collections.abc import Callable
from functools import partial

from adjoint.analysis.inference import COMPARISONS
from adjoint.frontend import records
from adjoint.ir import ops
from adjoint.ir.guards import Apply, Constant, Holds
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
    With,
    pack_items,
    static_value,
)
from adjoint.runtime import language
from adjoint.specialize.core.budget import LARGE, MANY_BRANCHES, TOO_MUCH
from adjoint.specialize.core.choices import decide
from adjoint.specialize.core.frames import Frame, yields
from adjoint.specialize.core.peeling import loop_or_peel
from adjoint.specialize.core.regions import emit_branch, emit_loop
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    UNBOUND,
    Box,
    Callee,
    Choice,
    Closure,
    External,
    Marker,
    Maybe,
    Nullable,
    Opaque,
    Unreachable,
    Value,
    entries,
    is_none,
    is_pack,
    lift,
    set_name_hint,
)
from adjoint.specialize.data.containers import new_dict, new_list
from adjoint.specialize.data.iteration import negate, truth_of
from adjoint.specialize.data.operands import as_atom, fail, static_key, value_of
from adjoint.specialize.data.outside import set_slot
from adjoint.specialize.data.queries import number_type
from adjoint.specialize.interpreter.catching import run_try
from adjoint.specialize.interpreter.managers import run_with
from adjoint.specialize.speculation.branches import check_size, follow_arm, follow_try, repeating
from adjoint.specialize.speculation.dynamic_calls import IS_OPAQUE, follow_call, truth_of_opaque

MOST_STEPS_UNROLLED = 8_000
"""Code for one set of lengths, or for one loop of general code, is not worth a long wait."""
NEEDS_A_VALUE = (*ops.IN_PLACE, *ops.IN_PLACE.values(), *COMPARISONS[:4], operator.neg, abs, float, len, iter)


def statements(
    s: Specialiser, frame: Frame, block: Block, finish: Callable[[], object] = lambda: None
) -> None:
    """`finish` runs at the end of the block, unless a generator has been closed before that."""
    budget, start = s.budget, s.budget.steps
    budget.spend(len(block.stmts))
    s.steps_unrolled += len(block.stmts) * cost_of_unrolling(s) if s.unrolling else 0
    is_hopeless = block in budget.oversized and s.externals.is_active is not None
    is_too_much = budget.steps > budget.arm_limit or s.steps_unrolled > MOST_STEPS_UNROLLED
    if budget.is_overrun or is_hopeless or is_too_much:
        s.give_up(MANY_BRANCHES if budget.has_many_branches else TOO_MUCH)
    try:
        step_through(s, frame, block, finish)
    finally:
        if not frame.is_ours:
            budget.note(block, start)


def step_through(s: Specialiser, frame: Frame, block: Block, finish: Callable[[], object]) -> None:
    for k, stmt in enumerate(block.stmts):
        s.in_rule = frame.is_ours
        if not frame.is_ours:
            s.where = stmt.where and stmt.where.called_from(frame.caller)
        if isinstance(stmt, Op):
            run_operation(s, frame, stmt)
        elif isinstance(stmt, If):
            run_if(s, frame, stmt)
        elif isinstance(stmt, Loop):
            with repeating(s, frame, stmt):
                run_loop(s, frame, stmt)
        elif isinstance(stmt, With):
            run_with(s, frame, stmt)
        else:
            follow_try(s, frame, stmt, partial(run_try, s, frame, stmt))
        if frame.closed.state is not FALSE and yields(stmt):
            rest = Block(block.stmts[k + 1 :])
            emit_branch(s, s.flag(frame.closed), lambda: None, lambda: resume(s, frame, rest, finish))  # noqa: B023
            return
    finish()


def cost_of_unrolling(s: Specialiser) -> int:
    """Per statement. Unrolling is free where no length has been compiled in for it."""
    return 3 if s.guard_scope is not None and s.guard_scope.defers else int(bool(s.compiled_in))


def resume(s: Specialiser, frame: Frame, rest: Block, finish: Callable[[], object]) -> None:
    s.put(frame.closed, FALSE)
    s.statements(frame, rest, finish)


def run_if(s: Specialiser, frame: Frame, stmt: If) -> None:
    cond, start = s.known(truth_of(s, truth_of_opaque(s, value_of(s, frame, stmt.cond)))), s.budget.steps
    if isinstance(cond, Const):
        return s.statements(frame, stmt.then if cond.value else stmt.orelse)
    then, orelse = stmt.then, stmt.orelse
    emit_branch(
        s, cond, partial(follow_arm, s, frame, then, orelse), partial(follow_arm, s, frame, orelse, then)
    )
    if s.budget.steps - start > LARGE // 2:
        check_size(s)
    return None


def run_loop(s: Specialiser, frame: Frame, loop: Loop) -> None:
    def body(item: Value) -> Atom:
        if loop.item is not None:
            frame.values[loop.item] = item
        stop = Box(TRUE, name="done")
        s.statements(frame, loop.body, lambda: s.put(stop, value_of(s, frame, loop.stop or FALSE)))
        return s.flag(stop)

    def test() -> Atom:
        assert loop.test is not None
        s.statements(frame, loop.test)
        return truth_of(s, value_of(s, frame, loop.test.outs[0]))

    if loop.over is None:
        whole = partial(emit_loop, s, body, test=test)
        loop_or_peel(s, whole, runs=test, first=lambda: body(NONE), rest=whole)
    else:
        s.each(value_of(s, frame, loop.over), body)


def run_operation(s: Specialiser, frame: Frame, op: Op) -> None:
    fn = op.fn
    if fn in ops.SLOT_OPS:
        box = frame.slot(local := static_value(op.args[0]))
        if fn is ops.load:
            frame.values[op.results[0]] = read_variable(s, box, local.is_result)
        else:
            assign_variable(s, box, value_of(s, frame, op.args[1]) if fn is ops.store else UNBOUND)
        return
    args = [value_of(s, frame, arg) for arg in op.args]
    if fn is ops.call:
        kwargs = {k: value_of(s, frame, v) for k, v in op.kwargs.items()}
        result = follow_call(s, op, args, kwargs, partial(invoke, s, args, kwargs))
    elif fn is ops.project:
        if is_pack(args[0], Opaque):
            s.give_up(IS_OPAQUE)
        frame.values.update(zip(op.results, pack_items(args[0])))
        return
    else:
        result = run_intrinsic(s, frame, fn, args)
    if op.results:
        frame.values[op.results[0]] = result


def invoke(s: Specialiser, args: list[Value], kwargs: dict[str, Value]) -> Value:
    """Calls `args[0]`. An argument that may be None is tested first, unless the callee is inlined."""
    function = args[0].value if isinstance(args[0], Const) else None
    looked_at = args[:2] if function in (setattr, operator.setitem) else args
    k = next((k for k, x in enumerate(looked_at) if is_pack(x, Nullable)), None)
    if k is None and (chosen := undecided_operand(args)) is not None:
        return decide(s, args[chosen], lambda x: invoke(s, [*args[:chosen], x, *args[chosen + 1 :]], kwargs))
    if k is None or isinstance(args[0], (Closure, External)):
        return s.call(args[0], args[1:], kwargs)
    flag, value = pack_items(args[k])
    is_set, result = as_atom(s, flag), Box(UNBOUND)
    if function in (operator.is_, operator.is_not) and is_none(args[3 - k]):
        return is_set if function is operator.is_not else negate(s, is_set)

    def given(x: Value) -> None:
        if x is NONE and function is getattr and len(args) == 3:
            fail(s, AttributeError, Const(f"'NoneType' object has no attribute {static_key(s, args[2])!r}"))
        if x is NONE and (function in NEEDS_A_VALUE or (function is operator.getitem and k == 1)):
            if all(other is args[k] or is_plain_operand(other) for other in args[1:]):
                message = f"unsupported operand type for {function.__name__}: 'NoneType'"
                fail(s, TypeError, Const(message))
        s.put(result, invoke(s, [*args[:k], x, *args[k + 1 :]], kwargs))

    def is_plain_operand(x: Value) -> bool:
        return isinstance(x, Pack) or number_type(s, x) is not None

    emit_branch(s, is_set, lambda: given(value), lambda: given(NONE))
    return result.state


def undecided_operand(args: list[Value]) -> int | None:
    """The position of an object whose class a call needs to know, and that only the running program does."""
    function = args[0].value if isinstance(args[0], Const) else None
    if function is iter or (function is getattr and len(args) == 3):
        return None
    is_inlined = function is None or type(function) is types.FunctionType
    looked_at = args[:1] if is_inlined else args[:2] if function in (setattr, operator.setitem) else args
    return next((k for k, x in enumerate(looked_at) if isinstance(x, Choice)), None)


def read_variable(s: Specialiser, box: Box, is_sure: bool = False) -> Value:
    """A variable's value. One of the user's is checked for having been assigned, unless that `is_sure`."""
    state, is_checked = box.state, box.name is not None and not is_sure
    if is_pack(state, Maybe):
        is_set, state = state.items
        if is_checked and not isinstance(is_set, Const):
            s.do(language.check_bound, is_set, Const(box.name))
    if state is UNBOUND and is_checked:  # a previous iteration may yet assign it
        fail(s, UnboundLocalError, Const(f"cannot access local variable {box.name!r}"))
    if state is UNBOUND:
        s.give_up(f"a variable {UNBOUND.name}")
    if is_pack(state, Nullable) and isinstance(is_set := s.known(state.items[0]), Const):
        return state.items[1] if is_set.value else NONE
    return s.unless_in_conflict(box, state)


def assign_variable(s: Specialiser, box: Box, value: Value) -> None:
    if box.name not in ("result", "_"):
        set_name_hint(value, box.name)
    s.put(box, value)


def run_intrinsic(s: Specialiser, frame: Frame, fn: Callee, args: list[Value]) -> Value:
    """The front end's operations, other than calls and those on variables."""
    if fn is ops.bind:
        if not is_pack(display := args[0], dict):
            return Box(display, list) if frame.is_ours else new_list(s, pack_items(display))
        return new_dict(s, display.items[::2], display.items[1::2])
    if fn is ops.read_global:
        return read_global(s, frame, static_value(args[0]))
    if fn is ops.write_global:
        if (name := static_value(args[0])) not in frame.scope:
            s.give_up("a global is created")
        set_slot(s, s.externals.scope(frame.scope), name, args[1])
        return NONE
    if fn is ops.new_cell:
        return Box(UNBOUND)
    if fn in (ops.read_cell, ops.write_cell):
        return use_cell(s, *args)
    if fn is ops.closure:
        code, cells, defaults, keywords = args
        assert isinstance(keywords, Pack)
        by_name = {name: (lambda value=value: value) for name, value in entries(keywords).items()}
        given = pack_items(defaults)
        return Closure(
            static_value(code),
            frame.scope,
            pack_items(cells),
            given.__getitem__,
            len(given),
            by_name,
            not s.depth,
        )
    if fn is ops.yield_ and (consumer := frame.visit) is not None:
        where = s.where

        def visit(item: Value) -> Atom:
            stop = consumer(item) or FALSE
            if not (isinstance(stop, Const) and not stop.value):
                s.put(frame.closed, stop)
            return stop

        s.each(args[0], visit) if len(args) > 1 else visit(args[0])
        s.where = where
        return Marker("holds what a generator returns") if len(args) > 1 else NONE
    if fn is ops.raise_ and (raised := args or ([frame.error] if frame.error else [])):
        s.do(ops.raise_, *(as_atom(s, x) for x in raised))
        raise Unreachable
    s.give_up(static_value(args[0]) if fn is ops.unsupported else "an exception is raised again")


def use_cell(s: Specialiser, cell: Value, value: Value | None = None) -> Value:
    """Reads a cell, or assigns `value` to it."""
    assert isinstance(cell, (Box, External))
    if value is None:
        cell = cell.slots.get("cell_contents", cell) if isinstance(cell, External) else cell
        return (
            read_variable(s, cell)
            if isinstance(cell, Box)
            else s.externals.part(cell, "cell_contents", True, cell.name)
        )
    assign_variable(s, cell, value) if isinstance(cell, Box) else set_slot(s, cell, "cell_contents", value)
    return NONE


def read_global(s: Specialiser, frame: Frame, name: str) -> Value:
    is_global = name in frame.scope
    if not is_global and not hasattr(builtins, name):
        s.give_up(f"{name!r} is not defined")
    if frame.is_ours and not name.startswith(records.FIELD_GLOBALS):
        return lift(frame.scope[name] if is_global else getattr(builtins, name))
    externals = s.externals
    scope = externals.scope(frame.scope)
    if is_global:
        return externals.part(scope, name, True)
    if (name, "builtin") not in scope.parts:
        is_hidden = Apply(operator.contains, Constant(frame.scope), Constant(name))
        s.guard.require(Holds(is_hidden, False, f"the meaning of `{name}`"))
        scope.parts[name, "builtin"] = Const(getattr(builtins, name))
    return scope.parts[name, "builtin"]

"""Inlines a Python function: binds its arguments, and runs its statements in a new frame."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from adjoint.frontend import callees, records
from adjoint.frontend.lower import Lowered, lower
from adjoint.frontend.scopes import VARARGS, VARKEYWORDS, bind_arguments, parameter_names
from adjoint.frontend.source import NoSource
from adjoint.ir import ops
from adjoint.ir.guards import Apply, Constant, Equal, HasCode, attribute, either
from adjoint.ir.nodes import Block, Const, is_name, pack
from adjoint.specialize.core.frames import Frame
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Closure, External, Generator, Value, Visit, lift, table
from adjoint.specialize.data.operands import value_of
from adjoint.specialize.interpreter.call_policy import inline_and_count, is_called, note_recursion
from adjoint.specialize.interpreter.outlining import call_compiled

DEEPEST_INLINING = 40
MOST_RECURSIVE_CALLS = 200


@dataclass(frozen=True)
class Default:
    """A default that is loaded only if its parameter is given no argument."""

    get: Callable[[], Value]


def named(cell: Value, name: str) -> Value:
    if isinstance(cell, External) and is_name(name) and not name.startswith("__"):
        cell.name = name
    return cell


def closure_of(s: Specialiser, f: Const | External) -> Closure:
    function, code = f.value, f.value.__code__
    defaults, keywords = function.__defaults__ or (), function.__kwdefaults__ or {}
    if callees.is_ours(code) and isinstance(f, Const) and not records.is_initialiser(code):
        cells = [Box(lift(cell.cell_contents), frozen=True) for cell in function.__closure__ or ()]
        by_name = {name: partial(lift, value) for name, value in keywords.items()}
        return Closure(code, function.__globals__, cells, lambda k: lift(defaults[k]), len(defaults), by_name)
    externals = s.externals
    outside = externals.root(function) if isinstance(f, Const) else f
    if not isinstance(closure := outside.parts.get("closure"), Closure):
        s.guard.require(HasCode(outside.source, code, function.__globals__))
        given = Apply(either, attribute(outside.source, "__defaults__"), Constant(()))
        s.guard.require(Equal(Apply(len, given), len(defaults)))
        positional = parameter_names(code)[code.co_argcount - len(defaults) :]
        by_value = "<locals>" not in code.co_qualname  # a local function's defaults differ from call to call

        def item(holder: str, key: int | str, hint: str | None = None, by_value: bool = False) -> Value:
            container = externals.part(outside, holder, True)
            assert isinstance(container, External)
            return externals.part(container, key, False, hint, by_value)

        closure = outside.parts["closure"] = Closure(
            code,
            function.__globals__,
            [named(item("__closure__", k), name) for k, name in enumerate(code.co_freevars)],
            lambda k: item("__defaults__", k, positional[k], by_value),
            len(defaults),
            {key: partial(item, "__kwdefaults__", key, key, by_value) for key in keywords},
        )
    return closure


def inline_closure(s: Specialiser, f: Closure, args: list[Value], kwargs: dict[str, Value]) -> Value:
    code = f.code
    try:
        lowered = lower(code, f.scope)
        defaults = tuple(Default(partial(f.defaults, k)) for k in range(f.default_count))
        keywords = {name: Default(get) for name, get in f.keyword_defaults.items()}
        values = bind_arguments(code, defaults, keywords, args, kwargs)
    except (NoSource, TypeError) as error:
        s.give_up(f"`{code.co_name}` cannot be inlined: {error}")
    values = [value.get() if isinstance(value, Default) else value for value in values]
    starred = code.co_argcount + code.co_kwonlyargcount
    if code.co_flags & VARARGS:
        values[starred] = pack(*values[starred])
    if code.co_flags & VARKEYWORDS:
        values[-1] = Box(table(values[-1]), dict)
    if lowered.is_generator:
        return Generator(lambda visit: run_frame(s, lowered, f, values, visit))
    if s.guard_scope is None or callees.is_ours(code):
        return run_frame(s, lowered, f, values, None)
    if is_called(s, code):
        run = partial(run_frame, s, lowered, visit=None)
        if (result := call_compiled(s, f, values, run)) is not None:
            return result
    return inline_and_count(s, code, partial(run_frame, s, lowered, f, values, None))


def run_frame(
    s: Specialiser, lowered: Lowered, f: Closure, values: list[Value], visit: Visit | None
) -> Value:
    frame = Frame(f.scope, callees.is_ours(f.code), visit, caller=s.where)
    inlined = s.inlining[s.callees.open[-1].frames if s.callees.open else 0 :]
    depths = [] if frame.is_ours else [depth for outer, depth in inlined if outer.code is f.code]
    if len(s.inlining) > DEEPEST_INLINING:
        users = [outer for outer, _ in s.inlining if not (callees.is_ours(outer.code) or outer.is_generator)]
        for code, count in Counter(outer.code for outer in users).items():
            if count > 2:
                note_recursion(s, code)
        outermost = (outer for outer, _ in s.inlining[: DEEPEST_INLINING // 2])
        s.budget.oversized.update(outer.body for outer in outermost if not callees.is_ours(outer.code))
        s.give_up(f"calls nest more than {DEEPEST_INLINING} deep")
    if len(depths) > 2:  # only recursion that is decided at compile time is sure to end
        s.recursive_calls += 1
        if depths[-3] != s.depth or s.recursive_calls > MOST_RECURSIVE_CALLS:
            note_recursion(s, f.code)
            s.give_up(f"`{f.code.co_name}` is recursive")
    s.budget.allow_for(lowered.body)
    frame.values.update(zip(lowered.params, [*values, *f.cells]))
    where, in_rule = s.where, s.in_rule
    s.inlining.append((lowered, s.depth))
    try:
        # What a generator returns is never looked at, and one that has no end never assigns it.
        stmts = lowered.body.stmts
        is_returning = lowered.is_generator and getattr(stmts[-1], "fn", None) is ops.load
        s.statements(frame, Block(stmts[:-1]) if is_returning else lowered.body)
    finally:
        s.inlining.pop()
        s.where, s.in_rule = where, in_rule
    return s.flag(frame.closed) if lowered.is_generator else value_of(s, frame, lowered.body.outs[0])

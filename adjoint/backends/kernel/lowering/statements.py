"""Lowers blocks, and the calls, branches and loops in them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adjoint.backends.kernel.library.indices import count_of
from adjoint.backends.kernel.library.table import Call
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import (
    Array,
    Assign,
    Branch,
    Name,
    Numeric,
    Role,
    Scalar,
    Scope,
    dims_of,
    variable_of,
)
from adjoint.backends.kernel.loop_ir.operations import BOOL, Opcode
from adjoint.backends.kernel.lowering.branches import merge, raises
from adjoint.backends.kernel.lowering.calls import lower_call, range_of
from adjoint.backends.kernel.lowering.carried import Carried, find_origins
from adjoint.backends.kernel.lowering.expansion import definition_of, expand
from adjoint.backends.kernel.lowering.integers import check_headroom
from adjoint.backends.kernel.lowering.precision import check_carried_precision, check_operation, shadowed
from adjoint.backends.kernel.lowering.state import State
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.errors import is_strict
from adjoint.ir.nodes import Block, Effect, If, Loop, Op, Pack, Stmt
from adjoint.ir.polynomials import ZERO, Poly

DEEPEST_EXPANSION = 4
"""A definition may call its own function, for a simpler case or for the very same one."""


def lower_block(s: State, block: Block) -> list[object]:
    for stmt in block.stmts:
        lower_statement(s, stmt)
    return [*map(s.value, block.outs)]


def lower_statement(s: State, stmt: Stmt) -> None:
    try:
        if isinstance(stmt, Op):
            check_headroom(s, stmt)
            _operation(s, stmt)
            check_operation(s, stmt)
        elif isinstance(stmt, If):
            _branch(s, shadowed(s, stmt))
        elif isinstance(stmt, Loop):
            find_origins(s, Block([stmt]))
            _loop(s, shadowed(s, stmt))
        else:
            raise Unsupported("it has a `try` or a `with`")
    except Unsupported as reason:
        reason.where = reason.where or stmt.where
        raise
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        if is_strict():
            raise
        raise Unsupported(f"a line could not be compiled ({type(error).__name__}: {error})") from error


def _operation(s: State, op: Op) -> None:
    """A call with no lowering may have a definition in terms of calls that do."""
    b, scope, outside = s.b, s.b.scope, s.b.outside
    try:
        lower_call(s, op)
    except Unsupported as reason:
        b.scope, b.outside = scope, outside
        # Outside loops, NumPy's own code is as fast, and need not be compiled. A check would split a kernel.
        is_worth_it = b.is_in_loop or not op.results or not s.facts.has_fallback
        if not (is_worth_it and definition_of(op)) or s.expansions > DEEPEST_EXPANSION:
            raise
        s.expansions += 1
        try:
            _inline(s, op)
        except Unsupported:
            raise reason from None  # it names what the user wrote
        finally:
            s.expansions -= 1


def _inline(s: State, op: Op) -> None:
    if op not in s.plan.expanded:
        s.plan.expanded[op] = expand(op)
    if (block := s.plan.expanded[op]) is None:
        raise Unsupported
    (result,) = lower_block(s, block)

    def own(x: object) -> Any:
        """A definition may give a view where the function gives a new array."""
        if isinstance(x, (tuple, list)):
            return type(x)(map(own, x))
        return s.b.copy(x) if isinstance(x, Array) and op.effect is not Effect.VIEW else x

    for var, value in zip(op.results, own([result] if len(op.results) == 1 else result), strict=True):
        s.bind(var, value)


def _truth(b: Builder, value: object) -> Scalar:
    if not isinstance(value, Numeric) or dims_of(value):
        raise Unsupported("a condition is not a number")
    return b.cast(b.load(value), BOOL)


def _branch(s: State, stmt: If) -> None:
    b, cond = s.b, _truth(s.b, s.value(stmt.cond))
    if raises(stmt.then) != raises(stmt.orelse):  # NumPy then runs the statements again, and raises
        b.check(b.let(BOOL, Opcode.NOT, cond) if raises(stmt.then) else cond)
        results = lower_block(s, stmt.orelse if raises(stmt.then) else stmt.then)
    else:
        scopes, outs = [Scope(b.scope, is_branch=True) for _ in range(2)], []
        for scope, arm in zip(scopes, (stmt.then, stmt.orelse)):
            with b.inside(scope):
                outs.append(lower_block(s, arm))
        moves = [Assign([], []) for _ in scopes]
        results = [merge(s, var, pair, scopes, moves) for var, *pair in zip(stmt.results, *outs)]
        b.add(Branch(cond, *([*scope.stmts, move] for scope, move in zip(scopes, moves))))
    for var, value in zip(stmt.results, results):
        s.bind(var, value)


def _loop(s: State, loop: Loop) -> None:
    check_carried_precision(loop)
    b, inits, body, changing = s.b, [*map(s.value, loop.inits)], Scope(s.b.scope), list[Name]()
    start, stop, item, backwards = _counter(s, loop)
    carried, role = Carried(s, loop, inits, body), Role.WHILE if loop.over is None else Role.COUNTED
    with b.loop(role, start, stop, changing, body, backwards, loop.where) as counter:
        if loop.item is not None:
            variable_of(counter).hint = loop.item.name
            s.values[loop.item] = item(counter)
        if loop.test is not None:
            b.leave_if(b.let(BOOL, Opcode.NOT, _truth(b, lower_block(s, loop.test)[0])))
        lower_block(s, loop.body)
        done = None if loop.stop is None else b.emit(BOOL, Opcode.COPY, _truth(b, s.value(loop.stop)))
        changing += carried.advance()
        if done is not None:
            b.leave_if(done)
    carried.finish()


def _counter(s: State, loop: Loop) -> tuple[Poly, Poly, Callable[[Poly], Poly], bool]:
    """The range of a counter that goes up by 1, the loop's item as a function of it, and whether it is reversed."""
    if loop.over is None:
        return ZERO, ZERO, lambda i: i, False
    if not (isinstance(loop.over, Pack) and loop.over.cls is range):
        raise Unsupported("it does not loop over a range, an array or a list of numbers")
    start, stop, step = range_of(Call(s.b, Op([], range, [])).shape([*map(s.value, loop.over.items)]))
    if step == 1:
        return start, stop, lambda i: i, loop.backwards
    if step == -1:
        return stop + 1, start + 1, lambda i: i, not loop.backwards
    return ZERO, count_of(s.b, start, stop, step), lambda i: start + step * i, loop.backwards

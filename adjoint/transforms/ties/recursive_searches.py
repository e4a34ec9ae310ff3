"""Notes the searches that pass through a recursive call, which `watching` cannot see from inside one function."""

from __future__ import annotations

from adjoint.analysis.activity import reachable
from adjoint.analysis.batches import controls
from adjoint.analysis.decisions import Decisions
from adjoint.ir.calls import callees_of, is_call
from adjoint.ir.nodes import Block, Effect, Function, Op, Stmt, Var, blocks_of, variables
from adjoint.ir.types import is_inexact
from adjoint.runtime.ties import NOTES, Tie
from adjoint.transforms.ties.watching import steers


def note_recursive_searches(main: Function, callees: list[Function]) -> None:
    """Before each outermost call of a function that may be one."""
    reached = {function: set(callees_of([function.body])) for function in callees}
    cycles = {f: {other for other in reached[f] if f in reached[other]} for f in callees}
    searching = {other for f in callees if _may_search(f, cycles[f]) for other in cycles[f]}
    for function in [main, *callees] if searching else ():
        _note(function.body, searching - cycles.get(function, set()))


def _may_search(function: Function, cycle: set[Function]) -> bool:
    """Whether a test of a number that changes from call to call decides what that number is next."""
    calls = list(_calls(function.body, cycle, []))
    if not calls:
        return False
    decisions = Decisions(function.body)
    pairs = [pair for op, _, _ in calls for pair in zip(op.fn.params, op.args) if is_inexact(pair[0].type)]
    moving = [(param, x) for param, x in pairs if x is not param]
    unknowns = [param for param, _ in moving] if len(cycle) == 1 else function.params
    tested = reachable((x for x in unknowns if is_inexact(x.type)), decisions.forward)
    tests = [op for op in decisions.loops if steers(op) and not tested.isdisjoint(variables(op.args))]
    decided = reachable((x for op in tests if op.fn not in cycle for x in op.results), decisions.forward)
    chosen = {block for _, block, conditions in calls if not decided.isdisjoint(conditions)}
    return len(chosen) > 1 or any(x in decided for _, x in moving)


def _calls(block: Block, cycle: set[Function], conditions: list[Var]) -> list[tuple[Op, Block, list[Var]]]:
    """Each recursive call, its block, and what decides whether that runs."""
    found = [(op, block, conditions) for op in block.stmts if is_call(op) and op.fn in cycle]
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            found += _calls(inner, cycle, [*conditions, *controls(stmt)])
    return found


def _note(block: Block, searching: set[Function]) -> None:
    stmts: list[Stmt] = []
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            _note(inner, searching)
        if is_call(stmt) and stmt.fn in searching:
            stmts.append(Op([], NOTES[Tie.SEARCH], [], {}, Effect.OPAQUE, stmt.where, True))
        stmts.append(stmt)
    block.stmts = stmts

"""A recursion may be a search, or an iteration that converges, as a loop may. That does not show inside one call."""

from __future__ import annotations

import operator
from collections import defaultdict

from adjoint.analysis.activity import reachable
from adjoint.analysis.batches import controls
from adjoint.analysis.decisions import Decisions, is_truth
from adjoint.ir.builder import Builder
from adjoint.ir.calls import callees_of, calls_in, is_call
from adjoint.ir.nodes import Atom, Block, Const, Effect, Function, Op, Stmt, Var, blocks_of, variables, walk
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import BOOL, FLOAT, is_inexact
from adjoint.runtime.ties import CONVERGED, NOTES, Tie
from adjoint.transforms.ties.watching import site_at, steers


def note_recursive_searches(main: Function, callees: list[Function]) -> None:
    """Before each outermost call of a function that may be one."""
    reached = {function: set(callees_of([function.body])) for function in callees}
    cycles = {f: {other for other in reached[f] if f in reached[other]} for f in callees}
    searching = {other for f in callees if _may_search(f, cycles[f]) for other in cycles[f]}
    for function in [main, *callees] if searching else ():
        _note(function.body, searching - cycles.get(function, set()))


def follow_residuals(function: Function, calls: list[Op]) -> dict[Op, Atom]:
    """For each test of a residual that can end a recursion, whether that is yet to converge, as `ends_early` says.

    Each call gets two more operands: the latest residual of the calls around it, and the largest.
    """
    own = [op for op in calls_in(function.body) if op.fn is function]
    if not own or any(
        function in callees_of([op.fn.body]) for op in calls_in(function.body) if op not in own
    ):
        return {}
    decisions, found = Decisions(function.body), {}
    truths = {var: sources for var, sources in decisions.backward.items() if is_truth(var)}
    guards = [
        reachable(tests, defaultdict(list, truths)) for _, _, tests in _calls(function.body, {function}, [])
    ]
    for block in [function.body, *(inner for stmt in walk(function.body) for inner in blocks_of(stmt))]:
        for test in [op for op in block.stmts if isinstance(op, Op) and not decisions.loops[op]]:
            site, position = site_at(test), block.stmts.index(test)
            residual = decisions.residual(test) if site and site.is_ordering else None
            if residual is None or shape_of(residual) != () or getattr(residual.type, "category", "") != "f":
                continue
            later = calls_in(Block(block.stmts[position:]))
            if all(op in later for op in own) and all(test.results[0] in each for each in guards):
                function.params += (before := [Var(FLOAT, "residual"), Var(FLOAT, "largest_residual")])
                b = Builder()
                b.generated, b.where = True, test.where
                latest = b.emit(float, [residual], FLOAT)
                largest = b.emit(max, [before[1], latest], FLOAT)
                least = b.emit(operator.mul, [Const(CONVERGED), before[1]], FLOAT)
                found[test] = b.emit(operator.ge, [before[0], least], BOOL)
                block.stmts[position:position] = b.stmts
                for op in calls:
                    if op.fn is function:
                        op.args += [latest, largest] if op in own else [Const(0.0), Const(0.0)]
    return {**found}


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

"""A recursion may be a search, or an iteration that converges, as a loop may. That does not show inside one call."""

from __future__ import annotations

import operator

from adjoint.analysis.activity import reachable
from adjoint.analysis.batches import controls
from adjoint.analysis.decisions import Decisions, is_truth
from adjoint.ir.builder import Builder
from adjoint.ir.calls import callees_of, calls_in, is_call
from adjoint.ir.nodes import Atom, Block, Const, Effect, Function, Op, Stmt, Var, blocks_of, variables, walk
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import BOOL, FLOAT, is_inexact
from adjoint.runtime.ties import CONVERGED, NOTES, Tie
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.ties.watching import TieWatcher, site_at, steers


def note_recursive_searches(main: Function, callees: list[Function]) -> None:
    """Before each outermost call of a function that may be one."""
    reached = {function: set(callees_of([function.body])) for function in callees}
    cycles = {f: {other for other in reached[f] if f in reached[other]} for f in callees}
    searching = {other for f in callees if _may_search(f, cycles[f]) for other in cycles[f]}
    for function in [main, *callees] if searching else ():
        _note(function.body, searching - cycles.get(function, set()))


def watch_callee(function: Function, calls: list[Op], has_poles: bool) -> None:
    """A tolerance that ends a recursion is a tie only if that has not converged, in the sense of `ends_early`.

    To tell, each call gets two more operands: the latest residual of the calls around it, and the largest.
    """
    watcher = TieWatcher(Inliner(), function.body, False, has_poles)
    cycle = {other for other in callees_of([function.body]) if function in callees_of([other.body])}
    conditions = [x for _, _, found in _calls(function.body, cycle, []) for x in found]
    operands = (x for op in calls_in(function.body) for x in op.args)
    answers = filter(is_truth, variables([*function.body.outs, *operands]))
    watcher.endings = _deciding(watcher.decisions, [*conditions, *answers])
    passed: list[Atom] = []
    for block, test, residual in _ending_tests(function, watcher.decisions) if cycle == {function} else ():
        b, position = Builder(), block.stmts.index(test)
        b.generated, b.where = True, test.where
        function.params += [before := Var(FLOAT, "residual"), largest := Var(FLOAT, "largest_residual")]
        passed += [latest := b.emit(float, [residual], FLOAT), b.emit(max, [largest, latest], FLOAT)]
        least = b.emit(operator.mul, [Const(CONVERGED), largest], FLOAT)
        watcher.only_if[test] = b.emit(operator.ge, [before, least], BOOL)
        block.stmts[position:position] = b.stmts
    watcher.visit(function.body)
    own = calls_in(function.body)
    for op in calls:  # only now, or the residual would seem to reach the result
        if op.fn is function:
            op.args += passed if op in own else [Const(0.0) for _ in passed]


def _deciding(decisions: Decisions, conditions: list[Var]) -> set[Var]:
    """These, and what they are made of by logic alone."""
    return reachable(conditions, {var: found for var, found in decisions.backward.items() if is_truth(var)})


def _ending_tests(function: Function, decisions: Decisions) -> list[tuple[Block, Op, Atom]]:
    """The tests of a residual that come before all of its calls of itself, and decide whether they are made."""
    own = _calls(function.body, {function}, [])
    guards, found = [_deciding(decisions, conditions) for _, _, conditions in own], []
    for block in [function.body, *(inner for stmt in walk(function.body) for inner in blocks_of(stmt))]:
        for k, test in enumerate(block.stmts):
            if not (isinstance(test, Op) and (site := site_at(test)) and site.is_ordering):
                continue
            residual = None if decisions.loops[test] else decisions.residual(test)
            if residual is None or shape_of(residual) != () or getattr(residual.type, "category", "") != "f":
                continue
            later = calls_in(Block(block.stmts[k:]))
            if all(op in later for op, _, _ in own) and all(test.results[0] in each for each in guards):
                found.append((block, test, residual))
    return found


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

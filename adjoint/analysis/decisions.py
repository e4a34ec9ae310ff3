"""What a function's decisions lead to: which reach its results, which end an iteration, and which are a search."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from adjoint.analysis.activity import flows, joins, reachable
from adjoint.analysis.batches import controls
from adjoint.ir import ops
from adjoint.ir.calls import is_call, operations_under
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    free_variables,
    operands_of,
    variables,
    walk,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import is_inexact
from adjoint.ops.registry import Primitive, has, record_of, rule_for
from adjoint.ops.traits import Trait
from adjoint.runtime.exits import SideExit

ABSOLUTES = (abs, operator.abs, np.absolute, np.fabs, math.fabs)
Edges = dict[Var, list[Var]]


def _is(op: Op, trait: Trait) -> bool:
    return has(ops.IN_PLACE.get(op.fn, op.fn), trait)


def _signed_by(op: Op | None) -> list[Atom]:
    """The operands whose sign the result has, if they agree."""
    if op is None or not (op.fn is ops.bind or _is(op, Trait.KEEPS_SIGN)):
        return []
    rule = rule_for(ops.IN_PLACE.get(op.fn, op.fn))
    return op.args[: len(rule.formulas) if isinstance(rule, Primitive) else 1]


def raises(block: Block) -> bool:
    return any(getattr(stmt, "fn", None) is ops.raise_ for stmt in block.stmts)


def is_side_exit(stmt: Stmt) -> bool:
    """Or a call that may take one."""
    if is_call(stmt):
        return any(op.fn is SideExit for op in operations_under(stmt.fn))
    return isinstance(stmt, Op) and stmt.fn is SideExit


def is_truth(var: Var) -> bool:
    return getattr(var.type, "category", None) == "b"


def exits(loop: Loop) -> list[Var]:
    return variables(filter(None, [loop.stop, *(loop.test.outs if loop.test else ())]))


def influences(stmt: Stmt) -> Iterator[tuple[Var, Var]]:
    """Each variable that a result depends on, whether by its value or by a choice, and that result."""
    if isinstance(stmt, Op):
        sources = variables(operands_of(stmt))
    elif isinstance(stmt, If):
        sources = [] if raises(stmt.then) or raises(stmt.orelse) else variables([stmt.cond])
    elif isinstance(stmt, Loop):
        over = variables(filter(None, [stmt.over]))
        yield from ((source, stmt.item) for source in over if stmt.item)
        sources = [*over, *exits(stmt)]
    else:
        sources = []
    yield from ((source, result) for source in sources for result in stmt.results)
    yield from ((source, target) for atom, target in joins(stmt) for source in variables([atom]))


def graph(pairs: Iterator[tuple[Var, Var]]) -> tuple[Edges, Edges]:
    """Forwards and backwards."""
    forward: Edges = defaultdict(list)
    backward: Edges = defaultdict(list)
    for source, target in pairs:
        forward[source].append(target)
        backward[target].append(source)
    return forward, backward


class Decisions:
    def __init__(self, body: Block) -> None:
        self.makers: dict[Var, Op] = {}
        self.sources: dict[Var, list[Atom]] = defaultdict(list)
        self.loops: dict[Op, list[Loop]] = {}
        """Those around each operation, innermost last."""
        self.before_exits: set[Var] = set()
        """The tests that lead to an arm that has been left out, or to a handler, which may compute anything."""
        self._survey(body, [], [])
        self.forward, self.backward = graph(pair for stmt in walk(body) for pair in influences(stmt))
        stored = [op for op in self.loops if op.fn in (setattr, operator.setitem, list.append)]
        ends = variables([*body.outs, *(x for op in stored for x in op.args)])
        self.useful = reachable([*ends, *self.before_exits], self.backward)
        """What the results depend on. A test that leads only to a print, a warning or an exception is not."""
        by_value = {var: found for var, found in self.backward.items() if not is_truth(var)}
        self.carried = reachable(ends, by_value)
        """What they depend on other than through a comparison."""

    def _survey(self, block: Block, loops: list[Loop], tests: list[Var]) -> None:
        for stmt in block.stmts:
            if is_side_exit(stmt) or getattr(stmt, "may_be_caught", False):
                self.before_exits.update(tests, variables(operands_of(stmt)))
            if isinstance(stmt, Op):
                self.loops[stmt] = loops
                self.makers.update(dict.fromkeys(stmt.results, stmt))
            for source, target in joins(stmt):
                self.sources[target].append(source)
            for inner in blocks_of(stmt):
                around = [*loops, stmt] if isinstance(stmt, Loop) else loops
                self._survey(inner, around, [*tests, *controls(stmt)])

    def changes_around(self, op: Op, x: Atom) -> bool:
        """Whether `x` is computed anew in each iteration of the innermost loop around an operation."""
        maker = self.makers.get(x) if isinstance(x, Var) else None
        if not self.loops[op] or not isinstance(x, Var):
            return False
        loop = self.loops[op][-1]
        return x in loop.params if maker is None else any(around is loop for around in self.loops[maker])

    def ended_by(self, test: Op) -> Loop | None:
        """The innermost loop that a comparison can end."""
        for loop in reversed(self.loops[test]):
            work, seen = exits(loop), set[Var]()
            while work:
                if (var := work.pop()) not in seen and is_truth(var):
                    seen.add(var)
                    work += self.backward[var]
            if test.results[0] in seen:
                return loop
        return None

    def is_magnitude(self, x: Atom, is_sure: bool = False, within: tuple[Var, ...] = ()) -> bool:
        """Whether it is built so as not to be negative. Unless `is_sure`, what has no derivative is taken not to be."""
        if not isinstance(x, Var):
            return isinstance(x, Const) and isinstance(x.value, (int, float)) and x.value >= 0
        if x in within or not (is_sure or x.type.maybe_active):
            return True
        parts, op = self.sources.get(x, []), self.makers.get(x)
        if op is not None:
            is_even = _is(op, Trait.POWER) and getattr(op.args[1], "value", 1) in (2, 4)
            if _is(op, Trait.NONNEGATIVE) or is_even or (_is(op, Trait.PRODUCT) and op.args[0] is op.args[1]):
                return True
            parts = op.args[:1] if _is(op, Trait.POWER) else _signed_by(op)
        is_shallow = len(within) < 8
        return is_shallow and bool(parts) and all(self.is_magnitude(p, is_sure, (*within, x)) for p in parts)

    def is_positive(self, x: Atom, least: float = 0.0) -> bool:
        """`least` is for a constant that keeps it from 0."""
        if isinstance(x, Const):
            return isinstance(x.value, (int, float)) and x.value > least
        op = self.makers.get(x) if isinstance(x, Var) else None
        if op is None:
            return False
        if op.fn is operator.add:
            pairs = op.args, op.args[::-1]
            return any(self.is_positive(a, least) and self.is_magnitude(b, True) for a, b in pairs)
        parts = _signed_by(op)
        return _is(op, Trait.POSITIVE) or (len(parts) == 1 and self.is_positive(parts[0], least))

    def is_zero(self, x: Atom) -> bool:
        """Whether it is the imaginary part of a real number, or a multiple of that, so that no input moves it."""
        op = self.makers.get(x) if isinstance(x, Var) else None
        if (
            op is None or not op.args or getattr(x.type, "array", None) is not False
        ):  # an array may be written to
            return False
        if op.fn is np.imag:
            return getattr(op.args[0].type, "category", None) == "f"
        return (op.fn in (abs, np.absolute, math.fabs) or _is(op, Trait.DIVISION)) and self.is_zero(
            op.args[0]
        )

    def scale_of(self, x: Atom) -> Atom | None:
        """The number with no derivative that it is a multiple of."""
        op = self.makers.get(x) if isinstance(x, Var) else None
        factors = op.args if op is not None and _is(op, Trait.PRODUCT) else []
        return next((f for f in factors if not f.type.maybe_active and shape_of(f) == ()), None)

    def residual(self, test: Op) -> Atom | None:
        """The size that a comparison holds against a tolerance, as in `abs(step) < tol * abs(x)`."""
        sides = [x for x in test.args if x.type.maybe_active and self.is_magnitude(x)]
        is_scaled = [len(_signed_by(self.makers.get(x))) > 1 for x in variables(sides)]
        return sides[is_scaled == [True, False]] if sides else None

    def factors(self, x: Atom, depth: int = 3) -> list[Atom]:
        """What is multiplied in it, as `rtol` and `abs(b)` are in `atol + rtol * abs(b)`."""
        op = self.makers.get(x) if isinstance(x, Var) and depth else None
        parts = _signed_by(op)
        own = parts if op is not None and _is(op, Trait.PRODUCT) else []
        return [*own, *(factor for part in parts for factor in self.factors(part, depth - 1))]

    def is_sign(self, op: Op) -> bool:
        """Whether it is such as `step * x / abs(x)`."""
        if not _is(op, Trait.DIVISION) or len(op.args) != 2:
            return False
        for top, bottom in permutations([x, *self.factors(x, 2)] for x in op.args):
            sizes = (self.makers.get(x) for x in variables(top))
            if any(size and size.fn in ABSOLUTES and size.args[0] in bottom for size in sizes):
                return True
        return False

    def slopes(self, stmt: Stmt) -> Iterator[tuple[Var, Var]]:
        """`flows`, but for those along which only a sign goes."""
        if not isinstance(stmt, Op):
            return flows(stmt)
        if self.is_sign(stmt):
            return iter(())
        site = record_of(stmt.fn).tie
        flat = stmt.args[site.steered_by] if site and site.steers and not site.is_ordering else None
        return (pair for pair in flows(stmt) if pair[0] is not flat)

    def searching(self, test: Op) -> Loop | None:
        """A loop in which a decision steers a number towards an answer that the inputs reach in no other way."""
        for loop in self.loops[test]:
            inside = list(walk(Block([loop])))
            forward, backward = graph(pair for stmt in inside for pair in influences(stmt))
            cycle = reachable(test.results, forward) & reachable(variables(test.args), backward)
            steered = [param for param in loop.params if param in cycle and is_inexact(param.type)]
            if not steered:
                continue
            _, data = graph((a, b) for stmt in inside for a, b in self.slopes(stmt) if is_inexact(a.type))
            read = {var for stmt in inside[1:] for var in variables(operands_of(stmt))}
            given = {var for var in free_variables(Block([loop])) if var.type.maybe_active and var in read}
            for init in loop.inits:  # a bracket may start from the inputs
                for param in loop.params:
                    data[param] = [source for source in data[param] if source is not init]
            tested = {var for var in reachable(variables(test.args), data) if var.type.maybe_active}
            # What the loop runs up to a limit, as it does time, is no unknown.
            ends = [op for op in inside if isinstance(op, Op) and op.results and op.results[0] in exits(loop)]
            clocks = {var for op in ends for var in variables(op.args) if var in loop.params}
            data.update({clock: [] for clock in clocks})
            for param in steered:
                own = reachable(data[param], data)
                if param in own and given.isdisjoint(own) and (tested - own) & {*given, *loop.params}:
                    if any(self.is_step(var, param, data) for var in own):
                        return loop
        return None

    def is_step(self, var: Var, unknown: Var, data: Edges) -> bool:
        """Whether it moves the unknown, and does not merely scale it as the control of a step size does."""
        op = self.makers.get(var)
        if op is None or unknown not in reachable([var], data):
            return False
        operands = [x for x in variables(op.args) if unknown in reachable([x], data)]
        return not (op.fn is ops.bind or _is(op, Trait.SCALES)) or len(operands) > 1

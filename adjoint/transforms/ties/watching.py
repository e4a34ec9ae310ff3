"""Adds a run-time check beside each decision that a tie could make wrong. Most are proved safe here, and get none."""

from __future__ import annotations

import operator
from contextlib import AbstractContextManager

import numpy as np

from adjoint.analysis.activity import reachable
from adjoint.analysis.decisions import Decisions
from adjoint.ir import ops
from adjoint.ir.calls import is_call, operations_under
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    pack,
    variables,
    walk,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import PYTHON_NUMBERS, UNKNOWN, Number, Other, is_inexact
from adjoint.ops import effects
from adjoint.ops.registry import Primitive, has, rule_for, site_of
from adjoint.ops.ties import Role, Site, is_far_below, is_near, is_near_number, vanishes
from adjoint.ops.traits import Trait
from adjoint.runtime import ties
from adjoint.runtime.ties import NOTES, Tie
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.formulas import apply_formula


def may_be_active(atom: Atom) -> bool:
    return any(var.type.maybe_active and is_inexact(var.type) for var in variables([atom]))


def site_at(op: Op) -> Site | None:
    site = site_of(ops.IN_PLACE.get(op.fn, op.fn), any(is_inexact(var.type) for var in op.results))
    if site is None:
        return None
    if site.kind is Tie.EQUAL and len(op.args) == 2 and op.args[0] is op.args[1]:
        return None  # a test for NaN
    return site if any(map(may_be_active, op.args[site.operands])) else None


def sites_under(call: Op) -> list[Site]:
    return [site for site in map(site_at, operations_under(call.fn)) if site is not None]


def steers(op: Op) -> bool:
    """Whether a search may find its way by this operation, or by one in its callee."""
    return any(site and site.steers for site in (sites_under(op) if is_call(op) else [site_at(op)]))


def can_be_singular(op: Op, site: Site, decisions: Decisions) -> bool:
    fn = ops.IN_PLACE.get(op.fn, op.fn)
    power = getattr(op.args[1], "value", -1) if has(fn, Trait.POWER) else -1
    if (power >= 0 and power % 1 == 0) or decisions.is_positive(op.args[site.operands][0]):
        return False
    are_pythons = all(isinstance(x.type, Number) and x.type.scalars <= PYTHON_NUMBERS for x in op.args)
    return not (are_pythons and fn is operator.truediv)  # which raises


def result_of(op: Op) -> Atom:
    return op.results[0] if len(op.results) == 1 else pack(*op.results)


class TieWatcher:
    """`is_first_order` says that the function is all of one first derivative. `has_poles` watches infinite slopes."""

    def __init__(self, inliner: Inliner, body: Block, is_first_order: bool, has_poles: bool) -> None:
        self.inliner, self.builder = inliner, inliner.builder
        self.decisions = decisions = Decisions(body)
        found = ((op, site_at(op)) for op in decisions.loops if not decisions.useful.isdisjoint(op.results))
        self.sites = {op: site for op, site in found if site is not None}
        inside = (site for op in decisions.loops if is_call(op) for site in sites_under(op))
        has_more_kinks = any(site.role in (Role.KINK, Role.EXTREME) for site in inside)
        for op in self.cleared(is_first_order and not has_more_kinks, has_poles):
            del self.sites[op]
        for op, site in self.sites.items():
            if is_first_order and site.values is not None:
                vectors = [var for k, var in enumerate(op.results) if k != site.values]
                if len(op.results) > 1 and decisions.useful.isdisjoint(vectors):
                    self.sites[op] = site._replace(kind=Tie.KINK)
        self.has_sites = bool(self.sites) or any(is_call(op) and sites_under(op) for op in decisions.loops)
        self.before: dict[Stmt, list[Stmt]] = {}
        self.after: dict[Stmt, list[Stmt]] = {}
        self.endings: set[Var] = set()
        """In a callee, the conditions that may end a recursion, or a caller's loop."""
        self.only_if: dict[Op, Atom] = {}
        """The tests that are watched only while a condition holds."""
        self.of_singularities: list[Stmt] = []
        """These notes are needed only where an exact product could hide 0 times infinity."""

    def cleared(self, is_first_order: bool, has_poles: bool) -> list[Op]:
        decisions, sites = self.decisions, self.sites
        poles = {op: site for op, site in sites.items() if site.role is Role.SINGULARITY}
        safe = [op for op, site in poles.items() if not (has_poles and can_be_singular(op, site, decisions))]
        divisors = [op.args[1] for op, site in poles.items() if site.operands.start]
        small = variables(x for x in divisors if not decisions.is_positive(x, ties.LARGEST_TOLERANCE))
        kinks = [op for op, site in sites.items() if site.role in (Role.KINK, Role.EXTREME)]
        compared = [
            op for op in kinks if decisions.carried.isdisjoint(op.results)
        ]  # only their values matter
        lone = self.lone_kinks(reachable(small, decisions.backward)) * is_first_order
        fixed = [
            op
            for op, site in sites.items()
            if op not in poles and all(map(decisions.is_zero, filter(may_be_active, op.args[site.operands])))
        ]
        return [*dict.fromkeys(safe + compared + lone + fixed)]

    def lone_kinks(self, in_divisors: set[Var]) -> list[Op]:
        """The mean of a kink's two sides is right wherever f is smooth. A mean of means is not, nor one in 0 / 0."""
        kinks = {op: site for op, site in self.sites.items() if site.role in (Role.KINK, Role.EXTREME)}
        forward = self.decisions.forward
        later = reachable([var for op in kinks for result in op.results for var in forward[result]], forward)
        are_alike = len({site.role for site in kinks.values()}) == 1
        return [
            op
            for op, site in kinks.items()
            if op.results[0] not in later and (site.role is Role.KINK or are_alike)
            if not (site.vanishes and op.results[0] in in_divisors)
        ]

    def visit(self, block: Block) -> None:
        for stmt in block.stmts:
            for inner in blocks_of(stmt):
                self.visit(inner)
            self.builder.where = stmt.where
            if isinstance(stmt, Op) and may_be_active(pack(*stmt.results)) and self.decisions.is_sign(stmt):
                self.watch_search(stmt)
            if isinstance(stmt, Op) and stmt in self.sites:
                self.watch(stmt, self.sites[stmt])
                if stmt in self.only_if:
                    self.after[stmt] = [
                        If([], self.only_if[stmt], Block(self.after[stmt]), Block(), stmt.where)
                    ]
            elif is_call(stmt):
                if steers(stmt):
                    self.watch_search(stmt)
            elif isinstance(stmt, Op) and self.has_sites and effects.takes_seed(stmt.fn):
                self.give_seed(stmt)
            elif (
                isinstance(stmt, If)
                and may_be_active(stmt.cond)
                and (self.decisions.useful & set(stmt.results) or stmt.cond in self.decisions.before_exits)
            ):
                if isinstance(stmt.cond, Var) and stmt.cond in self.decisions.makers:
                    self.watch_search(self.decisions.makers[stmt.cond])  # as in `if np.maximum(r, 0)`
                with self.beside(stmt, self.before):
                    kind = Tie.EARLY if stmt.cond in self.endings else Tie.EQUAL
                    self.note(kind, self.builder.apply(operator.eq, stmt.cond, Const(0)))
            elif isinstance(stmt, Loop) and stmt.test and may_be_active(stmt.test.outs[0]):
                with self.builder.block(stmt.test):
                    self.note(Tie.EARLY, self.builder.apply(operator.eq, stmt.test.outs[0], Const(0)))
        if self.before or self.after:
            block.stmts = [
                s for x in block.stmts for s in (*self.before.pop(x, ()), x, *self.after.pop(x, ()))
            ]

    def beside(self, stmt: Stmt, side: dict[Stmt, list[Stmt]]) -> AbstractContextManager[Block]:
        return self.builder.block(Block(side.setdefault(stmt, [])))

    def give_seed(self, op: Op) -> None:
        """Seeds a generator that the user has left unseeded, so that a probe can draw the same numbers."""
        if all(isinstance(x, Const) and x.value is None for x in (*op.args, *op.kwargs.values())):
            with self.beside(op, self.before):
                op.args, op.kwargs = [self.builder.emit(ties.fresh_seed, [], Other(list), Effect.OPAQUE)], {}

    def note(self, kind: Tie, *tied: Atom) -> None:
        if not tied or getattr(tied[0], "value", True):
            self.builder.do(NOTES[kind], *(x for x in tied if not isinstance(x, Const)))

    def watch_search(self, decision: Op) -> None:
        if search := self.decisions.searching(decision):
            with self.beside(search, self.before):
                self.note(Tie.SEARCH)

    def watch(self, op: Op, site: Site) -> None:
        if site.steers:
            self.watch_search(op)
        loop = self.decisions.ended_by(op)
        is_overwritten = op.effect is Effect.WRITE and site.locate is not vanishes
        with self.beside(op, self.before if is_overwritten else self.after):
            if site.is_ordering and loop and (residual := self.decisions.residual(op)):
                return self.watch_convergence(loop, residual)
            kind, tied = self.within_tolerance(op, site) or (site.kind, self.located(op, site))
            # Every run of such a loop ends on a tie, so that counting them would show nothing.
            is_ending = loop is not None or op.results[0] in self.endings
            self.note(Tie.EARLY if is_ending and kind in (Tie.EQUAL, Tie.NEAR) else kind, tied)
            if kind is not Tie.NEAR and site.is_ordering:
                self.watch_tolerances(op)
            if site.role is Role.SINGULARITY:
                self.of_singularities += self.builder.stmts[-1:]

    def located(self, op: Op, site: Site) -> Atom:
        return apply_formula(self.inliner, site.locate, [result_of(op), *op.args], op.kwargs, UNKNOWN, False)

    def within_tolerance(self, op: Op, site: Site) -> tuple[Tie, Atom] | None:
        if not site.is_ordering or not all(isinstance(x.type, Number) for x in op.args):
            return None
        x, limit = sorted(op.args, key=may_be_active, reverse=True)
        if may_be_active(limit) or self.decisions.changes_around(op, limit):
            residual = self.decisions.residual(op)
            if residual is None or shape_of(op.results[0]) != ():
                return None
            bound = limit if residual is x else x
            if (scale := self.decisions.scale_of(residual)) is not None:
                return Tie.NEAR, self.formula(is_far_below, residual, bound, scale)
            allowed = self.builder.apply(operator.mul, Const(ties.LARGEST_TOLERANCE), bound)
            return Tie.NEAR, self.builder.apply(operator.le, residual, allowed)
        if not is_inexact(limit.type) or shape_of(limit) != ():
            return None
        if isinstance(limit, Const):
            if not (width := ties.tolerance_in(limit.value)) > 0:
                return None
            if width == abs(limit.value):
                size = x if self.decisions.is_magnitude(x, True) else self.builder.apply(abs, x)
                return Tie.NEAR, self.builder.apply(operator.le, size, Const(float(width)))
        is_quick = shape_of(x) == () and not isinstance(limit, Const)
        return Tie.NEAR, self.formula(is_near_number if is_quick else is_near, x, limit)

    def formula(self, function: object, *args: Atom) -> Atom:
        return apply_formula(self.inliner, function, [*args], {}, UNKNOWN, False)

    def watch_tolerances(self, op: Op) -> None:
        """Of an array of sizes. Most such tests are limiters, so the bound must look like a tolerance."""
        apply, residual = self.builder.apply, self.decisions.residual(op)
        if (
            residual is None
            or shape_of(op.results[0]) == ()
            or not all(isinstance(x.type, Number) for x in op.args)
        ):
            return
        limit = op.args[residual is op.args[0]]
        for scale in self.decisions.factors(limit) if may_be_active(limit) else [limit]:
            if may_be_active(scale) or not is_inexact(scale.type):
                continue
            if not isinstance(scale, Const) or 0 < scale.value <= ties.LARGEST_TOLERANCE:
                is_small = apply(operator.le, scale, Const(ties.LARGEST_TOLERANCE))
                self.note(Tie.NEAR, apply(operator.and_, apply(operator.lt, residual, limit), is_small))

    def watch_convergence(self, loop: Loop, residual: Atom) -> None:
        with self.beside(loop, self.before):
            residuals = self.builder.emit(list, [], Other(list), Effect.OPAQUE)
            residuals.name = "residuals"
        is_scalar = shape_of(residual) == ()
        largest = residual if is_scalar else self.builder.apply(np.max, residual, initial=Const(0.0))
        self.builder.do(list.append, residuals, largest)
        with self.beside(loop, self.after):
            self.builder.do(ties.note_convergence, residuals)


def watch_for_ties(body: Block, is_first_order: bool, has_poles: bool) -> list[Stmt]:
    """Returns the notes of infinite slopes."""
    watcher = TieWatcher(Inliner(), body, is_first_order, has_poles)
    watcher.visit(body)
    return watcher.of_singularities


def has_steep_functions(body: Block) -> bool:
    """Whether anything but a polynomial or a sinusoid is applied, which could hide an infinity from the value."""

    def is_steep(op: Op) -> bool:
        fn = ops.IN_PLACE.get(op.fn, op.fn)
        rule = rule_for(fn)
        if (
            not isinstance(rule, Primitive)
            or rule.linear
            or has(fn, Trait.FINITE_SLOPE)
            or has(fn, Trait.PRODUCT)
            or not any(map(may_be_active, op.args))
        ):
            return False
        second = getattr(op.args[-1], "value", -1)
        return not ((has(fn, Trait.DIVISION) or (has(fn, Trait.POWER) and second % 1 == 0)) and second > 0)

    return any(isinstance(op, Op) and is_steep(op) for op in walk(body))


def is_note(stmt: Stmt) -> bool:
    return isinstance(stmt, Op) and (stmt.fn in NOTES.values() or stmt.fn is ties.note_convergence)


def has_notes(body: Block) -> bool:
    return any(map(is_note, walk(body)))


def call_only_at_ties(block: Block) -> None:
    """For the interpreter, in which a test is much quicker than a call."""
    for k, stmt in enumerate(block.stmts):
        for inner in blocks_of(stmt):
            call_only_at_ties(inner)
        if is_note(stmt) and isinstance(stmt, Op) and stmt.args and isinstance(tied := stmt.args[0], Var):
            if shape_of(tied) == () and (category := getattr(tied.type, "category", None)) in ("b", "i"):
                stmt.args = [] if category == "b" else stmt.args
                block.stmts[k] = If([], tied, Block([stmt]), Block(), stmt.where)

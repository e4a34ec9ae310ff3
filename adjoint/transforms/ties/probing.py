"""The variant of a function that probes run. Most functions need none, and are run as they are."""

from __future__ import annotations

import operator
import warnings
from dataclasses import replace

from adjoint.analysis.decisions import Decisions
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    remove_statements,
    walk,
)
from adjoint.ir.types import INT, UNKNOWN, Number
from adjoint.ops import effects
from adjoint.ops.ties import Role, held, shaken
from adjoint.runtime import ties
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.formulas import apply_formula
from adjoint.transforms.ties.watching import can_be_singular, is_note, site_at


def is_report(stmt: Stmt) -> bool:
    """Whether it logs or warns. What is printed is held back as it is written."""
    if not isinstance(stmt, Op) or stmt.results or stmt.effect is not Effect.OPAQUE:
        return False
    name = getattr(stmt.fn, "__name__", "")
    return stmt.fn in (warnings.warn, breakpoint) or name in effects.LOGGING_FUNCTIONS


def reports_in(body: Block) -> set[Stmt]:
    operations = [op for op in walk(body) if isinstance(op, Op)]
    lookups = (op for op in operations if op.fn is getattr and op.results)
    loggers = {
        op.results[0] for op in lookups if getattr(op.args[1], "value", "") in effects.LOGGING_FUNCTIONS
    }
    return {op for op in operations if is_report(op) or (op.fn is ops.call and op.args[0] in loggers)}


def may_not_end(stmt: Stmt) -> bool:
    """Whether it is a loop that runs until a value is small, or equal to another."""
    if not isinstance(stmt, Loop) or stmt.over is not None:
        return False
    ends = (list.append, ties.note_early)
    return any(
        isinstance(op, Op) and op.fn in ends and (op.generated or is_note(op)) for op in walk(Block([stmt]))
    )


def needs_variant(body: Block) -> bool:
    return bool(reports_in(body)) or any(map(may_not_end, walk(body)))


class ProbeVariant:
    def __init__(self, inliner: Inliner, body: Block, is_exact: bool, outermost: Op | None) -> None:
        self.inliner, self.builder, self.outermost = inliner, inliner.builder, outermost
        self.decisions, self.is_exact, self.salt = Decisions(body), is_exact, 1000

    def visit(self, block: Block) -> None:
        stmts, block.stmts = block.stmts, []
        with self.builder.block(block):
            for stmt in stmts:
                for inner in blocks_of(stmt):
                    self.visit(inner)
                self.builder.where = stmt.where
                if isinstance(stmt, Loop) and may_not_end(stmt):
                    self.bound_iterations(stmt)
                elif isinstance(stmt, Op) and stmt.fn is ops.begin:
                    stmt.args = [*map(self.nudged, stmt.args)]
                elif isinstance(stmt, Op) and self.is_exact:
                    self.hold_singular(stmt)
                    self.shake(stmt)
                self.builder.stmts.append(stmt)
                if isinstance(stmt, Op) and stmt.fn in (ops.end_reverse, ops.end_forward):
                    self.freeze(stmt)

    def freeze(self, end: Op) -> None:
        """Lets a probe hold the results of an inner derivative fixed."""
        for k, result in enumerate(end.results):
            if end is not self.outermost and isinstance(result.type, Number):
                end.results[k] = d = replace(result)
                change = self.builder.emit(ties.freezing, [d], d.type)
                self.builder.stmts.append(Op([result], operator.add, [d, change], generated=True))

    def nudged(self, x: Atom) -> Atom:
        """The input of an inner derivative moves too, since those of the outer one may not reach it."""
        if not isinstance(x.type, Number):
            self.builder.give_up("a list of unknown length is differentiated inside another function")
        self.salt += 1
        return self.builder.emit(
            operator.add, [x, self.builder.emit(ties.nudge, [x, Const(self.salt)], x.type)], x.type
        )

    def hold_singular(self, op: Op) -> None:
        site = site_at(op)
        if site is None or site.role is not Role.SINGULARITY or not can_be_singular(op, site, self.decisions):
            return
        k = site.operands.start or 0
        if k or op.effect is not Effect.WRITE:
            where = apply_formula(
                self.inliner, site.locate, [Const(None), *op.args], op.kwargs, UNKNOWN, False
            )
            op.args[k] = apply_formula(
                self.inliner, held, [op.args[k], where], {}, replace(op.args[k].type), False
            )

    def shake(self, op: Op) -> None:
        if (site := site_at(op)) is not None and site.kind is ties.Tie.REPEATED:
            op.args[0] = apply_formula(self.inliner, shaken, [op.args[0]], {}, UNKNOWN, False)

    def bound_iterations(self, loop: Loop) -> None:
        count = Var(INT, "iterations")
        with self.builder.block(loop.body):
            self.builder.do(ties.check_iterations, count)
            loop.carry(count, Const(0), self.builder.emit(operator.add, [count, Const(1)], INT))


def make_variant(body: Block, is_exact: bool, outermost: Op | None) -> None:
    remove_statements(body, reports_in(body).__contains__)
    ProbeVariant(Inliner(), body, is_exact, outermost).visit(body)

"""Writes out the parts of formulas that were calls only so that the next derivative would use their rules."""

from __future__ import annotations

import operator

from adjoint.ir.builder import PRODUCTS, is_const
from adjoint.ir.nodes import Atom, Block, Op, Var, blocks_of, substitute, walk
from adjoint.ops.registry import Primitive, Rule, rule_for
from adjoint.runtime import products
from adjoint.specialize.formulas import Inliner
from adjoint.transforms.formulas import apply_formula


def _is_inline(rule: Rule | None) -> bool:
    return isinstance(rule, Primitive) and rule.inline


class PartInliner:
    def __init__(self, inliner: Inliner) -> None:
        self.inliner, self.builder = inliner, inliner.builder
        self.written: dict[Var, Atom] = {}

    def visit(self, block: Block) -> None:
        stmts, block.stmts = block.stmts, []
        with self.builder.block(block):
            for stmt in stmts:
                for inner in blocks_of(stmt):
                    self.visit(inner)
                if isinstance(stmt, Op) and _is_inline(rule_for(stmt.fn)):
                    self.write_out(stmt)
                    continue
                if isinstance(stmt, Op) and stmt.generated and stmt.fn in PRODUCTS:
                    self.divide_instead(stmt)
                self.builder.stmts.append(stmt)

    def replaced(self, atom: Atom) -> Atom:
        return self.written.get(atom, atom) if isinstance(atom, Var) else atom

    def write_out(self, op: Op) -> None:
        (result,) = op.results
        self.builder.where, self.builder.generated = op.where, op.generated
        value = apply_formula(
            self.inliner, op.fn, [*map(self.replaced, op.args)], op.kwargs, result.type, False
        )
        if isinstance(value, Var) and self.builder.defining_block.get(value) is self.builder.stmts:
            value.name = result.name if value.name is None else value.name
        self.written[result] = value

    def divide_instead(self, op: Op) -> None:
        """`d * (1 / y)` is `d / y`, as it would have been had the formula said so itself."""
        for d, factor in (op.args, op.args[::-1]):
            quotient = self.builder.source(self.replaced(factor), operator.truediv)
            if quotient and is_const(quotient[0], 1) and not op.exact:
                op.fn = products.over if op.fn is products.times else operator.truediv
                op.args = [d, quotient[1]]
                return


def inline_parts(body: Block) -> None:
    if any(isinstance(op, Op) and _is_inline(rule_for(op.fn)) for op in walk(body)):
        expansion = PartInliner(Inliner(expands_parts=True))
        expansion.visit(body)
        substitute(body, expansion.written)

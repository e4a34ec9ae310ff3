"""Copies of statements, with variables of their own."""

from __future__ import annotations

from dataclasses import replace

from adjoint.ir.nodes import Atom, Block, If, Loop, Op, Stmt, Var, map_atom


class Cloner:
    def __init__(self, renamed: dict[Var, Atom] | None = None) -> None:
        self.renamed: dict[Var, Atom] = dict(renamed or {})

    def atom(self, atom: Atom) -> Atom:
        return map_atom(atom, lambda var: self.renamed.get(var, var))

    def fresh(self, variables: list[Var]) -> list[Var]:
        copies = [replace(var) for var in variables]
        self.renamed.update(zip(variables, copies))
        return copies

    def block(self, block: Block) -> Block:
        return Block([*map(self.statement, block.stmts)], [*map(self.atom, block.outs)])

    def statement(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, Op):
            args, kwargs = [*map(self.atom, stmt.args)], {k: self.atom(x) for k, x in stmt.kwargs.items()}
            return replace(stmt, results=self.fresh(stmt.results), args=args, kwargs=kwargs)
        if isinstance(stmt, If):
            cond, then, orelse = self.atom(stmt.cond), self.block(stmt.then), self.block(stmt.orelse)
            return replace(stmt, results=self.fresh(stmt.results), cond=cond, then=then, orelse=orelse)
        assert isinstance(stmt, Loop)
        loop = replace(stmt, inits=[*map(self.atom, stmt.inits)], over=stmt.over and self.atom(stmt.over))
        loop.params, loop.item = self.fresh(stmt.params), stmt.item and self.fresh([stmt.item])[0]
        loop.test, loop.body = stmt.test and self.block(stmt.test), self.block(stmt.body)
        loop.stop, loop.results = stmt.stop and self.atom(stmt.stop), self.fresh(stmt.results)
        return loop

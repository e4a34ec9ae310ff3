"""Checks the invariants that every pass must keep."""

from __future__ import annotations

from adjoint.ir.nodes import (
    Block,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    bound_inside,
    exits_of,
    operands_of,
    variables,
)


class InvalidIR(AssertionError):
    pass


def verify(function: Function) -> None:
    """Each variable is bound once and read only in its scope, and regions agree on their arity."""
    seen: set[Var] = set()
    visible: set[Var] = set()

    def require(holds: bool, what: str) -> None:
        if not holds:
            raise InvalidIR(f"{function.name}: {what}")

    def bind(bound: list[Var]) -> None:
        for var in bound:
            require(var not in seen, f"{var.name} is bound twice")
            seen.add(var)
            visible.add(var)

    def read(found: list[Var]) -> None:
        for var in found:
            require(var in visible, f"{var.name} is read outside its scope")

    def check_block(block: Block, owner: Stmt | None) -> None:
        for stmt in block.stmts:
            read(variables(operands_of(stmt)))
            check_arity(stmt)
            bind(bound_inside(stmt))
            for inner in blocks_of(stmt):
                check_block(inner, stmt)
            visible.difference_update(bound_inside(stmt))
            bind(stmt.results)
        read(variables(exits_of(owner, block)))
        visible.difference_update(var for stmt in block.stmts for var in stmt.results)

    def check_arity(stmt: Stmt) -> None:
        if isinstance(stmt, If):
            require(len(stmt.results) == len(stmt.then.outs) == len(stmt.orelse.outs), "branches disagree")
        elif isinstance(stmt, Loop):
            counts = {len(part) for part in (stmt.results, stmt.params, stmt.inits, stmt.body.outs)}
            require(len(counts) == 1, "a loop's carried values disagree")
        elif isinstance(stmt, Op) and stmt.effect is Effect.WRITE:
            require(bool(stmt.results), "a write returns nothing")

    bind(function.params)
    check_block(function.body, None)

"""Checks the invariants that every pass must keep."""

from __future__ import annotations

from collections.abc import Iterable

from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    bound_inside,
    exits_of,
    operands_of,
)
from adjoint.ir.printer import Printer


class InvalidIR(AssertionError):
    pass


def verify(function: Function) -> None:
    """Each variable is bound once and read only in its scope, and regions agree on their arity.

    In development it runs after every pass, so the path for an operation makes no call that it can do without.
    """
    in_scope: dict[Var, bool] = {}
    write = Effect.WRITE

    def fault(what: str, stmt: Stmt | None, var: Var | None = None) -> InvalidIR:
        printer = Printer()
        printer.function(function)  # so that variables have the names that a dump gives them
        subject = "" if var is None else f"{printer.name(var)} "
        place = "" if stmt is None else f", in\n    {printer.statement(stmt)[0]}"
        return InvalidIR(f"{function.name}: {subject}{what}{place}")

    def bind(bound: list[Var], stmt: Stmt | None) -> None:
        for var in bound:
            if var in in_scope:
                raise fault("is bound twice", stmt, var)
            in_scope[var] = True

    def read(atoms: Iterable[Atom], stmt: Stmt | None) -> None:
        for atom in atoms:
            if type(atom) is Var:
                if not in_scope.get(atom):
                    raise fault("is read outside its scope", stmt, atom)
            elif type(atom) is Pack:
                read(atom.items, stmt)

    def check_block(block: Block, owner: Stmt | None) -> None:
        for stmt in block.stmts:
            if type(stmt) is Op:
                for arg in stmt.args:
                    if type(arg) is not Const and not in_scope.get(arg):  # type: ignore[arg-type]
                        read([arg], stmt)
                if stmt.kwargs:
                    read(stmt.kwargs.values(), stmt)
                if stmt.effect is write and not stmt.results:
                    raise fault("a write returns nothing", stmt)
            else:
                check_region(stmt)
            for var in stmt.results:
                if var in in_scope:
                    raise fault("is bound twice", stmt, var)
                in_scope[var] = True
        read(exits_of(owner, block), owner)
        for stmt in block.stmts if owner is not None else ():
            for var in stmt.results:
                in_scope[var] = False

    def check_region(stmt: Stmt) -> None:
        count = len(stmt.results)
        if type(stmt) is If and not count == len(stmt.then.outs) == len(stmt.orelse.outs):
            raise fault("branches disagree", stmt)
        if type(stmt) is Loop and not count == len(stmt.params) == len(stmt.inits) == len(stmt.body.outs):
            raise fault("a loop's carried values disagree", stmt)
        read(operands_of(stmt), stmt)
        bind(bound := bound_inside(stmt), stmt)
        for inner in blocks_of(stmt):
            check_block(inner, stmt)
        for var in bound:
            in_scope[var] = False

    bind(function.params, None)
    check_block(function.body, None)

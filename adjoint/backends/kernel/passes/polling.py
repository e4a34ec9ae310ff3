"""Which loops must look for Ctrl-C now and then, and how much work an iteration of one stands for."""

from __future__ import annotations

from adjoint.backends.kernel.loop_ir.nodes import For, Let, Load, Name, Role, Statement, Store
from adjoint.backends.kernel.loop_ir.traversal import bodies, defines, walk
from adjoint.backends.kernel.passes.parallel.work import ROUTINE, SCALAR, SHORT, cost_of, work_of
from adjoint.ir.polynomials import ZERO, Poly


def _is_long(stmt: Statement) -> bool:
    if not isinstance(stmt, For):
        return isinstance(stmt, Let) and bool(stmt.reads and stmt.writes)  # a routine
    count = (stmt.stop - stmt.start).constant
    return stmt.role is Role.WHILE or count is None or count > SHORT


def polls(loop: For) -> bool:
    """One pass over an array ends soon enough, and a test in it would keep it from being vectorised."""
    if loop.role is not Role.COUNTED or loop.where is None:
        return loop.role is Role.WHILE
    inner = [*walk(loop.body)]
    if any(map(_is_long, inner)):
        return _is_long(loop)
    return _is_long(loop) and not any(
        isinstance(s, (Load, Store)) and loop.index in s.index.names for s in inner
    )


def work_between_polls(loop: For) -> Poly:
    """That of an iteration, as it is known at its end, without that of the inner loops which poll."""

    def work(stmts: list[Statement], hidden: set[Name]) -> Poly:
        total = ZERO
        for stmt in stmts:
            if not isinstance(stmt, For):
                own = ZERO + cost_of(stmt, SCALAR)
            elif stmt.role is Role.PARALLEL:
                own = stmt.work  # its threads start counting afresh each time
            elif polls(stmt):
                continue
            elif any(isinstance(s, For) and s.role is Role.PARALLEL for s in stmt.body):
                own = work(stmt.body, hidden)
            else:
                own = work_of(stmt)
            total += own if hidden.isdisjoint(own.names) else ROUTINE
            for arm in bodies(stmt) if not isinstance(stmt, For) else ():
                total += work(arm, hidden | {name for s in walk(arm) for name in defines(s)})
        return total

    return work(loop.body, set())

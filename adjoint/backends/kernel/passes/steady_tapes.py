"""Removes the tapes that save the same integer every time, such as the length of an inner loop."""

from __future__ import annotations

from collections import defaultdict

from adjoint.backends.kernel.loop_ir.nodes import Assign, Let, Name, Returned, Scalar, Statement
from adjoint.backends.kernel.loop_ir.operations import INT, Opcode
from adjoint.backends.kernel.loop_ir.traversal import bodies, defines, expand, reads, replaced, rewrite, walk


def drop_steady_tapes(stmts: list[Statement], returned: list[Returned]) -> None:
    """The pullback's loops then have the bounds of the primal's, which fusion and threads need to know."""
    makers = Opcode.NEW_TAPE, Opcode.NEW_STACK
    made = [s.result for s in stmts if isinstance(s, Let) and s.formula.opcode in makers]
    if not (tapes := [tape for tape in made if tape is not None and tape.dtype == INT]):
        return
    users: dict[Name, list[Statement]] = defaultdict(list)
    varying = {
        name
        for stmt in stmts
        if bodies(stmt) or isinstance(stmt, Assign)
        for s in walk([stmt])
        for name in defines(s)
    }
    for stmt in walk(stmts):
        for name in reads(stmt):
            users[name].append(stmt)
    values: dict[Name, Scalar] = {}
    dropped: set[Statement] = set()
    for tape in tapes:
        pushes, pops = (
            [s for s in users[tape] if isinstance(s, Let) and s.formula.opcode is opcode]
            for opcode in (Opcode.PUSH, Opcode.POP)
        )
        if len(pushes) + len(pops) == len(users[tape]) and len({push.args[1] for push in pushes}) == 1:
            if varying.isdisjoint(reads(pushes[0])):
                values.update((name, pushes[0].args[1]) for pop in pops for name in defines(pop))
                dropped.update(users[tape])
    if dropped:
        expand(stmts, lambda stmt: [] if stmt in dropped else [stmt])
        for stmt in walk(stmts):
            rewrite(stmt, values)
        returned[:] = replaced(returned, values)

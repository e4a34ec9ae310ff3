"""Where each variable is read for the last time, on each path."""

from __future__ import annotations

from adjoint.ir.nodes import (
    Atom,
    Block,
    Function,
    If,
    Loop,
    Op,
    Stmt,
    Var,
    blocks_of,
    bound_inside,
    definitions,
    exits_of,
    operands_of,
    uses,
    variables,
)


class Liveness:
    """Only the changes are stored, so that its size is linear. Walk forwards to know what is live."""

    def __init__(self, function: Function) -> None:
        self.last_read: dict[Stmt | Block, list[Var]] = {}
        """What dies as a statement reads its operands, or as a block reads its outs."""
        self.last_region: dict[Stmt, list[Var]] = {}
        """The outer variables that die somewhere inside a region, or at its end."""
        self.unneeded: dict[Block, list[Var]] = {}
        """What dies on entering a block."""
        self.unread: set[Var] = set()
        self._live: set[Var] = set()
        self._block(function.body, None)
        self.unread.update(set(function.params) - self._live)

    def _block(self, block: Block, owner: Stmt | None) -> dict[Var, None]:
        """Returns the outer variables that the block made live."""
        live = self._live
        born: dict[Var, None] = {}

        def read(place: Stmt | Block, atoms: list[Atom]) -> None:
            last = self.last_read[place] = [v for v in dict.fromkeys(variables(atoms)) if v not in live]
            live.update(last)
            born.update(dict.fromkeys(last))

        read(block, exits_of(owner, block))
        for stmt in reversed(block.stmts):
            for result in stmt.results:
                if result not in live:
                    self.unread.add(result)
                live.discard(result)
                born.pop(result, None)
            if not isinstance(stmt, Op):
                inside = self._branches(stmt) if isinstance(stmt, If) else self._repeated(stmt)
                self.last_region[stmt] = inside
                born.update(dict.fromkeys(inside))
            read(stmt, operands_of(stmt))
        return born

    def _branches(self, stmt: If) -> list[Var]:
        then = self._block(stmt.then, stmt)
        self._live.difference_update(then)
        orelse = self._block(stmt.orelse, stmt)
        self._live.update(then)
        self.unneeded[stmt.then] = [var for var in orelse if var not in then]
        self.unneeded[stmt.orelse] = [var for var in then if var not in orelse]
        return list(then | orelse)

    def _repeated(self, stmt: Stmt) -> list[Var]:
        """What a loop, `try` or `with` reads from outside lives through all of it."""
        own, blocks = bound_inside(stmt), blocks_of(stmt)
        inner = {var for block in blocks for var in definitions(block)}.union(own)
        entry = variables(operands_of(stmt))
        reads = list(uses(Block([stmt])))[len(entry) :]
        outer = [var for var in dict.fromkeys(reads) if var not in inner and var not in self._live]
        self._live.update(outer)
        for block in reversed(blocks):
            if isinstance(stmt, Loop) and block is stmt.test:
                self._live.update(stmt.params)  # they are the results if the test fails
            self._block(block, stmt)
            self.unneeded[block] = [var for var in own if var not in self._live]
            self._live.difference_update(own)
        return outer

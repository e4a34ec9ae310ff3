"""Writes expressions and assignments. A nameless value that is read once waits, and is folded into its reader."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from adjoint.backends.python import syntax
from adjoint.backends.python.ast_queries import assigned
from adjoint.backends.python.names import Names
from adjoint.backends.python.printer import Comment
from adjoint.backends.python.renaming import MOST_RENAMED, rename
from adjoint.backends.python.symbols import Symbols, name_node
from adjoint.errors import Position
from adjoint.ir.nodes import (
    Atom,
    Const,
    Function,
    Pack,
    Var,
    uses,
    variables,
)
from adjoint.ir.ops import Local


@dataclass
class Waiting:
    node: ast.expr
    reads: frozenset[str]
    width: int
    where: Position | None
    is_local: bool = False
    """Only an assignment to a variable that it reads can change it."""


def is_scalar(atom: Atom | Local) -> bool:
    return getattr(getattr(atom, "type", None), "array", None) is False


class Folding(Names):
    def __init__(self, function: Function, symbols: Symbols) -> None:
        super().__init__(function, symbols)
        self.reads_left = Counter(uses(function.body))
        self.waiting: dict[Var, Waiting] = {}
        self.out: list[ast.stmt] = []
        self.where: Position | None = None
        self.announced: Position | None = None
        self.reads: set[str] = set()
        self.width, self.is_local = 0, True

    def expr(self, atom: Atom) -> ast.expr:
        self.width += 3
        if isinstance(atom, Const) and atom.value is None:
            self.width -= 5  # mostly a bound that a slice leaves out
        if isinstance(atom, Const):
            self.width += (
                min(len(atom.value), 40)
                if isinstance(atom.value, str)
                else len(getattr(atom.value, "__name__", "00"))
            )
            return self.symbols.refer(atom.value)
        if isinstance(atom, Pack):
            return syntax.display(atom.cls, [self.expr(item) for item in atom.items], self.symbols)
        self.reads_left[atom] -= 1
        if (waiting := self.waiting.get(atom)) is None:
            self.reads.add(self.names[atom])
            self.is_local &= is_scalar(atom)
            self.width += len(self.names[atom])
            return name_node(self.names[atom])
        if not self.reads_left[atom]:
            del self.waiting[atom]
        self.reads |= waiting.reads
        self.is_local &= waiting.is_local
        self.width += waiting.width
        return name_node(waiting.node.id) if isinstance(waiting.node, ast.Name) else waiting.node

    def exprs(self, atoms: list[Atom]) -> list[ast.expr]:
        """Python evaluates from left to right, so calls fold only if they are the latest, in their order."""
        if self.function.nests_calls:
            ordered = [var for var, waiting in self.waiting.items() if not waiting.is_local]
            read = [var for var in variables(atoms) if var in ordered]
            if read != ordered[len(ordered) - len(read) :]:
                self.flush((), memory=True)
        return [self.expr(atom) for atom in atoms]

    def flush(self, written: Iterable[str] | None = None, memory: bool = False) -> None:
        """Gives a statement to each waiting value that is about to be spoilt. By default, to all."""
        names = None if written is None else set(written)
        if names and self.function.nests_calls:
            memory = True  # a statement ends here, and what was called before it must have run
        for var, waiting in list(self.waiting.items()):
            if names is None or not names.isdisjoint(waiting.reads) or (memory and not waiting.is_local):
                del self.waiting[var]
                stmt = syntax.assignment(
                    [name_node(self.name(var, self.measure_name(var, waiting.node)))], waiting.node
                )
                self.add(stmt, waiting.where, announce=waiting.where is not None)

    def flush_spent(self) -> None:
        """A source line ends, so no waiting value may keep one of its arrays alive."""
        if self.waiting:
            self.flush({name for w in self.waiting.values() for name in w.reads if name in self.spent})

    def finish(self, atoms: list[Atom]) -> list[ast.expr]:
        nodes = self.exprs(atoms)
        self.flush()
        return nodes

    def add(self, stmt: ast.stmt, where: Position | None = None, announce: bool = True) -> None:
        where = where or self.where
        if self.function.commented and announce and where is not None and where != self.announced:
            self.out.append(comment := Comment(f"line {where.line}: {where.text}"))  # type: ignore[call-arg, arg-type]
            self.announced = comment.where = where
        stmt.where = where  # type: ignore[attr-defined]
        if self.large:
            large = [name for name in assigned(stmt) if self.last_holders.get(name) in self.large]
            stmt.large = large  # type: ignore[attr-defined]
        self.out.append(stmt)

    def copy(
        self, targets: list[str], values: list[ast.expr], *later: ast.expr, only_dead: bool = False
    ) -> None:
        """Assigns all at once. They get a line each, unless they form a cycle. `later` is yet to be evaluated."""
        moves = {t: v for t, v in zip(targets, values) if getattr(v, "id", None) != t}
        mentions = Counter(getattr(n, "id", None) for node in (*values, *later) for n in ast.walk(node))
        may_rename = len(moves) <= MOST_RENAMED and not self.function.nests_calls
        for target, node in list(moves.items()) if may_rename else ():
            if isinstance(node, ast.Name) and mentions[node.id] == 1 and not mentions[target]:
                if node.id not in targets and not (only_dead and node.id in self.holders):
                    if rename(self.out, node.id, target, is_scalar(self.last_holders[target])):
                        del moves[target]
        reads = {t: {n.id for n in ast.walk(v) if isinstance(n, ast.Name)} - {t} for t, v in moves.items()}
        readers = Counter(name for names in reads.values() for name in names)
        while ready := [target for target in moves if not readers[target]]:
            for target in ready:
                is_number = is_scalar(self.last_holders[target])
                self.add(syntax.update(target, moves.pop(target), is_number), announce=False)
                readers.subtract(reads[target])
        if moves:
            values_node = ast.Tuple(list(moves.values()), ast.Load())
            self.add(syntax.assignment([*map(name_node, moves)], values_node), announce=False)

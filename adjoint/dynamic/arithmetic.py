"""Finds the expressions in lowered code that one shortcut can take whole, should their operands be real numbers."""

from __future__ import annotations

import builtins
import types
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field

from adjoint.dynamic.shortcuts.expressions import Leaf, Node, is_elementwise
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, Op, Stmt, Var, uses, variables, walk
from adjoint.ir.ops import IN_PLACE

MOST_NODES = 24


@dataclass
class Expression:
    """A run of statements that only read variables and compute. The last one gives its value."""

    stmts: list[Op] = field(default_factory=list)
    reads: list[Op] = field(default_factory=list)
    """Those that give the leaves."""
    leaves: dict[Hashable, Var] = field(default_factory=dict)
    """By the variable that each reads."""
    root: Node = field(init=False)


class Arithmetic:
    """`kept` are the calls that must stay apart. A global is taken for what it is now, and its shortcut checks that."""

    def __init__(self, body: Block, scope: dict[str, object], kept: Collection[Op]) -> None:
        self.scope, self.kept, self.counts = scope, kept, Counter(uses(body))
        self.makers = {op.results[0]: op for op in walk(body) if isinstance(op, Op) and len(op.results) == 1}

    def expressions(self, block: Block) -> dict[Stmt, Expression]:
        """By first statement."""
        found: dict[Stmt, Expression] = {}
        end = len(block.stmts)
        while end:
            stmts = [*self.feeding(block.stmts, end)][::-1]
            computes = sum(self.function(op) is not None for op in stmts)
            if computes > 1 and (expression := self.expression(stmts)) is not None:
                found[stmts[0]] = expression
            end -= len(stmts) or 1
        return found

    def feeding(self, stmts: list[Stmt], end: int) -> Iterator[Op]:
        """The computation that ends here, backwards."""
        last = stmts[end - 1]
        if not isinstance(last, Op) or self.function(last) is None:
            return
        wanted, room = {last.results[0]}, MOST_NODES
        for k in reversed(range(end)):
            op = stmts[k]
            if not isinstance(op, Op) or len(op.results) != 1 or op.results[0] not in wanted:
                return
            room -= self.function(op) is not None
            if room < 0 or (self.function(op) is None and self.variable(op.results[0]) is None):
                return
            yield op
            wanted.update(var for var in variables(op.args) if self.counts[var] == 1)

    def variable(self, atom: Atom) -> Hashable:
        """What it is read from, if that runs no code; or None."""
        if not isinstance(atom, Var) or (op := self.makers.get(atom)) is None:
            return None
        if op.fn in (ops.load, ops.read_global) and isinstance(op.args[0], Const):
            return op.args[0].value
        if op.fn is ops.read_cell:
            return "cell", self.variable(op.args[0])
        member = self.member(op)
        return member and (self.variable(op.args[1]), member[1])

    def member(self, op: Op) -> tuple[types.ModuleType, str] | None:
        """The module and the name, if it reads a member of a global module."""
        if op.fn is not ops.call or len(op.args) != 3 or getattr(op.args[0], "value", None) is not getattr:
            return None
        owner, name = op.args[1], getattr(op.args[2], "value", None)
        if not isinstance(owner, Var) or getattr(self.makers.get(owner), "fn", None) is not ops.read_global:
            return None
        module = self.value(owner)
        return (module, str(name)) if type(module) is types.ModuleType and name in vars(module) else None

    def value(self, atom: Atom) -> object:
        if isinstance(atom, Const):
            return atom.value
        if not isinstance(atom, Var) or (op := self.makers.get(atom)) is None:
            return None
        if op.fn is ops.read_global:
            return self.scope.get(name := str(self.variable(atom)), vars(builtins).get(name))
        return getattr(*member) if (member := self.member(op)) else None

    def function(self, op: Op) -> object:
        """What it computes, if it can be a node."""
        if op.fn is not ops.call or op.kwargs or op in self.kept:
            return None
        f, operands = self.value(op.args[0]), op.args[1:]
        f = IN_PLACE.get(f, f) if type(f) is types.BuiltinFunctionType else f
        are_real = all(
            isinstance(x, Var) or type(getattr(x, "value", None)) in (int, float) for x in operands
        )
        return f if are_real and is_elementwise(f, len(operands)) else None

    def expression(self, stmts: list[Op]) -> Expression | None:
        found, inside = Expression(stmts), set(stmts)
        has_operand = False

        def leaf(var: Var) -> Leaf:
            key = self.variable(var) if self.makers.get(var) in inside else var
            found.leaves.setdefault(key, var)
            return Leaf([*found.leaves].index(key))

        def operand(atom: Atom) -> Node | Leaf | float:
            nonlocal has_operand
            if isinstance(atom, Const):
                return atom.value
            assert isinstance(atom, Var)
            if (op := self.makers.get(atom)) in inside and self.function(op) is not None:
                return node(op)
            has_operand = True
            return leaf(atom)

        def node(op: Op) -> Node:
            callee = leaf(op.args[0]) if isinstance(op.args[0], Var) else None
            return Node(self.function(op), [*map(operand, op.args[1:])], callee)  # type: ignore[arg-type]

        found.root = node(stmts[-1])
        needed = set(found.leaves.values())
        for op in reversed(stmts):
            if op.results[0] in needed:
                found.reads.insert(0, op)
                needed.update(variables(op.args))
        return found if has_operand else None

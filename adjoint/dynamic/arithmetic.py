"""Finds the expressions in lowered code that one shortcut can take whole, should their operands be real numbers."""

from __future__ import annotations

import builtins
import operator
import types
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field

from adjoint.dynamic.shortcuts.terms import (
    Argument,
    Attribute,
    Call,
    Item,
    Literal,
    Term,
    is_elementwise,
    leaves_of,
)
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, Op, Pack, Stmt, Var, static_value, uses, variables, walk
from adjoint.ir.ops import IN_PLACE

MOST_TERMS = 32


def _is_literal(atom: Atom, *kinds: type) -> bool:
    if not isinstance(atom, Const) or type(atom.value) not in kinds:
        return False
    return type(atom.value) is str or abs(atom.value) < 1e300


@dataclass
class Expression:
    """A run of statements that only read and compute. The last one gives its value."""

    stmts: list[Op] = field(default_factory=list)
    reads: list[Op] = field(default_factory=list)
    """Those that give the arguments of the shortcut."""
    arguments: dict[Hashable, Var] = field(default_factory=dict)
    """By the variable that each reads."""
    root: Call = field(init=False)


class Arithmetic:
    """`kept` are the calls that must stay apart. A global is taken for what it is now, and its shortcut checks that."""

    def __init__(self, body: Block, scope: dict[str, object], kept: Collection[Op]) -> None:
        self.scope, self.kept, self.counts = scope, kept, Counter(uses(body))
        self.terms: dict[Op, bool] = {}
        self.makers = {op.results[0]: op for op in walk(body) if isinstance(op, Op) and len(op.results) == 1}

    def expressions(self, block: Block) -> dict[Stmt, Expression]:
        """By first statement."""
        found: dict[Stmt, Expression] = {}
        end = len(block.stmts)
        while end:
            stmts = [*self.feeding(block.stmts, end)][::-1]
            steps = sum(
                self.is_term(op) and getattr(op.args[0], "value", None) is not getattr for op in stmts
            )
            if steps > 1 and (expression := self.expression(stmts)) is not None:
                found[stmts[0]] = expression
            end -= len(stmts) or 1
        return found

    def feeding(self, stmts: list[Stmt], end: int) -> Iterator[Op]:
        """The computation that ends here, backwards."""
        last = stmts[end - 1]
        if not isinstance(last, Op) or self.function(last) is None:
            return
        wanted, room = {last.results[0]}, MOST_TERMS
        for k in reversed(range(end)):
            op = stmts[k]
            if not isinstance(op, Op) or len(op.results) != 1 or op.results[0] not in wanted:
                return
            room -= self.is_term(op)
            if room < 0 or not (self.is_term(op) or self.variable(op.results[0]) is not None):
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
        """What it computes, if it can be a `Call`."""
        if op.fn is not ops.call or op.kwargs or op in self.kept:
            return None
        f, operands = self.value(op.args[0]), op.args[1:]
        f = IN_PLACE.get(f, f) if type(f) is types.BuiltinFunctionType else f
        are_real = all(isinstance(x, Var) or _is_literal(x, int, float) for x in operands)
        return f if are_real and is_elementwise(f, len(operands)) else None

    def is_term(self, op: Op) -> bool:
        if op not in self.terms:
            self.terms[op] = self.function(op) is not None or self.is_part(op)
        return self.terms[op]

    def is_part(self, op: Op) -> bool:
        """Whether it reads an attribute, or an item that may be a single number."""
        if op.fn is not ops.call or op.kwargs or len(op.args) != 3 or not isinstance(op.args[1], Var):
            return False
        f, key = getattr(op.args[0], "value", None), op.args[2]
        if f is getattr:
            return _is_literal(key, str) and self.member(op) is None
        parts = key.items if isinstance(key, Pack) and key.cls is tuple else [key]
        are_plain = all(isinstance(x, Var) or _is_literal(x, int, str) for x in parts)
        return f is operator.getitem and bool(parts) and are_plain

    def expression(self, stmts: list[Op]) -> Expression | None:
        found, inside = Expression(stmts), set(stmts)

        def term(atom: Atom) -> Term:
            if isinstance(atom, Const):
                return Literal(repr(atom.value))
            assert isinstance(atom, Var)
            if (op := self.makers.get(atom)) not in inside or not self.is_term(op):
                return argument(atom)
            if self.function(op) is not None:
                return call(op)
            f, owner, key = op.args
            if getattr(f, "value", None) is getattr:
                return Attribute(term(owner), static_value(key))
            return Item(term(owner), tuple(map(term, key.items)) if isinstance(key, Pack) else term(key))

        def argument(var: Var) -> Argument:
            key = self.variable(var) if self.makers.get(var) in inside else var
            found.arguments.setdefault(key, var)
            return Argument([*found.arguments].index(key))

        def call(op: Op) -> Call:
            callee = argument(op.args[0]) if isinstance(op.args[0], Var) else None
            return Call(self.function(op), tuple(map(term, op.args[1:])), callee)  # type: ignore[arg-type]

        found.root = call(stmts[-1])
        needed = set(found.arguments.values())
        for op in reversed(stmts):
            if op.results[0] in needed:
                found.reads.insert(0, op)
                needed.update(variables(op.args))
        return found if leaves_of(found.root) else None

"""Lowers a function that Numba compiles. Its source looks like Python, but its operations mean something else.

So each becomes a call of `language.as_compiled`, which the routes resolve once they know the operands' types.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import NamedTuple

import gast

from adjoint.frontend.statements import Statements
from adjoint.ir import ops
from adjoint.ir.nodes import TRUE, Atom, Block, Const, Op, Var, pack, walk
from adjoint.runtime import language

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
OPERATORS = (*ops.IN_PLACE, *ops.IN_PLACE.values(), *COMPARISONS, operator.neg)
FUSED = tuple(op for op in OPERATORS if op not in ops.IN_PLACE and op is not operator.matmul)
CONSUMER, LEAVES = "fused_into", "fused_from"
"""Keywords for the call that takes a result at once, and for the operands of a whole expression of operators."""


class Widening(NamedTuple):
    """A read of a variable that Numba has made wider than some of the values that it is given."""

    line: int
    name: str | None
    """None stands for a conditional expression."""
    cls: type


@dataclass(frozen=True)
class Dialect:
    """Those of Numba's options that change what the source means."""

    error_model: str
    locals: tuple[tuple[str, type], ...] = field(default=())
    """The NumPy types that variables are declared to have."""
    widenings: frozenset[Widening] = frozenset()


_copies: dict[tuple[int, Dialect], tuple[CodeType, CodeType]] = {}
_dialects: dict[int, Dialect] = {}


def dialect_of(code: CodeType) -> Dialect | None:
    return _dialects.get(id(code))


def _copy_for(code: CodeType, dialect: Dialect) -> CodeType:
    """A copy, since the same code may also be called as plain Python."""
    if (key := (id(code), dialect)) not in _copies:
        inner = Dialect(dialect.error_model)
        consts = tuple(_copy_for(c, inner) if isinstance(c, CodeType) else c for c in code.co_consts)
        copy = code.replace(co_consts=consts)
        _dialects[id(_copies.setdefault(key, (code, copy))[1])] = dialect
    return _copies[key][1]


def in_dialect(function: FunctionType, dialect: Dialect) -> FunctionType:
    """The function, to be lowered as Numba means it. It must not be called."""
    code = _copy_for(function.__code__, dialect)
    copy = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class JittedStatements(Statements):
    def function(self) -> tuple[list[Var], Block]:
        dialect = _dialects[id(self.code)]
        self.declared: Mapping[str, type] = dict(dialect.locals)
        self.model = Const(dialect.error_model)
        self.widenings = {(line, name): cls for line, name, cls in dialect.widenings}
        self.lines: dict[int, range] = {}
        """For each line of a simple statement, all of them. Numba may place a read on any."""
        for node in gast.walk(self.definition.node) if self.widenings else ():
            if isinstance(node, gast.stmt) and not hasattr(node, "body"):
                span = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                self.lines.update(dict.fromkeys(span, span))
        params, body = super().function()
        leaves: dict[Atom, list[Atom]] = {}
        makers: dict[Atom, Op] = {}
        folded: set[Atom] = set()  # CPython works out `10**-3` before Numba sees it
        for op in walk(body):
            if not isinstance(op, Op) or op.fn is not ops.call:
                continue
            callee, *operands = op.args
            if isinstance(callee, Const) and callee.value in OPERATORS:
                if all(isinstance(x, Const) or x in folded for x in operands):
                    folded.update(op.results)
                    continue
                if callee.value in (operator.pow, operator.ipow) and not isinstance(operands[0], Const):
                    op.kwargs["of_variable"] = TRUE
            elif isinstance(callee, Const):
                continue
            op.args[:0] = Const(language.as_compiled), self.model
            is_operator = isinstance(callee, Const) and callee.value in FUSED
            for inner in filter(None, map(makers.get, operands)):
                inner.kwargs[CONSUMER] = callee
                if is_operator:
                    inner.kwargs.pop(LEAVES, None)
            found = [leaf for x in operands for leaf in leaves.get(x, [x])]
            if is_fed := any(x in makers for x in operands):
                op.kwargs[LEAVES] = pack(*found)
            if is_operator and callee.value not in COMPARISONS:  # type: ignore[union-attr]
                makers[op.results[0]], leaves[op.results[0]] = op, found
            elif (
                is_fed and not is_operator and not isinstance(callee, Const)
            ):  # it may turn out to be a ufunc
                makers[op.results[0]], leaves[op.results[0]] = op, [pack(callee, op.results[0], *found)]
        return params, body

    def widened(self, value: Atom, name: str | None) -> Atom:
        here = self.where.line if self.where else 0
        for line in self.lines.get(here, [here]):
            if (cls := self.widenings.get((line, name))) is not None:
                return self.call(language.as_compiled, self.model, Const(cls), value)
        return value

    def read(self, name: str) -> Atom:
        return self.widened(super().read(name), name)

    def expr_IfExp(self, node: gast.IfExp) -> Atom:
        return self.widened(super().expr_IfExp(node), None)

    def write(self, name: str, value: Atom) -> None:
        if name in self.declared:
            value = self.call(language.as_compiled, self.model, Const(self.declared[name]), value)
        super().write(name, value)

"""Lowers `locals()`, `vars()`, `eval(text)` and `exec(text)`, which would find the variables of generated code."""

from __future__ import annotations

import builtins
import operator
import sys
from collections.abc import Sequence

import gast

from adjoint.frontend import scopes
from adjoint.frontend.expressions import Expressions
from adjoint.ir import ops
from adjoint.ir.nodes import NONE, Atom, Block, Const, Handler, Pack, Try, Var
from adjoint.ir.ops import Local

ARGUMENT_COUNTS = {"locals": 0, "vars": 0, "eval": 1, "exec": 1}


def _readers(roots: Sequence[gast.AST]) -> set[gast.AST]:
    return {
        node
        for node in scopes.own_nodes(roots)
        if isinstance(node, gast.Call)
        and len(node.args) == ARGUMENT_COUNTS.get(getattr(node.func, "id", ""))
        and not (node.keywords or any(isinstance(x, gast.Starred) for x in node.args))
    }


class Frame:
    def __init__(self, out: Expressions, roots: Sequence[gast.AST]) -> None:
        self.out, self.scope, self.table = out, out.scope, Local("variables")
        may_read = (
            not ARGUMENT_COUNTS.keys().isdisjoint(out.code.co_names) and out.code.co_name != "<genexpr>"
        )
        self.readers = _readers(roots) if may_read else set()

    def start(self) -> None:
        if self.readers:
            self.out.store(self.table, self.out.emit(ops.bind, Pack(dict, ())))

    def is_read_by(self, node: gast.Call) -> bool:
        """What a comprehension sees depends on the version of Python, so it is left to be refused."""
        return node in self.readers and self.out.scope is self.scope

    def call(self, node: gast.Call) -> Atom:
        out, built_in = self.out, getattr(builtins, getattr(node.func, "id", ""))
        callee, args = out.expr(node.func), [*map(out.expr, node.args)]
        return out.choose(
            out.call(operator.is_, callee, Const(built_in)),
            lambda: (
                out.call(built_in, *args, out.call(globals), self.variables()) if args else self.variables()
            ),
            lambda: out.emit(ops.call, callee, *args),
        )

    def variables(self) -> Atom:
        out, code = self.out, self.out.code
        if sys.version_info >= (3, 13):  # until then, each call updates one dict
            self.start()
        table = out.load(self.table)
        for name in dict.fromkeys(code.co_varnames + code.co_cellvars + code.co_freevars):
            if name in self.scope:
                with out.block() as bound:
                    out.call(operator.setitem, table, Const(name), out.read(name))
                with out.block() as unbound:
                    out.call(dict.pop, table, Const(name), NONE)
                error = ValueError if self.scope[name] in out.cells else NameError
                handler = Handler(Block([], [Const(error)]), Var(), unbound)
                out.stmts.append(Try(bound, [handler], Block(), Block(), out.where))
        return table

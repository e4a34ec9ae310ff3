"""Lowers a function's statements to IR.

Variables stay slots, read and written by `load` and `store`. Early exits become flags, so that every
region has one way in and one way out, and a pullback can run it backwards.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from types import CodeType

import gast

from adjoint.errors import Position, a_kind_of
from adjoint.frontend import scopes
from adjoint.frontend.expressions import OPERATORS, Expressions
from adjoint.frontend.frames import Frame
from adjoint.frontend.jumps import EXITS, always_exits, exits_in
from adjoint.frontend.patterns import matches
from adjoint.frontend.source import Definition, Located
from adjoint.ir import ops
from adjoint.ir.nodes import FALSE, NONE, TRUE, Atom, Block, Const, Handler, If, Loop, Stmt, Try, Var, With
from adjoint.ir.ops import Local
from adjoint.runtime import language

# How deep the code after an early exit may nest inside its `else`. Beyond this, flags keep it flat.
MOST_NESTING = 6


@dataclass
class LoopFlags:
    stop: Local
    """Set by `break` and `return`: this iteration is the last."""
    skip: Local
    """Set by those and by `continue`: the rest of this iteration is left out."""
    stops: bool = False
    """Whether anything sets `stop`."""


def has_loop(stmt: gast.stmt) -> bool:
    if isinstance(stmt, (gast.Assign, gast.AugAssign, gast.Return, gast.Expr)):
        return any(
            isinstance(n, (*scopes.COMPREHENSIONS, gast.GeneratorExp)) for n in scopes.own_nodes([stmt])
        )
    return isinstance(stmt, (gast.For, gast.While))


class Statements(Expressions):
    def __init__(
        self, code: CodeType, definition: Definition, roots: Sequence[gast.AST], package: str | None
    ) -> None:
        super().__init__(code, definition, roots)
        self.package = package
        self.result, self.returned = Local("result", is_result=True), Local("returned", True)
        self.flags: list[LoopFlags] = []
        self.nesting = 0
        self.frame = Frame(self, roots)
        self.looping: dict[Stmt, tuple[int, Position]] = {}

    def function(self) -> tuple[list[Var], Block]:
        node = self.definition.node
        names = scopes.parameter_names(self.code)
        params = [Var(name=scopes.printable(name)) for name in names]
        cells = [Var(name=local.name) for local in self.free]
        with self.block() as body:
            for local, cell in zip(self.free, cells):
                self.store(local, cell)
            for local in self.scope.values():
                if local in self.cells and local not in self.free:
                    self.store(local, self.emit(ops.new_cell))
            for name, param in zip(names, params):
                self.write(name, param)
            self.frame.start()
            if isinstance(node, gast.GeneratorExp):
                self.loops(node.generators, params[0], lambda: self.emit(ops.yield_, self.expr(node.elt)))
                body.outs = [NONE]
            elif isinstance(node, gast.Lambda):
                body.outs = [self.expr(node.body)]
            else:
                self.store(self.returned, FALSE)
                self.statements(node.body if always_exits(node.body) else [*node.body, gast.Return(None)])
                body.outs = [self.load(self.result)]
        return params + cells, body

    def expr_Call(self, node: gast.Call) -> Atom:
        return self.frame.call(node) if self.frame.is_read_by(node) else super().expr_Call(node)

    def statements(self, stmts: list[gast.stmt]) -> None:
        """Each run of statements after a possible exit is guarded by a flag. The guards are siblings."""
        position = self._run(stmts, 0)
        while position < len(stmts):
            with self.unless_left():
                position = self._run(stmts, position)

    def unless_left(self) -> AbstractContextManager[None]:
        """A branch that is taken unless a jump is under way."""
        return self.when(self.load(self.flags[-1].skip if self.flags else self.returned), False)

    def _run(self, stmts: list[gast.stmt], start: int) -> int:
        """Lowers statements up to the first that may jump, and returns where to go on."""
        for k in range(start, len(stmts)):
            stmt = stmts[k]
            if getattr(stmt, "lineno", None):
                self.move_to(stmt)
            may_exit = bool(exits_in([stmt]))
            if may_exit and isinstance(stmt, gast.If) and self.nesting < MOST_NESTING:
                if always_exits(stmt.body):
                    self.branch(stmt.test, stmt.body, stmt.orelse + stmts[k + 1 :])
                    break
                if always_exits(stmt.orelse):
                    self.branch(stmt.test, stmt.body + stmts[k + 1 :], stmt.orelse)
                    break
            method = getattr(self, f"stmt_{type(stmt).__name__}", None)
            if method is None:
                self.refuse(f"{a_kind_of(stmt)} statement", "move it out of the function.")
            else:
                first, where = len(self.stmts), self.where
                method(stmt)
                if has_loop(stmt):
                    self.looping[self.stmts[first]] = len(self.stmts) - first, where
            if isinstance(stmt, (*EXITS, gast.Raise)):
                break
            if may_exit:
                return k + 1
        return len(stmts)

    def nested(self, stmts: list[gast.stmt]) -> Block:
        self.nesting += 1
        with self.block() as block:
            self.statements(stmts)
        self.nesting -= 1
        return block

    def branch(self, test: gast.expr, then: list[gast.stmt], orelse: list[gast.stmt]) -> None:
        cond = self.condition(test)
        self.stmts.append(If([], cond, self.nested(then), self.nested(orelse), self.where))

    def stmt_If(self, node: gast.If) -> None:
        arms = [node]
        while len(arms[-1].orelse) == 1 and isinstance(only := arms[-1].orelse[0], gast.If):
            arms.append(only)
        if len(arms) <= MOST_NESTING:
            self.branch(node.test, node.body, node.orelse)
        else:
            cases = [(arm, partial(self.condition, arm.test), arm.body) for arm in arms]
            self.first_of([*cases, (node, lambda: TRUE, arms[-1].orelse)])

    def stmt_Match(self, node: gast.Match) -> None:
        subject = self.expr(node.subject)

        def test(case: gast.match_case) -> Atom:
            guard = [partial(self.expr, case.guard)] if case.guard else []
            return self.all_of([partial(matches, self, case.pattern, subject), *guard])

        self.first_of([(case.pattern, partial(test, case), case.body) for case in node.cases])

    def first_of(self, cases: Sequence[tuple[Located, Callable[[], Atom], list[gast.stmt]]]) -> None:
        """Runs the body of the first case whose test passes, however many there are, without nesting."""
        taken = Local("taken", True)
        self.store(taken, FALSE)
        for node, test, body in cases:
            self.move_to(node)
            with self.when(self.load(taken), False), self.when(test()):
                self.store(taken, TRUE)
                self.statements(body)

    # Loops and exits

    def loop(self, node: gast.For | gast.While, loop: Loop, fill: Callable[[], None]) -> None:
        flags = LoopFlags(Local("stop", True), Local("skip", True))
        self.store(flags.stop, FALSE)
        if isinstance(node, gast.For):
            loop.over = self.call(iter, self.expr(node.iter))
        self.flags.append(flags)
        with self.block() as loop.body:
            self.store(flags.skip, FALSE)
            fill()
            loop.stop = self.load(flags.stop) if flags.stops else None
        self.flags.pop()
        self.stmts.append(loop)
        if node.orelse:
            with self.when(self.load(flags.stop), False):
                self.statements(node.orelse)

    def stmt_For(self, node: gast.For) -> None:
        item = Var()

        def fill() -> None:
            self.assign(node.target, item)
            self.statements(node.body)

        self.loop(node, Loop([], [], [], Block(), item, where=self.where), fill)

    def stmt_While(self, node: gast.While) -> None:
        loop = Loop([], [], [], Block(), where=self.where)
        with self.block() as loop.test:
            loop.test.outs = [self.condition(node.test)]
        self.loop(node, loop, lambda: self.statements(node.body))

    def leave(self, flags: LoopFlags) -> None:
        flags.stops = True
        self.store(flags.stop, TRUE)
        self.store(flags.skip, TRUE)

    def stmt_Break(self, node: gast.Break) -> None:
        self.leave(self.flags[-1])

    def stmt_Continue(self, node: gast.Continue) -> None:
        self.store(self.flags[-1].skip, TRUE)

    def stmt_Return(self, node: gast.Return) -> None:
        self.store(self.result, NONE if node.value is None else self.expr(node.value))
        self.store(self.returned, TRUE)
        for flags in self.flags:
            self.leave(flags)

    # Exceptions

    def stmt_Raise(self, node: gast.Raise) -> None:
        self.do(ops.raise_, *(self.expr(part) for part in (node.exc, node.cause) if part is not None))

    def stmt_Assert(self, node: gast.Assert) -> None:
        if __debug__:
            with self.when(self.expr(node.test), False):
                message = [] if node.msg is None else [self.expr(node.msg)]
                self.do(ops.raise_, self.call(AssertionError, *message))

    def stmt_Try(self, node: gast.Try) -> None:
        if exits_in(node.finalbody):
            self.refuse("a jump out of `finally`", "move the return, break or continue after the statement.")
            return
        where, body, handlers = self.where, self.nested(node.body), []
        for handler in node.handlers:
            self.move_to(handler)
            error = Var(name="error")
            with self.block() as caught:
                caught.outs = [Const(BaseException) if handler.type is None else self.expr(handler.type)]
            with self.block() as block:
                self.resume()
                if handler.name is not None:
                    self.write(handler.name.id, error)
                self.statements(handler.body)
            handlers.append(Handler(caught, error, block))
        with self.block() as orelse:
            if node.orelse:
                with self.unless_left():
                    self.statements(node.orelse)
        self.stmts.append(Try(body, handlers, orelse, self.final(node.finalbody), where))

    def final(self, stmts: list[gast.stmt]) -> Block:
        """A `finally` block may run while a jump is under way, so a `try` inside it needs flags of its own."""
        if not any(isinstance(node, gast.Try) for node in scopes.own_nodes(stmts)):
            return self.nested(stmts)
        outer = self.returned, self.flags
        self.returned, self.flags = Local("returned", True), []
        with self.block() as block:
            self.store(self.returned, FALSE)
            self.statements(stmts)
        self.returned, self.flags = outer
        return block

    def resume(self) -> None:
        """An exception raised on the way out of a `return` or `break` cancels it."""
        self.store(self.returned, FALSE)
        for flags in self.flags:
            self.store(flags.stop, FALSE)
            self.store(flags.skip, FALSE)

    def stmt_With(self, node: gast.With, first: int = 0) -> None:
        item, entered = node.items[first], Var()
        manager = self.expr(item.context_expr)
        with self.block() as body:
            if item.optional_vars is not None:
                self.assign(item.optional_vars, entered)
            if first + 1 < len(node.items):
                self.stmt_With(node, first + 1)
            else:
                self.statements(node.body)
        self.stmts.append(With(manager, entered, body, self.where))

    # Simple statements

    def stmt_Pass(self, node: gast.stmt) -> None:
        pass

    stmt_Global = stmt_Nonlocal = stmt_Pass

    def stmt_Expr(self, node: gast.Expr) -> None:
        self.expr(node.value)

    def stmt_Assign(self, node: gast.Assign) -> None:
        value = self.expr(node.value)
        for target in node.targets:
            self.assign(target, value)

    def stmt_AnnAssign(self, node: gast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.expr(node.value))

    def stmt_AugAssign(self, node: gast.AugAssign) -> None:
        target, update = node.target, getattr(operator, "i" + OPERATORS[type(node.op).__name__].rstrip("_"))
        if isinstance(target, gast.Name):
            self.write(target.id, self.call(update, self.read(target.id), self.expr(node.value)))
            return
        owner, key, is_attribute = self.place(target)
        old = self.call(getattr if is_attribute else operator.getitem, owner, key)
        new = self.call(update, old, self.expr(node.value))
        self.call(setattr if is_attribute else operator.setitem, owner, key, new)

    def place(self, target: gast.expr) -> tuple[Atom, Atom, bool]:
        if isinstance(target, gast.Attribute):
            return self.expr(target.value), Const(self.mangle(target.attr)), True
        assert isinstance(target, gast.Subscript)
        return self.expr(target.value), self.expr(target.slice), False

    def stmt_Delete(self, node: gast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, (gast.Tuple, gast.List)):
                self.stmt_Delete(gast.Delete(target.elts))
            elif not isinstance(target, gast.Name):
                owner, key, is_attribute = self.place(target)
                self.call(delattr if is_attribute else operator.delitem, owner, key)
            elif (local := self.scope.get(self.mangle(target.id))) is None:
                self.refuse("deleting a global", "assign None to it instead.")
            elif local in self.cells:
                self.call(delattr, self.load(local), Const("cell_contents"))
            else:
                self.do(ops.delete, Const(local))

    def decorate(self, node: gast.FunctionDef | gast.ClassDef, define: Callable[[], Atom]) -> None:
        decorators = [self.expr(decorator) for decorator in node.decorator_list]
        value = define()
        for decorator in reversed(decorators):
            value = self.emit(ops.call, decorator, value)
        self.write(node.name, value)

    def stmt_FunctionDef(self, node: gast.FunctionDef) -> None:
        self.decorate(node, partial(self.closure, node))

    def stmt_ClassDef(self, node: gast.ClassDef) -> None:
        if node.keywords:
            self.refuse("a local class with keywords", "define the class outside the function.")
            return
        build = partial(self.call, builtins.__build_class__)
        self.decorate(node, lambda: build(self.closure(node), Const(node.name), *map(self.expr, node.bases)))

    def stmt_Import(self, node: gast.Import) -> None:
        for alias in node.names:
            module = self.call(language.import_name, Const(alias.name), NONE, NONE)
            top = alias.name.partition(".")[0]
            if alias.asname is None and top != alias.name:
                module = self.call(language.import_name, Const(top), NONE, NONE)
            self.write(alias.asname or top, module)

    def stmt_ImportFrom(self, node: gast.ImportFrom) -> None:
        module = Const("." * (node.level or 0) + (node.module or ""))
        for alias in node.names:
            value = self.call(language.import_name, module, Const(self.package), Const(alias.name))
            self.write(alias.asname or alias.name, value)

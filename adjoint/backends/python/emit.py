"""Turns a function's IR into a syntax tree that reads as a person would have written it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from adjoint.analysis.liveness import Liveness
from adjoint.backends.python import syntax
from adjoint.backends.python.counters import mark_of, watch_of
from adjoint.backends.python.folding import Folding, Waiting, is_scalar
from adjoint.backends.python.release import Releaser
from adjoint.backends.python.symbols import Symbols, attribute_node, name_node
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Stmt,
    Try,
    Var,
    With,
    operands_of,
)

WIDEST_FOLD = 72


class Emitter(Folding):
    def __init__(self, function: Function, symbols: Symbols) -> None:
        super().__init__(function, symbols)
        self.liveness = Liveness(function)
        self.outer_lists: list[list[ast.stmt]] = []

    def define(self) -> ast.FunctionDef:
        function = self.function
        params = [ast.arg(self.name(param)) for param in function.params]
        mark = mark_of(function.body, self.names)
        self.name_slots()
        self.statements(function.body)
        for result in self.finish(function.body.outs):
            self.add(ast.Return(result), announce=False)
        arguments = ast.arguments([], params, None, [], [], None, [])
        tree = ast.FunctionDef(function.name, arguments, self.out or [ast.Pass()], [], None)
        vars(tree).update(mark)
        if self.large:
            Releaser(tree, [self.names[param] for param in function.params if param in self.large]).run()
        return tree

    @contextmanager
    def into(self, out: list[ast.stmt]) -> Iterator[None]:
        outer, where, self.out = self.out, self.where, out
        yield
        self.out, self.where, self.announced = outer, where, None

    def statements(self, block: Block) -> None:
        self.release(self.liveness.unneeded.get(block, ()))
        for stmt in block.stmts:
            if self.large and stmt.where not in (None, self.where):
                self.flush_spent()
            self.where = stmt.where or self.where
            self.reads, self.width, self.is_local = set(), 0, True
            getattr(self, f"emit_{type(stmt).__name__}")(stmt)
            self.release(var for var in stmt.results if var in self.liveness.unread)

    def plain(self, block: Block) -> list[ast.stmt]:
        """A block that has no outs."""
        out: list[ast.stmt] = []
        with self.into(out):
            self.statements(block)
            self.flush()
        return out

    def emit_Op(self, op: Op) -> None:
        if op.fn in ops.SLOT_OPS:
            self.slot(op)
        elif op.effect is Effect.WRITE:
            self.write(op)
        else:
            nodes = self.exprs(operands_of(op))
            args, kwargs = nodes[: len(op.args)], dict(zip(op.kwargs, nodes[len(op.args) :]))
            self.release(self.liveness.last_read[op])
            if not self.special(op, args):
                self.value(op, syntax.expression(op, args, kwargs, self.symbols))

    def special(self, op: Op, args: list[ast.expr]) -> bool:
        if op.fn not in (ops.raise_, ops.enter, ops.leave, ops.write_cell):
            return False
        self.flush((), memory=True)
        if op.fn is ops.raise_:
            self.add(ast.Raise(*[*args, None, None][:2]))
        elif op.fn is ops.write_cell:
            self.add(syntax.assignment([attribute_node(args[0], "cell_contents")], args[1]))
        elif op.fn is ops.enter:
            self.add(node := ast.With([ast.withitem(args[0], None)], []))
            self.outer_lists.append(self.out)
            self.out = node.body
        else:
            self.out += [] if self.out else [ast.Pass()]
            self.out = self.outer_lists.pop()
        return True

    def value(self, op: Op, node: ast.expr) -> None:
        node.origin = op.where  # type: ignore[attr-defined]
        results = op.results
        is_opaque, unpacks = op.effect is Effect.OPAQUE, op.fn is ops.project or len(results) > 1
        may_wait = not is_opaque or (self.function.nests_calls and op.fn is ops.call)
        if not unpacks and may_wait and results and results[0].name is None:
            is_fixed = op.fn is getattr and op.args[0] in self.function.params and self.function.nests_calls
            self.is_local = is_fixed or (self.is_local and bool(op.args) and all(map(is_scalar, op.args)))
            self.width += len(getattr(op.fn, "__name__", "")) if isinstance(node, ast.Call) else 0
            if self.reads_left[results[0]] == 1 and self.width <= WIDEST_FOLD:
                self.waiting[results[0]] = Waiting(
                    node, frozenset(self.reads), self.width, op.where, self.is_local
                )
                return
        if all(var in self.liveness.unread for var in results):
            self.flush((), memory=is_opaque)
            if not isinstance(node, ast.Name):
                self.add(call := ast.Expr(node))
                vars(call).update({"gate": op.gate} if op.gate else {})
            return
        if unread := [var for var in results if var in self.liveness.unread]:
            self.last_holders["_"] = next((var for var in unread if var in self.large), unread[0])
        names = [
            "_"
            if var in self.liveness.unread and "_" not in self.holders
            else self.name(var, self.successor(var, op.args[:1]) or self.measure_name(var, node))
            for var in results
        ]
        if unpacks or getattr(node, "id", None) != names[0]:
            self.flush(names, memory=is_opaque)
            if unpacks:
                stmt = syntax.assignment([*map(name_node, names)], node, unpacks)
            else:
                stmt = syntax.update(names[0], node, bool(op.args) and is_scalar(op.args[0]))
            self.add(stmt, announce=op.where is not None)

    def slot(self, op: Op) -> None:
        if op.fn is ops.load:
            name = self.local(op.args[0])
            if self.reads_left[op.results[0]]:
                self.waiting[op.results[0]] = Waiting(
                    name_node(name), frozenset({name}), len(name), None, True
                )
            return
        values = self.exprs(op.args[1:])
        self.release(self.liveness.last_read[op])
        name = self.local(op.args[0])
        self.flush([name])
        if not values:
            self.add(ast.Delete([name_node(name)]))
        elif getattr(values[0], "id", None) != name and not self.retarget(op, name):
            self.add(syntax.assignment([name_node(name)], values[0]))

    def retarget(self, store: Op, name: str) -> bool:
        """Turns `t = ...; x = t` into `x = ...`."""
        source, last = store.args[1], self.out[-1] if self.out else None
        if not isinstance(last, ast.Assign) or source not in self.liveness.last_read[store]:
            return False
        targets = getattr(last.targets[0], "elts", last.targets)
        reads_it = [t for t in targets if isinstance(t, ast.Name) and t.id == self.names.get(source)]
        if not reads_it or any(getattr(t, "id", None) == name for t in targets) or self.waiting:
            return False
        reads_it[0].id = name
        return True

    def write(self, op: Op) -> None:
        target = op.args[0]
        assert isinstance(target, Var)
        if target in self.waiting:
            self.flush()
        args = [self.expr(arg) for arg in op.args]
        self.release(self.liveness.last_read[op])
        name = self.name(op.results[0], self.names[target])
        if op.fn is ops.pop:
            popped = self.name(op.results[1])
            self.flush([name, popped])
            node = syntax.call(attribute_node(args[0], "pop"), [])
            self.add(syntax.assignment([name_node(popped)], node), announce=False)
        else:
            self.flush((), memory=not getattr(target.type, "is_tape", False))
            self.add(syntax.write(op, args, self.symbols), announce=op.where is not None)

    def emit_If(self, stmt: If) -> None:
        (test,) = self.finish([stmt.cond])
        self.release(self.liveness.last_read[stmt])
        arms: list[tuple[list[ast.stmt], list[ast.expr]]] = []
        for block in (stmt.then, stmt.orelse):
            self.revive(self.liveness.last_region[stmt])
            out: list[ast.stmt] = []
            with self.into(out):
                self.statements(block)
                arms.append((out, self.finish(block.outs)))
            self.release(self.liveness.last_read[block])
        self.release(self.liveness.last_region[stmt])
        names = [
            self.name(var, self.tape_name(a) or self.successor(var, [a, b]))
            for var, a, b in zip(stmt.results, stmt.then.outs, stmt.orelse.outs)
        ]
        for out, values in arms:
            with self.into(out):
                if not (out and isinstance(out[-1], ast.Raise)):
                    self.copy(names, values)
        then, orelse = arms[0][0], arms[1][0]
        if not then and orelse:
            test, then, orelse = ast.UnaryOp(ast.Not(), test), orelse, []
        self.add(ast.If(test, then or [ast.Pass()], orelse), announce=False)

    def emit_Loop(self, loop: Loop) -> None:
        header = [] if loop.over is None else self.exprs([loop.over])
        header_reads = set(self.reads)
        inits = self.finish(loop.inits)
        self.release(self.liveness.last_read[loop])
        names = [self.name(param, self.tape_name(init)) for param, init in zip(loop.params, loop.inits)]
        if header_reads.intersection(names):  # they are assigned before the header is evaluated
            self.add(
                syntax.assignment([steps := name_node(self.symbols.unique("steps"))], header[0]),
                announce=False,
            )
            header = [steps]
        self.copy(names, inits, *header, only_dead=True)

        body: list[ast.stmt] = []
        mark = mark_of(loop.body, self.names) | watch_of(loop, self.names)
        with self.into(body):
            test = self.loop_test(loop)
            item = None if loop.item is None else self.loop_item(loop)
            self.statements(loop.body)
            *nexts, stop = self.finish([*loop.body.outs, loop.stop or Const(False)])
            changing = [name for name, node in zip(names, nexts) if getattr(node, "id", None) != name]
            if loop.stop is not None and any(getattr(n, "id", None) in changing for n in ast.walk(stop)):
                flag = self.symbols.unique("done")
                self.add(syntax.assignment([name_node(flag)], stop), announce=False)
                stop = name_node(flag)
            self.copy(names, nexts, stop)
            if loop.stop is not None:
                self.add(ast.If(stop, [ast.Break()], []), announce=False)
        self.release([*self.liveness.last_read[loop.body], *self.liveness.last_region[loop], *loop.params])
        for result, name in zip(loop.results, names):
            self.name(result, name)

        if item is None:
            self.add(ast.While(test, body or [ast.Pass()], []), announce=False)
        else:
            over = syntax.call(self.symbols.refer(reversed), header) if loop.backwards else header[0]
            self.add(ast.For(name_node(item), over, body or [ast.Pass()], []), announce=False)
        vars(self.out[-1]).update(mark)

    def loop_item(self, loop: Loop) -> str:
        assert loop.item is not None
        if loop.item in self.liveness.unneeded[loop.body] and "_" not in self.holders:
            return "_"
        return self.name(loop.item)

    def loop_test(self, loop: Loop) -> ast.expr:
        if loop.test is None:
            return ast.Constant(True)
        self.statements(loop.test)
        (test,) = self.finish(loop.test.outs)
        self.release(self.liveness.last_read[loop.test])
        if not self.out:
            return test
        self.add(ast.If(ast.UnaryOp(ast.Not(), test), [ast.Break()], []), announce=False)
        return ast.Constant(True)

    def emit_With(self, stmt: With) -> None:
        (manager,) = self.finish([stmt.manager])
        is_read = stmt.entered not in self.liveness.unneeded[stmt.body]
        item = ast.withitem(manager, name_node(self.name(stmt.entered)) if is_read else None)
        self.add(ast.With([item], self.plain(stmt.body) or [ast.Pass()]))
        self.release_region(stmt)

    def emit_Try(self, stmt: Try) -> None:
        self.flush()
        body, handlers = self.plain(stmt.body), []
        for handler in stmt.handlers:
            self.statements(handler.matches)
            (matches,) = self.finish(handler.matches.outs)
            is_read = handler.error not in self.liveness.unneeded[handler.body]
            name = self.name(handler.error, self.symbols.unique("error")) if is_read else None
            handlers.append(ast.ExceptHandler(matches, name, self.plain(handler.body) or [ast.Pass()]))
        orelse, final = self.plain(stmt.orelse), self.plain(stmt.final)
        self.add(ast.Try(body or [ast.Pass()], handlers, orelse, final or ([] if handlers else [ast.Pass()])))
        self.release_region(stmt)

    def release_region(self, stmt: Stmt) -> None:
        self.release([*self.liveness.last_read[stmt], *self.liveness.last_region[stmt]])

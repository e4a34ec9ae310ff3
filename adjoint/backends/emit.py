"""Turns a function's IR into a syntax tree that reads as a person would have written it.

A nameless value that is read once waits, and is folded into the expression that reads it.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from adjoint.analysis.liveness import Liveness
from adjoint.backends import syntax
from adjoint.backends.names import Names
from adjoint.backends.printer import Comment
from adjoint.backends.release import Releaser, assigned
from adjoint.backends.renaming import MOST_RENAMED, rename
from adjoint.backends.symbols import Symbols, attribute_node, name_node
from adjoint.errors import Position
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Try,
    Var,
    With,
    operands_of,
    uses,
    variables,
)
from adjoint.ir.ops import Local

WIDEST_FOLD = 72


@dataclass
class Waiting:
    node: ast.expr
    reads: frozenset[str]
    width: int
    where: Position | None
    is_local: bool = False
    """Only an assignment to a variable that it reads can change it."""


def is_scalar(atom: Atom | Local) -> bool:
    return getattr(getattr(atom, "kind", None), "array", None) is False


class Emitter(Names):
    def __init__(self, function: Function, symbols: Symbols) -> None:
        super().__init__(function, symbols)
        self.liveness = Liveness(function)
        self.reads_left = Counter(uses(function.body))
        self.waiting: dict[Var, Waiting] = {}
        self.out: list[ast.stmt] = []
        self.outer_lists: list[list[ast.stmt]] = []
        self.where: Position | None = None
        self.announced: Position | None = None
        self.reads: set[str] = set()
        self.width, self.is_local = 0, True

    def define(self) -> ast.FunctionDef:
        function = self.function
        params = [ast.arg(self.name(param)) for param in function.params]
        self.name_slots()
        self.statements(function.body)
        for result in self.finish(function.body.outs):
            self.add(ast.Return(result), announce=False)
        arguments = ast.arguments([], params, None, [], [], None, [])
        tree = ast.FunctionDef(function.name, arguments, self.out or [ast.Pass()], [], None)
        if self.large:
            Releaser(tree, [self.names[param] for param in function.params if param in self.large]).run()
        return tree

    # Expressions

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
            self.out.append(Comment(f"line {where.line}: {where.text}"))  # type: ignore[call-arg, arg-type]
            self.announced = where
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

    # Statements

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
                self.add(ast.Expr(node))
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
            self.flush((), memory=not getattr(target.kind, "is_tape", False))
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

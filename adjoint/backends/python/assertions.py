"""Under ADJOINT_STRICT, generated code checks what the passes have taken as proved.

The text of a module is the same with and without. The emitter only marks its syntax tree, and the checks go into
the tree that is parsed from the text. So the very statements that a user reads are run, at their own positions.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from adjoint.analysis.aliasing import has_memory
from adjoint.backends.python.assumptions import Forget, HasType, OwnsItsMemory, Picks, lengths_in
from adjoint.backends.python.emit import Emitter
from adjoint.backends.python.printer import Comment
from adjoint.backends.python.symbols import Symbols
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Function, Loop, Op, Var, blocks_of, bound_inside, walk
from adjoint.ir.types import Dim, Number, Other

CHECKS, SEEN = "__checks__", "__seen__"


class MarkingEmitter(Emitter):
    """Marks each value with its `check`, each subscript with what it `picks`, and each write with what is `live`."""

    def __init__(self, function: Function, symbols: Symbols) -> None:
        super().__init__(function, symbols)
        self.checks: dict[Atom, HasType] = {}
        self.keys_in: dict[Loop, list[Hashable]] = defaultdict(list)
        self.survey(function.body, function.params, {}, [])

    def survey(
        self, block: Block, entering: list[Var], outer: dict[Dim, Hashable], loops: list[Loop]
    ) -> None:
        """A symbolic length has one value from the first variable that mentions it to the end of that block."""
        keys = dict(outer)

        def key_for(dim: Dim) -> Hashable:
            if dim is None or isinstance(dim, int):
                return dim
            if dim not in keys:
                keys[dim] = object()
                for loop in loops:
                    self.keys_in[loop].append(keys[dim])
            return keys[dim]

        def note(found: list[Var]) -> None:
            for var in found:
                if not isinstance(var.type, Other):
                    lengths = [*map(key_for, lengths_in(var.type))]
                    steady = object() if var.is_steady else None
                    self.checks[var] = HasType(var.name or "a value", var.type, lengths, steady)

        note(entering)
        for stmt in block.stmts:
            inside = [*loops, stmt] if isinstance(stmt, Loop) else loops
            for inner in blocks_of(stmt):
                self.survey(inner, bound_inside(stmt), keys, inside)
            note(stmt.results)

    def mark(self, node: Any, atom: Atom) -> None:
        if atom in self.checks:
            node.check = self.checks[atom]

    def expr(self, atom: Atom) -> ast.expr:
        self.mark(node := super().expr(atom), atom)
        return node

    def value(self, op: Op, node: ast.expr) -> None:
        if len(op.results) == 1 and op.fn is not ops.project:
            self.mark(node, op.results[0])
        if op.apart:
            node.picks = Picks(False, op.apart)  # type: ignore[attr-defined]
        super().value(op, node)

    def write(self, op: Op) -> None:
        super().write(op)
        stmt: Any = self.out[-1]
        if isinstance(op.args[0].type, Number):
            target = self.names[op.results[0]]
            others = [name for name, var in self.holders.items() if name != target and has_memory(var)]  # type: ignore[arg-type]
            stmt.live = [target, *others]
        if op.fn in ops.SUBSCRIPTS and (op.apart or op.unique_indices):
            node: Any = (
                stmt.targets[0] if isinstance(stmt, ast.Assign) else getattr(stmt, "target", stmt.value)
            )
            node.picks = Picks(op.unique_indices and op.fn is ops.set_item, op.apart)

    def emit_Loop(self, loop: Loop) -> None:
        super().emit_Loop(loop)
        sides = {side for op in walk(loop.body) if isinstance(op, Op) for side in op.apart}
        pairs = [(key, side) for key, side in sides if (key, not side) in sides]
        self.out[-1].forget = Forget([*self.keys_in[loop], *pairs])  # type: ignore[attr-defined]


class Asserter:
    """Goes through an emitter's tree and the parsed one side by side."""

    def __init__(self) -> None:
        self.checks: list[Callable[..., Any]] = []

    def call(self, check: Callable[..., Any], place: ast.AST, *args: ast.expr) -> ast.expr:
        self.checks.append(check)
        at = _position(place)
        number = ast.Constant(len(self.checks) - 1, **at)
        function = ast.Subscript(_load(CHECKS, place), number, ast.Load(), **at)
        return ast.Call(function, [_load(SEEN, place), *args], [], **at)

    def statement(self, check: Callable[..., Any], place: ast.AST, *names: str) -> ast.stmt:
        return ast.Expr(self.call(check, place, *(_load(name, place) for name in names)), **_position(place))

    def visit_all(self, marked: list[Any], parsed: list[Any]) -> list[Any]:
        out = []
        for own, node in zip((own for own in marked if not isinstance(own, Comment)), parsed, strict=True):
            if names := getattr(own, "live", None):
                out.append(self.statement(OwnsItsMemory(names), node, *names))
            out.append(self.visit(own, node))
            if (forget := getattr(own, "forget", None)) and forget.keys:
                node.body.append(self.statement(forget, node))
                out.append(self.statement(forget, node))  # after a `break`
        return out

    def visit(self, own: Any, node: Any) -> Any:
        if not isinstance(node, ast.AST):
            return node
        array = _subscripted(node) if hasattr(own, "picks") else None
        for field, child in ast.iter_fields(node) if type(own) is type(node) else ():
            if child and (counterpart := getattr(own, field, None)):
                visit = self.visit_all if isinstance(child, list) else self.visit
                setattr(node, field, visit(counterpart, child))
        if array and isinstance(node, ast.Subscript):
            node.slice = self.call(own.picks, node, _load(array, node), node.slice)
        elif array and isinstance(node, ast.Call):
            node.args[1] = self.call(own.picks, node, _load(array, node), node.args[1])
        is_read = not isinstance(getattr(node, "ctx", None), ast.Store)
        return self.call(own.check, node, node) if is_read and hasattr(own, "check") else node


def _subscripted(node: Any) -> str | None:
    """The array in `a[index]` or `add_at(a, index, value)`, if it has a name."""
    return getattr(node.args[0] if isinstance(node, ast.Call) else getattr(node, "value", None), "id", None)


def _position(node: Any) -> dict[str, Any]:
    return {name: getattr(node, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")}


def _load(name: str, place: ast.AST) -> ast.expr:
    return ast.Name(name, ast.Load(), **_position(place))


def add_assertions(tree: ast.Module, marked: Sequence[ast.FunctionDef]) -> dict[str, Any]:
    """To a module whose first functions a `MarkingEmitter` has written. Returns the names that it now needs."""
    asserter = Asserter()
    for own, function in zip(marked, tree.body):
        assert isinstance(function, ast.FunctionDef)
        at = _position(function.body[0])
        start = ast.Assign([ast.Name(SEEN, ast.Store(), **at)], ast.Dict([], [], **at), **at)
        function.body = [start, *asserter.visit_all(own.body, function.body)]
    return {CHECKS: asserter.checks}

"""Lowers expressions. Every operator, subscript and attribute becomes a call."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CodeType
from typing import Any

import gast

from adjoint.errors import a_kind_of
from adjoint.frontend import scopes
from adjoint.frontend.source import Definition, Located
from adjoint.ir import ops
from adjoint.ir.nodes import (
    FALSE,
    NONE,
    TRUE,
    Atom,
    Block,
    Const,
    Effect,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    pack,
)
from adjoint.ir.ops import Local
from adjoint.runtime import language

OPERATORS = {
    "Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv", "Mod": "mod",
    "Pow": "pow", "MatMult": "matmul", "BitAnd": "and_", "BitOr": "or_", "BitXor": "xor",
    "LShift": "lshift", "RShift": "rshift", "USub": "neg", "UAdd": "pos", "Invert": "invert", "Not": "not_",
    "Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Is": "is_", "IsNot": "is_not",
}  # fmt: skip
LONGEST_NESTED_CHAIN = 24
"""A longer chain of conditional expressions is laid out flat, since Python indents only 100 deep."""


def operator_for(node: gast.operator | gast.unaryop | gast.cmpop) -> Callable[..., Any]:
    return getattr(operator, OPERATORS[type(node).__name__])


class Expressions:
    def __init__(self, code: CodeType, definition: Definition, roots: Sequence[gast.AST]) -> None:
        self.code, self.definition = code, definition
        self.children = scopes.match_children(code, roots)
        self.captured = {name for child in self.children.values() for name in child.co_freevars}
        self.scope = {
            name: Local(scopes.printable(name)) for name in sorted(scopes.function_locals(code, roots))
        }
        self.cells = {local for name, local in self.scope.items() if name in self.captured}
        self.free = [Local(name) for name in code.co_freevars]
        self.scope.update((local.name, local) for local in self.free)
        self.cells.update(self.free)
        self.stmts: list[Stmt] = []
        self.move_to(definition.node)

    def move_to(self, node: Located) -> None:
        self.where = self.definition.position(node)

    @contextmanager
    def block(self) -> Iterator[Block]:
        block = Block()
        outer, where, self.stmts = self.stmts, self.where, block.stmts
        yield block
        self.stmts, self.where = outer, where

    def emit(self, fn: object, *args: Atom) -> Var:
        result = Var()
        self.stmts.append(Op([result], fn, list(args), {}, Effect.OPAQUE, self.where))
        return result

    def do(self, fn: object, *args: Atom) -> None:
        self.stmts.append(Op([], fn, list(args), {}, Effect.OPAQUE, self.where))

    def call(self, function: Callable[..., Any], *args: Atom) -> Var:
        return self.emit(ops.call, Const(function), *args)

    def load(self, local: Local) -> Var:
        return self.emit(ops.load, Const(local))

    def store(self, local: Local, value: Atom) -> None:
        self.do(ops.store, Const(local), value)

    @contextmanager
    def when(self, cond: Atom, holds: bool = True) -> Iterator[None]:
        with self.block() as block:
            yield
        self.stmts.append(If([], cond, *((block, Block()) if holds else (Block(), block)), self.where))

    def choose(self, cond: Atom, then: Callable[[], Atom], orelse: Callable[[], Atom]) -> Var:
        chosen, blocks = Local("chosen", is_temporary=True), []
        for arm in (then, orelse):
            with self.block() as block:
                self.store(chosen, arm())
            blocks.append(block)
        self.stmts.append(If([], cond, blocks[0], blocks[1], self.where))
        return self.load(chosen)

    def refuse(self, what: str, way_out: str) -> Atom:
        self.do(ops.unsupported, Const(f"{what} cannot be differentiated"), Const(way_out))
        return NONE

    # Names

    def mangle(self, name: str) -> str:
        owner = (self.definition.class_name or "").lstrip("_")
        return f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name

    def read(self, name: str) -> Atom:
        name = self.mangle(name)
        if name not in self.scope:
            return self.emit(ops.read_global, Const(name))
        value = self.load(self.scope[name])
        return self.emit(ops.read_cell, value) if self.scope[name] in self.cells else value

    def write(self, name: str, value: Atom) -> None:
        name = self.mangle(name)
        if name not in self.scope:
            self.do(ops.write_global, Const(name), value)
        elif self.scope[name] in self.cells:
            self.do(ops.write_cell, self.load(self.scope[name]), value)
        else:
            self.store(self.scope[name], value)

    def assign(self, target: gast.expr, value: Atom) -> None:
        if isinstance(target, gast.Name):
            self.write(target.id, value)
        elif isinstance(target, gast.Attribute):
            self.call(setattr, self.expr(target.value), Const(self.mangle(target.attr)), value)
        elif isinstance(target, gast.Subscript):
            self.call(operator.setitem, self.expr(target.value), self.expr(target.slice), value)
        else:
            assert isinstance(target, (gast.Tuple, gast.List))
            star = next((k for k, t in enumerate(target.elts) if isinstance(t, gast.Starred)), None)
            for element, item in zip(target.elts, self.unpack(value, len(target.elts), star)):
                self.assign(element.value if isinstance(element, gast.Starred) else element, item)

    def unpack(self, value: Atom, count: int, star: int | None) -> list[Atom]:
        if isinstance(value, Pack) and value.cls is tuple and len(value.items) == count and star is None:
            return list(value.items)
        items = self.call(language.unpack, value, Const(count), *([] if star is None else [Const(star)]))
        results = [Var() for _ in range(count)]
        self.stmts.append(Op(results, ops.project, [items], {}, Effect.OPAQUE, self.where))
        return list(results)

    # Expressions

    def expr(self, node: gast.expr) -> Atom:
        method = getattr(self, f"expr_{type(node).__name__}", None)
        if method is None:
            return self.refuse(f"{a_kind_of(node)} expression", "move it out of the function.")
        outer = self.where
        if getattr(node, "lineno", None) and not isinstance(node, gast.Constant):
            self.move_to(node)
        result = method(node)
        self.where = outer
        return result

    def expr_Constant(self, node: gast.Constant) -> Atom:
        return Const(node.value)

    def expr_Name(self, node: gast.Name) -> Atom:
        return self.read(node.id)

    def expr_NamedExpr(self, node: gast.NamedExpr) -> Atom:
        value = self.expr(node.value)
        self.assign(node.target, value)
        return value

    def expr_Attribute(self, node: gast.Attribute) -> Atom:
        return self.call(getattr, self.expr(node.value), Const(self.mangle(node.attr)))

    def expr_Subscript(self, node: gast.Subscript) -> Atom:
        return self.call(operator.getitem, self.expr(node.value), self.expr(node.slice))

    def expr_Slice(self, node: gast.Slice) -> Atom:
        parts = node.lower, node.upper, node.step
        return Pack(slice, tuple(NONE if part is None else self.expr(part) for part in parts))

    def expr_BinOp(self, node: gast.BinOp) -> Atom:
        chain = [node]  # a long sum leans left, and must not cost stack
        while isinstance(left := chain[-1].left, gast.BinOp):
            chain.append(left)
        value = self.expr(left)
        for link in reversed(chain):
            self.move_to(link)
            value = self.call(operator_for(link.op), value, self.expr(link.right))
        return value

    def expr_UnaryOp(self, node: gast.UnaryOp) -> Atom:
        operand = self.expr(node.operand)
        if (
            isinstance(node.op, gast.USub)
            and isinstance(operand, Const)
            and type(operand.value) in (int, float)
        ):
            return Const(-operand.value)
        return self.call(operator_for(node.op), operand)

    def condition(self, node: gast.expr) -> Atom:
        """Only its truth matters, so in `stack and stack[-1] < x` a list need not join a boolean."""

        def operand(part: gast.expr) -> Atom:
            is_stored = isinstance(part, (gast.Name, gast.Attribute, gast.Subscript))
            return self.call(bool, self.expr(part)) if is_stored else self.condition(part)

        return self.expr_BoolOp(node, operand) if isinstance(node, gast.BoolOp) else self.expr(node)

    def expr_BoolOp(self, node: gast.BoolOp, operand: Callable[[gast.expr], Atom] | None = None) -> Atom:
        def rest(values: list[gast.expr]) -> Atom:
            if len(values) == 1:
                return (operand or self.expr)(values[0])
            half = len(values) // 2  # a long chain then nests only as deep as its logarithm
            first = rest(values[:half])
            arms = [lambda: rest(values[half:]), lambda: first]
            return self.choose(first, *(arms if isinstance(node.op, gast.And) else arms[::-1]))

        return rest(node.values)

    def expr_IfExp(self, node: gast.IfExp) -> Atom:
        arms = [node]
        while isinstance(orelse := arms[-1].orelse, gast.IfExp):
            arms.append(orelse)
        if len(arms) <= LONGEST_NESTED_CHAIN:
            return self.choose(
                self.condition(node.test), lambda: self.expr(node.body), lambda: self.expr(node.orelse)
            )
        chosen, taken = Local("chosen", is_temporary=True), Local("taken", True)
        self.store(taken, FALSE)
        for arm in arms:
            with self.when(self.load(taken), False), self.when(self.condition(arm.test)):
                self.store(taken, TRUE)
                self.store(chosen, self.expr(arm.body))
        with self.when(self.load(taken), False):
            self.store(chosen, self.expr(arms[-1].orelse))
        return self.load(chosen)

    def expr_Compare(self, node: gast.Compare) -> Atom:
        def rest(left: Atom, k: int) -> Atom:
            right, op = self.expr(node.comparators[k]), node.ops[k]
            membership = isinstance(op, (gast.In, gast.NotIn))
            holds = self.call(language.is_in if membership else operator_for(op), left, right)
            if isinstance(op, gast.NotIn):
                holds = self.call(operator.not_, holds)
            if k + 1 == len(node.ops):
                return holds
            return self.choose(holds, lambda: rest(right, k + 1), lambda: holds)

        return rest(self.expr(node.left), 0)

    def display(self, elements: list[gast.expr]) -> Var:
        """A list of the elements, some of which may be starred."""
        plain = next((k for k, e in enumerate(elements) if isinstance(e, gast.Starred)), len(elements))
        items = self.emit(ops.bind, Pack(list, tuple(map(self.expr, elements[:plain]))))
        for element in elements[plain:]:
            if isinstance(element, gast.Starred):
                self.call(list.extend, items, self.expr(element.value))
            else:
                self.call(list.append, items, self.expr(element))
        return items

    def expr_List(self, node: gast.List) -> Atom:
        return self.display(node.elts)

    def expr_Set(self, node: gast.Set) -> Atom:
        return self.call(set, self.display(node.elts))

    def expr_Tuple(self, node: gast.Tuple) -> Atom:
        if any(isinstance(element, gast.Starred) for element in node.elts):
            return self.call(tuple, self.display(node.elts))
        return pack(*map(self.expr, node.elts))

    def expr_Dict(self, node: gast.Dict) -> Atom:
        plain = node.keys.index(None) if None in node.keys else len(node.keys)
        pairs = zip(filter(None, node.keys[:plain]), node.values)
        table = self.emit(ops.bind, Pack(dict, tuple(self.expr(part) for pair in pairs for part in pair)))
        for key, value in zip(node.keys[plain:], node.values[plain:]):
            if key is None:
                self.call(dict.update, table, self.expr(value))
            else:
                self.call(operator.setitem, table, self.expr(key), self.expr(value))
        return table

    def expr_JoinedStr(self, node: gast.JoinedStr) -> Atom:
        parts = [self.expr(part) for part in node.values]
        return parts[0] if len(parts) == 1 else self.call(language.join_text, *parts)

    def expr_FormattedValue(self, node: gast.FormattedValue) -> Atom:
        value = self.expr(node.value)
        spec = Const("") if node.format_spec is None else self.expr(node.format_spec)
        if node.conversion == -1:
            return self.call(format, value, spec)
        return self.call(language.format_field, value, Const(chr(node.conversion)), spec)

    def expr_Call(self, node: gast.Call) -> Atom:
        callee = self.expr(node.func)
        if getattr(node.func, "id", None) == "super" and not node.args and "__class__" in self.scope:
            return self.emit(ops.call, callee, self.read("__class__"), self.read(self.code.co_varnames[0]))
        if any(isinstance(a, gast.Starred) for a in node.args) or any(k.arg is None for k in node.keywords):
            args = self.display(node.args)
            keywords = [
                self.emit(ops.bind, Pack(dict, (Const(k.arg), self.expr(k.value))))
                if k.arg
                else self.expr(k.value)
                for k in node.keywords
            ]
            return self.call(language.call_spread, callee, args, *keywords)
        operands = [callee, *map(self.expr, node.args)]
        kwargs = {k.arg: self.expr(k.value) for k in node.keywords if k.arg}
        result = Var()
        self.stmts.append(Op([result], ops.call, operands, kwargs, Effect.OPAQUE, self.where))
        return result

    # Nested scopes

    def closure(self, node: gast.FunctionDef | gast.Lambda | gast.GeneratorExp | gast.ClassDef) -> Atom:
        if node not in self.children:  # the compiler dropped it as unreachable
            return self.refuse("this definition", "give it a line of its own.")
        code = self.children[node]
        defaults, keywords = [], []
        if isinstance(node, (gast.FunctionDef, gast.Lambda)):
            defaults = [self.expr(default) for default in node.args.defaults]
            for name, default in zip(node.args.kwonlyargs, node.args.kw_defaults):
                keywords += [Const(self.mangle(name.id)), self.expr(default)] if default else []
        cells = pack(*(self.load(self.scope[name]) for name in code.co_freevars))
        return self.emit(ops.closure, Const(code), cells, pack(*defaults), Pack(dict, tuple(keywords)))

    def expr_Lambda(self, node: gast.Lambda) -> Atom:
        return self.closure(node)

    def expr_GeneratorExp(self, node: gast.GeneratorExp) -> Atom:
        return self.emit(ops.call, self.closure(node), self.call(iter, self.expr(node.generators[0].iter)))

    def loops(
        self, generators: list[gast.comprehension], iterator: Atom, innermost: Callable[[], object]
    ) -> None:
        """The nested loops of a comprehension."""

        def filtered(conditions: list[gast.expr]) -> None:
            if conditions:
                with self.when(self.condition(conditions[0])):
                    filtered(conditions[1:])
            elif len(generators) > 1:
                self.loops(generators[1:], self.call(iter, self.expr(generators[1].iter)), innermost)
            else:
                innermost()

        item = Var()
        with self.block() as body:
            self.assign(generators[0].target, item)
            filtered(generators[0].ifs)
        self.stmts.append(Loop([], [], [], body, item, iterator, where=self.where))

    def comprehension(
        self, node: gast.ListComp | gast.SetComp | gast.DictComp, cls: type, add: Callable[[Var], object]
    ) -> Var:
        iterator = self.call(iter, self.expr(node.generators[0].iter))
        result = self.emit(ops.bind, Pack(cls, ()))
        outer = self.scope
        self.scope = dict(outer)
        for name in dict.fromkeys(n for g in node.generators for n in scopes.target_names(g.target)):
            local = self.scope[self.mangle(name)] = Local(name)
            if name in self.captured:
                self.cells.add(local)
                self.store(local, self.emit(ops.new_cell))
        self.loops(node.generators, iterator, lambda: add(result))
        self.scope = outer
        return result

    def expr_ListComp(self, node: gast.ListComp | gast.SetComp) -> Atom:
        return self.comprehension(
            node, list, lambda items: self.call(list.append, items, self.expr(node.elt))
        )

    def expr_SetComp(self, node: gast.SetComp) -> Atom:
        return self.call(set, self.expr_ListComp(node))

    def expr_DictComp(self, node: gast.DictComp) -> Atom:
        return self.comprehension(
            node,
            dict,
            lambda table: self.call(operator.setitem, table, self.expr(node.key), self.expr(node.value)),
        )

    def expr_Yield(self, node: gast.Yield) -> Atom:
        return self.emit(ops.yield_, NONE if node.value is None else self.expr(node.value))

    def expr_YieldFrom(self, node: gast.YieldFrom) -> Atom:
        return self.emit(ops.yield_, self.call(iter, self.expr(node.value)), Const("from"))

    def all_of(self, tests: list[Callable[[], Atom]]) -> Atom:
        """Like `and`, for tests that give a bool."""
        first = tests[0]()
        return first if len(tests) == 1 else self.choose(first, lambda: self.all_of(tests[1:]), lambda: FALSE)

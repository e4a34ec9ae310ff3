"""Writes the LLVM function for a kernel's statements, finding their types as it goes.

One pass is enough, because a variable of a kernel keeps the type of its first value.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils
from numba.core.base import BaseContext

from adjoint.backends.numba.direct.operations import OPERATORS, Operations, Untranslatable, Value
from adjoint.backends.numba.direct.pieces import Outliner, Piece
from adjoint.backends.numba.direct.pooling import pool_scratch
from adjoint.backends.numba.direct.syntax import Variables, is_reduction, length
from adjoint.backends.numba.intrinsics.checks import I64
from adjoint.backends.numba.intrinsics.memory import Tagged, forbid_unrolling

LONGEST_UNROLLED = 150
"""The lines of a kernel beyond which LLVM does not unroll its loops, which makes several times as much code."""
LONGEST_WHOLE = 400
"""Those beyond which parts of it are outlined, since LLVM's time grows faster than a function's length."""
_LOCAL = object()


@dataclass
class Unit:
    """What the functions of one kernel share."""

    context: BaseContext
    namespace: Mapping[str, object]
    unrolls: bool
    pieces: dict[Hashable, tuple[ir.Function, types.Type]] = field(default_factory=dict)


def translate(
    context: BaseContext,
    function: ir.Function,
    tree: ast.FunctionDef,
    args: Sequence[types.Type],
    namespace: Mapping[str, object],
) -> types.Type:
    """Fills a function that has Numba's calling convention, and gives the type of its result."""
    unit = Unit(context, namespace, unrolls=length(tree) <= LONGEST_UNROLLED)
    params = {param.arg: typ for param, typ in zip(tree.args.args, args, strict=True)}
    if is_long := length(tree) > LONGEST_WHOLE:
        pool_scratch(tree, namespace)
    return Translator(unit, function, params, tree.body, outlines=is_long).translate()


class Translator:
    def __init__(
        self,
        unit: Unit,
        function: ir.Function,
        params: Mapping[str, types.Type],
        stmts: Sequence[ast.stmt],
        outlines: bool,
    ) -> None:
        self.stmts = stmts
        self.unit, self.context, self.function = unit, unit.context, function
        self.builder = b = ir.IRBuilder(function.append_basic_block("entry"))
        codes = self.context.call_conv.decode_arguments(b, [*params.values()], function)
        b.branch(start := function.append_basic_block())
        b.position_at_end(start)
        self.ops, self.variables = Operations(self.context, b), Variables([*params], stmts)
        self.values: dict[str, Value] = {}
        """For a variable that changes, the code is its address."""
        self.outliner = Outliner(self.variables, self.values, unit.namespace) if outlines else None
        self.exits: list[ir.Block] = []
        self.owned: list[Value] = []
        """The arrays that have been made, and not yet returned."""
        for (name, typ), code in zip(params.items(), codes):
            self.set(name, Value(typ, code))

    def translate(self) -> types.Type:
        *body, last = self.stmts
        if not isinstance(last, ast.Return):
            raise Untranslatable("it does not end by returning")
        self.block(body)
        return self.finish(last.value)

    # Variables

    def get(self, name: str) -> Value:
        value = self.values[name]
        return Value(value.type, self.builder.load(value.code)) if name in self.variables.changing else value

    def set(self, name: str, value: Value) -> None:
        if name not in self.variables.changing:
            self.values[name] = value
            return
        if name not in self.values:
            if self.is_counted(typ := types.unliteral(value.type)):
                raise Untranslatable(f"the array {name} is replaced")
            self.values[name] = Value(typ, cgutils.alloca_once(self.builder, value.code.type))
        typ, address = self.values[name]
        if value.type != typ and self.ops.typing.unify_pairs(typ, types.unliteral(value.type)) != typ:
            raise Untranslatable(f"{name} changes from {typ} to {value.type}")
        self.builder.store(self.ops.cast(value, typ), address)

    def is_counted(self, typ: types.Type) -> bool:
        return isinstance(typ, types.Array) or (
            isinstance(typ, types.BaseTuple) and any(map(self.is_counted, typ))
        )

    # Expressions

    def known(self, node: ast.expr) -> object:
        """The value of a constant or a global, or else `_LOCAL`."""
        if isinstance(node, ast.Name) and node.id not in self.values:
            return self.unit.namespace[node.id] if node.id in self.unit.namespace else vars(builtins)[node.id]
        if isinstance(node, ast.Attribute) and (owner := self.known(node.value)) is not _LOCAL:
            return getattr(owner, node.attr)
        if isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant):
            return OPERATORS[type(node.op)](node.operand.value)
        return node.value if isinstance(node, ast.Constant) else _LOCAL

    def value(self, node: ast.expr) -> Value:
        if (known := self.known(node)) is not _LOCAL:
            return self.ops.constant(known)
        match node:
            case ast.Name(name):
                return self.get(name)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self.ops.apply(OPERATORS[type(op)], [self.value(left), self.value(right)])
            case ast.UnaryOp(sign, operand):
                return self.ops.apply(OPERATORS[type(sign)], [self.value(operand)])
            case ast.Subscript(pointer, index):
                return self.ops.load(self.value(pointer), self.value(index))
            case ast.Attribute(owner, name):
                return self.ops.attribute(self.value(owner), name)
            case ast.Tuple(items):
                return self.ops.pack([*map(self.value, items)])
            case ast.Call(callee, args, []):
                return self.call(callee, [*map(self.value, args)])
        raise Untranslatable(ast.unparse(node))

    def call(self, callee: ast.expr, args: Sequence[Value]) -> Value:
        function = self.known(callee)
        result = (
            self.ops.call(self.value(callee), args) if function is _LOCAL else self.ops.apply(function, args)
        )
        if self.is_counted(result.type):
            if self.exits or not isinstance(result.type, types.Array):
                raise Untranslatable("an array is made in a loop")
            self.owned.append(result)
        return result

    def test(self, node: ast.expr) -> ir.Value:
        return self.ops.cast(self.value(node), types.boolean)

    # Statements

    def block(self, stmts: Sequence[ast.stmt]) -> None:
        for item in self.outliner.split(stmts) if self.outliner else stmts:
            if isinstance(item, Piece):
                self.call_piece(item)
            else:
                self.statement(item)

    def statement(self, stmt: ast.stmt) -> None:
        b, ops = self.builder, self.ops
        match stmt:
            case ast.Assign([ast.Name(name)], node):
                self.set(name, value := self.value(node))
                if self.outliner and value.type == types.int64 and self.variables.is_formula(stmt):
                    self.outliner.formulas[name] = stmt
            case ast.Assign([ast.Subscript(pointer, index)], node):
                value = self.value(node)
                ops.store(self.value(pointer), self.value(index), value)
            case ast.AugAssign(ast.Name(name), op, node):
                self.set(name, ops.apply(OPERATORS[type(op)], [self.get(name), self.value(node)]))
            case ast.AugAssign(ast.Subscript(pointer, index), op, node):
                place = self.value(pointer), self.value(index)
                ops.store(*place, ops.apply(OPERATORS[type(op)], [ops.load(*place), self.value(node)]))
            case ast.Expr(node):
                self.value(node)
            case ast.If(cond, then, orelse):
                with b.if_else(self.test(cond)) as arms:
                    for arm, stmts in zip(arms, (then, orelse)):
                        with arm:
                            self.block(stmts)
            case ast.While(cond, body, []):
                b.branch(head := b.append_basic_block())
                b.position_at_end(head)
                with self.repeating(self.test(cond), head):
                    self.block(body)
            case ast.For(ast.Name(name), ast.Call(callee, args, []), body, []) if self.known(callee) is range:
                self.count(name, args, body)
            case ast.Break():
                b.branch(self.exits[-1])
            case ast.Pass():
                pass
            case _:
                raise Untranslatable(ast.unparse(stmt).partition("\n")[0])

    def count(self, name: str, args: Sequence[ast.expr], body: Sequence[ast.stmt]) -> None:
        b, step = self.builder, self.known(args[2]) if len(args) == 3 else 1
        if step not in (1, -1):
            raise Untranslatable("a range has a step")
        *_, start, stop = I64(0), *(self.ops.cast(self.value(x), types.int64) for x in args[:2])
        before = b.block
        b.branch(head := b.append_basic_block())
        b.position_at_end(head)
        (index := b.phi(I64)).add_incoming(start, before)
        goes_on = b.icmp_signed("<" if step == 1 else ">", index, stop)
        is_fixed = isinstance(start, ir.Constant) and isinstance(stop, ir.Constant)
        with self.repeating(goes_on, head, unrolls=self.unit.unrolls or is_fixed or is_reduction(body)):
            self.set(name, Value(types.int64, index))
            self.block(body)
            index.add_incoming(b.add(index, I64(step), flags=["nsw"]), b.block)

    @contextmanager
    def repeating(self, cond: ir.Value, head: ir.Block, unrolls: bool = True) -> Iterator[None]:
        b = self.builder
        b.cbranch(cond, inner := b.append_basic_block(), after := b.append_basic_block())
        b.position_at_end(inner)
        self.exits.append(after)
        yield
        latch = b.branch(head)
        if not unrolls:
            forbid_unrolling(latch)
        b.position_at_end(self.exits.pop())

    def finish(self, node: ast.expr | None) -> types.Type:
        """Returns a value, and gives its type. The function was declared before that was known."""
        context, b, function = self.context, self.builder, self.function
        nodes = node.elts if isinstance(node, ast.Tuple) else [node or ast.Constant(None)]
        items, blocks = zip(*[(self.value(item), b.block) for item in nodes]) if nodes else ((), ())
        for item in items:
            if item in self.owned:
                self.owned.remove(item)
            elif self.is_counted(item.type):
                context.nrt.incref(b, *item)
        for item in self.owned:
            context.nrt.decref(b, *item)
        kinds = [types.unliteral(item.type) for item in items]
        typ = types.BaseTuple.from_types(kinds) if isinstance(node, ast.Tuple) else kinds[0]
        function.args[0].type = pointer = context.call_conv.get_return_type(typ)
        function.ftype.args = pointer, *function.ftype.args[1:]
        if isinstance(node, ast.Tuple):  # LLVM would take quadratic time over all the items in one block
            for k, (item, block) in enumerate(zip(items, blocks)):
                with b.goto_block(block):
                    place = cgutils.gep_inbounds(b, function.args[0], 0, k)
                    is_ready = item.code.type == place.type.pointee
                    b.store(
                        item.code if is_ready else context.get_value_as_data(b, kinds[k], item.code), place
                    )
            b.ret(callconv.RETCODE_OK)
        else:
            context.call_conv.return_value(b, context.get_return_value(b, typ, items[0].code))
        return typ

    def call_piece(self, piece: Piece) -> None:
        convention, b, pieces = self.context.call_conv, self.builder, self.unit.pieces
        given = [*piece.params.values()]
        if piece.key not in pieces:
            # It is not internal, or LLVM could move loads to the caller, where their tags mean other memory.
            name = f"{self.function.name}.{len(pieces)}"
            function = ir.Function(b.module, convention.get_function_type(types.none, given), name)
            function.attributes.add("noinline")
            inner = Translator(self.unit, function, piece.params, piece.stmts, outlines=False)
            pieces[piece.key] = function, inner.translate()
        (function, result), args = pieces[piece.key], [self.get(name).code for name in piece.params]
        status, values = convention.call_function(b, function, result, given, args)
        with cgutils.if_unlikely(b, status.is_error):
            convention.return_status_propagate(b, status)
        for k, name in enumerate(piece.results):
            if not isinstance(result[k], (types.Number, types.Boolean, types.Array, Tagged)):
                raise Untranslatable(f"{name} may be a record that has gone with its function")
            self.set(name, value := Value(result[k], b.extract_value(values, k)))
            self.owned += [value] * self.is_counted(value.type)

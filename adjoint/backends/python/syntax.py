"""How each operation is spelt in Python."""

from __future__ import annotations

import ast
import operator
from typing import Any

import numpy as np

from adjoint.backends.python.symbols import Symbols, attribute_node, name_node
from adjoint.ir import ops
from adjoint.ir.nodes import Const, Function, Op, is_name
from adjoint.ir.types import Number
from adjoint.runtime import arrays, language

BINARY: dict[Any, type[ast.operator]] = {
    operator.add: ast.Add, operator.sub: ast.Sub, operator.mul: ast.Mult, operator.truediv: ast.Div,
    operator.floordiv: ast.FloorDiv, operator.mod: ast.Mod, operator.pow: ast.Pow, operator.matmul: ast.MatMult,
    operator.and_: ast.BitAnd, operator.or_: ast.BitOr, operator.xor: ast.BitXor,
    operator.lshift: ast.LShift, operator.rshift: ast.RShift,
}  # fmt: skip
UNARY: dict[Any, type[ast.unaryop]] = {
    operator.neg: ast.USub, operator.pos: ast.UAdd, operator.invert: ast.Invert, operator.not_: ast.Not,
}  # fmt: skip
COMPARE: dict[Any, type[ast.cmpop]] = {
    operator.eq: ast.Eq, operator.ne: ast.NotEq, operator.lt: ast.Lt, operator.le: ast.LtE, operator.gt: ast.Gt,
    operator.ge: ast.GtE, operator.is_: ast.Is, operator.is_not: ast.IsNot, language.is_in: ast.In,
}  # fmt: skip
ARRAY_ATTRIBUTES = {
    np.shape: "shape",
    np.ndim: "ndim",
    np.size: "size",
    np.transpose: "T",
    np.result_type: "dtype",
}


def constant_name(node: ast.expr) -> str | None:
    return node.value if isinstance(node, ast.Constant) and is_name(node.value) else None  # type: ignore[return-value]


def display(cls: type, items: list[ast.expr], symbols: Symbols) -> ast.expr:
    if cls is tuple:
        return ast.Tuple(items, ast.Load())
    if cls is list:
        return ast.List(items, ast.Load())
    if cls is dict:
        return ast.Dict(list(items[::2]), items[1::2])
    node = ast.Call(symbols.refer(cls), items, [])
    node.is_slice = cls is slice  # type: ignore[attr-defined]
    return node


def subscript(value: ast.expr, index: ast.expr) -> ast.Subscript:
    def part(node: ast.expr) -> ast.expr:
        if not getattr(node, "is_slice", False):
            return node
        bounds = [None if getattr(arg, "value", 0) is None else arg for arg in node.args]  # type: ignore[attr-defined]
        return ast.Slice(*bounds)

    if isinstance(index, ast.Tuple) and len(index.elts) == 1 and isinstance(part(index.elts[0]), ast.Slice):
        index = index.elts[0]
    inner = ast.Tuple([*map(part, index.elts)], ast.Load()) if isinstance(index, ast.Tuple) else part(index)
    return ast.Subscript(value, inner, ast.Load())


def call(function: ast.expr, args: list[ast.expr], kwargs: dict[str, ast.expr] | None = None) -> ast.Call:
    keywords = [
        ast.keyword(key, value) if is_name(key) else ast.keyword(None, ast.Dict([ast.Constant(key)], [value]))
        for key, value in (kwargs or {}).items()
    ]
    return ast.Call(function, args, keywords)


def expression(op: Op, args: list[ast.expr], kwargs: dict[str, ast.expr], symbols: Symbols) -> ast.expr:
    fn = op.fn
    if isinstance(fn, Function):
        return call(name_node(fn.name), args)
    if fn in (ops.bind, ops.project, ops.keep):
        return args[0]
    if fn is ops.call:
        return call(args[0], args[1:], kwargs)
    if fn is ops.yield_:
        return ast.YieldFrom(args[0]) if len(args) > 1 else ast.Yield(args[0])
    if not kwargs:
        if fn in BINARY:
            return ast.BinOp(args[0], BINARY[fn](), args[1])
        if fn in UNARY:
            return ast.UnaryOp(UNARY[fn](), args[0])
        if fn in COMPARE:
            return ast.Compare(args[0], [COMPARE[fn]()], [args[1]])
        if fn is operator.getitem:
            return subscript(args[0], args[1])
        if fn is getattr and len(args) == 2 and (name := constant_name(args[1])):
            return attribute_node(args[0], name)
        if fn in ARRAY_ATTRIBUTES and len(args) == 1 and not isinstance(op.args[0], Const):
            if isinstance(typ := op.args[0].type, Number) and typ.array:
                return attribute_node(args[0], ARRAY_ATTRIBUTES[fn])
    if getattr(fn, "__objclass__", None) is not None and args:
        return call(attribute_node(args[0], fn.__name__), args[1:], kwargs)
    return call(symbols.refer(fn), args, kwargs)


def assignment(targets: list[ast.expr], value: ast.expr, unpack: bool = False) -> ast.stmt:
    target = ast.Tuple(targets, ast.Store()) if unpack or len(targets) != 1 else targets[0]
    return ast.Assign([target], value)


def update(name: str, value: ast.expr, is_scalar: bool) -> ast.stmt:
    """`x += y` means the same as `x = x + y` only for a scalar."""
    if is_scalar and isinstance(value, ast.BinOp) and getattr(value.left, "id", None) == name:
        return ast.AugAssign(name_node(name), value.op, value.right)
    return assignment([name_node(name)], value)


def write(op: Op, args: list[ast.expr], symbols: Symbols) -> ast.stmt:
    """The statement for a write, whose first operand is a plain name."""
    fn, target = op.fn, args[0]
    if fn is ops.set_item:
        return assignment([subscript(target, args[1])], args[2])
    if fn in (ops.add_item, ops.sub_item):
        return ast.AugAssign(
            subscript(target, args[1]), ast.Add() if fn is ops.add_item else ast.Sub(), args[2]
        )
    if fn is ops.add_at:
        return ast.Expr(call(symbols.refer(arrays.add_at), args))
    if fn is ops.append:
        return ast.Expr(call(attribute_node(target, "append"), args[1:]))
    return ast.AugAssign(target, BINARY[ops.IN_PLACE[fn]](), args[1])  # type: ignore[arg-type]

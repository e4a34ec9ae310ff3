"""The instructions for one operator or call. Numba supplies all but the commonest, so each means what it does there."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from llvmlite import ir
from numba import types
from numba.core import extending
from numba.core.base import BaseContext
from numba.core.typing import Signature

from adjoint.backends.numba.intrinsics.memory import Tagged, load_at, store_at

OPERATORS: dict[type[ast.AST], Callable[..., object]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow},
    **{ast.LShift: operator.lshift, ast.RShift: operator.rshift},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.USub: operator.neg, ast.Not: operator.not_},
}
_COMPARISONS: dict[object, str] = {
    **{operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="},
    **{operator.eq: "==", operator.ne: "!="},
}
_ON_INTEGERS: dict[object, str] = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_ON_FLOATS = {**{key: f"f{name}" for key, name in _ON_INTEGERS.items()}, operator.truediv: "fdiv"}
_ON_BOOLEANS: dict[object, str] = {operator.and_: "and_", operator.or_: "or_", operator.xor: "xor"}
_signatures: dict[Hashable, Signature] = {}
"""Numba would try every overload again for each call."""


class Untranslatable(Exception):
    """The text has something that only Numba's own front end takes."""


class Value(NamedTuple):
    type: types.Type
    code: ir.Value


class Operations:
    def __init__(self, context: BaseContext, builder: ir.IRBuilder) -> None:
        self.context, self.builder, self.typing = context, builder, context.typing_context

    def constant(self, value: object) -> Value:
        typ = types.literal(value) if isinstance(value, int) else self.typing.resolve_value_type(value)
        return Value(typ, self.context.get_constant_generic(self.builder, types.unliteral(typ), value))

    def cast(self, value: Value, typ: types.Type) -> ir.Value:
        if types.unliteral(value.type) == types.unliteral(typ):
            return value.code
        return self.context.cast(self.builder, value.code, types.unliteral(value.type), typ)

    def pack(self, items: Sequence[Value]) -> Value:
        typ = types.BaseTuple.from_types([types.unliteral(item.type) for item in items])
        return Value(typ, self.context.make_tuple(self.builder, typ, [*map(self.cast, items, typ)]))

    def attribute(self, owner: Value, name: str) -> Value:
        typ = types.unliteral(owner.type)
        result = self.typing.resolve_getattr(typ, name)
        if isinstance(result, types.BoundFunction):
            return Value(result, self.cast(owner, result.this))
        getter = self.context.get_getattr(typ, name)
        return Value(result, getter(self.context, self.builder, typ, owner.code, name))

    def load(self, pointer: Value, index: Value) -> Value:
        if not isinstance(typ := pointer.type, Tagged):
            return self.apply(operator.getitem, [pointer, index])
        place = pointer.code, self.cast(index, types.int64)
        return Value(typ.dtype, load_at(self.context, self.builder, typ, *place))

    def store(self, pointer: Value, index: Value, value: Value) -> None:
        if isinstance(typ := pointer.type, Tagged):
            place = pointer.code, self.cast(index, types.int64)
            store_at(self.context, self.builder, typ, *place, self.cast(value, typ.dtype))
        else:
            self.apply(operator.setitem, [pointer, index, value])

    def apply(self, function: object, args: Sequence[Value]) -> Value:
        if isinstance(
            function, extending._Intrinsic
        ):  # Numba would register it anew for each tag, in quadratic time
            given = [x.type if sees_literals(function) else types.unliteral(x.type) for x in args]
            signature, write = function.__wrapped__(self.typing, *given)
            code = write(self.context, self.builder, signature, self._passed(args, signature))
            return Value(signature.return_type, self.context.get_dummy_value() if code is None else code)
        return self._arithmetic(function, args) or self.call(self.constant(function), args)

    def call(self, function: Value, args: Sequence[Value]) -> Value:
        key = function.type, *(x.type for x in args)
        if key not in _signatures:
            if (found := self.typing.resolve_function_type(key[0], key[1:], {})) is None:
                raise Untranslatable(f"{function.type} does not take {key[1:]}")
            _signatures[key] = found
        signature = _signatures[key]
        codes = [function.code] * bool(signature.recvr) + self._passed(args, signature)
        write = self.context.get_function(function.type, signature)
        return Value(signature.return_type, write(self.builder, codes))

    def _passed(self, args: Sequence[Value], signature: Signature) -> list[ir.Value]:
        last = len(signature.args) - 1
        if last >= 0 and isinstance(signature.args[last], (types.StarArgTuple, types.StarArgUniTuple)):
            args = [*args[:last], self.pack(args[last:])]
        return [self.cast(arg, typ) for arg, typ in zip(args, signature.args, strict=True)]

    def _arithmetic(self, function: object, args: Sequence[Value]) -> Value | None:
        """What is one instruction, on two operands of one type."""
        if len(args) != 2 or (typ := types.unliteral(args[0].type)) != types.unliteral(args[1].type):
            return None
        b, codes = self.builder, (args[0].code, args[1].code)
        if typ == types.int64:
            if function in _ON_INTEGERS:
                return Value(typ, getattr(b, _ON_INTEGERS[function])(*codes, flags=["nsw"]))
            if function in _COMPARISONS:
                return Value(types.boolean, b.icmp_signed(_COMPARISONS[function], *codes))
            if function in (max, min):
                return Value(typ, b.select(b.icmp_signed(">" if function is max else "<", *codes), *codes))
        elif isinstance(typ, types.Float):
            if function in _ON_FLOATS:
                return Value(typ, getattr(b, _ON_FLOATS[function])(*codes))
            if function in _COMPARISONS:
                compare = b.fcmp_unordered if function is operator.ne else b.fcmp_ordered
                return Value(types.boolean, compare(_COMPARISONS[function], *codes))
        elif typ == types.boolean and function in _ON_BOOLEANS:
            return Value(typ, getattr(b, _ON_BOOLEANS[function])(*codes))
        return None


def sees_literals(function: object) -> bool:
    return isinstance(function, extending._Intrinsic) and function._prefer_literal

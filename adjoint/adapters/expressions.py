"""numexpr. The value is its own, and the derivative is that of the same expression in NumPy."""

from __future__ import annotations

import ast
import functools
import operator
from collections import ChainMap
from typing import Any

import numpy as np

from adjoint.adapters.common import checked_against, named, varies
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.plain_calls import plainly
from adjoint.ops.hooks import DECLINED
from adjoint.ops.scipy.precision import own_value
from adjoint.runtime import trees

OPERATORS: dict[type, Function] = {
    getattr(ast, node): getattr(np, name)
    for node, _, name in (
        pair.partition(":")
        for pair in """Add:add Sub:subtract Mult:multiply Div:divide FloorDiv:floor_divide Mod:mod Pow:power
        USub:negative UAdd:positive Invert:invert BitAnd:bitwise_and BitOr:bitwise_or BitXor:bitwise_xor
        LShift:left_shift RShift:right_shift Lt:less LtE:less_equal Gt:greater GtE:greater_equal Eq:equal
        NotEq:not_equal""".split()
    )
}
FROM_THE_FRAME = (
    "numexpr looks for `{0}` among the running function's variables",
    'pass every variable in `local_dict`, as in `local_dict={{"{0}": {0}}}`.',
)


def from_parts(real: np.ndarray, imag: np.ndarray) -> Any:
    return real + 1j * imag


@functools.lru_cache(maxsize=256)
def parsed(text: str) -> tuple[ast.expr, list[str]]:
    """The expression, and its variables."""
    nodes = [*ast.walk(tree := ast.parse(text.strip(), mode="eval").body)]
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return tree, sorted({node.id for node in nodes if isinstance(node, ast.Name) and node not in called})


def followed(calls: Calls, tree: ast.expr, variables: Kwargs) -> Any:
    def call(f: Function, *operands: ast.expr, **options: Any) -> Any:
        return calls.apply(f, *(followed(calls, x, variables) for x in operands), **options)

    match tree:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return variables[name]
        case ast.BinOp(a, ast.Pow(), b) if not isinstance(
            b, ast.Constant
        ):  # integers may have negative powers
            return call(np.float_power, a, b)
        case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
            return call(OPERATORS[type(op)], a, b)
        case ast.UnaryOp(op, a):
            return call(OPERATORS[type(op)], a)
        case ast.Attribute(a, "real" | "imag" as name):
            return call(getattr(np, name), a)
        case ast.Call(ast.Name(name), operands, options) if name == "complex" or hasattr(np, name):
            f = from_parts if name == "complex" else getattr(np, name)
            return call(f, *operands, **{str(x.arg): ast.literal_eval(x.value) for x in options})
    calls.refuse(f"numexpr's `{ast.unparse(tree)}` has no derivative rule")


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    if f.__name__ == "re_evaluate":
        calls.refuse("`re_evaluate` does not say which expression it repeats", "call `evaluate`.")
    if f.__name__ != "evaluate":
        return DECLINED if varies(calls, args, kwargs) else plainly(calls, f, args, kwargs)
    given = named(f, args, kwargs)
    given |= given.pop("kwargs")
    (tree, names), out = parsed(given["ex"]), given["out"]
    scope = ChainMap(
        given["local_dict"] or {}, {} if given["local_dict"] is None else given["global_dict"] or {}
    )
    for name in names:
        if name not in scope:
            calls.refuse(*(text.format(name) for text in FROM_THE_FRAME))
    if not varies(calls, out, [scope[name] for name in names]):
        return plainly(calls, f, args, kwargs)
    variables = {name: calls.apply(np.asarray, scope[name]) for name in names}
    result = f(**given | {"local_dict": variables, "out": None if out is None else np.array(out)})
    if trees.is_inexact(result):
        values = calls.apply(np.broadcast_to, followed(calls, tree, variables), result.shape)
        size = max(
            (np.max(np.abs(x), initial=0, where=np.isfinite(x)) for x in variables.values()), default=0
        )
        values = checked_against(calls, values, result, "evaluate", size)
        result = calls.apply(np.asarray, calls.apply(own_value, result, values))
    if out is None:
        return result
    calls.apply(operator.setitem, out, ..., result)
    return out

"""Cuts a block's scratch arrays of one size from one allocation.

Each allocation has branches, and a record that its loop carries. LLVM takes quadratic time over hundreds of those.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from adjoint.backends.numba.direct.syntax import Variables
from adjoint.backends.numba.intrinsics.checks import I64, Typed, Values
from adjoint.backends.numba.intrinsics.memory import ALIGNMENT, Tagged, scratch, tagging

LARGEST_PART = 2**44
"""No memory holds more. The limit keeps the size of a pool from overflowing."""


def _stride(b: ir.IRBuilder, dtype: types.Type, size: ir.Value) -> ir.Value:
    """An odd number of cache lines, as separate blocks would take."""
    line = ALIGNMENT // np.dtype(dtype.name).itemsize
    size = b.select(b.icmp_unsigned(">", size, I64(LARGEST_PART)), I64(LARGEST_PART), size)
    return b.or_(b.and_(b.add(size, I64(line - 1)), I64(-line)), I64(line))


@intrinsic
def _pool_size(typing: Context, dtype: types.NumberClass, size: types.Type, count: types.Type) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        return builder.mul(_stride(builder, dtype.dtype, args[1]), args[2])

    return types.int64(dtype, types.int64, types.int64), write


@tagging
def _part(typing: Context, pool: Tagged, tag: types.IntegerLiteral, size: types.Type, k: types.Type) -> Typed:
    def write(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        return builder.gep(args[0], [builder.mul(_stride(builder, pool.dtype, args[2]), args[3])])

    return Tagged(pool.dtype, tag.literal_value)(pool, tag, types.int64, types.int64), write


def pool_scratch(tree: ast.FunctionDef, namespace: Mapping[str, object]) -> None:
    """A size must be the same for the whole call. Otherwise one address could have several tags in turn."""
    changing = Variables([param.arg for param in tree.args.args], tree.body).changing
    targets = [stmt.targets[0] for stmt in tree.body if isinstance(stmt, ast.Assign)]
    steady = {x.id for x in targets if isinstance(x, ast.Name)} - changing

    def visit(stmts: list[ast.stmt]) -> None:
        alike: dict[tuple[str, str], list[tuple[ast.Assign, list[ast.expr]]]] = defaultdict(list)
        for stmt in stmts:
            match stmt:
                case ast.Assign(_, ast.Call(ast.Name(name), [_, dtype, _, ast.Name(size)] as args)):
                    if namespace.get(name) is scratch and size in steady:
                        alike[ast.dump(dtype), size].append((stmt, args))
                case ast.For() | ast.While() | ast.If():
                    visit(stmt.body)
                    visit(stmt.orelse)
        for (first, args), *others in alike.values():
            if others and isinstance(pool := first.targets[0], ast.Name) and pool.id not in changing:
                for k, (stmt, (*_, tag, count)) in enumerate(others, 1):
                    stmt.value = _call(_part, ast.Name(pool.id, ast.Load()), tag, count, ast.Constant(k))
                args[3] = _call(_pool_size, args[1], args[3], ast.Constant(len(others) + 1))

    visit(tree.body)


def _call(function: object, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Constant(function), [*args], [])  # type: ignore[arg-type]  # it is never compiled by Python

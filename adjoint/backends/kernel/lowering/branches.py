"""The values that come out of a branch."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar

from adjoint.backends.kernel.library.dtypes import dtype_of
from adjoint.backends.kernel.library.list_stacks import Stack
from adjoint.backends.kernel.loop_ir.nodes import (
    Array,
    Assign,
    Name,
    Numeric,
    Pointer,
    Scalar,
    Scope,
    as_length,
    dims_of,
    packed,
    scalar_of,
)
from adjoint.backends.kernel.loop_ir.operations import INT
from adjoint.backends.kernel.lowering.state import State
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir import ops
from adjoint.ir.nodes import Block, Var
from adjoint.ir.polynomials import ZERO, Poly
from adjoint.ir.types import Seq, Shape

T = TypeVar("T")
U = TypeVar("U")


def raises(block: Block) -> bool:
    """Or warns, which is rare enough to be left to NumPy too."""
    return any(getattr(stmt, "fn", None) in (ops.raise_, warnings.warn) for stmt in block.stmts)


def merge(s: State, var: Var, pair: Sequence[object], scopes: list[Scope], moves: list[Assign]) -> object:
    """One value for those of the two arms. `moves` are the assignments that will end the arms."""
    b, typ, (first, second) = s.b, var.type, pair

    def joined(name: Name, values: Sequence[Scalar]) -> Scalar:
        for move, value in zip(moves, values):
            move.targets.append(name)
            move.values.append(value)
        return scalar_of(name)

    def in_arms(change: Callable[[T], U], values: Sequence[T]) -> list[U]:
        changed = []
        for scope, value in zip(scopes, values):
            with b.inside(scope):
                changed.append(change(value))
        return changed

    def length(m: Poly, n: Poly) -> Poly:
        return m if m == n else as_length(joined(Name(INT, b.scope, "n"), (m, n)))

    if first is second or (isinstance(first, Array) and first == second):
        return first
    if isinstance(typ, Seq) and isinstance(first, Stack) and isinstance(second, Stack):
        s.check_hidden(var)
        stack = s.new_list(var, is_private=False)
        in_arms(lambda source: stack.fill(b, source), [first, second])
        return stack
    if isinstance(typ, Shape) and isinstance(first, tuple) and isinstance(second, tuple):
        if len(first) == len(second):
            return tuple(map(length, first, second))
    dtype, numbers = dtype_of(typ), [x for x in pair if isinstance(x, Numeric)]
    if len(numbers) < 2 or len(dims_of(first)) != len(dims_of(second)):
        raise Unsupported("the rank of an array depends on a condition")
    if not dims_of(first):
        return joined(Name(dtype, b.scope, var.name), in_arms(lambda x: b.cast(b.load(x), dtype), numbers))
    dims = tuple(map(length, dims_of(first), dims_of(second)))
    starts = in_arms(lambda x: b.address(b.contiguous(b.as_array(x), dtype)), numbers)
    pointer = Pointer(dtype, b.scope, *dict.fromkeys(m for start in starts for m in start.memories))
    for memory in pointer.memories:
        pointer.memories[0].join(memory)
    joined(pointer, starts)
    return Array(pointer, ZERO, dims, packed(dims))

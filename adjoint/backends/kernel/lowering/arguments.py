"""A kernel's arguments: the parameters that stand for each, and the prologue that unpacks them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from adjoint.backends.kernel.library.dtypes import dtype_of
from adjoint.backends.kernel.library.list_groups import ListGroup
from adjoint.backends.kernel.library.list_stacks import Stack
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.interface import ListForm, Parameter, Use
from adjoint.backends.kernel.loop_ir.nodes import (
    Array,
    Dims,
    Let,
    Memory,
    Name,
    Numeric,
    Pointer,
    as_length,
    packed,
    scalar_of,
)
from adjoint.backends.kernel.loop_ir.operations import INT, Opcode, X
from adjoint.backends.kernel.lowering.plan import Facts, Plan
from adjoint.backends.kernel.unsupported import VARYING_RANK, Unsupported
from adjoint.ir import ops
from adjoint.ir.nodes import Block, Effect, Op, Stmt, Var, operands_of, variables, walk
from adjoint.ir.polynomials import ZERO, poly
from adjoint.ir.types import Dim, Number, Seq, Shape


def describe(stack: Stack) -> tuple[ListForm, str, int]:
    form: ListForm = "tape" if stack.group.is_tape else "floats" if stack.holds_python_numbers else "list"
    return form, "shape" if stack.is_shape else stack.dtype.name, stack.rank


def list_uses(stmts: list[Stmt], groups: dict[Var, ListGroup]) -> dict[ListGroup, Use]:
    """How the statements use each list, so that no more of it is passed than is needed."""
    calls: dict[ListGroup, set[object]] = defaultdict(set)
    for op in walk(Block(stmts)):
        if isinstance(op, Op):
            for var in filter(groups.__contains__, variables(operands_of(op))):
                calls[groups[var]].add(op.fn if op.effect is Effect.WRITE and var is op.args[0] else None)
    uses: dict[ListGroup, Use] = {}
    for group, found in calls.items():
        if group.is_tape and len(found) == 1:
            uses[group] = "push" if ops.append in found else "pop"
        else:
            uses[group] = "read" if found == {None} else "write"
    return uses


class Arguments:
    def __init__(self, b: Builder, facts: Facts, plan: Plan) -> None:
        self.b, self.facts, self.plan = b, facts, plan
        self.fixed: dict[tuple[Var, int], int] = {}
        """The lengths to take as constants, by argument and axis."""
        self.uses: dict[ListGroup, Use] = {}
        self.params: dict[Var, list[Name]] = {}
        self.prologue: list[Let] = []
        self.takes: dict[Var, Parameter] = {}
        self.received: dict[Var, Array | Stack] = {}
        self.owners: dict[Memory, Var] = {}
        self.caller_memory = Memory(escapes=True)
        """Part of every array whose changes f's caller can see, since those may overlap."""

    def receive(self, var: Var) -> Numeric | Dims | Stack:
        typ = var.type
        if isinstance(typ, Seq):
            return self._list(var)
        if isinstance(typ, Shape) and typ.dims is not None:
            self.takes[var] = Parameter("shape", INT.name, len(typ.dims))
            return self._dims(var, self._parameter(var, INT), typ.dims)
        if not isinstance(typ, Number):
            raise Unsupported(f"`{var.name or 'a value'}` is neither a number nor an array")
        if typ.shape is None:
            raise Unsupported(VARYING_RANK)
        param = self._parameter(var, dtype_of(typ))
        if typ.shape:
            return self._array(var, param, self._dims(var, param, typ.shape))
        self.takes[var] = Parameter("number", param.dtype.name, is_exact=self.facts.has_shadow(var))
        param.is_bounded = True
        if (var, 0) in self.fixed:
            return self.b.same(poly(param), poly(self.fixed[var, 0]), Opcode.CHECK_FIXED)
        return scalar_of(param)

    def _parameter(self, var: Var, dtype: np.dtype) -> Name:
        self.params.setdefault(var, []).append(name := Name(dtype, self.b.top, var.name))
        return name

    def _dims(self, var: Var, param: Name, known: Sequence[Dim]) -> Dims:
        dims = []
        for axis, n in enumerate(known):
            self.prologue.append(Let.of(name := Name(INT, self.b.top, "n"), Opcode.LENGTH(X, axis), param))
            length, fixed = as_length(name), self.fixed.get((var, axis), n)
            dims.append(
                self.b.same(length, poly(fixed), Opcode.CHECK_FIXED) if isinstance(fixed, int) else length
            )
        return tuple(dims)

    def _array(self, var: Var, param: Name, dims: Dims) -> Array:
        """The kernel may have to be run again, so it writes to a copy, or its caller keeps one."""
        is_written, is_visible = var in self.plan.overwritten, var in self.facts.visible
        use: Use = "write" if is_written and is_visible else "read"
        self.takes[var] = Parameter("array", param.dtype.name, len(dims), use)
        self.owners[memory := Memory(escapes=True)] = var
        if not (is_written or is_visible):
            self.b.read_only.add(memory)
        if is_visible:
            self.caller_memory.join(memory)
        pointer = Pointer(param.dtype, self.b.top, memory, *[self.caller_memory] * is_visible)
        pointer.hint = param.hint
        self.prologue.append(Let.of(pointer, Opcode.ADDRESS, param))
        array = self.received[var] = Array(pointer, ZERO, dims, packed(dims))
        return self.b.copy_array(array) if is_written and not is_visible else array

    def _list(self, var: Var) -> Stack:
        stack = self.received[var] = Stack(self.b, self.facts.groups[var], is_private=False)
        self.takes[var] = Parameter(*describe(stack), self.uses.get(stack.group, "read"))
        for part in (stack.elements, stack.lengths):
            part.hint = var.name
            self.prologue.append(Let.of(part, Opcode.STACK_OVER, self._parameter(var, part.dtype)))
        return stack

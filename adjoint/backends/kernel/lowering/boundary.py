"""A kernel's arguments and results, and the whole way from statements of the IR to its text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from adjoint.backends.kernel.library.table import dtype_of
from adjoint.backends.kernel.loop_ir.names import INT, Name
from adjoint.backends.kernel.loop_ir.nodes import (
    VARYING_RANK,
    Array,
    Footprint,
    Let,
    Memory,
    Pointer,
    Statement,
    Tag,
    Unsupported,
    packed,
    scalar_of,
)
from adjoint.backends.kernel.lowering.calls import Facts, Plan, RestartLowering
from adjoint.backends.kernel.lowering.list_stacks import Stack
from adjoint.backends.kernel.lowering.statements import SHARED, Regions
from adjoint.backends.kernel.passes.fusion import fuse, mark_parallel
from adjoint.backends.kernel.passes.simplify import simplify
from adjoint.backends.numba.renderer import Printer
from adjoint.ir import ops
from adjoint.ir.nodes import Block, Effect, Op, Stmt, Var, operands_of, variables, walk
from adjoint.ir.polynomials import ZERO, Poly, poly
from adjoint.ir.types import Number, Seq, Shape, may_be_rounded

Fixed = tuple[tuple[int, int, int], ...]
"""Lengths that a kernel takes as constants, each as the position of an argument, an axis and the length."""


@dataclass
class Listing:
    """A kernel's text, and how to call it. `Kernel` says what the words of `takes` and `gives` mean."""

    text: str
    takes: list[str]
    gives: list[str]
    scalars: list[Var] = field(default_factory=list)


class Lowering(Regions):
    def __init__(self, facts: Facts, plan: Plan, guesses: bool) -> None:
        super().__init__(facts, plan, guesses)
        self.params: dict[Var, list[Name]] = {}
        self.prologue: list[Statement] = []
        """It reads the arguments before anything can fail, since Numba does not release arrays on raising."""
        self.takes: dict[Var, str] = {}
        self.fixed: dict[tuple[Var, int], int] = {}
        self.uses: dict[Any, str] = {}
        self.received: dict[Var, Any] = {}
        self.caller_memory = Memory(True)

    def parameter(self, var: Var, dtype: Any = INT) -> Name:
        self.params.setdefault(var, []).append(name := Name(dtype, self.b.top, var.name))
        return name

    def measure(self, template: str, param: Name) -> Poly:
        (name,) = self.length_variables(1, self.b.top)
        self.prologue.append(Let(name, template, (param,)))
        return poly(name)

    def dims(self, var: Var, param: Name, known: Any) -> tuple[Poly, ...]:
        dims = []
        for axis, n in enumerate(known):
            dims.append(self.measure(f"length_of({{}}, {axis})", param))
            if (var, axis) in self.fixed or isinstance(n, int):
                dims[-1] = self.b.same(dims[-1], poly(self.fixed.get((var, axis), n)), "check_fixed")
        return tuple(dims)

    def pointer_to(self, param: Name, *memories: Memory) -> Pointer:
        pointer = Pointer(param.dtype, self.b.top, *memories)
        pointer.hint = param.hint
        self.prologue.append(Let(pointer, "address({}, {})", (param, Tag(memories[0]))))
        return pointer

    def argument(self, var: Var) -> Any:
        typ = var.type
        if isinstance(typ, Seq):
            return self.list_argument(var)
        if isinstance(typ, Shape) and typ.dims is not None:
            self.takes[var] = f"shape int64 {len(typ.dims)}"
            return self.dims(var, self.parameter(var), typ.dims)
        if not isinstance(typ, Number):
            raise Unsupported(f"`{var.name or 'a value'}` is neither a number nor an array")
        if typ.shape is None:
            raise Unsupported(VARYING_RANK)
        param = self.parameter(var, dtype := dtype_of(typ))
        if not typ.shape:
            self.takes[var], param.is_bounded = f"number {dtype} 0" + " read" * self.has_shadow(var), True
            return scalar_of(param)
        dims = self.dims(var, param, typ.shape)
        is_written, is_visible = var in self.plan.overwritten, var in self.facts.visible
        # The kernel may have to be run again, so it writes to a copy, or its caller keeps one.
        self.takes[var] = f"array {dtype} {len(dims)}" + " write" * (is_written and is_visible)
        self.arguments[memory := Memory(True)] = var
        if not (is_written or is_visible):
            self.b.read_only.add(memory)
        if is_visible:
            self.caller_memory.join(memory)
        array = Array(
            self.pointer_to(param, memory, *[self.caller_memory] * is_visible), ZERO, dims, packed(dims)
        )
        self.received[var] = array
        return self.b.copy(array) if is_written and not is_visible else array

    def list_argument(self, var: Var) -> Stack:
        family = self.facts.families[var]
        stack, use = Stack(self.b, family, is_private=False), self.uses.get(family, "read")
        self.takes[var] = describe(stack) + " " + use
        for part in (stack.elements, stack.lengths):
            part.hint, param = var.name, self.parameter(var, part.dtype)
            self.prologue.append(Let(part, "stack_over(work, {}, {})", (param, Tag(part.memories[0]))))
        self.received[var] = stack
        return stack

    def survey(self, stmts: list[Stmt], params: list[Var], results: list[Var]) -> None:
        """Finds how the lists that cross the boundary are used, so that no more is passed than is needed."""
        families, calls = self.facts.families, dict[Any, set[Any]]()
        self.leaving = {families[var] for var in (*params, *results) if var in families}
        for op in walk(Block(stmts)):
            for var in variables(operands_of(op)) if isinstance(op, Op) else ():
                if var in families:
                    is_changed = op.effect is Effect.WRITE and var is op.args[0]  # type: ignore[union-attr]
                    calls.setdefault(families[var], set()).add(op.fn if is_changed else None)  # type: ignore[union-attr]
        for family, found in calls.items():
            if family.is_tape and len(found) == 1:
                self.uses[family] = "push" if ops.append in found else "pop"
            else:
                self.uses[family] = "read" if found == {None} else "write"

    def give(self, params: list[Var], results: list[Var]) -> tuple[list[Any], list[str], list[Var]]:
        """What the kernel returns: the changes to the lists that it was given, and then its results."""
        b, returned, gives, scalars = self.b, list[Any](), [], []
        changed = Footprint.of(b.top.stmts).written
        for var in params:
            if isinstance(stack := self.received.get(var), Stack):
                use = self.uses.get(stack.family, "read")
                if use == "write" and changed.isdisjoint(
                    stack.elements.memories + stack.lengths.memories
                ):  # only a copy of it was
                    use, self.takes[var] = "read", describe(stack) + " read"
                if use == "pop":
                    returned += [stack.height(b, part) for part in (stack.elements, stack.lengths)]
                elif use != "read":
                    returned += self.contents(stack)
        for var in results:
            value = self.value(var)
            self.check_leaving(var)
            if var in self.facts.escaping and getattr(getattr(var.type, "item", None), "array", False):
                raise Unsupported(SHARED)  # a stack holds copies
            same = [k for k, param in enumerate(params) if self.is_received(param, value)]
            gives.append(
                f"argument {same[0]}" if same else describe(value) if isinstance(value, Stack) else "value"
            )
            if same:
                continue
            if isinstance(value, Stack):
                returned += self.contents(value)
            elif isinstance(value, Array):
                if self.caller_memory in value.pointer.memories:
                    self.check_hidden(var)
                others = [x for x in map(self.value, results) if isinstance(x, Array) and x.overlaps(value)]
                is_shared = len(others) > 1 or not self.arguments.keys().isdisjoint(value.pointer.memories)
                if is_shared and var in self.facts.escaping:
                    raise Unsupported(SHARED)
                returned.append(self.exported(value))
            elif isinstance(value, tuple) and all(isinstance(n, Poly) for n in value):
                returned.append(value)
            elif isinstance(var.type, Number):
                returned.append(value)
                scalars.append(var)
                gives[-1] += f" {value.dtype}" if self.facts.has_twin and may_be_rounded(var.type) else ""
            else:
                raise Unsupported(f"`{var.name or 'a value'}` is not a number, an array or a list")
        return returned, gives, scalars

    def is_received(self, param: Var, value: Any) -> bool:
        found = self.received.get(param)
        if isinstance(found, Array) and isinstance(value, Array):
            is_exact = len(param.type.dtypes) == 1  # type: ignore[union-attr]
            return is_exact and self.b.settled(found) == self.b.settled(value)
        return found is not None and found is value

    def contents(self, stack: Stack) -> list[Any]:
        return [self.exported(stack.contents(self.b, part)) for part in (stack.elements, stack.lengths)]

    def exported(self, array: Array) -> Any:
        """A pointer whose memory is to outlive the kernel; or a pointer and a shape, which are to be copied."""
        b = self.b
        array = b.contiguous(array)
        for memory in array.pointer.memories:
            memory.is_pinned = True
        made = array.pointer.allocation
        is_whole = made is not None and b.resolve(made.size) == array.size and array.offset == 0
        if made is None or not is_whole or array.pointer.scope is not b.top or made.returned is not None:
            return b.address(array), array.dims
        made.returned = array.dims
        return array.pointer


def describe(stack: Stack) -> str:
    form = "tape" if stack.family.is_tape else "floats" if stack.holds_python_numbers else "list"
    return f"{form} {'shape' if stack.is_shape else stack.dtype} {stack.rank}"


@dataclass
class Source:
    """The statements of one kernel."""

    name: str
    stmts: list[Stmt]
    params: list[Var]
    results: list[Var]
    facts: Facts
    parallel: bool

    def listing(self, fixed: Fixed = (), guesses: bool = True) -> Listing:
        plan = Plan()
        while True:
            try:
                return self._listing(Lowering(self.facts, plan, guesses), fixed)
            except RestartLowering:
                continue

    def _listing(self, lowering: Lowering, fixed: Fixed) -> Listing:
        lowering.fixed = {(self.params[k], axis): n for k, axis, n in fixed}
        lowering.survey(self.stmts, self.params, self.results)
        for var in sorted(self.params, key=lambda var: getattr(var.type, "shape", None) == ()):
            lowering.value(var)  # lengths first: an integer that equals one is then known by that name
        lowering.block(Block(self.stmts))
        returned, gives, scalars = lowering.give(self.params, self.results)
        body = simplify(fuse(lowering.b.top.stmts), returned)
        if self.parallel:
            mark_parallel(body)
        params = [name for var in self.params for name in lowering.params[var]]
        text = Printer().function(self.name, params, lowering.prologue, body, returned)
        return Listing(text, [lowering.takes[var] for var in self.params], gives, scalars)

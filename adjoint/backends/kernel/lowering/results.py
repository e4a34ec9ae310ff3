"""What a kernel returns: the changes to the lists that it was given, and then its results."""

from __future__ import annotations

from adjoint.backends.kernel.library.list_stacks import Stack
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.interface import Result
from adjoint.backends.kernel.loop_ir.nodes import Array, Copied, Pointer, Returned, Scalar
from adjoint.backends.kernel.loop_ir.traversal import Footprint
from adjoint.backends.kernel.lowering.arguments import describe
from adjoint.backends.kernel.lowering.precision import check_leaving
from adjoint.backends.kernel.lowering.state import State
from adjoint.backends.kernel.unsupported import SHARED, Unsupported
from adjoint.ir.nodes import Var
from adjoint.ir.polynomials import Poly
from adjoint.ir.types import Number, Seq, may_be_rounded


def changed_lists(s: State, params: list[Var]) -> list[Returned]:
    b, takes, returned = s.b, s.arguments.takes, list[Returned]()
    changed = Footprint.of(b.top.stmts).written
    for var in params:
        if isinstance(stack := s.arguments.received.get(var), Stack):
            if takes[var].use == "write" and changed.isdisjoint(
                stack.elements.memories + stack.lengths.memories
            ):
                takes[var] = takes[var]._replace(use="read")  # only a copy of it is written to
            if takes[var].use == "pop":
                returned += [stack.height(b, part) for part in (stack.elements, stack.lengths)]
            elif takes[var].use != "read":
                returned += _contents(b, stack)
    return returned


def give(s: State, var: Var, params: list[Var], results: list[Var]) -> tuple[Result, list[Returned]]:
    """How one of the results gets to the caller, and what the kernel returns for it."""
    value, escapes = s.value(var), var in s.facts.escaping
    check_leaving(s, var)
    if var in s.facts.powers:
        raise Unsupported("a power of integers may be needed as an integer")
    if escapes and isinstance(var.type, Seq) and var.type.item and var.type.item.array:
        raise Unsupported(SHARED)  # a stack holds copies
    for k, param in enumerate(params):
        if _is_received(s, param, value):
            return Result("argument", position=k), []
    if isinstance(value, Stack):
        return Result(*describe(value)), _contents(s.b, value)
    if isinstance(value, Array):
        if s.arguments.caller_memory in value.pointer.memories:
            s.check_hidden(var)
        others = [x for x in map(s.value, results) if isinstance(x, Array) and x.overlaps(value)]
        if escapes and (len(others) > 1 or not s.arguments.owners.keys().isdisjoint(value.pointer.memories)):
            raise Unsupported(SHARED)
        return Result("value"), [_exported(s.b, value)]
    if isinstance(value, tuple) and all(isinstance(n, Poly) for n in value):
        return Result("value"), [value]
    if isinstance(var.type, Number) and isinstance(value, Scalar):
        is_narrow = s.facts.has_fallback and may_be_rounded(var.type)
        return Result("value", value.dtype.name if is_narrow else ""), [value]
    raise Unsupported(f"`{var.name or 'a value'}` is not a number, an array or a list")


def _is_received(s: State, param: Var, value: object) -> bool:
    found = s.arguments.received.get(param)
    if isinstance(found, Array) and isinstance(value, Array):
        is_exact = isinstance(param.type, Number) and len(param.type.dtypes) == 1
        return is_exact and s.b.settled(found) == s.b.settled(value)
    return found is not None and found is value


def _contents(b: Builder, stack: Stack) -> list[Returned]:
    return [_exported(b, stack.contents(b, part)) for part in (stack.elements, stack.lengths)]


def _exported(b: Builder, array: Array) -> Pointer | Copied:
    """A pointer whose memory is to outlive the kernel; or a pointer and a shape, which are to be copied."""
    array = b.contiguous(array)
    for memory in array.pointer.memories:
        memory.escapes = True
    made = array.pointer.allocation
    is_whole = made is not None and b.resolve(made.size) == array.size and array.offset == 0
    if made is None or not is_whole or array.pointer.scope is not b.top or made.returned is not None:
        return Copied(b.address(array), array.dims)
    made.returned = array.dims
    return array.pointer

"""Lets a recursive function change its caller's arrays, lists and variables, as backtracking and memo tables do.

The callee stays pure: it changes a copy, and returns that beside its value. The caller hands the original over, so
that alias analysis allows it no other name, and `transforms.recursion` can then do without the copies.
"""

from __future__ import annotations

from adjoint.analysis.aliasing import has_memory
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Const, Effect, Pack, Var, pack, pack_items
from adjoint.ir.types import Number, Seq, with_activity
from adjoint.runtime import arrays
from adjoint.specialize.core.callees import CompiledCallee
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Array, Template, Value
from adjoint.specialize.interpreter.signatures import Signature


def open_lists(s: Specialiser, signature: Signature) -> None:
    """A list of numbers that a recursion changes has no known length."""
    for box in signature.boxes:
        if box.cls is list and not box.frozen and isinstance(box.state, Pack) and box.state.cls is list:
            if all(isinstance(x, (Var, Const)) and isinstance(x.type, Number) for x in box.state.items):
                s.put(box, s.new_list(list(box.state.items)))


def thaw(s: Specialiser, callee: CompiledCallee, signature: Signature) -> dict[int, Value]:
    """At the start of a callee. Returns the states that its copies start with."""
    callee.changeable = {k: copy for k, (_, copy) in signature.holders.items()}
    for k, box in callee.changeable.items():
        box.frozen = False
        if k in callee.changes and isinstance(state := box.state, Var) and has_memory(state):
            fn = list if isinstance(state.type, Seq) else arrays.snapshot
            box.state = s.emit(fn, [state], state.type, generated=True)
            box.state.name = state.name
    return {k: box.state for k, box in callee.changeable.items()}


def with_changes(
    s: Specialiser, callee: CompiledCallee, before: dict[int, Value], value: Template
) -> Template:
    """What a callee returns. If it has changed more than was assumed, it must be compiled again."""
    changes = sorted({*callee.changes, *(k for k in before if callee.changeable[k].state is not before[k])})
    if changes != callee.changes:
        callee.changes, callee.result, callee.is_stale = changes, None, True
    states = [callee.changeable[k].state for k in changes]
    if not all(isinstance(x, (Var, Const)) and isinstance(x.type, (Number, Seq)) for x in states):
        s.give_up("a recursion replaces one of its caller's variables by another sort of value")
    return pack(value, *states) if changes else value


def handed_over(s: Specialiser, callee: CompiledCallee, signature: Signature) -> list[Atom]:
    """The operands of a call. To copy an array in each call could make a recursion quadratic, so it keeps to one."""
    operands: list[Atom] = list(signature.operands)
    for k in callee.changes:
        box = signature.holders[k][0] if k in signature.holders else None
        if box is None or (callee in s.callees.open and box is not callee.changeable[k]):
            s.give_up(f"`{callee.function.name}` writes to an argument that differs from call to call")
        if has_memory(x := operands[k]):
            operands[k] = s.emit(ops.hand_over, [x], x.type, Effect.WRITE, generated=True)
    return operands


def take_changes(s: Specialiser, callee: CompiledCallee, signature: Signature, returned: Value) -> Value:
    """After a call. Returns its value."""
    if not callee.changes:
        return returned
    value, *states = pack_items(returned)
    for k, state in zip(callee.changes, states):
        box = signature.holders[k][0]
        if isinstance(box, Array):
            state = state.state
            state.type, state.name = with_activity(box.state.type, state.type.maybe_active), box.state.name
        s.put(box, state)
    return value

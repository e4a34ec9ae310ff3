"""The operations that belong to the IR itself. Every other operation is a library function."""

from __future__ import annotations

import operator
from dataclasses import dataclass

import numpy as np

from adjoint.runtime import keys


@dataclass(frozen=True, eq=False)
class Intrinsic:
    name: str


@dataclass(eq=False)
class Local:
    """A Python variable: a slot that may be assigned many times. Specialising removes them all."""

    name: str
    is_flag: bool = False
    is_temporary: bool = False
    """It is read only by the expression that assigns it."""
    is_result: bool = False
    """It holds what the function returns, so every path that reads it has assigned it."""


@dataclass(frozen=True, eq=False)
class Level:
    """One of the derivatives that are being taken inside one another."""

    is_forward: bool
    is_nested: bool


# What the front end emits.
load = Intrinsic("load")  # (local) -> value
store = Intrinsic("store")  # (local, value)
delete = Intrinsic("delete")  # (local)
read_global = Intrinsic("read_global")  # (name) -> value
write_global = Intrinsic("write_global")  # (name, value)
new_cell = Intrinsic("new_cell")  # () -> cell
read_cell = Intrinsic("read_cell")  # (cell) -> value
write_cell = Intrinsic("write_cell")  # (cell, value)
closure = Intrinsic("closure")  # (code, cells, defaults, keyword defaults) -> function
call = Intrinsic("call")  # (callee, *args, **kwargs) -> value; operators and attributes are calls too
yield_ = Intrinsic("yield")  # (value) -> sent
unsupported = Intrinsic("unsupported")  # (cause, way out)

# Both before and after specialising.
bind = Intrinsic("bind")  # (atom) -> the same value, named
project = Intrinsic("project")  # (tuple) -> each of its items
raise_ = Intrinsic("raise")  # (), (error) or (error, cause)

# Writes. Each consumes its first operand and returns it changed, so they read as pure functions.
set_item = Intrinsic("set_item")  # (a, index, value) -> a
add_item = Intrinsic("add_item")  # (a, basic index, value) -> a
sub_item = Intrinsic("sub_item")  # (a, basic index, value) -> a
add_at = Intrinsic("add_at")  # (a, any index, value) -> a; a repeated index counts each time
append = Intrinsic("append")  # (list, value) -> list
pop = Intrinsic("pop")  # (list) -> list, value
hand_over = Intrinsic("hand_over")  # (a) -> a, for a callee or a caller that goes on writing to it

keep = Intrinsic("keep")  # (value) -> itself, or a copy if its memory may be overwritten
enter = Intrinsic("enter")  # (manager); with `leave`, it brackets the body of a `with`
leave = Intrinsic("leave")  # ()

# A derivative that is yet to be taken, of the statements between the two markers.
begin = Intrinsic("begin")  # (*inputs) -> the same values, as independent variables
end_reverse = Intrinsic("end_reverse")  # (inputs, outputs, cotangents, level) -> one cotangent per input
end_forward = Intrinsic("end_forward")  # (inputs, outputs, tangents, level) -> one tangent per output
boundary = Intrinsic("boundary")  # (); a primal ends here, and its pullback starts

# The statements between these two are written for one example, and are yet to be run for a whole batch.
begin_batch = Intrinsic("begin_batch")  # (*stacks) -> one example of each
end_batch = Intrinsic("end_batch")  # (examples, outputs, size) -> each output, stacked

# Custom rules. The last operand is the `Level` that the mark is for; a `detach` for None is for all.
detach = Intrinsic("detach")  # (value, level) -> it, with no derivative
tangent_of = Intrinsic("tangent_of")  # (value, level) -> zeros, with its derivative
graft = Intrinsic("graft")  # (carrier, value, level) -> the value, with the carrier's derivative
custom = Intrinsic(
    "custom"
)  # (inputs, values, captured, pullback of (*seeds, *captured), level) -> the values

# Checkpoints
recompute_from = Intrinsic("recompute_from")  # (token); what lies between these two is run again, not saved
recompute_to = Intrinsic("recompute_to")  # (token)
checkpoint_iteration = Intrinsic(
    "checkpoint_iteration"
)  # (snapshots); the loop whose body holds it is checkpointed

SUBSCRIPTS = (operator.getitem, set_item, add_item, sub_item, add_at)
MEASURES = (len, np.shape, np.size)
SUMS = (operator.add, operator.sub, operator.iadd, operator.isub)
DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
RULE_OPERATIONS = (detach, tangent_of, graft, custom)
CHECKPOINTS = (recompute_from, recompute_to, checkpoint_iteration)
WITHOUT_EFFECT = (
    end_reverse,
    end_forward,
    boundary,
    begin_batch,
    end_batch,
    np.errstate,  # each can be entered only once
    enter,
    leave,
    raise_,
    keys.new_slots,
    keys.claim,
    *CHECKPOINTS,
)
"""These stay where they are, but running them twice does no harm."""
SLOT_OPS = (load, store, delete)
IN_PLACE = {
    getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name)
    for name in "add sub mul truediv floordiv mod pow matmul and_ or_ xor lshift rshift".split()
}
"""Each augmented assignment, and its plain operator."""

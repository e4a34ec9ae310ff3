"""Lets compiled code hand the user's functions to a library that calls them out of sight, as a solver does.

The library's results are constants. An adapter then gives them a derivative, from an inlined call of the function.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adjoint.analysis.batches import has_effect
from adjoint.errors import NotStatic
from adjoint.ir import ops
from adjoint.ir.dynamic_calls import Build
from adjoint.ir.nodes import NONE, Block, Effect, Op, walk
from adjoint.ir.types import Type
from adjoint.runtime.exits import SideExit
from adjoint.specialize.core.regions import has_lasting_changes
from adjoint.specialize.core.speculation import Exit
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Unreachable, Value
from adjoint.specialize.speculation.exports import Exports, combined

IN_DOUBT = Block()
"""Stands for the arm that every such call leaves out."""
MOST_DOUBTS = 3
"""After so many side exits, such calls are left to the general translation."""


class UnseenCall:
    """An operation that rebuilds closures and containers from its operands, and calls a function with them."""

    def __init__(self, name: str, function: Callable[..., object], build: Build, exit: int) -> None:
        self.__name__, self.function, self.build, self.exit = name, function, build, exit

    def __call__(self, *operands: object) -> object:
        if (results := self.function(*self.build(iter(operands), {}))) is None:
            raise SideExit(self.exit)
        return results


def call_unseen(
    s: Specialiser, name: str, function: Callable[..., object], args: Sequence[Value], types: Sequence[Type]
) -> list[Value]:
    """`function(*args)` has no effect. It returns results of these types, or None to take a side exit.

    Each function among the arguments must also go through `inline_whole`.
    """
    s.may_gain_by_speculating = True
    speculation, reason = s.speculation, f"`{name}` is checked at run time"
    if speculation is None or s.trials or s.externals.is_standalone:
        s.give_up(reason)
    if id(IN_DOUBT) in speculation.profile.exited and speculation.profile.exits >= MOST_DOUBTS:
        s.give_up(f"the results of `{name}` need a closer look")
    exports = Exports(s)
    build = combined(tuple, map(exports.value, args))
    if exports.has_objects:
        s.give_up(f"`{name}` is given an object that a dynamic call has returned")
    if IN_DOUBT not in (blocks := [exit.block for exit in speculation.exits]):
        speculation.exits.append(Exit(IN_DOUBT, NotStatic(f"a result of `{name}` may be in doubt", s.where)))
    call = UnseenCall(name, function, build, [*blocks, IN_DOUBT].index(IN_DOUBT))
    speculation.has_unseen_calls = True
    operands = [
        s.emit(ops.detach, [x, NONE], x.type, Effect.VIEW, generated=True) if x.type.maybe_active else x
        for x in exports.operands
    ]
    return [*map(s.wrap, s.emit_several(call, operands, {}, types, Effect.PURE))]


def inline_whole(s: Specialiser, function: Value, args: Sequence[Value]) -> Value:
    """A call with no arm left out. That shows that the function has no effect, wherever a library calls it."""
    speculation, start, count = s.speculation, s.now(), len(s.stmts)
    s.speculation = None
    try:
        result = s.call(function, list(args), {})
    except Unreachable:
        s.give_up("a solver's callback always raises")
    finally:
        s.speculation = speculation
    operations = (stmt for stmt in walk(Block(s.stmts[count:])) if isinstance(stmt, Op))
    if has_lasting_changes(s, start) or any(map(has_effect, operations)):
        s.give_up("a solver's callback has an effect")
    return result

"""Lists that may be empty. NumPy makes a vector of floats of `[]`, whatever the list would have held."""

from __future__ import annotations

import operator

from adjoint.analysis import inference
from adjoint.ir import ops
from adjoint.ir.guards import Apply, Same, present_value
from adjoint.ir.nodes import Atom, If, Loop, Op, Pack, Var, is_static, static_value
from adjoint.ir.types import Number, Seq, join_numbers, with_activity, with_sizes
from adjoint.specialize.core.known_values import given_integer
from adjoint.specialize.core.state import Either, Specialiser
from adjoint.specialize.core.values import Callee


def widen_call(s: Specialiser, result: Var, fn: Callee, args: list[Atom], kwargs: dict[str, Atom]) -> None:
    """Gives the result of a call the types that it would have if a list among its operands were empty."""
    if not isinstance(result.type, Number):
        return

    def type_with(k: int, stand_in: Atom) -> Number | None:
        outcome = inference.infer(fn, [*args[:k], stand_in, *args[k + 1 :]], kwargs)
        return outcome.type if outcome and isinstance(outcome.type, Number) else None

    for k, x in enumerate(args):
        if isinstance(x.type, Seq) and (empty := type_with(k, Pack(list, ()))):
            if _differ(result.type, empty) and not has_items(s, x):
                settle_for(s, result, result.type, empty)
        elif x in s.either and (filled := type_with(k, Var(s.either[x].filled))):
            settle_for(s, result, filled, type_with(k, Var(s.either[x].empty)))


def widen_subscript(s: Specialiser, result: Var, x: Atom, index: Atom) -> None:
    if x in s.either and (filled := inference.subscript(s.either[x].filled, index)):
        empty = s.either[x].empty
        is_out_of_range = empty.shape == (0,) and inference.is_integer(index)
        settle_for(s, result, filled, None if is_out_of_range else inference.subscript(empty, index))


def settle_for(s: Specialiser, result: Var, filled: Number, empty: Number | None) -> None:
    """`empty` is None for an operation that would raise. So `pairs[:, 0]` has its usual type again."""
    if empty is not None and _differ(filled, empty):
        s.either[result] = Either(filled, empty)
    typ = filled if empty is None else join_numbers(filled, empty)
    result.type = with_sizes(with_activity(typ, result.type.maybe_active))


def has_items(s: Specialiser, x: Atom, filled: frozenset[Atom] = frozenset()) -> bool:
    """Whether a list is proved not to be empty, given that those which are `filled` are not."""
    if x in filled or x in s.filled or (s.guard_scope is not None and x in s.guard.sizes):
        return True  # the guard takes a list of numbers only if it has some
    if (op := s.defs.get(x)) is not None:
        if op.fn is ops.bind and isinstance(op.args[0], Pack):
            return bool(op.args[0].items)
        return op.fn is ops.append or (op.fn in (ops.set_item, list) and has_items(s, op.args[0], filled))
    if not isinstance(x, Var) or (region := s.regions.get(x)) is None:
        return False
    k = region.results.index(x)
    if isinstance(region, If):
        return all(has_items(s, arm.outs[k], filled) for arm in (region.then, region.orelse))
    if has_items(s, region.inits[k], filled):
        return has_items(s, region.body.outs[k], filled | {region.params[k]})
    return has_items(s, region.body.outs[k], filled) and is_entered(s, region)


def is_entered(s: Specialiser, loop: Loop) -> bool:
    """Whether a loop runs at all. If that follows from what exists before the call, the guard checks it."""
    if not isinstance(loop.over, Pack):
        return False
    if is_static(loop.over):
        return bool(static_value(loop.over))
    measure = s.defs.get(loop.over.items[0]) if len(loop.over.items) == 1 else None
    if (
        measure
        and measure.fn is len
        and isinstance(measure.args[0].type, Seq)
        and has_items(s, measure.args[0])
    ):
        return True
    if (count := given_integer(s, Op([], len, [loop.over]))) is None:
        return False
    is_entered = present_value(count) > 0
    s.guard.require(Same(Apply(operator.lt, 0, count), is_entered))
    return is_entered


def _differ(a: Number, b: Number) -> bool:
    return (a.rank, a.category) != (b.rank, b.category)

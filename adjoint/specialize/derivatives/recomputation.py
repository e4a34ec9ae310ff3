"""`checkpoint` and `checkpointed` in compiled code: each emits the operations that tell the pullback what to rerun."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adjoint.analysis import inference
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Const, Remark
from adjoint.runtime import schedule
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Indexed, Partial, Value
from adjoint.specialize.data.iteration import consume, iterator_of
from adjoint.specialize.data.operands import as_atom
from adjoint.specialize.interpreter import calls

SNAPSHOTS = 32
REVERSED_TWICE = "nothing is recomputed here under a second reverse mode: `hvp` and `hessian` keep the bound"


def recomputed(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    return function(*args, **kwargs)


def make_checkpoint(s: Specialiser, _: object, function: Value) -> Value:
    return Partial(Const(recomputed), [function], {})


@calls.handles(recomputed)
def _recomputed_call(s: Specialiser, _: object, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    s.do(ops.recompute_from, token := Const(object()))
    value = s.call(function, list(args), kwargs)
    s.do(ops.recompute_to, token)
    return value


def checkpointed_loop(s: Specialiser, _: object, steps: Value, snapshots: Value = Const(SNAPSHOTS)) -> Value:  # noqa: B008
    source, limit = iterator_of(s, steps), as_atom(s, snapshots)
    if not isinstance(source, Indexed) or not inference.is_integer(limit) or getattr(limit, "value", 1) < 1:
        s.give_up("`checkpointed` needs a range or a sequence, and a positive number of snapshots")
    if not isinstance(limit, Const):
        s.do(schedule.check_snapshots, limit)
    if sum(not level.is_forward for level in s.levels) > 1:  # the outer one would save every recomputation
        s.remarks.append(Remark(s.where, "memory", REVERSED_TWICE))
        return source
    consume(s, source)

    def item(k: Atom) -> Value:
        if source.unroll is None and not isinstance(k, Const):
            s.do(ops.checkpoint_iteration, limit)
        return source.item(k)

    return Indexed(source.length, item, source.unroll, checks=source.checks)

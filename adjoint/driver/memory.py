"""The pass that keeps what is saved for the pullback within its budget, and the restart of a call that outgrows it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from adjoint.driver.compiled import Version
from adjoint.driver.steps import Compilation
from adjoint.errors import warn_at
from adjoint.ir.nodes import Op, Remark, walk
from adjoint.runtime.budgets import UNREPEATABLE, Depth, OverBudget, budget_for, in_words, refuse_for_memory
from adjoint.runtime.exits import Outgrown, OutputGate
from adjoint.runtime.tapes import TapeOverflow
from adjoint.specialize.core.callees import NewCallPlan
from adjoint.transforms.autodiff.reverse.bounding import Bounding, Bounds, taped_loops, watch_for
from adjoint.transforms.autodiff.reverse.checkpoints import NOT_REPLAYED
from adjoint.transforms.autodiff.reverse.loop_tapes import Tapes
from adjoint.transforms.autodiff.reverse.segments import checkpoint_loops
from adjoint.transforms.ties.probing import reports_in


def bound_memory(c: Compilation) -> None:
    """Code that is exported, or compiled for no real arguments, has only the checkpoints that the user has written."""
    bounds = None if c.externals.is_standalone or c.assumptions else _decide(c)
    for where in checkpoint_loops(c.program.function.body):
        c.program.remarks.append(Remark(where, "memory", NOT_REPLAYED))
        if where is not None:
            warn_at(where, NOT_REPLAYED)
    if bounds is not None:
        for loop, watch in bounds.watches.items():  # only now, so that no replay has one
            loop.watch = watch
        text = f"the loop is checkpointed, to stay within {in_words(bounds.budget.bytes)}"
        c.program.remarks += [Remark(loop.where, "memory", text) for loop in bounds.checkpointed]
        c.version.tape_limit = bounds.limit if bounds.watches else None
        c.version.watched_at = next((loop.where for loop in bounds.watches), None)
        c.version.next_depth = Depth(bounds.depth + 1) if bounds.has_deeper else None
        c.version.is_speculative |= bounds.has_deeper
    _gate_output(c)


def _decide(c: Compilation) -> Bounds | None:
    settings, may_restart = c.settings, c.may_restart
    bounding = Bounding(c.program.function, c.externals.guard, settings.memory, settings.backend == "numba")
    bounds = bounding.decide(settings.checkpoint_depth, may_restart)
    if not c.callees:
        return bounds
    is_tight = settings.checkpoint_depth or settings.memory is not None or (bounds and bounds.depth)
    if is_tight and c.externals.call_plan.drop_helpers():  # only loops that are inlined can be checkpointed
        raise NewCallPlan
    for callee in c.callees:
        for loop in taped_loops(callee.body, tapes := Tapes(callee.body)):
            bounds = bounds or Bounds(budget_for(settings.memory), settings.checkpoint_depth)
            bounds.has_deeper |= may_restart and not is_tight
            bounds.watches[loop] = watch_for(loop, tapes, bounds.limit, bounds.budget)
    return bounds


def _gate_output(c: Compilation) -> None:
    """Output cannot be undone, so a call that starts again skips what it has shown."""
    version, body = c.version, c.program.function.body
    if c.program.output and (version.next_depth or c.settings.gate):
        version.gate, reports = c.settings.gate or OutputGate(), reports_in(body)
        for op in walk(body):
            if isinstance(op, Op) and (op.fn is print or op in reports):
                op.gate = version.gate.is_open


def restarting(version: Version, primal: Callable[..., Any]) -> Callable[..., Any]:
    """A primal that gives way to a version with more checkpoints, if it outgrows its budget."""
    gate, depth = version.gate, version.next_depth
    if (limit := version.tape_limit) is not None:
        for kernel in version.kernels:
            kernel.limit = limit + limit // 8  # a tape grows by an eighth at a time
    elif gate is None and depth is None:
        return primal

    def run(*args: object) -> Any:
        if gate is not None:
            gate.start()
        try:
            return primal(*args)
        except (OverBudget, MemoryError) as error:
            if depth is None and limit is not None and isinstance(error, TapeOverflow):
                refuse_for_memory(error.args[0], limit, UNREPEATABLE, version.watched_at)
            if depth is None:
                raise
            version.recompile_with(replace(version.settings, checkpoint_depth=depth, gate=gate))
        except Outgrown:
            pass
        if gate is not None:
            gate.interrupt()
        raise Outgrown(None)

    return functools.update_wrapper(functools.partial(run), primal)

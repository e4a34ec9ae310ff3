"""The passes that give a version its meters."""

from __future__ import annotations

import functools

from adjoint.analysis.work import estimate
from adjoint.backends.python.costs import overhead
from adjoint.driver import tiers
from adjoint.driver.meters import Meter
from adjoint.driver.steps import Compilation
from adjoint.frontend.callees import name_of
from adjoint.ir.guards import Apply, list_of
from adjoint.ir.nodes import Loop, walk
from adjoint.ir.shapes import shape_of

WITH_PULLBACK, WITH_BATCHED_PULLBACK = 2, 10
"""The whole overhead of reverse mode, as a multiple of the primal's."""


def add_meter(c: Compilation, meter: Meter) -> None:
    meter.attach(c.may_restart)
    c.version.meters.append(meter)
    c.version.is_speculative |= c.may_restart and bool(meter.estimate.counters)


def count_work(c: Compilation) -> None:
    """Only loops, recursion and arithmetic on arrays can gain by going native."""
    stmts = [*walk(c.functions[0].body)]
    loops = [stmt for stmt in stmts if isinstance(stmt, Loop)]
    if not (loops or c.callees or c.backend.fallbacks or any(shape_of(x) for s in stmts for x in s.results)):
        return
    pulls = len(c.functions) > 1 and not c.backend.is_merged
    factor = 1 if not pulls else WITH_BATCHED_PULLBACK if c.call.request.batched else WITH_PULLBACK
    has_kernels = bool(c.backend.fallbacks)
    found = estimate(
        c.functions[0],
        [callee for callee in c.callees if not callee.is_pullback],
        c.externals.guard.sizes,
        lambda op, elements: overhead(op, elements, has_kernels) * factor,
        c.program.output,
    )
    c.overhead = Apply(list_of, found.upfront, found.typical)
    if c.settings.backend == "numpy":
        where = next((stmt.where for stmt in (*loops, *stmts) if stmt.where), None)
        on_paid = functools.partial(tiers.on_paid, c.version, name_of(c.call.function), where)
        add_meter(c, Meter(found, tiers.price_of(len(c.operations()), c.settings), on_paid))

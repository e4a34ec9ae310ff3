"""Gives up on speculative code that would be wrong or slow, or could not be run again after a side exit."""

from __future__ import annotations

from typing import NoReturn

from adjoint.analysis.aliasing import Aliasing
from adjoint.analysis.decisions import is_side_exit, raises
from adjoint.errors import NotStatic
from adjoint.ir import ops
from adjoint.ir.calls import is_call, operations_under
from adjoint.ir.dynamic_calls import DynamicCall, dynamic_calls
from adjoint.ir.nodes import Block, Function, Loop, Op, blocks_of, walk
from adjoint.specialize.core.speculation import Speculation
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.speculation.unseen import UnseenCall

NESTING = (ops.begin, ops.begin_batch, ops.tangent_of, ops.graft, ops.custom, *ops.CHECKPOINTS)
FEW_CALLS, COST_OF_A_CALL = 50, 6
"""The cost is in steps of the general translation."""
SHOWN_FIRST = "something is printed or logged before a part that cannot be compiled"


def check_speculation(
    s: Specialiser, speculation: Speculation, function: Function, writes_outside: bool
) -> None:
    _check_repeatable(s, speculation, function.body)
    if speculation.has_unseen_calls and (writes_outside or s.changed or s.plan.survey.roots):
        raise NotStatic("a solver's callback could read what the function writes outside itself")
    if not (calls := dynamic_calls(function.body)):
        return
    sites: list[DynamicCall] = [op.fn for op in calls]
    operations = [op for op in walk(function.body) if isinstance(op, Op)]
    if any(op.fn in NESTING for op in operations):
        _give_up(sites[0], "it is beside a nested derivative, a batch, a checkpoint or a custom rule")
    if s.plan.survey.roots and (site := next((site for site in sites if site.is_open), None)):
        _give_up(site, "it could reach the objects of a long list from outside")
    if (opener := next((site for site in sites if site.is_open), None)) is not None:
        if writes_outside or s.stores_active:
            _give_up(opener, "it could read what the function writes outside itself")
        for site in sites:  # an object that one call returns may lead another anywhere
            site.is_open |= site.has_objects
    clobbered = Aliasing(function, set(), set()).clobbered
    for op, site in zip(calls, sites):
        site.lent = [k for k, x in enumerate(op.args[1 + site.has_order :]) if x in clobbered]
        site.overwritten = [k for k, x in enumerate(op.results[site.has_order :]) if x in clobbered]
        if site.lent and site.retains:
            _give_up(site, "it keeps an array that is written to afterwards")
    counts = {site: speculation.profile.counts[site.statement] for site in sites}
    if (made := sum(counts.values())) > FEW_CALLS and COST_OF_A_CALL * made > speculation.profile.work:
        _give_up(max(counts, key=counts.__getitem__), "such calls are most of the work")


def _give_up(site: DynamicCall, why: str) -> NoReturn:
    raise NotStatic(f"{site.reason.reason}, and {why}", site.reason.where)


def _may_exit(op: Op) -> bool:
    inner = operations_under(op.fn) if is_call(op) else [op]
    return any(type(each.fn) in (DynamicCall, UnseenCall) or is_side_exit(each) for each in inner)


def _check_repeatable(s: Specialiser, speculation: Speculation, body: Block) -> None:
    """Writes and random draws can be undone, but output cannot."""

    def is_shown_after(block: Block, shown: Op | None) -> Op | None:
        for stmt in block.stmts:
            if isinstance(stmt, Op):
                shown = stmt if stmt in s.output else shown
                if shown is not None and (speculation.exits_on_error or _may_exit(stmt)):
                    raise NotStatic(SHOWN_FIRST, shown.where)
                continue
            for _ in range(2 if isinstance(stmt, Loop) else 1):
                ends = [(is_shown_after(inner, shown), inner) for inner in blocks_of(stmt)]
                shown = next((end for end, inner in ends if end and not raises(inner)), shown)
        return shown

    if not s.output.isdisjoint(walk(body)):
        is_shown_after(body, None)

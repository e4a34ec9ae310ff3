"""Compiles one call for its arguments' types: runs the passes, prints and loads the result, and guards it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from adjoint.analysis.profile import Profile, Profiled, Unprofiled
from adjoint.backends.python.symbols import identifier
from adjoint.driver.compiled import Dynamic, IsActive, Version
from adjoint.driver.guard_function import GuardPrinter
from adjoint.driver.loader import load
from adjoint.driver.memory import restarting
from adjoint.driver.passes import SPECIALISED
from adjoint.driver.runner import run
from adjoint.driver.settings import Settings
from adjoint.driver.slow_loops import warn_of_fault, warning_first
from adjoint.driver.steps import Adapt, Compilation, NeedsNative
from adjoint.driver.switches import requested_dump
from adjoint.errors import NotStatic, is_strict
from adjoint.frontend import callees
from adjoint.frontend.callees import Kwargs, Request
from adjoint.frontend.outlined_loops import OutlinedLoop
from adjoint.ir.calls import is_recursive
from adjoint.ir.guards import Apply, Holds, Same
from adjoint.ir.nodes import Function, Op, Remark
from adjoint.runtime.budgets import OverBudget
from adjoint.runtime.floats import traps_errors
from adjoint.runtime.interrupts import pass_on_from_handler
from adjoint.runtime.locks import collector_paused
from adjoint.runtime.quiet import quietly
from adjoint.runtime.recursion import room_to_recurse, with_room_to_recurse
from adjoint.specialize.core.budget import MANY_BRANCHES
from adjoint.specialize.core.callees import CallPlan, NewCallPlan
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.entry import Call


def compile_call(
    f: Callable[..., object] | OutlinedLoop,
    args: Sequence[object],
    kwargs: Kwargs,
    request: Request,
    settings: Settings,
    is_active: IsActive | None = None,
    notes: Sequence[str] = (),
    adapt: Adapt | None = None,
    profile: Profile | None = None,
) -> Version:
    """`notes` say what was assumed, where some arguments are not examples but assumptions.

    With a `profile`, the code may be speculative.
    """

    def compile_for(settings: Settings) -> Version:
        is_native = settings.backend == "numba" or settings.is_one_kernel
        plan = CallPlan(not (is_native or request.twice or request.batched), is_native)
        while True:
            with contextlib.suppress(NewCallPlan):
                oversized = {*settings.oversized, *(profile.oversized if profile else ())}
                externals = Externals(is_active, oversized, call_plan=plan)
                return _compile(f, args, kwargs, request, settings, externals, notes, adapt, profile)

    with contextlib.suppress(NeedsNative):
        return compile_for(settings)
    version = compile_for(replace(settings, backend="numba"))
    return version if version.reason is None else compile_for(replace(settings, may_go_native=False))


def _compile(
    f: Callable[..., object] | OutlinedLoop,
    args: Sequence[object],
    kwargs: Kwargs,
    request: Request,
    settings: Settings,
    externals: Externals,
    notes: Sequence[str],
    adapt: Adapt | None,
    profile: Profile | None,
) -> Version:
    dump = requested_dump()
    externals.is_standalone = adapt is not None or settings.is_one_kernel
    names = [*callees.argument_names(f, len(args)), *map(identifier, kwargs)]
    call, traps = Call(f, tuple(args), kwargs, names, request), None
    if settings.backend == "numba" and settings.may_tune_loops and not settings.is_one_kernel:
        if not callees.is_jitted(f) and (
            traps := traps_errors()
        ):  # only NumPy can trap floating-point errors
            settings, externals.call_plan.wants_kernels = (
                replace(settings, backend="numpy", may_go_native=False),
                False,
            )
    c = Compilation(identifier(callees.stem_of(f)), call, settings, externals, notes, adapt, profile)
    try:
        with collector_paused(), room_to_recurse():
            run(SPECIALISED, c, dump, settings.skipped)
            if not c.is_finished:
                _print_and_load(c)
        version = c.version
        version.is_watched = version.has_notes or version.may_make_nan
    except (NewCallPlan, NeedsNative, OverBudget):
        raise
    except NotStatic as reason:
        if (adapt is None or not c.functions) and externals.call_plan.drop_helpers():
            raise NewCallPlan from None
        version = Version(reason=NotStatic(reason.reason, reason.where, externals.oversized))
    except Exception as error:
        pass_on_from_handler(error)
        if is_strict() and not isinstance(error, RecursionError):
            raise
        cause = f"the analyses failed ({type(error).__name__}: {error})"
        version = Version(reason=NotStatic(cause, oversized=externals.oversized))
        if not isinstance(error, RecursionError):
            warn_of_fault(callees.name_of(f), cause)
    _add_guard(version, c, False if version.uses_floats else traps)
    version.profile, version.settings = profile, settings
    is_optional = settings.may_go_native and settings.backend == "numba"
    if version.reason is not None and profile is not None and not (c.is_callee or is_optional):
        if profile.runs:
            profile.oversized |= version.reason.oversized
            version.reason = Profiled(version.reason, profile)
        else:
            profile.has_many_branches = version.reason.reason == MANY_BRANCHES
            version.reason, profile.on_run = Unprofiled(version.reason, profile), version.retire
    return version


def _is_whole_search(step: object) -> bool:
    """To show that an object holds nothing active takes a look at all that it can reach."""
    return isinstance(step, Holds) and not step.truth and isinstance(getattr(step.subject, "of", None), Apply)


def _add_guard(version: Version, c: Compilation, traps: bool | None) -> None:
    """`traps` is whether NumPy must be trapping floating-point errors, or None if that does not matter."""
    externals = c.externals
    if traps is not None:
        externals.guard.require(Same(Apply(traps_errors), traps, "whether NumPy traps floating-point errors"))
    if version.reason is not None:  # the general translation is right for any call, so it needs no such proof
        externals.guard.steps = [step for step in externals.guard.steps if not _is_whole_search(step)]
    version.checked = externals.guard.steps
    printer = GuardPrinter(externals.guard, len(c.call.names))
    if version.reason is not None:
        version.guard = printer.returning_tuples()
        return
    inputs = [leaf.source for leaf in externals.leaves if leaf.is_active]
    written = [leaf.source for leaf in c.program.written]
    version.guard = printer.returning_tuples(inputs, written, externals.generators, meters=version.meters)
    if c.overhead is not None:
        version.overhead = printer.computing(c.overhead)
    if not version.is_pure:
        version.objects = printer.returning_list([*written, *externals.changeable()])
    if c.dynamic_calls:
        containers = printer.returning_list(
            [
                *(leaf.source for leaf in externals.leaves if leaf.box),
                *(x.source for x in externals.objects if x.is_read_whole),
            ]
        )
        settings = replace(c.settings, backend="numpy") if c.settings.may_go_native else c.settings
        version.dynamic = Dynamic(
            c.mode, settings, printer.reading(), containers, bool(externals.changed), c.program.tabled
        )


def _print_and_load(c: Compilation) -> None:
    version, program, backend = c.version, c.program, c.backend
    module = backend.render(_in_print_order(c), [*c.assumptions, *map(_note, program.remarks)])
    version.module = module if c.externals.is_standalone else None
    namespace = load(module, c.name)
    backend.attach(namespace)
    version.kernels = [namespace[function.name] for function in backend.fallbacks]
    slow = () if c.settings.may_go_native else backend.slow  # the user has not asked for kernels
    primal = restarting(version, warning_first(namespace[c.functions[0].name], slow))
    version.primal = _quiet(primal) if version.is_quiet else primal
    version.pullback, version.text = namespace[c.functions[-1].name], module.text
    if any(map(is_recursive, c.callees)) and not c.externals.is_standalone:
        version.primal, version.pullback = _with_room(version.primal), _with_room(version.pullback)
    version.takes_function = program.takes_function
    version.writes, version.exchanged = bool(program.written), program.exchanged
    version.input_paths, version.output_paths = program.input_paths, program.output_paths
    version.exits, version.exits_on_error = program.exits, program.exits_on_error
    has_exits = bool(program.exits or c.dynamic_calls) or program.exits_on_error
    version.needs_undoing = has_exits or (version.is_speculative and not version.is_pure)
    version.is_speculative |= has_exits
    left_out = [Remark(why.where, "left out", why.reason) for _, why in program.exits]
    dynamic = [Remark(op.where, "dynamic", _why_dynamic(op)) for op in c.dynamic_calls]
    version.remarks = [*program.remarks, *left_out, *dict.fromkeys(dynamic), *backend.remarks]


def _why_dynamic(op: Op) -> str:
    reason: NotStatic = getattr(op.fn, "site", op.fn).reason
    where = reason.where
    return reason.reason + (f" ({where.file}, line {where.line})" if where and where != op.where else "")


def _in_print_order(c: Compilation) -> list[Function]:
    """A function that calls itself has two forms in the module. The outer keeps the name."""
    if c.callees:
        c.find_callees()
    if any(callee.name == function.name for callee in c.callees for function in c.functions):
        for callee in c.callees:
            callee.name = callee.name.replace(c.name, f"{c.name}_inner", callee.name.startswith(c.name))
    return [*c.callees, *c.functions]


def _with_room(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.update_wrapper(functools.partial(with_room_to_recurse, function), function)


def _note(remark: Remark) -> str:
    return f"Line {remark.where.line}: {remark.text}." if remark.where else f"{remark.text}."


def _quiet(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.update_wrapper(functools.partial(quietly, function), function)

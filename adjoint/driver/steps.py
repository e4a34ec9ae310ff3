"""The state of one compilation, and the passes that need more of it than a function's IR."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, TypeAlias

from adjoint.analysis.aliasing import has_memory, holds_arrays, later_versions
from adjoint.analysis.batches import has_effect
from adjoint.analysis.lines import roles_of, saved_by
from adjoint.analysis.profile import Profile
from adjoint.backends.base import Backend
from adjoint.backends.python import lifetimes
from adjoint.backends.python.backend import PythonBackend
from adjoint.backends.python.tuning import floats
from adjoint.driver.compiled import Version
from adjoint.driver.settings import Settings
from adjoint.errors import NotStatic, warn_at
from adjoint.frontend.lower import Lowered, lower
from adjoint.frontend.outlined_loops import OutlinedLoop
from adjoint.ir import ops
from adjoint.ir.calls import callees_of, calls_in
from adjoint.ir.dynamic_calls import dynamic_calls
from adjoint.ir.guards import Term
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Function,
    Op,
    Pack,
    Stmt,
    Var,
    definitions,
    is_tape,
    remove_statements,
    walk,
)
from adjoint.ir.types import INT
from adjoint.optimize import scalar_replacement, tapes, writes, zero_safe_products
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.specialize import entry
from adjoint.specialize.attempts import Options
from adjoint.specialize.core.callees import NewCallPlan
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.entry import Call, Program
from adjoint.transforms import recursion, safe_writes
from adjoint.transforms.autodiff import differentiate as autodiff
from adjoint.transforms.autodiff.callees import Derived, derivatives_passed
from adjoint.transforms.autodiff.reverse import splitting
from adjoint.transforms.autodiff.reverse.held_arrays import keep_held_arrays
from adjoint.transforms.ties import probing, watching
from adjoint.transforms.ties.recursion import note_recursive_searches, watch_callee
from adjoint.transforms.vectorise.loops import vectorise_loops

Adapt: TypeAlias = Callable[[Program, Externals], None]
"""A caller's own change to the program, before that is differentiated."""


class NeedsNative(Exception):
    """The call is to be compiled again, for Numba."""


@dataclass
class Compilation:
    """A call that is compiled for its arguments' types. Passes fill in the fields from `program` on."""

    name: str
    call: Call
    settings: Settings
    externals: Externals
    assumptions: Sequence[str]
    """What was assumed of the arguments of which there is no example."""
    adapt: Adapt | None
    profile: Profile | None = None
    """None if the caller could not handle a side exit."""

    program: Program = field(init=False)
    functions: list[Function] = field(default_factory=list)
    """The program's one function; after `split`, a primal and its pullback."""
    callees: list[Function] = field(default_factory=list)
    """The functions that those call, directly or not."""
    derived: list[Derived] = field(default_factory=list)
    has_stacks: bool = False
    """Whether calls have been replaced by loops."""
    version: Version = field(default_factory=Version)
    """The result, with the facts that are known so far."""
    dynamic_calls: list[Op] = field(default_factory=list)
    singularity_notes: set[Stmt] = field(default_factory=set)
    """The notes of infinite slopes that are needed only beside an exact product."""
    boundary: Op = field(init=False)
    """The statement at which the pullback starts."""
    saved: list[Var] = field(default_factory=list)
    """What the primal hands to the pullback."""
    backend: Backend = field(default_factory=PythonBackend)
    overhead: Term | None = None
    """Estimates of the time that a call spends in Python: the part that the guard knows, and the whole."""
    is_finished: bool = False

    @property
    def mode(self) -> str:
        return self.call.request.mode

    @property
    def is_callee(self) -> bool:
        """Whether general code calls it, and so goes on computing with its results."""
        return self.externals.is_active is not None

    @property
    def ties_unseen(self) -> bool:
        """Whether it calls something that may note a tie."""
        return bool(self.dynamic_calls) or self.externals.may_tie

    @property
    def may_restart(self) -> bool:
        """To undo a callee that writes would take a copy of its arrays at each call."""
        is_cheap = self.version.is_pure or not self.is_callee or isinstance(self.call.function, OutlinedLoop)
        return self.profile is not None and is_cheap and not self.settings.is_measured

    @property
    def written(self) -> set[Var]:
        """The caller's arrays that it writes to."""
        return {leaf.var for leaf in self.program.written}

    def all_functions(self) -> list[Function]:
        return [*self.backend.fallbacks, *self.callees, *self.functions]

    def operations(self) -> list[Op]:
        return [stmt for body in self.bodies() for stmt in walk(body) if isinstance(stmt, Op)]

    def bodies(self) -> list[Block]:
        return [function.body for function in (*self.functions, *self.callees)]

    def find_callees(self) -> None:
        """After a pass that may have added or removed calls."""
        found = callees_of(function.body for function in self.functions)
        self.derived = [each for each in self.derived if each.function in found]
        self.callees = [f for f in found if not any(f is each.pullback for each in self.derived)]
        for each in self.derived:  # a pullback goes beside its primal
            if each.pullback in found:
                self.callees.insert(self.callees.index(each.function) + 1, each.pullback)


def specialise(c: Compilation) -> None:
    peels = c.settings.backend == "numba" and c.settings.may_tune_loops
    # Without a whole profile, a long attempt is not worth making.
    limits_branches = c.profile is not None and (c.settings.is_profiling or not c.profile.runs)
    options = Options(bool(c.assumptions), peels, c.profile, limits_branches, c.settings.is_profiling)
    c.externals.settings = c.settings
    c.program = entry.specialise(c.call, c.externals, c.name, options)
    c.functions = [c.program.function]
    if c.externals.has_jitted_loop and c.settings.may_go_native and c.settings.backend == "numpy":
        if not c.externals.is_standalone and c.settings.may_tune_loops and not c.settings.is_profiling:
            raise NeedsNative
    if c.externals.call_plan.recursive or c.externals.call_plan.repeated:
        c.find_callees()
        c.externals.call_plan.review(autodiff.needs_loops_for_calls(c.operations()))
    if c.adapt is not None:
        c.adapt(c.program, c.externals)
    c.version.roles = roles_of(c.program.function, c.callees)
    c.version.prints = bool(c.program.output)
    c.dynamic_calls = dynamic_calls(c.program.function.body)
    # A `while` loop carries the temporaries of its test, which are out of scope in its body until this drops them.
    for body in c.bodies():
        remove_dead_code(body)


def stop_as_constant(c: Compilation) -> None:
    if c.program.exits or c.program.exits_on_error:  # what has been left out may read active values
        raise NotStatic("nothing that can be followed in it is active")
    is_pure = not c.program.written and not any(map(has_effect, c.operations()))
    c.version = Version(has_derivative=False, is_pure=is_pure, prints=bool(c.program.output))
    c.is_finished = True


def check_writes(c: Compilation) -> None:
    safe_writes.check_writes(c.program.function, c.program.end, c.program.writable)
    safe_writes.check_owners(c.program.function, c.program.owners)
    for callee in c.callees:
        safe_writes.check_writes(callee, None, set())


def promote_elements(c: Compilation) -> None:
    for body in c.bodies():
        scalar_replacement.promote_elements(body, later_versions(body, c.written))


def merge_writes(c: Compilation) -> None:
    for body in c.bodies():
        writes.merge_writes(body, later_versions(body, c.written))


def record_traits(c: Compilation) -> None:
    """What callers ask of f itself, which cannot be told once its derivative is mixed in."""
    version, operations = c.version, c.operations()
    version.is_quiet = c.mode == "jvp" or any(op.fn is ops.begin for op in operations)
    version.is_pure = not c.program.written and not any(map(has_effect, operations))
    values = (var for op in operations if op.fn is not ops.end_batch for var in op.results)
    version.rank = max((getattr(var.type, "rank", 0) or 0 for var in values), default=0)


def vectorise(c: Compilation) -> None:
    c.program.remarks += vectorise_loops(c.program.function, c.externals.guard, c.written)


def watch_for_ties(c: Compilation) -> None:
    version, settings, body = c.version, c.settings, c.program.function.body
    own = int(settings.is_one_kernel)  # its subject is itself a derivative
    version.is_nested = sum(op.fn is ops.begin for op in c.operations()) > own
    is_nested = c.call.request.twice or version.is_nested
    version.may_make_nan = any(map(watching.has_steep_functions, c.bodies()))
    # On NumPy, 0 times infinity shows as NaN, or is noted by the exact product that repairs it.
    has_poles = settings.backend == "numba" or settings.pulls_later or settings.is_exact or is_nested
    is_whole, has_poles = not (is_nested or c.ties_unseen), has_poles or c.ties_unseen
    for op in c.operations() if c.is_callee else ():  # its caller may have a handler
        op.may_be_caught = op.fn is ops.raise_
    notes = watching.watch_for_ties(body, is_whole and not c.is_callee, has_poles)
    note_recursive_searches(c.program.function, c.callees)
    for callee in c.callees:
        watch_callee(callee, [op for each in c.bodies() for op in calls_in(each)], has_poles)
    version.needs_variant = version.is_nested or any(map(probing.needs_variant, c.bodies()))
    if c.mode == "grad" and is_whole:
        c.singularity_notes = set(notes)


def make_probe(c: Compilation) -> None:
    for body in c.bodies():
        probing.make_variant(body, c.settings.is_exact, c.program.end)


def replace_calls_by_loops(c: Compilation) -> None:
    if not c.callees:
        return
    body, is_one_kernel = c.program.function.body, c.settings.is_one_kernel
    if not (is_one_kernel or autodiff.needs_loops_for_calls(c.operations())):
        if not (
            c.externals.call_plan.wants_kernels
            and all(map(recursion.needs_only_numbers_stacked, calls_in(body)))
        ):
            return
    deepest: Atom = Const(recursion.DEEPEST_NATIVE)
    if not is_one_kernel:
        body.stmts.insert(0, Op([deepest := Var(INT, "deepest")], sys.getrecursionlimit, [], generated=True))
    recursion.replace_calls_by_loops(body, deepest)
    c.callees, c.has_stacks = [], True


def differentiate(c: Compilation) -> None:
    program = c.program
    c.boundary, c.derived = autodiff.differentiate(program.function, program.end, program.remarks)
    if c.callees:
        c.find_callees()
    if c.mode == "jvp":
        program.function.name += "_jvp"
    for remark in program.remarks:
        if remark.topic == "memory" and remark.where is not None:
            warn_at(remark.where, remark.text)


def drop_steady_tapes(c: Compilation) -> None:
    tapes.drop_steady_tapes(c.program.function.body, c.program.function.params)


def spell_products(c: Compilation) -> None:
    sparse_seeds = [] if c.mode == "grad" else c.program.seeds
    bodies = c.bodies()
    whole = Block([stmt for body in bodies for stmt in body.stmts], [x for body in bodies for x in body.outs])
    zero_safe_products.respell(
        whole, sparse_seeds, c.settings.is_exact, derivatives_passed(bodies, c.derived)
    )


def drop_singularity_notes(c: Compilation) -> None:
    """With no exact product left, 0 times infinity shows as NaN, and so needs no note."""
    if c.singularity_notes and not any(op.fn in zero_safe_products.EXACT_PRODUCTS for op in c.operations()):
        remove_statements(c.program.function.body, c.singularity_notes.__contains__)


def settle_keeps(c: Compilation) -> None:
    reversed_callees = [each for each in c.derived if each.boundary in each.function.body.stmts]
    keep_held_arrays(c.program.function, reversed_callees)
    safe_writes.settle_keeps(c.program.function, c.program.exposed)
    for function in (each.function for each in reversed_callees):
        safe_writes.settle_keeps(function, set(filter(holds_arrays, function.params)))


def split(c: Compilation) -> None:
    primal, pullback, c.saved = splitting.split(c.program.function, c.boundary, c.program.seeds)
    c.functions = [primal, pullback]
    for derived in c.derived:
        splitting.split_callee(derived)
    if c.callees:
        c.find_callees()
    c.version.saved = saved_by(primal, pullback, c.saved) if c.saved else []
    c.version.tapes = [k for k, var in enumerate(c.saved) if is_tape(var)]


def record_notes(c: Compilation) -> None:
    primals = c.functions[0], *c.callees
    c.version.has_notes = c.ties_unseen or any(watching.has_notes(f.body) for f in primals)


def place_copies(c: Compilation) -> None:
    for function in c.functions:
        safe_writes.place_copies(function, set(filter(is_tape, c.saved)), c.program.writable)
    accumulators = {x for each in c.derived for x in each.seeds[len(each.seeds) - len(each.accumulated) :]}
    for callee in c.callees:
        safe_writes.place_copies(callee, accumulators, set())


def drop_handovers(c: Compilation) -> None:
    for function in (*c.functions, *c.callees) if c.callees else ():
        safe_writes.drop_handovers(function)


def stop_with_ir(c: Compilation) -> None:
    c.version.program = c.program
    c.is_finished = True


def outline_kernels(c: Compilation) -> None:
    from adjoint.backends.kernel.partitioning.derivative import real_result
    from adjoint.backends.numba.backend import NumbaBackend  # it imports Numba

    primal = c.functions[0]
    # The pullbacks of dynamic calls can run only once their route has finished, after the primal.
    may_merge = c.mode == "grad" and not (c.settings.is_measured or c.dynamic_calls)
    result = real_result(primal, c.call.request.has_aux) if may_merge else None
    (outs,) = primal.body.outs
    values = outs.items[:1] if isinstance(outs, Pack) and c.mode != "call" else [outs]
    escapes = values if c.is_callee else ()
    c.backend = NumbaBackend(c.functions, c.program.writable, c.settings.parallel, result, escapes)
    if c.has_stacks and c.externals.call_plan.wants_kernels and c.adapt is None:
        if any(recursion.is_machine(stmt) for function in c.functions for stmt in walk(function.body)):
            c.externals.call_plan.wants_kernels = False  # in Python, calls are quicker
            raise NewCallPlan
    if c.backend.is_merged:
        c.version.tapes = []


def call_only_at_ties(c: Compilation) -> None:
    for function in (c.functions[0], *c.callees):
        watching.call_only_at_ties(function.body)


def use_python_floats(c: Compilation) -> None:
    if not c.has_stacks:  # what is popped must be of the class that was pushed
        c.version.uses_floats = floats.use_python_floats(c.functions, c.is_callee)


def count_repeated_shapes(c: Compilation) -> None:
    tapes.count_repeated_shapes([function.body for function in c.functions])


def plan_releases(c: Compilation) -> None:
    lifetimes.plan_releases(c.functions)
    pullbacks = {each.function: [each.pullback] for each in c.derived if each.pullback in c.callees}
    for callee in c.callees:
        if not callee.is_pullback and any(map(has_memory, definitions(callee.body))):
            lifetimes.plan_releases([callee, *pullbacks.get(callee, ())])


@dataclass
class GeneralCompilation:
    """A function that is compiled for arguments of any type."""

    code: CodeType
    scope: dict[str, Any]
    translate: Callable[[Lowered], list[Function]]
    """The translation belongs to `dynamic`, which this folder cannot import."""

    lowered: Lowered = field(init=False)
    functions: list[Function] = field(default_factory=list)
    is_finished: bool = False

    def all_functions(self) -> list[Function]:
        return self.functions


def lower_source(c: GeneralCompilation) -> None:
    c.lowered = lower(c.code, c.scope)
    c.functions = [Function(c.code.co_name, c.lowered.params, c.lowered.body)]


def translate(c: GeneralCompilation) -> None:
    c.functions = c.translate(c.lowered)


def release_temporaries(c: GeneralCompilation) -> None:
    lifetimes.release_temporaries(c.functions[0], c.code.co_names)

"""Every pass of the compiler, in order.

To add one, write a function of a block, of a function or of the `Compilation`, and give it a line here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from adjoint.backends.python.tuning.float_lists import repeat_items
from adjoint.backends.python.tuning.idioms import use_idioms
from adjoint.backends.python.tuning.reuse import reuse_temporaries
from adjoint.driver import matrix_steps, memory, metering, steps
from adjoint.driver.runner import Pass
from adjoint.driver.steps import Compilation, GeneralCompilation
from adjoint.ir.nodes import Block, Function
from adjoint.optimize.algebra import regroup_products
from adjoint.optimize.branches import skip_zeros
from adjoint.optimize.cse import merge_common
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.optimize.identities import drop_identities
from adjoint.optimize.licm import hoist_invariants
from adjoint.optimize.list_cotangents import store_list_cotangents
from adjoint.optimize.updates import keep_updated_cotangents
from adjoint.runtime.floats import traps_errors


def each_function(transform: Callable[[Function], None]) -> Callable[[Compilation], None]:
    @functools.wraps(transform)
    def run(c: Compilation) -> None:
        for function in (*c.functions, *c.callees):
            transform(function)

    return run


def each_body(transform: Callable[[Block], None]) -> Callable[[Compilation], None]:
    return each_function(functools.wraps(transform)(lambda function: transform(function.body)))


def on_numpy(c: Compilation) -> bool:
    return c.settings.backend == "numpy"


def on_numba(c: Compilation) -> bool:
    return c.settings.backend == "numba"


def in_reverse_mode(c: Compilation) -> bool:
    """One kernel has no use for a primal apart from its pullback."""
    return c.mode in ("grad", "vjp") and not c.settings.is_one_kernel


def if_nothing_is_active(c: Compilation) -> bool:
    return c.program.end is None and c.mode != "call"


def for_a_probe(c: Compilation) -> bool:
    return c.settings.is_probe


def for_a_numba_caller(c: Compilation) -> bool:
    return c.settings.is_one_kernel


def if_choosing_the_backend(c: Compilation) -> bool:
    """It needs a version that can be replaced, and is run more than once."""
    settings = c.settings
    is_for_once = settings.is_measured or c.externals.is_standalone or c.assumptions
    return settings.may_go_native and settings.may_tune_loops and not is_for_once


def without_kernels(c: Compilation) -> bool:
    return not c.backend.fallbacks


def on_numpy_if_tuning(c: Compilation) -> bool:
    return on_numpy(c) and c.settings.may_tune_loops


def without_kernels_if_tuning(c: Compilation) -> bool:
    """Python's floats know nothing of `np.errstate`."""
    return without_kernels(c) and c.settings.may_tune_loops and not traps_errors()


dce = each_body(remove_dead_code)

SPECIALISED: list[Pass[Compilation]] = [
    # f itself. Specialising lowers each function as it reaches a call of it, and mostly inlines it.
    Pass("specialise", steps.specialise),
    Pass("stop-as-constant", steps.stop_as_constant, when=if_nothing_is_active),
    Pass("check-writes", steps.check_writes),
    Pass("identities", each_body(drop_identities), optional=True),
    Pass("licm", each_function(hoist_invariants), optional=True),
    Pass("cse", each_function(merge_common), optional=True),
    Pass("dce-after-cse", dce, optional=True),
    Pass("scalar-replacement", steps.promote_elements, optional=True),
    Pass("merge-writes", steps.merge_writes, optional=True),
    Pass("dce-after-writes", dce, optional=True),
    Pass("record-traits", steps.record_traits),
    Pass("enlarge-products", matrix_steps.enlarge_products, optional=True),
    Pass("vectorise", steps.vectorise, optional=True, when=on_numpy_if_tuning),
    Pass("watch-ties", steps.watch_for_ties),
    Pass("make-probe", steps.make_probe, when=for_a_probe),
    Pass("calls-to-loops", steps.replace_calls_by_loops),
    # f and its derivative, in one function. Every product is exact until `spell-products`.
    Pass("differentiate", steps.differentiate),
    Pass("dce-after-differentiate", dce, optional=True),
    Pass("updated-cotangents", each_body(keep_updated_cotangents), optional=True),
    Pass("list-cotangents", each_body(store_list_cotangents), optional=True),
    Pass("skip-zeros", each_body(skip_zeros), optional=True),
    Pass("steady-tapes", steps.drop_steady_tapes, optional=True, when=on_numpy),
    Pass("spell-products", steps.spell_products),
    Pass("drop-singularity-notes", steps.drop_singularity_notes, optional=True),
    Pass("dce-after-products", dce, optional=True),
    Pass("bound-memory", memory.bound_memory),
    Pass("settle-keeps", steps.settle_keeps),
    Pass("split", steps.split, when=in_reverse_mode),
    # The primal and the pullback, or the one function of forward mode.
    Pass("record-notes", steps.record_notes),
    Pass("late-identities", each_body(drop_identities), optional=True),
    Pass("late-licm", each_function(hoist_invariants), optional=True),
    Pass("late-cse", each_function(merge_common), optional=True),
    Pass("dce-after-late-cse", dce, optional=True),
    Pass("late-merge-writes", steps.merge_writes, optional=True),
    Pass("outer-products", matrix_steps.gather_outer_products, optional=True),
    Pass("regroup-products", each_body(regroup_products), optional=True),
    Pass("dce-after-regroup", dce, optional=True),
    Pass("place-copies", steps.place_copies),
    Pass("dce-after-copies", dce, optional=True),
    # The back ends. Every write is in place from here on.
    Pass("stop-with-ir", steps.stop_with_ir, when=for_a_numba_caller),
    Pass("outline-kernels", steps.outline_kernels, when=on_numba),
    Pass("drop-handovers", steps.drop_handovers),
    Pass("test-before-notes", steps.call_only_at_ties, optional=True),
    Pass("python-floats", steps.use_python_floats, optional=True, when=without_kernels_if_tuning),
    Pass("flatten-stacks", matrix_steps.flatten_stacks, optional=True),
    Pass("idioms", each_body(use_idioms), optional=True),
    Pass("repeat-items", each_body(repeat_items), optional=True),
    Pass("dce-after-idioms", dce, optional=True),
    Pass("reuse-temporaries", each_body(reuse_temporaries), optional=True),
    Pass("repeated-shapes", steps.count_repeated_shapes, optional=True, when=without_kernels),
    Pass("count-work", metering.count_work, when=if_choosing_the_backend),
    Pass("plan-releases", steps.plan_releases, optional=True),
]

GENERAL: list[Pass[GeneralCompilation]] = [
    Pass("lower", steps.lower_source),
    Pass("translate", steps.translate),
    Pass("release-temporaries", steps.release_temporaries),
]

"""The order of the passes that only make code faster."""

from __future__ import annotations

from adjoint.analysis.aliasing import later_versions
from adjoint.backends.python.tuning.float_lists import repeat_items
from adjoint.backends.python.tuning.floats import use_python_floats
from adjoint.backends.python.tuning.idioms import use_idioms
from adjoint.backends.python.tuning.reuse import reuse_temporaries
from adjoint.ir.nodes import Function, Var
from adjoint.optimize.algebra import regroup_products
from adjoint.optimize.branches import skip_zeros
from adjoint.optimize.cse import merge_common
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.optimize.identities import drop_identities
from adjoint.optimize.licm import hoist_invariants
from adjoint.optimize.outer_products import gather_outer_products
from adjoint.optimize.scalar_replacement import promote_elements
from adjoint.optimize.tapes import count_repeated_shapes, drop_steady_tapes
from adjoint.optimize.updates import keep_updated_cotangents
from adjoint.optimize.writes import merge_writes
from adjoint.runtime.floats import traps_errors


def before_differentiating(function: Function, written: set[Var]) -> None:
    """`written` are the caller's arrays that the function writes to."""
    drop_identities(function.body)
    hoist_invariants(function)
    merge_common(function)
    remove_dead_code(function.body)
    visible = later_versions(function.body, written)
    promote_elements(function.body, visible)
    merge_writes(function.body, visible)
    remove_dead_code(function.body)


def after_differentiating(function: Function, is_native: bool) -> None:
    """While every product is still exact, and the primal and the pullback are one function."""
    remove_dead_code(function.body)
    keep_updated_cotangents(function.body)
    skip_zeros(function.body)
    if not is_native:
        drop_steady_tapes(function.body, function.params)


def tidy(part: Function, is_native: bool, written: set[Var]) -> None:
    """For a primal, a pullback or a jvp, before its copies are placed."""
    drop_identities(part.body)
    hoist_invariants(part)
    merge_common(part)
    remove_dead_code(part.body)
    merge_writes(part.body, later_versions(part.body, written))
    if not is_native:
        gather_outer_products(part.body)
    regroup_products(part.body)
    remove_dead_code(part.body)


def for_numpy(parts: list[Function], has_kernels: bool, may_tune_loops: bool, is_callee: bool) -> bool:
    """For what the interpreter runs. Says whether the code now relies on NumPy not trapping errors."""
    uses_floats = (
        may_tune_loops and not has_kernels and not traps_errors() and use_python_floats(parts, is_callee)
    )
    for part in parts:
        use_idioms(part.body)
        repeat_items(part.body)
        remove_dead_code(part.body)
        reuse_temporaries(part.body)
    if not has_kernels:
        count_repeated_shapes([part.body for part in parts])
    return uses_floats

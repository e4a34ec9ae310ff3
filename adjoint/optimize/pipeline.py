"""The order of the passes that only make code faster."""

from __future__ import annotations

from adjoint.ir.nodes import Function
from adjoint.optimize.common import merge_common
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.optimize.hoisting import hoist_invariants
from adjoint.optimize.promotion import promote_elements


def before_differentiating(function: Function) -> None:
    hoist_invariants(function)
    merge_common(function)
    remove_dead_code(function.body)
    promote_elements(function.body)
    remove_dead_code(function.body)

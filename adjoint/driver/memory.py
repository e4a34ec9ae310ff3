"""The pass that keeps what is saved for the pullback within bounds."""

from __future__ import annotations

from adjoint.driver.steps import Compilation
from adjoint.errors import warn_at
from adjoint.ir.nodes import Remark
from adjoint.transforms.autodiff.reverse.checkpoints import NOT_REPLAYED
from adjoint.transforms.autodiff.reverse.segments import checkpoint_loops


def bound_memory(c: Compilation) -> None:
    for where in checkpoint_loops(c.program.function.body):
        c.program.remarks.append(Remark(where, "memory", NOT_REPLAYED))
        if where is not None:
            warn_at(where, NOT_REPLAYED)

"""Chooses the mode and the seeds for a Jacobian, and returns it as one matrix."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.driver import arguments
from adjoint.driver.compiled import Version
from adjoint.dynamic.custom_calls import modes_with_rules
from adjoint.errors import Refusal
from adjoint.matrices.audit import Audit
from adjoint.matrices.linear import FEWEST_AT_ONCE, MOST_AT_ONCE, Linearisation, Seeds
from adjoint.matrices.sparsity import Misfit, Sparsity


def unit_vectors(size: int) -> Seeds:
    return lambda start, stop: np.eye(stop - start, size, start)


class Dense:
    """For the calls of one Jacobian. `mode` is "jvp", "vjp", or None for the cheaper."""

    def __init__(self, function: Callable[..., Any], mode: str | None) -> None:
        self.function, self.mode = function, mode
        self._ruled: tuple[Version | None, str | None] = None, None
        self.is_tall = False
        """Whether the last result had more elements than the arguments."""

    def assemble(self, at: Linearisation) -> np.ndarray:
        size = at.inputs.size
        mode = self.mode or ("jvp" if self.is_tall or size <= FEWEST_AT_ONCE else "vjp")
        fixed = self.mode or self.mode_of_rules(at, at.compile(mode))
        mode = fixed or mode
        # Unless f may run again, all tangents are held at once, and for many the reverse is leaner.
        if mode == "jvp" and size and (at.compile(mode) and at.is_repeatable or size <= MOST_AT_ONCE):
            found = at.push(unit_vectors(size), size).T
        else:
            pull = at.primal()
            if fixed is None and at.outputs.size > 2 * size > 0 and at.is_repeatable and at.compile("jvp"):
                found = at.push(unit_vectors(size), size).T
            else:
                found = pull(unit_vectors(at.outputs.size), at.outputs.size)
        self.is_tall = at.outputs.size >= size
        return found

    def mode_of_rules(self, at: Linearisation, is_specialised: bool) -> str | None:
        """A user's rule may clip, or call compiled code, and then only its own mode will do."""
        if not is_specialised or self._ruled[0] is not at.version:
            modes = modes_with_rules(self.function, at.args, at.kwargs)
            self._ruled = at.version, max(modes, default=None)
        return self._ruled[1]


def refuse_complex(at: Linearisation) -> None:
    if any(leaf.is_complex for leaf in (*at.inputs.leaves, *at.outputs.leaves)):
        where = [arguments.position_of(at.f)]
        raise Refusal(
            "a sparse Jacobian has complex numbers", "split them into real and imaginary parts.", where
        )


def assemble_sparse(at: Linearisation, sparsity: Sparsity, is_guess: bool = False) -> Any:
    """If the pattern `is_guess`, a Jacobian that is not finite does not fit it, since that cannot be checked."""
    sparsity.check_size(1, at.inputs.size)
    sizes = at.input_sizes()  # before f may write to its arguments
    multiply = functools.partial(at.push, order="C") if sparsity.mode == "jvp" else at.primal()
    may_repeat = sparsity.mode == "vjp" or (at.compile("jvp") and at.is_repeatable)
    if sparsity.mode == "vjp":
        sparsity.check_size(0, at.outputs.size)
    audit = Audit(sparsity, multiply, sizes, may_repeat)
    compressed = audit.compress()
    sparsity.check_size(0, at.outputs.size)
    leaves = [*at.inputs.leaves, *at.outputs.leaves]
    refuse_complex(at)
    if is_guess and not np.isfinite(compressed[-1]).all():
        raise Misfit("the Jacobian is not finite")
    dtype = np.result_type(np.float16, *(leaf.dtype for leaf in at.inputs.leaves))
    found = sparsity.recover(at.run, compressed, dtype)
    precision = max((float(np.finfo(leaf.dtype).eps) for leaf in leaves), default=0.0)
    audit.check(compressed, found, precision, is_exact=at.compile(sparsity.mode))
    return found

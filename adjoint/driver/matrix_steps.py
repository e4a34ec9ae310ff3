"""The passes over matrix products, which need the guard or the back end."""

from __future__ import annotations

from adjoint.driver.steps import Compilation
from adjoint.optimize import matrix_products, outer_products


def _may_use_sizes(c: Compilation) -> bool:
    """Other versions must be able to take over for other sizes, and NumPy to compute the products."""
    return c.settings.may_tune_loops and not (c.settings.is_one_kernel or c.externals.is_standalone)


def enlarge_products(c: Compilation) -> None:
    """Gives BLAS fewer and larger products."""
    if _may_use_sizes(c):
        matrix_products.enlarge_products(c.program.function, c.externals.guard)


def gather_outer_products(c: Compilation) -> None:
    """Adds up a loop's outer products in one matrix product after it."""
    if c.settings.backend == "numpy":
        for function in (*c.functions, *c.callees):
            outer_products.gather_outer_products(function.body)
    elif _may_use_sizes(c):
        outer_products.gather_large_outer_products(c.functions[-1].body, c.externals.guard)


def flatten_stacks(c: Compilation) -> None:
    """Multiplies a stack by a matrix in one product."""
    for function in (*c.functions, *c.callees):
        matrix_products.flatten_stacks(function.body, may_round=c.settings.backend == "numba")

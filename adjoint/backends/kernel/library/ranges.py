"""The repairs for values out of range. A kernel only tests whether one may be needed, and then gives up."""

from __future__ import annotations

from typing import Any

from adjoint.backends.kernel.library.reductions import total
from adjoint.backends.kernel.library.shapes import with_axes
from adjoint.backends.kernel.library.table import Call, axes_of, lowers, static
from adjoint.backends.kernel.loop_ir.builder import Builder, Dims
from adjoint.backends.kernel.loop_ir.names import BOOL, FLOAT, INT
from adjoint.backends.kernel.loop_ir.nodes import Array, Unsupported
from adjoint.runtime import ranges

IN_RANGE = "stays_in_range"


def count(b: Builder, test: str, *arrays: Array) -> Any:
    """How many elements of arrays of one shape pass a test."""

    def passes(index: Dims) -> Any:
        return b.cast(b.let(BOOL, test, *(b.load(x, index) for x in arrays)), INT)

    dims = arrays[0].dims
    return b.load(total(b, dims, range(len(dims)), INT, passes))


@lowers(ranges.norm_divisor)
def _norm_divisor(call: Call, norm: Any, x: Any, axis: Any, p: Any = 2, terms: Any = 1) -> Any:
    if static(p) != 2:
        raise Unsupported("`norm` is not compiled for this order")
    b, norm, x = call.b, call.array(norm), call.array(x)
    kept = norm if len(norm.dims) == len(x.dims) else with_axes(norm, sorted(axes_of(axis, len(x.dims))))
    limit = ranges.safe_range(norm.dtype) ** 0.5
    lost = count(b, f"({{0}} != 0) & (({{1}} < {1 / limit}) | ({{1}} > {limit}))", x, b.stretch(kept, x.dims))
    b.ensure(b.let(BOOL, "{} == 0", lost), IN_RANGE)
    return b.map(
        norm.dtype, lambda n: b.cast(b.let(FLOAT, "choose({0} == 0, 1.0, float({0}))", n), norm.dtype), norm
    )


@lowers(ranges.cumprod_derivative)
def _cumprod_derivative(
    call: Call, estimate: Any, seed: Any, a: Any, ans: Any, axis: Any, backwards: Any
) -> Array:
    b, estimate = call.b, call.array(estimate)
    if seed is None:
        is_safe = b.let(BOOL, "{} == 0", count(b, "not (abs({}) < math.inf)", estimate))
    else:
        a, ans = (b.stretch(call.array(x), estimate.dims) for x in (a, ans))
        limit = ranges.widest_spread(ans.dtype, static(backwards)) ** 0.5
        test = (
            f"(abs({{0}}) == math.inf) | (abs({{1}}) > {limit}) | (({{1}} != 0) & (abs({{1}}) < {1 / limit}))"
        )
        far, growing = count(b, test, estimate, ans), count(b, "abs({}) > 1", a)
        is_safe = b.let(BOOL, "({} == 0) | ({} == 0)", far, growing)
    b.ensure(is_safe, IN_RANGE)
    return estimate

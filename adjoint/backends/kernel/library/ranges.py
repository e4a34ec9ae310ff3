"""The repairs for values out of range. A kernel only tests whether one may be needed, and then gives up."""

from __future__ import annotations

import math
from typing import Any

from adjoint.backends.kernel.library.reductions import total
from adjoint.backends.kernel.library.shapes import with_axes
from adjoint.backends.kernel.library.table import Call, axes_of, lowers, static
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import Array, Dims, Numeric, Scalar
from adjoint.backends.kernel.loop_ir.operations import BOOL, FLOAT, INT, Formula, Opcode, X, Y, Z
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.runtime import ranges


def count(b: Builder, test: Formula, *arrays: Array) -> Scalar:
    """How many elements of arrays of one shape pass a test."""

    def passes(index: Dims) -> Scalar:
        return b.cast(b.let(BOOL, test, *(b.load(x, index) for x in arrays)), INT)

    dims = arrays[0].dims
    return b.load(total(b, dims, range(len(dims)), INT, passes))


@lowers(ranges.norm_divisor)
def _norm_divisor(
    call: Call, norm: object, x: object, axis: object, p: object = 2, terms: object = 1
) -> Numeric:
    if static(p) != 2:
        raise Unsupported("`norm` is not compiled for this order")
    b, norm, x = call.b, call.array(norm), call.array(x)
    kept = norm if len(norm.dims) == len(x.dims) else with_axes(norm, sorted(axes_of(axis, len(x.dims))))
    limit = ranges.safe_range(norm.dtype) ** 0.5
    lost = count(b, X.ne(0) & ((Y < 1 / limit) | (Y > limit)), x, b.stretch(kept, x.dims))
    b.ensure(X.eq(0), lost, check=Opcode.CHECK_RANGE)
    divisor = Opcode.SELECT(X.eq(0), 1.0, X)
    return b.map(norm.dtype, lambda n: b.cast(b.let(FLOAT, divisor, b.cast(n, FLOAT)), norm.dtype), norm)


@lowers(ranges.cumprod_derivative)
def _cumprod_derivative(
    call: Call, estimate: object, seed: object, a: object, ans: object, axis: object, backwards: Any
) -> Array:
    b, estimate = call.b, call.array(estimate)
    if seed is None:
        a = b.stretch(call.array(a), estimate.dims)
        # The other factors of a zero multiply to 0 if there is a second zero, but also if they have underflowed.
        vanished, growing = count(b, X.eq(0) & Y.eq(0), estimate, a), count(b, abs(X) > 1, a)
        overflowed = count(b, ~(abs(X) < math.inf), estimate)
        is_safe = b.let(BOOL, X.eq(0) & (Y.eq(0) | Z.eq(0)), overflowed, vanished, growing)
    else:
        a, ans = (b.stretch(call.array(x), estimate.dims) for x in (a, ans))
        limit = ranges.widest_spread(ans.dtype, static(backwards)) ** 0.5
        test = abs(X).eq(math.inf) | (abs(Y) > limit) | (Y.ne(0) & (abs(Y) < 1 / limit))
        far, growing = count(b, test, estimate, ans), count(b, abs(X) > 1, a)
        is_safe = b.let(BOOL, X.eq(0) | Y.eq(0), far, growing)
    b.check(is_safe, Opcode.CHECK_RANGE)
    return estimate

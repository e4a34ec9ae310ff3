"""SciPy's functions that have a native form. They are added once the user has imported them."""

from __future__ import annotations

import math
import sys

from adjoint.backends.kernel.library import elementwise
from adjoint.backends.kernel.library.arithmetic import exp, logistic
from adjoint.backends.kernel.library.reductions import extreme_along, total
from adjoint.backends.kernel.library.shapes import permuted, with_axes
from adjoint.backends.kernel.library.table import LOWERINGS, Call, axes_of, static
from adjoint.backends.kernel.loop_ir.nodes import Array, Numeric, literal
from adjoint.backends.kernel.loop_ir.operations import Opcode, X, Y
from adjoint.backends.kernel.unsupported import Unsupported


def define_special_functions() -> None:
    rules = sys.modules.get("adjoint.ops.scipy.special")
    if rules is None or rules.log_sum_exp in LOWERINGS:
        return
    special = rules.special
    elementwise.define(special.expit, logistic, "f")
    elementwise.define(special.ndtr, 0.5 * Opcode.ERFC(X * -math.sqrt(0.5)), "f")
    elementwise.define(special.xlogy, Opcode.SELECT(X.eq(0) & Y.eq(Y), X, X * Opcode.LOG(Y)), "f")
    elementwise.define(special.erf, Opcode.ERF, "f")
    elementwise.define(special.erfc, Opcode.ERFC, "f")
    elementwise.define(special.gammaln, Opcode.LGAMMA, "f")
    elementwise.define(special.log1p, Opcode.LOG1P, "f")
    LOWERINGS.update({special.softmax: _softmax, rules.log_sum_exp: _log_sum_exp})


def _powers(call: Call, a: Array, axes: list[int], keeps_finite: bool) -> tuple[Array, Array, Array]:
    """The greatest along some axes, the exponentials of the differences from it, and their sums."""
    b, dtype = call.b, a.dtype
    if dtype.kind != "f":
        raise Unsupported("it takes exponentials of numbers that are not floats")
    top = with_axes(call.array(extreme_along(b, a, axes, is_max=True)), axes)
    if keeps_finite:
        zero = literal(0, dtype)
        top = call.array(
            b.map(dtype, lambda x: b.let(dtype, Opcode.SELECT(Opcode.ISFINITE(X), X, Y), x, zero), top)
        )
    powers = call.array(b.map(dtype, lambda x, m: exp(b, dtype, b.let(dtype, Opcode.SUBTRACT, x, m)), a, top))
    sums = total(b, powers.dims, axes, dtype, lambda index: b.load(powers, index))
    return top, powers, with_axes(call.array(sums), axes)


def _softmax(call: Call, x: object, axis: object = None) -> Numeric:
    b, x = call.b, call.array(x)
    _, powers, sums = _powers(call, x, sorted(axes_of(axis, len(x.dims))), keeps_finite=False)
    return b.map(x.dtype, lambda p, s: b.let(x.dtype, Opcode.DIVIDE, p, s), powers, sums)


def _log_sum_exp(call: Call, a: object, axis: object, keepdims: object) -> Numeric:
    b, a = call.b, call.array(a)
    top, _, sums = _powers(call, a, axes := sorted(axes_of(axis, len(a.dims))), keeps_finite=True)
    result = call.array(b.map(a.dtype, lambda m, s: b.let(a.dtype, X + Opcode.LOG(Y), m, s), top, sums))
    return result if static(keepdims) else permuted(result, [k for k in range(len(a.dims)) if k not in axes])

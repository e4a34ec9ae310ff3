"""Every elementwise rule against mpmath, from tiny arguments to huge ones, at first and second order."""

import cmath
import importlib
import itertools
import os

import numpy as np
import pytest
from ops import exact
from ops.references import elementary, scipy_assorted, scipy_special, scipy_stats  # noqa: F401 (they fill the table)
from ops.references.table import REFERENCES
from ops.table import rules
from scipy import stats

import adjoint
from adjoint.driver import versions
from adjoint.ops import registry
from adjoint.runtime.modules import defining_module

ALL = bool(os.environ.get("ADJOINT_ALL_TESTS"))
TOLERANCES = {np.float64: (1e-9, 1e-10, 1e-9), np.float32: (1e-4, 1e-4, 1e-3)}
"""Relative errors of the value, the first derivative and the second."""
USUAL_MODES = {np.float64: ["reverse", "reverse twice"], np.float32: ["forward", "forward over reverse"]}


def cast(x, dtype):
    return np.asarray(x, np.result_type(dtype, 1j) if np.iscomplexobj(x) else dtype)


def takes_arrays(case):
    return defining_module(case.covers[0]) not in ("math", "cmath")


def evaluate(f, case, points, dtype):
    """f's results at all the points, as an array whose last axis runs over them."""
    if not takes_arrays(case):
        return np.stack([np.array(f(*point)) for point in points], -1)
    columns = [np.array(column) for column in zip(*points)]
    return np.array(f(*(x if x.dtype.kind == "i" else cast(x, dtype) for x in columns)))


def usable(case, point, dtype):
    """Whether the point is exact in this precision, and the library's own value there is right."""
    if any(cast(x, dtype).item() != x for x in point):
        return False
    try:
        value = complex(evaluate(case.f, case, [point], dtype)[0])
    except (ValueError, OverflowError):
        return False
    if not (cmath.isfinite(value) and all(map(cmath.isfinite, point))):
        return cmath.isfinite(value)
    want = exact.value_at(case.exact, point)
    is_lost = value == 0 and abs(want) > np.finfo(dtype).tiny
    return abs(value - want) <= TOLERANCES[dtype][0] * 1e2 * max(abs(want), 1) and not is_lost


def modes(case, backend):
    """Ways to get the derivatives, each with the axes that its results are for."""
    versions.forget()  # the cases share the functions below, which would soon have too many versions
    f, moving = case.f, tuple(range(case.fixed, len(case.points[0])))

    def total(*args):
        return np.sum(np.real(f(*args)))

    gradient = adjoint.grad(total, moving, backend=backend)

    def forward(function, k):
        def along(*args):
            seeds = [np.full_like(x, j == k)[()] if j in moving else None for j, x in enumerate(args)]
            return adjoint.jvp(function, args, tuple(seeds), backend=backend)[1]

        return along

    def reverse_twice(k):
        def row(*args):
            return np.sum(np.real(gradient(*args)[k - case.fixed]))

        return adjoint.grad(row, moving, backend=backend)

    yield "reverse", gradient, [(k,) for k in moving]
    for k in moving:
        pairs = [tuple(sorted((k, j))) for j in moving]
        yield "forward", forward(f, k), [(k,)]
        yield "forward over reverse", forward(gradient, k), pairs
        yield "reverse twice", reverse_twice(k), pairs


def fits(case, point, order, dtype):
    """Whether all the derivatives up to this order are floats."""
    moving = range(case.fixed, len(point))
    every = [axes for n in range(order) for axes in itertools.combinations_with_replacement(moving, n + 1)]
    return not all(map(cmath.isfinite, point)) or all(
        abs(exact.derivative(case.exact, point, axes)) < float(np.finfo(dtype).max) / 100 for axes in every
    )


def is_right(got, case, point, axes, dtype):
    limits = np.finfo(dtype)
    if not all(map(cmath.isfinite, point)):
        return got == 0
    want = exact.derivative(case.exact, point, axes)
    error = abs(got - want) - TOLERANCES[dtype][len(axes)] * abs(want) - 100 * float(limits.tiny)
    if error <= 0 or (len(axes) == 2 and 0 < abs(exact.value_at(case.exact, point)) < limits.tiny):
        return True
    slack = exact.sensitivity(case.exact, point, axes, 16 * float(limits.eps))
    if len(set(axes)) == 2:  # a mixed derivative is measured against the two pure ones
        pure = [abs(exact.derivative(case.exact, point, (k, k))) ** 0.5 for k in axes]
        slack += 1e4 * float(limits.eps) * pure[0] * pure[1]
    return error <= slack or not slack < float(limits.max)


def faults(case, dtype, backend):
    chosen = [point for point in case.points[:: 1 if ALL else case.stride] if usable(case, point, dtype)]
    assert len(chosen) >= len(case.points) / 8 / case.stride or dtype is np.float32
    for mode, function, all_axes in modes(case, backend):
        points = [point for point in chosen if fits(case, point, len(all_axes[0]), dtype)]
        if not (points and (ALL or mode in USUAL_MODES[dtype])):
            continue
        results = evaluate(function, case, points, dtype).reshape(len(all_axes), len(points))
        assert versions.TOO_MANY not in str(getattr(getattr(function, "latest", None), "reason", ""))
        results = results if mode == "forward" else np.conj(results)
        for (axes, row), (k, point) in itertools.product(zip(all_axes, results), enumerate(points)):
            if not is_right(complex(row[k]), case, point, axes, dtype):
                want = exact.derivative(case.exact, point, axes) if all(map(cmath.isfinite, point)) else 0j
                yield f"{mode} {axes} at {point}: {row[k]:.9g}, not {want if want.imag else want.real:.9g}"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("route", ["numpy", "general", "numba"] if ALL else ["numpy"])
@pytest.mark.parametrize(
    "case", [case for case in REFERENCES if ALL or not case.thorough], ids=lambda case: case.name
)
def test_tails(case, route, monkeypatch):
    monkeypatch.setenv("ADJOINT_ANALYSES", "0" if route == "general" else "1")
    for dtype in [np.float64, np.float32] if takes_arrays(case) else [np.float64]:
        assert not list(faults(case, dtype, "numba" if route == "numba" else "numpy"))


def test_every_elementwise_rule_has_a_reference():
    """Our own helpers are checked through the rules that use them."""
    for library in registry.FAMILIES:
        importlib.import_module(library)
    registry.load_families()
    checked = {id(registry.rule_for(f)) for case in REFERENCES for f in case.covers}
    missing = [
        function
        for function, rule in rules()
        if (getattr(rule, "partials", None) and not defining_module(function).startswith("adjoint."))
        or isinstance(getattr(function, "__self__", None), (stats.rv_continuous, stats.rv_discrete))
        if id(rule) not in checked
    ]
    assert not missing

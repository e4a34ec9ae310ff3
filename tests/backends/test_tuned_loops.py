"""The passes that rearrange a kernel's innermost loops keep f's own value, and its derivative."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint
from adjoint.backends.numba import backend, launching

pytestmark = pytest.mark.filterwarnings("error::adjoint.errors.SlowLoopWarning")
RNG = np.random.default_rng(0)


def checked(f, *calls):
    """The kernel's text, once each call has given f's very value and the NumPy back end's gradients."""
    argnums = tuple(k for k, arg in enumerate(calls[0]) if not isinstance(arg, int))
    native, plain = (adjoint.value_and_grad(f, argnums, backend=name) for name in ("numba", "numpy"))
    for args in calls:
        value, gradients = native(*args)
        assert value == f(*args)
        for got, want in zip(gradients, plain(*args)[1], strict=True):
            assert_allclose(got, want, 1e-11)
    return adjoint.source(native, *calls[0]).partition("_native(")[2]


def test_distances_are_computed_ahead_of_a_branch():
    def energy(x, box):
        total = 0.0
        for i in range(len(x)):
            for j in range(i + 1, len(x)):
                d = x[i] - x[j]
                r = math.sqrt(d * d + 1) / box
                if r < 0.7:
                    total += r * r * d
        return total

    source = checked(energy, *[(RNG.normal(size=n), 2.0) for n in (2, 70)])
    assert "for block" in source and "push(" not in source


def test_a_recurrence_is_carried_in_either_direction():
    def solve(a, b):
        x = b.copy()
        for i in range(1, len(x)):
            x[i] = (x[i] + x[i - 1]) / (2 + a[i] * a[i])
        for i in range(len(x) - 2, -1, -1):
            x[i] += x[i + 1] / (3 + a[i] * x[i] * x[i])
        return x[0] * x[-1]

    source = checked(solve, *[RNG.random((2, n)) for n in (130, 1, 2, 65)])
    assert "element_" in source and "serial_quotient" in source


def test_an_element_that_another_store_may_reach_is_not_carried():
    def f(a, gap):
        x = a.copy()
        for i in range(1, len(x) - 3):
            x[i] = x[i - 1] * a[i]
            x[i + gap] += 1.0
        return x[-4]

    checked(f, *[(RNG.random(24), gap) for gap in (2, 0, 1)])


def test_a_subnormal_divisor_has_no_reciprocal_that_overflows():
    def f(x, c):
        for i in range(len(c)):
            x = x * 1e-300 * 1e-10 / c[i]
        return x * 1e-20

    (gradient,) = adjoint.grad(f, (0,), backend="numba")(1.0, c := np.full(9, 2e-310))
    assert gradient == pytest.approx(1e-20 / 2**9, rel=1e-9, abs=0)
    assert "serial_quotient" in adjoint.source(adjoint.grad(f, backend="numba"), 1.0, c)


def test_a_masked_nan_stays_out_of_a_recurrence():
    def f(x, w):
        y = np.zeros(len(x))
        for i in range(1, len(x)):
            y[i] = y[i - 1] * w[i] + x[i]
        return y[2]

    w = np.array([1, 2, 3, np.nan, np.inf])
    gradient = adjoint.grad(f, backend="numba")
    assert gradient(np.ones(5), w).tolist() == [0, 3, 1, 0, 0]
    assert "serial_product" in adjoint.source(gradient, np.ones(5), w)


def test_a_quotient_that_decides_a_branch_is_still_divided():
    def inner(x, c):
        for i in range(len(c)):
            x = x / c[i]
        return 49 * x

    def f(x, c):
        for _ in range(len(c)):
            x = x * (2.0 if adjoint.grad(inner)(x, c) >= 1 else 3.0)
        return x

    assert adjoint.grad(f, backend="numba")(1.0, np.array([49.0])) == 2  # 49 * (1 / 49) is less than 1


def test_rows_are_taken_together_whatever_their_number():
    def f(a, x, steps):
        for _ in range(steps):
            x = x @ a
        return x[0]

    calls = [(1.0 * RNG.integers(1, 4, (m, m)), 1.0 * RNG.integers(1, 4, m), 2) for m in (7, 2, 8)]
    assert "groups" in checked(f, *calls)


@pytest.mark.parametrize("parallel", [None, False])
def test_only_large_tapes_are_prefetched(parallel, monkeypatch):
    def heat(u, k, steps):
        for _ in range(steps):
            u = u + k * (1 - u * u)
        return np.sum(u)

    def render(*args, **options):
        texts.append(text := plain_render(*args, **options))
        return text

    texts, plain_render = [], backend.render
    monkeypatch.setattr(backend, "render", render)
    native, plain = (adjoint.grad(heat, (0, 1), backend=x, parallel=parallel) for x in ("numba", "numpy"))
    for steps, is_large in [(3, False), (300, True)]:
        args = RNG.random(1000), RNG.random(1000) / 500, steps
        assert_allclose(native(*args), plain(*args), 1e-11)
        assert any("prefetch(" in text for parts in texts for text in parts) == is_large


def test_tapes_that_only_just_fit_do_not_make_a_second_call_start_again(monkeypatch):
    def f(u, steps):
        for _ in range(steps):
            u = np.sin(u)
        return np.sum(np.cumsum(u) ** 2)

    gradient, u, restarts = adjoint.grad(f, backend="numba"), RNG.random(1000), []
    monkeypatch.setattr(launching, "LARGEST_KEPT", 2**18)
    monkeypatch.setattr(launching, "_workspaces", [launching.Workspace(2**18)])
    larger = launching.Variant.larger
    monkeypatch.setattr(launching.Variant, "larger", lambda *args: restarts.append(1) or larger(*args))
    for steps in range(20, 40):
        assert np.array_equal(gradient(u, steps), gradient(u, steps))
    assert not restarts

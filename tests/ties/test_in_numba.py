"""Ties in a derivative that a Numba function calls, and in a function that calls Numba's."""

import os
import random
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint

numba = pytest.importorskip("numba")
SCALE = np.array([2.0])


def skips_zeros(w, x):
    total = 0.0
    for i in range(len(w)):
        if w[i] != 0:
            total += SCALE[0] * w[i] * x[i]
        x[i] += 1.0
    return total + np.sum(np.abs(w[1:]))


def test_a_tie_is_settled_and_the_arguments_are_written_once(monkeypatch):
    df = adjoint.value_and_grad(skips_zeros)
    call = numba.njit(lambda w, x: df(w, x))
    for w, want in ([1.0, 2.0], [6, 9]), ([0.0, 2.0], [6, 9]):
        value, gradient = call(np.array(w), x := np.array([3.0, 4.0]))
        assert_allclose(gradient, want)
        assert value == 6 * w[0] + 18 and x.tolist() == [4, 5]
    monkeypatch.setitem(globals(), "SCALE", np.array([5.0]))
    assert_allclose(call(np.array([1.0, 2.0]), np.array([3.0, 4.0]))[1], [6, 9])
    with pytest.raises(adjoint.AdjointError, match="has changed since Numba compiled it in"):
        call(np.array([0.0, 2.0]), x)


def logistic(x):
    return 1 / (1 + np.exp(-x))


def test_zero_times_infinity_is_mended_in_threads():
    df = adjoint.grad(logistic)

    @numba.njit(parallel=True)
    def slopes(x):
        found = np.empty_like(x)
        for i in numba.prange(len(x)):
            found[i] = df(x[i])
        return found

    with np.errstate(over="ignore"):
        assert_allclose(slopes(np.array([-1000.0, 0.0, 1000.0, -2000.0])), [0, 0.25, 0, 0])


def cube_root(a):
    low, high = 0.0, 4.0
    for _ in range(50):
        middle = (low + high) / 2
        if middle**3 < a:
            low = middle
        else:
            high = middle
    return low + a


def test_a_search_is_refused_with_its_line():
    df = adjoint.grad(cube_root)
    with pytest.raises(adjoint.AdjointError, match=r"(?s)bisection.*middle\*\*3 < a"):
        numba.njit(lambda a: df(a))(2.0)


CACHED = """
import numba, adjoint

def f(w):
    return 3 * w if w != 0 else 0.0

df = adjoint.grad(f)

@numba.njit(cache=True)
def call(w):
    return df(w)

print(call(0.0), sum(call.stats.cache_hits.values()))
"""


def test_a_caller_from_the_cache_of_numba_settles_ties_too(tmp_path):
    (script := tmp_path / "cached.py").write_text(CACHED)
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [subprocess.run([sys.executable, script], capture_output=True, text=True, env=env) for _ in "12"]
    assert [run.stdout for run in runs] == ["3.0 0\n", "3.0 1\n"], runs


@numba.njit
def reseed():
    np.random.seed(1)
    random.seed(2)


@numba.njit
def noise():
    return np.random.normal() + random.gauss(0.0, 1.0)


def noisy(w):
    z = noise()
    return w * z if w != 0 else 0.0


@pytest.mark.parametrize("analyses", ["0", "1"])
def test_probes_leave_the_generators_of_numba_alone(monkeypatch, analyses):
    monkeypatch.setenv("ADJOINT_ANALYSES", analyses)
    reseed()
    want = [noise() for _ in range(5)]
    reseed()
    got = [noise(), adjoint.grad(noisy)(0.0)]  # each generator now holds a spare normal number, or none
    pullback = adjoint.vjp(noisy, 0.0)[1]
    got += [noise(), pullback(1.0)[0], noise()]
    assert_allclose(got, [want[0], want[1], want[3], want[2], want[4]])


def test_tolerances_that_are_arguments():
    def f(x, relative, absolute):
        total = x[0]
        for k in range(1, len(x)):
            if x[k] * x[k] * total <= relative * abs(total) or x[k] + 1 < absolute:
                total += 1.0
            else:
                total += np.expm1(x[k]) / x[k]
        return total

    gradient = adjoint.grad(f, backend="numba")(np.array([1.0, 0.0]), 1e-12, 1e-9)
    assert_allclose(gradient, [1, 0.5])

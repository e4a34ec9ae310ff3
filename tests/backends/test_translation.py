"""A kernel's text goes straight to LLVM, and means there what it does to Numba."""

import itertools
import linecache
import sys

import numba
import numpy as np
import pytest

from adjoint import grad, source
from adjoint.backends.kernel.loop_ir.interface import Parameter
from adjoint.backends.kernel.passes import fusion, simplify
from adjoint.backends.numba import cache, jit
from adjoint.backends.numba.direct import pieces, translator
from adjoint.backends.numba.intrinsics.checks import OutOfRoom
from adjoint.backends.numba.intrinsics.memory import SLOTS
from adjoint.backends.numba.spellings import GLOBALS

EXTRAS = np.empty(1, np.uint8), np.zeros(1, np.int64)


@pytest.fixture(autouse=True)
def without_the_disk_cache(monkeypatch):
    monkeypatch.setattr(cache, "read", lambda key: None)
    monkeypatch.setattr(cache, "write", lambda key, data: None)


def kernel_of(monkeypatch, text):
    monkeypatch.setitem(linecache.cache, "<kernel>", (len(text), None, text.splitlines(True), "<kernel>"))
    exec(compile(text, "<kernel>", "exec"), namespace := dict(GLOBALS))
    return namespace["kernel"]


def halving(x):
    for _ in range(11):
        x = x * 0.5
    return x


def count_passes(call):
    with numba.core.event.install_recorder("numba:run_pass") as recorder:
        return call(), len(recorder.buffer)


def test_numba_runs_none_of_its_passes():
    assert count_passes(lambda: grad(halving, backend="numba")(1.0)) == (0.5**11, 0)


def test_numba_takes_over_if_its_private_names_change(monkeypatch):
    monkeypatch.delenv("ADJOINT_STRICT")
    monkeypatch.setattr(translator, "cgutils", None)
    slope, passes = count_passes(lambda: grad(lambda x: halving(x), backend="numba")(1.0))
    assert slope == 0.5**11 and passes > 0


def test_arithmetic_is_numbas(monkeypatch):
    floats = [f"x {sign} y" for sign in "+ - * / < <= > >= == !=".split()]
    integers = [f"m {sign} n" for sign in "+ - * < <= > >= == != // %".split()]
    others = ["max(m, n)", "min(m, n)", "-x", "x * m", "x ** 3", "np.float32(x) / np.float32(y)"]
    logic = [f"(x < y) {sign} (m < n)" for sign in "&|^"]
    text = f"def kernel(memory, sizes, x, y, m, n):\n    return {', '.join(floats + integers + others + logic)}\n"
    function = kernel_of(monkeypatch, text)
    takes = tuple(Parameter("number", dtype) for dtype in ("float64", "float64", "int64", "int64"))
    ours, theirs = jit.compiled(function, takes), numba.njit(function, **jit.OPTIONS)
    for args in itertools.product(*[(-0.0, 1.5, np.inf, np.nan)] * 2, *[(-7, 0, 3)] * 2):
        assert repr(ours(*EXTRAS, *args)) == repr(theirs(*EXTRAS, *args))


LOOPS = """def kernel(memory, sizes, u, v, shift):
    n = length_of(u, 0)
    a = address(u, 1)
    b = address(v, 2)
    last = n - 1
    for i in range(last):
        a[i + 1] += b[i]
    for j in range(last):
        b[j + 1] += a[j]
    for k in range(last):
        a[k + 1] += a[k]
    first = 0.0
    second = 1.0
    for m in range(last, -1, -1):
        first = first + a[checked_index(m + shift, n)]
        second = 0.5 * second + first
    return first, second
"""


def test_long_kernels_share_outlined_loops(monkeypatch):
    monkeypatch.setattr(translator, "LONGEST_WHOLE", 0)
    monkeypatch.setattr(pieces, "SHORTEST_SPLIT", 0)
    array = Parameter("array", "float64", 1, "write")
    native = jit.compiled(kernel_of(monkeypatch, LOOPS), (array, array, Parameter("number", "int64")))
    (result,) = native.overloads.values()
    prefix = f"{result.fndesc.mangled_name}."
    assert sum(f.name.startswith(prefix) for f in result.library.get_defined_functions()) == 3

    u, v = np.arange(40.0), np.arange(40.0) ** 2
    a = u + np.r_[0, v[:-1]]
    b, a = v + np.r_[0, a[:-1]], np.cumsum(a)
    sums = np.cumsum(a[::-1])
    assert native(*EXTRAS, u, v, 0) == pytest.approx((sums[-1], 0.5**40 + sums[::-1] @ 0.5 ** np.arange(40)))
    assert np.array_equal(u, a) and np.array_equal(v, b)
    with pytest.raises(IndexError):
        native(*EXTRAS, u, v, 1)


def mixed(x):
    total, u = 0.0, x
    for k in range(12):
        total = np.sin(total + x[k % 3]) if total > 0.2 else total + 0.5 * x[0]
        u = u * np.roll(u, 1) / (1 + total**2)
        if total > 2:
            break
    return total + np.sum(u)


def test_straight_code_is_outlined_with_its_tapes(monkeypatch):
    monkeypatch.setattr(translator, "LONGEST_WHOLE", 0)
    for name, value in dict(SHORTEST_SPLIT=0, MOST_STRAIGHT=0, SHORTEST_RUN=1, LONGEST_RUN=6).items():
        monkeypatch.setattr(pieces, name, value)
    x = np.linspace(0.9, 1.2, 5)
    assert grad(mixed, backend="numba")(x) == pytest.approx(grad(mixed, backend="numpy")(x), rel=1e-12)


def test_a_call_keeps_no_reference_to_its_arguments_or_results(monkeypatch):
    text = """def kernel(memory, sizes, u, fails):
    check_value(not fails)
    return copy_of(address(u, 1), (length_of(u, 0),)), (length_of(u, 0), 2), fails
"""
    native = jit.compiled(
        kernel_of(monkeypatch, text), (Parameter("array", "float64", 1), Parameter("number", "bool"))
    )
    u = np.arange(3.0)
    before = sys.getrefcount(u)
    with pytest.raises(ValueError, match="out of range"):
        native(*EXTRAS, u, True)
    copy, *others = native(*EXTRAS, u, False)
    assert others == [(3, 2), False] and np.array_equal(copy, u)
    assert sys.getrefcount(u) == before and copy.base.refcount == 1


def spinning(x):
    a = x * np.ones((3, 3))
    for _ in range(12):
        a = np.tanh(a @ a.T) * a + a / (2 + a * a)
    return np.sum(a)


@pytest.mark.parametrize(("module", "limit"), [(simplify, "MOST_COPIES"), (fusion, "LONGEST_MERGED")])
def test_a_limit_leaves_more_loops_and_the_same_gradient(monkeypatch, module, limit):
    monkeypatch.setattr(simplify, "LONGEST_UNROLLED", 4 * (module is simplify))
    loops = source(grad(lambda x: spinning(x), backend="numba"), 0.3).count(" for ")
    monkeypatch.setattr(module, limit, 12)
    df = grad(spinning, backend="numba")
    assert source(df, 0.3).count(" for ") > loops
    assert df(0.3) == pytest.approx(grad(spinning, backend="numpy")(0.3), rel=1e-12)


POOLED = """def kernel(memory, sizes, n):
    work = workspace(memory, sizes)
    a = scratch(work, np.int64, 1, n)
    b = scratch(work, np.int64, 2, n)
    c = scratch(work, np.int64, 3, n)
    for i in range(n):
        a[i] = 1
        b[i] = 2
        c[i] = 3
    return copy_of(a, (n,)), copy_of(b, (n,)), copy_of(c, (n,))
"""


def test_pooled_arrays_do_not_overlap(monkeypatch):
    monkeypatch.setattr(translator, "LONGEST_WHOLE", 0)
    native = jit.compiled(kernel_of(monkeypatch, POOLED), (Parameter("number", "int64"),))
    room = np.empty(4096, np.uint8), np.zeros(SLOTS, np.int64)
    for n in (0, 1, 8, 9, 16, 100):
        assert [x.tolist() for x in native(*room, n)] == [[1] * n, [2] * n, [3] * n]
    for n in (200, -1, 2**62):
        with pytest.raises(OutOfRoom):
            native(*room, n)

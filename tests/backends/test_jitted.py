"""A function under `numba.njit` has the value, the exceptions and the derivative of its compiled code."""

import collections
import contextlib
import math
import random
import subprocess
import sys
import textwrap
import types

import numba
import numpy as np
import pytest
from numba import njit
from numba.extending import overload, register_jitable
from numpy.testing import assert_allclose

from adjoint import AdjointError, grad, hessian, jvp, source, value_and_grad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X = np.linspace(0.32, 1.43, 12)


def check(f, x, *rest, backend="numpy", before=lambda: None):
    def plain(x):
        before()
        return f(x, *rest)

    direction = np.cos(x)
    slope = (plain(x + 1e-6 * direction) - plain(x - 1e-6 * direction)) / 2e-6
    before()
    value, gradient = value_and_grad(f, backend=backend)(x, *rest)
    assert_allclose(value, plain(x), 1e-13)
    assert_allclose(np.vdot(gradient, direction), slope, 1e-6)
    before()
    assert_allclose(jvp(lambda x: f(x, *rest), (x,), (direction,), backend="numpy")[1], slope, 1e-6)


@njit
def congruential(x, state):
    total = 0.0
    for i in range(len(x)):
        state = state * 6364136223846793005 + 1442695040888963407
        total += x[i] ** 2 * ((state >> 33) % 100)
    return total


@njit
def xorshift(x, seed):
    state, total = np.uint64(seed), 0.0
    for i in range(len(x)):
        state ^= state << np.uint64(13)
        state ^= state >> np.uint64(7)
        total += x[i] * (state * np.uint64(0x9E3779B97F4A7C15) / 2.0**64)
    return total


@njit
def factorials(x, n):
    total, factorial = 0.0, 1
    for k in range(1, n):
        factorial *= k
        total += np.sum(x) * ((factorial >> 60) + (1 << k + 35) % 3)
    return total


@njit
def negative_powers(x, n):
    return np.sum(x) * (2**-n + 10**-3 + (-1) ** -n + 2.0**-n + x[0] ** -n)


@njit
def pixels(x, p):
    total = 0.0
    for i in range(len(x)):
        total += x[i] * (p[i] + p[i - 1]) + x[i] * (p[i] * 3 - 700) + ((x[i] > 0) + (x[i] > 1)) * x[i]
    return total


@njit
def single_data(x, c):
    total = 0.0
    for i in range(len(x)):
        total += c[i] * 0.1 + (c[i] > 0.3)
    return total * np.sum(x * (c * 0.1))


@njit(locals={"cell": numba.int32, "rounded": numba.float32})
def declared(x, c):
    cell = x[3] * 10
    rounded = c
    cell += 2**32
    return cell * rounded * np.sum(x)


@njit("float64(float64, int32)")
def scaled(x, k):
    return x * k


@njit(["UniTuple(int64, 2)(float32)", "UniTuple(int64, 2)(float64)"])
def corners(x):
    return x * 4, x * 4 + 1


def signatures(x, k):
    low, high = corners(x[5])
    return scaled(x[0], k) * low + x[1] * high


@njit
def never_raises(x, h):
    total = 0.0
    for i in range(len(x)):
        total += (
            x[i] / (1 + math.exp(800 * h)) + x[i] * math.isnan(math.sqrt(-h)) + x[i] * math.isnan((-h) ** 0.5)
        )
    return total


@njit(error_model="numpy")
def saturated(x, n):
    return np.sum(x) * (min(1.0 / n, 5.0) + 7 // n)


def softplus(x):
    raise NotImplementedError


@overload(softplus)
def _softplus(x):
    return (lambda x: np.log1p(np.exp(x)).sum()) if isinstance(x, numba.types.Array) else lambda x: x * x


@register_jitable
def halved(x, n):
    return x * (1 + 2**-n)


@njit
def overloaded(x, n):
    return softplus(x) + softplus(halved(x[0], n)) + numba.float64(n) * numba.int8(200 * n) * x[1]


CASES = [
    (congruential, 12345),
    (xorshift, 88172645463325252),
    (factorials, 28),
    (negative_powers, 3),
    (pixels, np.full(12, 200, np.uint8)),
    (single_data, X.astype(np.float32)),
    (declared, 0.1),
    (signatures, 2.7),
    (never_raises, 1.0),
    (saturated, 0),
    (overloaded, 1),
]


@pytest.mark.parametrize(("f", "other"), CASES, ids=[f.__name__ for f, _ in CASES])
def test_it_means_what_numba_has_compiled(f, other, analyses):
    check(f, X, other)
    if analyses:
        check(f, X, other, backend="numba")


def test_second_derivatives(analyses):
    assert_allclose(np.diag(hessian(congruential, backend="numpy")(X, 1)) * X, grad(congruential)(X, 1))


@njit
def ratios(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i] / x[i - 1]
    return total


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_any_scalar_divided_by_zero_raises(backend, analyses):
    with pytest.raises(ZeroDivisionError):
        grad(ratios, backend=backend)(np.arange(12.0))


def test_arguments_that_fit_no_signature(analyses):
    with pytest.raises(TypeError, match="No matching definition"):
        grad(lambda x: scaled(x, 2).sum())(X)


def test_an_overlapping_update_is_refused(analyses):
    @njit
    def f(x):
        a = x.copy()
        a[1:] += a[:-1]
        return a.sum()

    with pytest.raises(AdjointError, match="overlapping"):
        grad(f)(X)


def test_an_integer_that_numba_has_made_a_float(analyses):
    @njit
    def f(x):
        k = 2 if x > 0 else 0.5
        return x * k**-1

    with contextlib.nullcontext() if analyses else pytest.raises(AdjointError, match="negative power"):
        assert value_and_grad(f, backend="numpy")(3.0) == (f(3.0), 0.5)


def test_a_parallel_function_with_a_global():
    @njit(parallel=True)
    def f(x):
        total = 0.0
        for i in numba.prange(len(x)):
            total += RATE * x[i] ** 2
        return total

    check(f, X)


@njit
def seed():
    np.random.seed(0)
    random.seed(1)


@njit
def noisy(x):
    total = x @ np.random.rand(len(x)) + np.random.normal(x[0], x[1], 3).sum()
    for i in range(len(x)):
        total += x[i] * np.random.randn() + np.random.uniform(0.0, x[i]) * random.gauss(x[0], 2.0)
    return total


def test_it_draws_from_numbas_generators(analyses):
    states = np.random.get_state()[1].tolist(), random.getstate()
    check(noisy, X, before=seed)
    assert (np.random.get_state()[1].tolist(), random.getstate()) == states


# Globals

RATE, TABLE = 2.0, np.array([1.0, 2.0])
settings = types.ModuleType("settings")
settings.gain = 3.0


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("RATE", lambda patch: patch.setitem(globals(), "RATE", 5.0)),
        ("TABLE", lambda patch: TABLE.fill(TABLE[0] + 1)),
        ("settings.gain", lambda patch: patch.setattr(settings, "gain", 4.0)),
    ],
)
def test_a_frozen_value_that_has_changed(name, change, monkeypatch):
    @njit
    def inner(x):
        return RATE * TABLE[0] * settings.gain * x * x

    outer = njit(lambda x: inner(x) + x)
    df = value_and_grad(outer)
    assert df(0.5)[0] == outer(0.5) == df(0.5)[0]
    change(monkeypatch)
    with pytest.raises(AdjointError, match=rf"compiled `inner` with another value of .*`{name}`"):
        df(0.5)
    assert grad(lambda x: x * outer(0.5))(1.0) == outer(0.5)
    inner.recompile()
    with pytest.raises(AdjointError, match="another value of `inner`"):
        df(0.5)
    outer.recompile()
    assert df(0.5)[0] == outer(0.5)


def test_a_differentiated_global_is_refused(analyses, monkeypatch):
    monkeypatch.setitem(globals(), "RATE", 2.0)
    compiled = njit(lambda y: RATE * y)

    def f(x):
        global RATE
        RATE = x
        return compiled(3.0)

    with pytest.raises(AdjointError, match="as a constant"):
        grad(f)(2.0)


def test_a_value_that_the_disk_cache_has_frozen(tmp_path):
    text = """
        import sys, numba, numpy as np, adjoint
        RATE, NODES = float(sys.argv[1]), np.arange(5.0)
        @numba.njit(cache=True)
        def f(x):
            total = 0.0
            for node in NODES:
                total += RATE * np.sin(x * node)
            return total
        for rate in sys.argv[1:]:
            RATE = float(rate)
            try:
                print(f(1.0) == adjoint.value_and_grad(f, backend="numpy")(1.0)[0])
            except adjoint.AdjointError as error:
                print("RATE" in str(error) and "refused")
    """
    (script := tmp_path / "script.py").write_text(textwrap.dedent(text))
    for rates, wanted in ((["2"], "True"), (["3", "2"], "refused True")):
        done = subprocess.run([sys.executable, script, *rates], capture_output=True, text=True)
        assert done.stdout.split() == wanted.split(), done.stderr


def test_ordinary_code_gains_no_conversions():
    @njit
    def f(a):
        total = 0.0
        for i in range(1, a.shape[0] - 1):
            total += a[2 * i // 2 + 1] * a[(i - 1) % 3] ** 2 / 3
        return total

    (df := grad(f, backend="numpy"))(X)
    assert not any(word in source(df) for word in ("int(", "np.multiply", "np.add("))


@njit
def library(x, c):
    ties, counts = (np.arange(20) % 3 == 0) * x[0], np.full(3, 2**30, np.int32)
    weights = np.argsort(ties)[:12] + ties.argsort()[3] + sum(counts) / 2**30 + 2 ** -np.arange(12)
    return x @ weights * round(0.675 + 2 * c[0] / c[0], 2) + x @ np.maximum(c, 0.55)


def test_library_functions_are_numbas(analyses):
    check(library, X, X.astype(np.float32))


def test_a_helper_of_constants_runs_as_it_is():
    @njit
    def weights(n):
        return np.cos(np.arange(n))

    @njit
    def fill(out):
        out[:] = 2.0
        return out[0]

    def f(x):
        scale = np.zeros(len(x))
        return x @ weights(len(x)) * fill(scale) + x @ scale

    assert_allclose((df := grad(f))(X), 2 * weights(12) + 2)
    assert "weights(" in source(df) and "np.cos" not in source(df)


def test_an_unchanged_attribute_is_no_obstacle_whatever_the_bytes_of_an_array():
    table = np.frombuffer(b'";@"%!\\@' * 2).copy()

    @njit
    def f(x, k):
        if k < 0:
            raise ValueError("negative")
        return settings.gain * np.sum(np.sort(x) * table[k] * np.array([v / 2 for v in x]))

    check(f, X, 1)


@pytest.mark.parametrize(
    "expression",
    [
        "(p + q) * x + (p - q) * 1e-19 * x + np.add(p, q) * x + (-p) * x",
        "x * np.sqrt(p * q) + x * np.sum(p + q) + x * (p + q > q)",
        "x * np.copy((p + q) // q + q * q) + x * np.copy(np.maximum(p + q, q)) + x * ((p + q) / 2)",
        "x * x.reshape(1 + 1 * len(x) - 1) / x + x * (lambda a: a)(p + q + q)",
        "(np.abs(p - q) + q) * x + x * np.copy(np.abs(p - q) + q) + x * np.copy(np.sum(p + q) + q)",
        "((p > 1) + (q > 1)) * x + x * np.copy((p > 1) + (q > 1))",
        "x * np.copy(big + np.array([-5, 7])) + x * np.copy(big // -5) + x * (big[0] * np.array([3, -1]))",
    ],
)
def test_integer_arrays_are_wide_inside_an_expression(expression, module_from, analyses):
    f = njit(module_from(f"import numpy as np\ndef f(x, p, q, big): return np.sum({expression})").f)
    arrays = np.array([200, 3], np.uint8), np.array([100, 7], np.uint8), np.array([2**63 + 3, 2], np.uint64)
    value, gradient = value_and_grad(f, backend="numpy")(X[:2], *arrays)
    assert_allclose([value, gradient @ X[:2]], f(X[:2], *arrays), 1e-7)


@njit
def widened_by_a_later_pass(x, c):
    product = c[0]
    for i in range(len(x)):
        # fmt: off
        product = (
            c[i]
            * product) * 1e30 * x[i]
        # fmt: on
    return product


@njit
def widened_by_another_path(x, c, is_plain=False):
    scale = c[0]
    if is_plain:
        scale = 1.0
    return x[0] * (scale * c[1]) + x[1] * ((0.5 if is_plain else c[2]) * c[1])


@njit
def floored(c):
    if c < 0:
        return 0.0
    return c


@njit
def widened_by_another_return(x, c):
    return x[0] * (floored(c[0]) * c[1])


@pytest.mark.parametrize("f", [widened_by_a_later_pass, widened_by_another_path, widened_by_another_return])
def test_a_float32_that_numba_has_made_a_float64(f, analyses):
    for backend in ("numpy", "numba") if analyses else ("numpy",):
        check(f, X, np.full(12, 1e-30, np.float32), backend=backend)


Data = collections.namedtuple("Data", "c unit")
TINY = np.full(3, 1e-30, np.float32)


@njit
def widened_beside(x, data, other, is_plain=False):
    scale = data[0][0]
    if is_plain:
        scale = 1.0
    return x[0] * (scale * data[0][1])


@pytest.mark.filterwarnings("ignore::numba.NumbaPendingDeprecationWarning")
@pytest.mark.parametrize(
    ("data", "other"), [((TINY,), None), ((TINY,), [1.0]), ([TINY], "text"), (Data(TINY, 1), 0)]
)
def test_it_is_widened_whatever_the_arguments(data, other, analyses):
    check(widened_beside, X, data, other)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_gamma_at_its_poles(backend, analyses):
    @njit
    def f(x, n):
        total = 0.0
        for k in range(len(x)):
            total += x[k] * math.exp(-math.lgamma(n - k)) + x[k] / math.gamma(200.0 * k) + math.lgamma(x[k])
        return total + x[0] * math.isnan(math.gamma(-n))

    check(f, X, 4, backend=backend)


def test_a_loop_calls_math_inside_its_domain():
    @njit
    def f(x, h):
        level = 1.0
        for i in range(len(x)):
            level = math.sin(level * x[i]) + x[i] / (1 + math.exp(h * i)) + math.isnan(math.log(h - i))
        return level

    for h in (0.5, 800.0):
        assert_allclose((df := value_and_grad(f, backend="numpy"))(X, h)[0], f(X, h), 1e-14)
    check(f, X, 0.5)
    assert all(f"math.{name}(" in source(df) for name in ("sin", "cos", "exp", "log"))


def test_a_jitted_loop_is_native_unless_numpy_is_named():
    def f(x):
        return 2 * congruential(x, 1)

    assert "import Kernel" in source(grad(f), X)
    assert "import Kernel" not in source(grad(f, backend="numpy"), X)
    check(f, X, backend=None)


def test_a_jitted_loop_over_constants_asks_for_no_kernel():
    df = grad(lambda x: np.sum(np.sin(x) ** 2 * x + 1) * congruential(X, 1))
    assert "import Kernel" not in source(df, X)


def test_a_range_truncates_floats():
    @njit
    def f(x):
        total = 0.0
        for i in range(np.ceil(x[0]), x[-1] + 5):
            total += x[i] * (i - x[0])
        return total

    check(f, X)
    check(lambda x: f(x), X, backend=None)

"""Where f is smooth at a tie, the result is its derivative. Each case has a twin that is written without the tie."""

import bisect
import functools
import heapq
import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import linalg, special

import adjoint

W = np.array([1.0, -2.0, 3.0])
A = np.array([[3.0, 1.0, 0.0], [1.0, 2.0, 0.5], [0.0, 0.5, 1.5]])
ZEROS, ONES = np.zeros(3), np.ones(3)


def skew(v):
    return np.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])


def rotation(v, tolerance):
    squared = v @ v
    if squared <= tolerance:
        return np.eye(3)
    angle, k = np.sqrt(squared), skew(v)
    return np.eye(3) + np.sin(angle) / angle * k + (1 - np.cos(angle)) / squared * k @ k


def quaternion_log(q):
    q = q / np.linalg.norm(q)
    if abs(q[0]) > 1 - 1e-10:
        return 0 * q[1]
    return 2 * math.acos(q[0]) * q[1] / math.sqrt(1 - q[0] ** 2)


def log_mean(t):
    if abs(t[0] - t[1]) <= 1e-9 * max(abs(t[0]), abs(t[1])):
        return t[0] * t[2]
    return (t[0] - t[1]) / math.log(t[0] / t[1]) * t[2]


def mortgage(p):
    rate, years, sum_lent = p
    if not rate:
        return sum_lent / years
    return sum_lent * rate / (1 - (1 + rate) ** -years)


def masked_ratio(x):
    out = np.ones_like(x)
    moving = x != 0
    out[moving] = np.expm1(x[moving]) / x[moving]
    return out @ W


def by_exception(x):
    try:
        return math.expm1(x[0]) / float(x[0]) * x[1]
    except ZeroDivisionError:
        return x[1]


def sparse_product(w):
    return np.sum(np.sin(w[np.nonzero(w)] + 0.0) * W[np.nonzero(w)])


def conjugate_gradients(b):
    x, r = np.zeros(3), b.copy()
    p = r.copy()
    while np.linalg.norm(r) > 1e-13 * np.linalg.norm(b):
        step = (r @ r) / (p @ A @ p)
        x, new = x + step * p, r - step * (A @ p)
        p, r = new + (new @ new) / (r @ r) * p, new
    return np.sum((x - 1) ** 2)


def relaxed_from_the_answer(b):
    x = np.linalg.solve(A, ONES)
    for _ in range(500):
        new = x + 0.3 * (b - A @ x)
        if np.max(np.abs(new - x)) < 1e-12:
            break
        x = new
    return x @ W


def upwind(u):
    flux = np.where(u > 0, u * ONES, 0) + np.minimum(u, 0)
    return flux @ W


def huber_by_clipping(r):
    inner = np.clip(r, -1, 1)
    return np.sum(inner * r - inner**2 / 2 + np.clip(r, 0, None) + np.clip(r, None, 0))


def counted_once_each(x):
    counts = {}
    for v in x:
        counts[v] = counts.get(v, 0) + 1
    return sum(count * np.sin(v) for v, count in counts.items())


def by_distinct_values(x):
    values, inverse = np.unique(x, return_inverse=True)
    return np.exp(values)[inverse] @ W


CASES = {
    "rotation": (lambda v: W @ rotation(v, 0) @ ONES, lambda v: W @ linalg.expm(skew(v)) @ ONES, ZEROS),
    "tolerance": (lambda v: W @ rotation(v, 1e-12) @ ONES, lambda v: W @ linalg.expm(skew(v)) @ ONES, ZEROS),
    "quaternion": (quaternion_log, lambda q: 2 * q[1] / q[0], [1.0, 0, 0]),
    "log mean": (
        log_mean,
        lambda t: ((t[0] + t[1]) / 6 + np.sqrt(t[0] * t[1]) * 2 / 3) * t[2],
        [300.0, 300, 2],
    ),
    "truth": (
        mortgage,
        lambda p: p[2] / p[1] * special.exprel(np.log1p(p[0])) / special.exprel(-p[1] * np.log1p(p[0])),
        [0.0, 10, 5],
    ),
    "mask": (masked_ratio, lambda x: special.exprel(x) @ W, [0.0, 0.5, 0]),
    "nonzero": (sparse_product, lambda w: np.sin(w) @ W, [0.0, 1, 0]),
    "no load": (conjugate_gradients, lambda b: np.sum((np.linalg.solve(A, b) - 1) ** 2), ZEROS),
    "warm start": (relaxed_from_the_answer, lambda b: np.linalg.solve(A, b) @ W, ONES),
    "upwind": (upwind, lambda u: u @ W, ZEROS),
    "clips": (huber_by_clipping, lambda r: np.sum(r**2 / 2 + r), ZEROS),
    "kink of a kink": (
        lambda x: (np.maximum(np.maximum(x, 0), 0) + np.minimum(x, 0)) @ W,
        lambda x: x @ W,
        ZEROS,
    ),
    "max and min": (lambda x: max(x[0], x[1]) * min(x[0], x[1]) + x[2], lambda x: x[0] * x[1] + x[2], ONES),
    "signed square root": (lambda x: np.sign(x) * np.sqrt(x * x) @ W, lambda x: x @ W, ZEROS),
    "copysign": (
        lambda x: sum(
            math.copysign(math.expm1(abs(v)), v) + math.copysign(-math.expm1(-abs(v)), v) for v in x
        ),
        lambda x: 2 * np.sum(np.sinh(x)),
        ZEROS,
    ),
    "parallel resistors": (
        lambda r: 1 / (1 / r[0] + 1 / r[1]) + r[2],
        lambda r: r[0] * r[1] / (r[0] + r[1]) + r[2],
        [0.0, 2, 1],
    ),
    "hypot": (
        lambda x: np.cos(np.hypot(x[0], x[1])) + x[2],
        lambda x: x[2] - (x[0] ** 2 + x[1] ** 2) / 2,
        ZEROS,
    ),
    "floor of a norm": (
        lambda x: x[0] / np.maximum(np.linalg.norm(x), 1e-300) * np.sin(np.linalg.norm(x)),
        lambda x: x[0],
        ZEROS,
    ),
    "arc cosine": (
        lambda q: np.arccos(np.clip(q[0] / np.linalg.norm(q), -1, 1)) ** 2,
        lambda q: (q[1] ** 2 + q[2] ** 2) / q[0] ** 2,
        [2.0, 0, 0],
    ),
    "in": (lambda x: (1.0 if x[0] in (0, 5) else 3 ** x[0]) + x[1], lambda x: 3 ** x[0] + x[1], ZEROS),
    "outer": (
        lambda x: np.sum(np.where(np.not_equal.outer(x, x), np.sin(np.subtract.outer(x, x)), 0) * W),
        lambda x: np.sum(np.sin(np.subtract.outer(x, x)) * W),
        ONES,
    ),
    "exception": (by_exception, lambda x: special.exprel(x[0]) * x[1], [0.0, 2, 0]),
    "where=": (
        lambda x: np.divide(np.expm1(x), x, out=np.ones(3), where=x != 0) @ W,
        lambda x: special.exprel(x) @ W,
        [0.0, 1, 0],
    ),
    "variance": (lambda x: np.std(x) ** 2 + x[0], lambda x: np.var(x) + x[0], ONES),
    "dict": (counted_once_each, lambda x: np.sum(np.sin(x)), ONES),
    "unique": (by_distinct_values, lambda x: np.exp(x) @ W, ONES),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
def test_first_derivatives(name, analyses):
    f, twin, x = *CASES[name][:2], np.array(CASES[name][2])
    value, gradient = adjoint.value_and_grad(f)(x)
    assert value == pytest.approx(f(x), rel=1e-14)
    for got in (gradient, adjoint.jacfwd(f)(x)):
        np.testing.assert_allclose(got, adjoint.grad(twin)(x), rtol=1e-8, atol=1e-10)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
def test_second_derivatives(name):
    f, twin, x = *CASES[name][:2], np.array(CASES[name][2])
    np.testing.assert_allclose(adjoint.hessian(f)(x), adjoint.hessian(twin)(x), rtol=1e-7, atol=1e-8)


def softplus(z):
    return np.sum(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))) * np.where(z >= 0, 1, 1.0))


def sigmoid(x):
    e = np.exp(-np.abs(x))
    return np.sum(np.where(x >= 0, 1 / (1 + e), e / (1 + e)))


def test_every_operator(analyses):
    slope, curved = np.full(3, 0.25), np.diag(np.full(3, 0.25))
    found = {
        "vjp": (adjoint.vjp(sigmoid, ZEROS)[1](1.0)[0], slope),
        "jvp": (adjoint.jvp(sigmoid, (ZEROS,), (W,))[1], slope @ W),
        "jacrev": (adjoint.jacrev(sigmoid)(ZEROS), slope),
        "vmap": (adjoint.vmap(adjoint.grad(sigmoid))(ZEROS), slope),
        "hvp": (adjoint.hvp(softplus)(ZEROS, W), curved @ W),
        "sparse": (adjoint.hessian(softplus, sparsity=np.eye(3))(ZEROS).toarray(), curved),
        "value of a nest": (adjoint.vjp(adjoint.grad(sigmoid), ZEROS)[0], slope),
        "fixed inner point": (adjoint.grad(lambda a: a * adjoint.grad(sigmoid)(0.0))(2.0), 0.25),
        "aux": (adjoint.grad(lambda x: (x[0], adjoint.grad(sigmoid)(x)), has_aux=True)(ZEROS)[1], slope),
    }
    for name, (got, want) in found.items():
        np.testing.assert_allclose(got, want, rtol=1e-10, err_msg=name)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize("centre", [0.0, 3.0])
def test_units_do_not_matter(scale, centre):
    x = np.full(2, centre * scale)
    np.testing.assert_allclose(
        adjoint.grad(lambda x: sigmoid(x / scale - centre))(x), 0.25 / scale, rtol=1e-9
    )
    np.testing.assert_allclose(adjoint.grad(lambda x: scale * sigmoid(x))(0 * x), 0.25 * scale, rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_other_types(dtype):
    gradient = adjoint.grad(lambda x: sigmoid(x.real))(np.zeros(2, dtype))
    assert gradient.dtype == dtype
    np.testing.assert_allclose(gradient, 0.25, rtol=1e-5)


def annuity(rate):
    return 10.0 if rate == 0 else np.expm1(10 * rate) / rate


@pytest.mark.parametrize("scale", [1e-12, 1e-9, 1e12])
def test_zero_over_zero_in_any_units(scale):
    assert adjoint.grad(lambda x: annuity(x * scale))(0.0) == pytest.approx(50 * scale, rel=1e-12, abs=0)


def test_zero_over_zero_in_single_precision():
    assert adjoint.grad(annuity)(np.float32(0)) == pytest.approx(50, rel=1e-5)


def test_an_overflow_spoils_no_other_entry():
    x = np.array([1e-150, -1e-150, 1e300, 0.5])
    with np.errstate(all="ignore"):
        assert adjoint.hvp(lambda x: np.sum(x**-2))(x, np.ones(4))[3] == 96


def skipping(w):
    total = 0.0
    for i in range(len(w)):
        if w[i] != 0:
            total += w[i] * (i + 1.0)
    return total


def square_roots(a):
    total = 0.0
    for k in range(len(a)):
        x = 2.0
        while abs(x * x - a[k]) > 1e-12:
            x -= (x * x - a[k]) / (2 * x)
        total += x
    return total


def test_kernels_count_their_ties():
    df = adjoint.grad(skipping, backend="numba")
    np.testing.assert_allclose(df(np.zeros(20)), np.arange(1.0, 21))
    assert "stays in Python" not in adjoint.source(df)
    df, a = adjoint.grad(square_roots, backend="numba"), np.array([3.0, 4.0, 5.0])
    np.testing.assert_allclose(df(a), 0.5 / np.sqrt(a), rtol=1e-6)
    assert "stays in Python" not in adjoint.source(df)


class Simulation:
    def __init__(self, is_same):
        self.is_same, self.x, self.runs = is_same, None, 0

    def __call__(self, x):
        if self.x is None or not self.is_same(x, self.x):
            self.x, self.result, self.runs = x.copy(), np.sin(x) @ W, self.runs + 1
        return self.result + x @ x


SAME = {
    "array_equal": np.array_equal,
    "all": lambda a, b: (a == b).all(),
    "allclose": np.allclose,
    "tuple": lambda a, b: tuple(a) == tuple(b),
    "norm": lambda a, b: np.linalg.norm(a - b) < 1e-10,
    "any": lambda a, b: not np.any(a - b),
}


@pytest.mark.parametrize("same", SAME)
def test_the_last_point_is_cached(same, analyses):
    f, x = Simulation(SAME[same]), np.array([0.3, 0.8, 1.1])
    f(x)
    np.testing.assert_allclose(adjoint.grad(f)(x), np.cos(x) * W + 2 * x, rtol=1e-10)
    assert f.runs == 1 and np.array_equal(f.x, x)


def test_a_cache_beside_a_kink():
    simulate, x = Simulation(np.array_equal), np.array([0.0, 0.8, 1.1])
    simulate(x)
    gradient = adjoint.grad(lambda x: simulate(x) + np.sum(np.abs(x)))(x)
    np.testing.assert_allclose(gradient, np.cos(x) * W + 2 * x + np.sign(x), rtol=1e-10)


@pytest.mark.parametrize("key", [tuple, lambda x: repr(x.tolist()), lambda x: hash(tuple(x))])
def test_a_memo_table(key):
    memo, x = {}, np.array([0.3, 0.8, 1.1])

    def f(x):
        if key(x) not in memo:
            memo[key(x)] = np.sin(x) @ W
        return memo[key(x)]

    f(x)
    np.testing.assert_allclose(adjoint.grad(f)(x), np.cos(x) * W, rtol=1e-10)
    assert len(memo) == 1


def test_a_memo_table_with_rounded_keys_is_refused():
    memo = {}

    def f(a):
        return memo.setdefault(round(a, 8), np.exp(a))

    f(0.5)
    with pytest.raises(adjoint.AdjointError, match=r"(?s)setdefault.*empty it"):
        adjoint.grad(f)(0.5)


def test_a_tolerance_by_rounding_is_refused(analyses):
    with pytest.raises(adjoint.AdjointError, match="tolerance"):
        adjoint.grad(lambda x: 1.0 if round(x, 8) == 0 else np.expm1(x) / x)(0.0)


class Beam:
    def __init__(self, height):
        self.height = height

    @functools.cached_property
    def inertia(self):
        return self.height**3 / 12


def test_a_cached_property_that_is_filled(analyses):
    f, beam = lambda b: 1 / b.inertia + b.height, Beam(2.0)
    f(beam)
    assert adjoint.grad(f)(beam).height == pytest.approx(-1.25)


@dataclass
class Candidate:
    size: float
    known: float | None = None

    def cost(self):
        if self.known is None:
            self.known = self.size**2
        return self.known

    def __lt__(self, other):
        return self.cost() < other.cost()

    def __repr__(self):
        return f"{self.cost():.1f}"


def from_a_heap(items):
    heap = []
    for item in items:
        heapq.heappush(heap, (0, item))
    return heapq.heappop(heap)[1]


def inserted(items):
    ordered = []
    for item in items:
        bisect.insort(ordered, item)
    return ordered[0]


@pytest.mark.parametrize("best", [min, lambda items: sorted(items)[0], from_a_heap, inserted])
def test_a_number_that_a_comparison_stores(best):
    gradient = adjoint.grad(lambda x: best([Candidate(v) for v in x]).cost())(np.array([3.0, 2.0, 4.0]))
    np.testing.assert_array_equal(gradient, [0, 4, 0])


def test_a_number_that_printing_stores_is_refused():
    def f(x):
        print(candidate := Candidate(x))
        return candidate.cost()

    with pytest.raises(adjoint.AdjointError, match="displayed"):
        adjoint.grad(f)(2.0)


@pytest.mark.parametrize("smooth", [sigmoid, lambda v: W @ rotation(v, 1e-12) @ ONES])
def test_a_special_case_beside_a_kink(smooth):
    gradient = adjoint.grad(lambda x: smooth(x[:3]) + np.sum(np.abs(x[2:])))(np.zeros(4))
    np.testing.assert_allclose(gradient, [*adjoint.grad(smooth)(ZEROS), 0], rtol=1e-9, atol=1e-12)


def test_a_rotation_that_is_zero_but_for_rounding():
    gradient = adjoint.grad(lambda p: W @ rotation(p[:3], 1e-20) @ p[3:])(
        np.array([1e-17, 0, -2e-17, 1, 1, 1])
    )
    np.testing.assert_allclose(gradient, [*np.cross(ONES, W), *W], rtol=1e-9)

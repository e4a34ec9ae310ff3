"""Recursion, and helpers that stay functions in the generated code."""

import math
import re
import sys

import numpy as np
import pytest

from adjoint import AdjointError, grad, jvp, source, value_and_grad, vjp, vmap

P = np.array([0.6, 0.35])
RNG = np.random.default_rng(0)


def ladder(n, x):
    if n < 0:
        return 0.0
    if n == 0:
        return math.exp(-x)
    return x * ladder(n - 1, x) + 0.5 * ladder(n - 2, x)


def ladders(p, orders):
    return sum(ladder(n, p[0] + p[1] * n) for n in orders)


def permanent(a):
    if len(a) == 1:
        return a[0, 0]
    return sum(a[0, j] * permanent(np.delete(a[1:], j, axis=1)) for j in range(len(a)))


def subtree(w, starts, node=0):
    total = w[node]
    for child in range(starts[node], starts[node + 1]):
        total += np.sin(subtree(w, starts, child))
    return total


def even(n, x):
    return x if n == 0 else np.sin(odd(n - 1, x)) + x


def odd(n, x):
    return x * x if n == 0 else even(n - 1, 0.9 * x) * np.cos(x)


def mutual(p, n):
    return even(n, p[0]) * odd(n, p[1])


def hermite(p, n):
    def pair(k):
        if k == 0:
            return 1.0, 0.0
        last, before = pair(k - 1)
        return 2 * p[0] * p[1] * last - 2 * (k - 1) * before, last

    return pair(n)[0]


def power(a, n):
    if n == 1:
        return a
    half = power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


def trace_of_power(a, n):
    return np.trace(power(a, n))


def haar(x):
    if len(x) == 1:
        return np.exp(x)
    return np.concatenate([haar(x[::2] * x[1::2]), np.sin(x[::2] - x[1::2])])


def overwrites_both_ends(x):
    x = x * 1.0
    y = haar(x)
    x[0] = y[1]
    y[0] *= y[1]
    return y @ x


def casteljau(points, t):
    if len(points) == 1:
        return [points[0]]
    inner = [(1 - t) * points[k] + t * points[k + 1] for k in range(len(points) - 1)]
    return casteljau(inner, t) + [points[0] * inner[-1]]


def subdivided(x):
    return np.array(casteljau([*x], x[0])) @ x


RECURSIVE = [
    (ladders, P, np.array([3, 0, 5])),
    (permanent, RNG.random((4, 4))),
    (subtree, RNG.random(7), np.array([1, 3, 6, 7, 7, 7, 7, 7])),
    (mutual, P, 7),
    (hermite, P, 6),
    (trace_of_power, RNG.random((2, 2)), 11),
    (overwrites_both_ends, RNG.random(8)),
]


def slope(f, x, rest, v):
    return (f(x + 1e-6 * v, *rest) - f(x - 1e-6 * v, *rest)) / 2e-6


def check_gradient(f, x, *rest, backend="numpy"):
    derivative, v = value_and_grad(f, backend=backend), np.cos(np.arange(x.size)).reshape(x.shape)
    value, gradient = derivative(x, *rest)
    assert derivative.latest.reason is None
    assert value == pytest.approx(f(x, *rest), rel=1e-13)
    assert np.vdot(gradient, v) == pytest.approx(slope(f, x, rest, v), rel=1e-6)
    return gradient, v


@pytest.mark.parametrize("case", RECURSIVE, ids=lambda case: case[0].__name__)
def test_recursion_compiles_in_both_modes(case):
    f, x, *rest = case
    gradient, v = check_gradient(f, x, *rest)
    assert jvp(f, (x, *rest), (v, *[None] * len(rest)))[1] == pytest.approx(np.vdot(gradient, v))


@pytest.mark.parametrize("case", RECURSIVE[2::2], ids=lambda case: case[0].__name__)
def test_recursion_has_second_derivatives(case):
    f, x, *rest = case
    first = grad(f)

    def along_ones(x, *rest):
        return np.sum(first(x, *rest))

    check_gradient(along_ones, x, *rest)


def test_recursion_is_native():
    pytest.importorskip("numba")
    f, x, starts = RECURSIVE[2]
    check_gradient(f, x, starts, backend="numba")
    text = source(grad(f, backend="numba"), x, starts)
    assert "Kernel(" in text and "stays in Python" not in text


def test_lists_of_numbers_pass_through_native_recursion():
    pytest.importorskip("numba")
    check_gradient(subdivided, x := RNG.random(4), backend="numba")
    text = source(grad(subdivided, backend="numba"), x)
    assert "points_stack" in text and "stays in Python" not in text
    check_gradient(lambda x: np.sum(grad(subdivided)(x)), x)


def test_each_example_of_a_batch_has_its_own_depth():
    depths = np.array([2, 5])
    found = vmap(grad(mutual), (None, 0))(P, depths)
    np.testing.assert_allclose(found, [grad(mutual)(P, int(n)) for n in depths])


def chain(x, n):
    return x if n == 0 else 0.5 * x + 0.5 * chain(x, n - 1)


def test_recursion_goes_as_deep_as_it_does_in_f():
    limit = depth = sys.getrecursionlimit()
    while True:
        try:
            chain(1.0, depth := depth - 1)
            break
        except RecursionError:
            pass
    assert grad(chain)(1.0, depth) == pytest.approx(1.0)
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize("derivative", [grad(chain), grad(grad(chain))], ids=["calls", "loop"])
def test_endless_recursion_raises(derivative):
    with pytest.raises(RecursionError):
        derivative(1.0, -1)


def bisect(a, low=0.0, high=4.0, steps=50):
    middle = (low + high) / 2
    if steps == 0:
        return middle
    if middle * middle > a:
        return bisect(a, low, middle, steps - 1)
    return bisect(a, middle, high, steps - 1)


def test_a_recursive_bisection_is_refused():
    with pytest.raises(AdjointError, match="search"):
        grad(bisect)(2.0)


def shortcut(x, n):
    if n == 0:
        return 1.0 if x == 0 else math.exp(x)
    return 2 * shortcut(x, n - 1)


def test_a_tie_inside_a_recursion_is_settled():
    assert grad(shortcut)(0.0, 3) == pytest.approx(8.0)


def newton(a, x):
    return x if abs(x * x - a) < 1e-12 else newton(a, 0.5 * (x + a / x))


def until_close(a, x):
    return x if np.isclose(x * x, a, 1e-13, 0) else until_close(a, 0.5 * (x + a / x))


def until_fixed(a, x):
    return x if (following := 0.5 * (x + a / x)) == x else until_fixed(a, following)


@pytest.mark.parametrize("f", [until_close, until_fixed])
def test_a_recursion_that_starts_at_its_answer(f):
    assert grad(f)(4.0, 2.0) == pytest.approx(0.25)


def test_an_iteration_is_probed_only_if_it_ends_early(monkeypatch):
    assert grad(newton)(4.0, 2.0) == pytest.approx(0.25)
    monkeypatch.setattr("adjoint.ties.settling._settled", None)
    assert grad(newton)(4.0, 1.1) == pytest.approx(0.25)


class Node:
    def __init__(self, depth):
        self.weight, self.children = RNG.random(), [Node(depth - 1) for _ in range(3 if depth else 0)]

    def load(self, p):
        return self.weight * p[0] + p[1] * math.sin(sum(child.load(p) for child in self.children))


def test_a_tree_of_objects():
    check_gradient(lambda p, root: root.load(p), P, Node(5))


def halve_in_place(x, n):
    if n > 0:
        x[0] *= x[1]
        halve_in_place(x, n - 1)


def test_a_recursion_that_writes_to_its_argument_is_right():
    def f(x, n):
        halve_in_place(y := x * 1.0, n)
        return y[0]

    np.testing.assert_allclose(grad(f)(P, 3), [P[1] ** 3, 3 * P[0] * P[1] ** 2])


# Helpers


def normalise(x, gain):
    centred = x - x.mean(axis=-1, keepdims=True)
    return gain * centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)


def linear(x, w):
    return x @ w


def block(x, w, gain):
    return np.exp(np.tanh(x + linear(normalise(x, gain), w)))


def network(x, layers):
    for w, gain in layers:
        x = block(x, w, gain)
    return x


LAYERS = tuple((RNG.normal(size=(3, 3)), RNG.normal(size=3)) for _ in range(5))


def test_large_helpers_stay_functions():
    def loss(x, layers):
        return np.sum(network(x, layers) ** 2)

    check_gradient(loss, x := RNG.normal(size=(2, 3)), LAYERS)
    defined = re.findall(r"^def (\w+)", source(grad(loss), x, LAYERS), re.MULTILINE)
    assert defined == [
        f"{name}_{part}" for name in ("normalise", "block", "loss") for part in ("primal", "pullback")
    ]


def test_what_a_helper_saves_survives_its_callers_writes():
    x, layers = RNG.normal(size=(2, 3)), tuple((w.copy(), gain.copy()) for w, gain in LAYERS)
    result, pullback = vjp(network, x, layers)
    expected = pullback(np.ones((2, 3)))
    for array in (x, result, *(part for layer in layers for part in layer)):
        array[...] = 7.0
    np.testing.assert_equal(pullback(np.ones((2, 3))), expected)


def test_a_list_of_large_layers_stays_a_loop(monkeypatch):
    monkeypatch.setattr("adjoint.specialize.interpreter.call_policy.MOST_DUPLICATED", 30)

    def loss(layers, x):
        for layer in layers:
            x = block(x, **layer)
        return np.sum(x * x)

    x, layers = RNG.normal(size=(2, 3)), [{"w": w, "gain": gain} for w, gain in LAYERS]
    assert source(grad(loss), layers, x).count("block_primal(") == 2
    np.testing.assert_allclose(
        [layer["w"] for layer in grad(loss)(layers, x)],
        [layer["w"] for layer in grad(loss)(tuple(layers), x)],
    )


def formula(t, c):
    a, b = t + c, t * c
    return (
        (a * a + b) * (a - b * b)
        + (a * b - c) * (t - a * c)
        + (b + a * t) * (c - b * t)
        + a / (2 + b * b)
        + t * t
    )


def four(t, c):
    return formula(t, c) + formula(t, c + 0.01) + formula(t, c + 0.02) + formula(t, c + 0.03)


def sixteen(p):
    return four(p[0], 0.1) + four(p[1], 0.2) + four(p[0], 0.3) + four(p[1], 0.4)


def test_a_helper_is_compiled_once_for_all_its_constants():
    check_gradient(sixteen, P)
    assert source(grad(sixteen), P).count("def formula_primal") == 1

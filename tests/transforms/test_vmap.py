"""`vmap` against the loop that it stands for."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import adjoint
from adjoint import grad, jacobian, vmap

rng = np.random.default_rng(0)
V, M, S = rng.normal(size=(4, 3)), rng.normal(size=(4, 3, 3)) + 3 * np.eye(3), rng.uniform(1, 2, 4)
K = np.array([2, 0, 1, 1])


def written(v, m):
    out = np.zeros((3, 3))
    out[0] = v
    out[1:, 1] += v[0]
    for i in range(3):
        out[i, i] -= m[i] @ v
    out[out < -1] = 0
    return out


def stepped(v, m):
    states, y = [], np.ones(3)
    for _ in range(len(v)):
        y = y + 0.1 * np.sin(m @ y) * v
        states.append(y)
    return np.array(states)


def counted(v, k):
    out = np.ones(3)
    out[k] += v[0]
    out[k - 1] = v[k]
    return out


AT_ONCE = [
    (lambda v, m: m * v + v[:, None], V, M),
    (lambda s, m: s * m**2, S, M),
    (lambda v, m: m @ v + v @ m + np.dot(v, v) + (m @ m)[0], V, M),
    (lambda a, b: a @ b + np.vdot(a, b) + np.outer(a, b), V, V[::-1]),
    (lambda v, m: np.stack([m, m.T]) @ v + v @ np.stack([m, m]), V, M),
    (lambda v, m: m.sum(0) + m.max(axis=-1, keepdims=True) * v.mean() + np.var(m) + np.prod(v), V, M),
    (lambda v, m: np.concatenate([v, m.ravel(), m.reshape(-1)[::2], np.hstack([v[0], v])]), V, M),
    (lambda v, m: np.vstack([v, m]) + np.column_stack([v, m]).T, V, M),
    (lambda v, m: np.cumsum(m, 0) + np.roll(m, 1) + np.roll(v, 1) + np.sort(m) + np.flip(m), V, M),
    (lambda v, m: np.linalg.solve(m, v) * np.linalg.det(m) + np.linalg.inv(m) + np.linalg.norm(m), V, M),
    (lambda v, m: np.diag(v) + np.diag(m) + np.trace(m) + np.tril(m), V, M),
    (lambda v, m: np.einsum("i,ij,kj->k", v, m, m) + special.logsumexp(m, axis=0), V, M),
    (lambda v, m: np.fft.rfft(m, axis=0).real * np.where(v > 0, v, 0), V, M),
    (lambda s, v: math.exp(s) * max(s, 1.5) * abs(float(v[0])) + len(v) * v.size, S, V),
    (lambda s, v: np.array([[s, 1.0], [v[0], v[-1]]]), S, V),
    (lambda m, k: m[k] + m[k, 0] + m[[0, 1], k].sum() + np.argmax(m), M, K),
    (lambda m, v: m[[0, 2], [1, 1]].sum() + np.convolve(v, m[0]), M, V),
    (lambda v, m: np.take_along_axis(m, np.argsort(m * v), 1) + np.tile(v, (3, 1)) + np.std(m, 0), V, M),
    (
        lambda v, m: special.softmax(m, axis=1) * np.median(v) + np.linalg.svd(m)[1] + np.tensordot(m, v, 1),
        V,
        M,
    ),
    (written, V, M),
    (stepped, V, M),
    (counted, V, K),
]


def looped(f, args, axes):
    return np.stack([f(*(x[k] if axis == 0 else x for x, axis in zip(args, axes))) for k in range(4)])


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)])
@pytest.mark.parametrize(("f", "a", "b"), AT_ONCE, ids=range(len(AT_ONCE)))
def test_it_is_the_stacked_loop(f, a, b, axes):
    args = [x if axis == 0 else x[1] for x, axis in zip((a, b), axes)]
    mapped = vmap(f, axes)
    assert_allclose(mapped(*args), looped(f, args, axes), 1e-12, 1e-12)
    assert mapped.latest.reason is None and not mapped.latest.remarks


@pytest.mark.parametrize(("f", "a", "b"), AT_ONCE, ids=range(len(AT_ONCE)))
def test_with_gradients_inside_and_outside(f, a, b):
    def loss(a, b):
        return np.sum(np.sin(f(a, b)))

    each = looped(grad(loss), (a[0], b), (None, 0))
    assert_allclose(vmap(grad(loss), (None, 0))(a[0], b), each, 1e-9, 1e-11)
    assert_allclose(grad(lambda a: np.sum(vmap(loss, (None, 0))(a, b)))(a[0]), each.sum(0), 1e-9, 1e-11)


def test_axes_and_containers(analyses):
    def f(p, x, *, scale):
        return {"y": scale * p["w"] @ x + p["b"], "n": (p["b"] * 2, None)}

    found = vmap(f, ({"w": -1, "b": None}, 1), {"y": 1, "n": None})(
        {"w": np.moveaxis(M, 0, -1), "b": 1.5}, V.T, scale=S
    )
    assert_allclose(found["y"].T, S[:, None] * np.einsum("bij,bj->bi", M, V) + 1.5)
    assert found["n"] == (3.0, None)


def test_nested_and_with_a_jacobian(analyses):
    assert_allclose(vmap(vmap(lambda a, b: a @ b, (None, 0)), (0, None))(V, V[:2]), V @ V[:2].T)
    assert_allclose(vmap(jacobian(lambda v, m: m @ v**2))(V, M), 2 * M * V[:, None])
    assert_allclose(jacobian(vmap(np.sin))(S), np.diag(np.cos(S)))


def test_results_are_fresh_and_keep_their_dtype(analyses):
    same, constant = vmap(lambda v: (v, np.ones(2, np.float32)))(V)
    assert not np.shares_memory(same, V) and constant.flags.writeable
    assert constant.shape == (4, 2) and constant.dtype == np.float32
    assert vmap(lambda v: v * float(v[0]))(V.astype(np.float32)).dtype == np.float32


def test_python_scalars_keep_their_arithmetic():
    for f in (
        lambda s: (float(s) > 0.1) + (float(s) > 0.2),
        lambda s: int(s * 10) ** 30 * 1.0,
        lambda s: -int(s * 3),
    ):
        assert_allclose(vmap(f)(S), [*map(f, S)])
    with pytest.raises(ValueError, match="NaN"):
        vmap(lambda s: int(s))(S * np.nan)


def test_control_flow_that_differs_loops_and_says_so():
    def halve(x):
        while x > 1:
            x = x / 2
        return x if x > 0.6 else -np.sqrt(x)

    x = np.array([0.25, 3.0, 9.0, 0.7])
    assert_allclose(vmap(halve)(x), [*map(halve, x)])
    assert_allclose(vmap(grad(halve))(x), [*map(grad(halve), x)])
    assert_allclose(grad(lambda x: vmap(halve)(x).sum())(x), [*map(grad(halve), x)])
    assert "control flow differs" in str(adjoint.explain(vmap(halve), x))
    assert_allclose(vmap(lambda v: v[v > 0].sum())(V), np.maximum(V, 0).sum(1))


def test_each_example_has_its_effects(analyses, capsys):
    def f(v, total, rng):
        print("example")
        total += v
        v[0] = 0.0
        return total[1] + rng.normal()

    given, total = V.copy(), np.zeros(3)
    found = vmap(f, (0, None, None))(given, total, np.random.default_rng(1))
    assert_allclose(found, np.cumsum(V[:, 1]) + np.random.default_rng(1).normal(size=4))
    assert_allclose(total, V.sum(0))
    assert not given[:, 0].any() and capsys.readouterr().out == "example\n" * 4
    assert len(set(vmap(lambda s: s * 0 + np.random.rand())(S))) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vmap(lambda a, b: a + b)(V, V[:1]), "a has 4, b has 1"),
        (lambda: vmap(lambda a, b: a + b)(V, 2.0), "axis 0 of b"),
        (lambda: vmap(lambda a, b: a + b, (0,))(V, V), "1 entries"),
        (lambda: vmap(lambda a: a, None)(V), "nothing to map"),
        (lambda: vmap(lambda a: a, "0"), "in_axes must be"),
        (lambda: vmap(lambda a: a, 0, None)(V), "differs across the batch"),
        (lambda: vmap(lambda a: a, 0, 2)(V), "axis 2"),
        (lambda: vmap(lambda p: p["a"], ({"b": 0},))({"a": V}), "entries"),
        (lambda: vmap(lambda k: np.ones(k))(K), "shape differs across the batch"),
    ],
)
def test_misuse_is_explained(call, message, analyses):
    with pytest.raises(adjoint.AdjointError, match=message):
        call()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, bool])
def test_math_computes_in_double_precision(dtype):
    batch = np.array([200, 3]).astype(dtype)
    found = vmap(lambda x: math.sqrt(x) + math.exp(x))(batch)
    np.testing.assert_allclose(found, [math.sqrt(x) + math.exp(x) for x in batch], rtol=1e-14)


FORMS = ["m", "m[0]", "[m[0, 0], m[1, 2], m[0, 1]]", "(m[0], m[1])", "[row * row for row in m]"]
TAKING_ANY_FORM = "stack hstack vstack column_stack round zeros_like argsort argmax cumsum sum".split()


@pytest.mark.parametrize(
    "call",
    [
        *(f"np.{name}({form})" for name in TAKING_ANY_FORM for form in FORMS),
        "np.concatenate(m)",
        "np.concatenate(m, axis=None)",
        "np.stack(m, -1)",
        "m.reshape(np.array([9, 1]))",
        "np.full(np.array([2, 3]), m[0, 0])",
        "np.tile(m, np.array([2, 1, 2]))",
    ],
)
def test_an_array_may_stand_for_a_list_and_a_list_for_an_array(module_from, call):
    f = module_from(f"import numpy as np\ndef f(m):\n    return {call}\n").f
    assert_allclose(vmap(f)(M), np.array([f(m) for m in M]), strict=True)


@pytest.mark.parametrize("first", [0.1, np.float64(0.1)])
@pytest.mark.parametrize("use", [sum, np.sum, lambda items: items[0] * items[1]])
def test_a_list_of_mixed_precisions(first, use):
    def f(x):
        items = [first]
        for element in x:
            items.append(element * 3)
        return use(items)

    xs = np.float32([[0.3, 0.7], [1.1, 1.3]])
    np.testing.assert_array_equal(vmap(f)(xs), np.stack([f(x) for x in xs]), strict=True)


@pytest.mark.parametrize(
    "f", [lambda x: x if x > 1 else 0.1, lambda x: max(x, 0.1) * 3, lambda x: min(x, np.float64(0.1))]
)
def test_a_choice_between_precisions(f):
    xs = np.float32([0.05, 2])
    np.testing.assert_array_equal(vmap(f)(xs), np.stack([f(x) for x in xs]), strict=True)


@pytest.mark.parametrize("prints", [False, True])
def test_each_example_settles_its_own_tie(prints, capsys):
    def f(x):
        if prints:
            print("called")
        if x == 1:
            return 3 * x  # a jump
        return 7.0 if x == 2 else (x**3 - 1)  # a special case at which f is smooth

    xs = np.array([0.5, 1.0, 2.0])
    assert_allclose(vmap(adjoint.value_and_grad(f))(xs), [[-0.875, 3, 7], [0.75, 3, 12]])
    assert capsys.readouterr().out == "called\n" * 3 * prints
    assert_allclose(vmap(grad(lambda x: 5.0 if x == 1 else x * x), out_axes=-1)(xs), [1, 0, 4])

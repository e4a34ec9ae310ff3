"""`sparsity`, and `sparsity="auto"`."""

import itertools
import math
import pickle
import threading

import numpy as np
import pytest
from scipy import ndimage, optimize, sparse

import adjoint
from adjoint import hessian, jacfwd, jacobian, jacrev, sparsity
from adjoint.matrices.dependence import Dependence

N = 12
INDEX = np.array([3, 3, 0, 7, 11, 5])
STORED = sparse.random_array((5, N), density=0.3, format="csr", random_state=np.random.default_rng(0))


def point(seed, n=N):
    return np.random.default_rng(seed).normal(size=n)


def nonzeros(f, n):
    """Of the Jacobian at any of several points."""
    dense = jacfwd(f)
    return np.any([dense(point(seed, n)).reshape(-1, n) != 0 for seed in range(40)], 0)


def broyden(x):
    r = (3 - 2 * x) * x + 1
    r[1:] -= x[:-1]
    r[:-1] -= 2 * x[1:]
    return r


def by_elements(x):
    r, total = np.zeros(len(x)), 0.0
    for i in range(1, len(x) - 1):
        r[i] = math.sin(x[i - 1]) * x[i] + max(0, x[i + 1])
        total += x[i] ** 2
    r[0] = total
    return r


def through_views(x):
    y = x.copy()
    grid = y.reshape(3, -1)
    grid.T[1] = x[:3] * x[3:6]
    y[0] = 1.0
    return y.astype(np.float32) * 2


def scattered(x):
    y = np.zeros(len(x))
    np.add.at(y, INDEX, x[:6])
    return y + np.bincount(INDEX, x[6:12], len(x))


def through_complex(x):
    z = x[:6] * 1j
    z.real[:3] = x[6:9]
    return np.abs(z + 1)


def upwind(x):
    assert np.all(np.abs(x) < 100)
    r = np.zeros(len(x))
    for i in range(2, len(x) - 1):
        if x[i] >= 0:
            r[i] = x[i] - x[i - 1]
        elif x[i] < -0.5:
            r[i] = x[i + 1]
        else:
            r[i] = x[i - 2]
    return r


def masked(x):
    y, is_low = x.copy(), x < 0
    y[is_low] = x[::-1][is_low]
    size = x[3] ** 2
    while size > 0.5:
        size = size / (2 + x[5] ** 2)
    y[0] += size
    return y


EXACT = {
    "branches": upwind,
    "mask": masked,
    "slices": broyden,
    "loop": by_elements,
    "views": through_views,
    "scatter": scattered,
    "complex": through_complex,
    "where": lambda x: np.where(x[1:] > 0, x[1:], x[:-1]) + np.maximum(x[1:], np.roll(x, 3)[1:]),
    "joined": lambda x: np.concatenate([np.diff(x), [x[0] * x[5], 1.0], np.tile(x[INDEX], 2)]),
    "lanes": lambda x: np.max(x.reshape(-1, 3), 1) + np.sort(x.reshape(3, -1), 0)[1],
    "sums": lambda x: np.cumsum(x.reshape(-1, 3).sum(1)),
    "product": lambda x: x[:6].reshape(3, 2) @ x[6:12].reshape(2, 3),
    "matrices": lambda x: np.linalg.det(x.reshape(-1, 2, 2)),
    "filters": lambda x: np.convolve(x, [1, -2, 1], "same") + ndimage.uniform_filter1d(x, 5, mode="wrap"),
    "sparse": lambda x: STORED @ x[:N] + sparse.diags_array(x[:5]) @ x[5:10],
    "sorted": lambda x: np.array([*sorted(x[:3]), min(x[3], x[4])]),
}


@pytest.fixture
def general(monkeypatch):
    monkeypatch.setenv("ADJOINT_ANALYSES", "0")


@pytest.mark.parametrize("name", EXACT)
def test_the_pattern_at_zero_is_that_of_all_points(name, general):
    found = sparsity(EXACT[name], np.zeros(N))
    assert isinstance(found, sparse.csr_array)
    np.testing.assert_array_equal(found.toarray(), nonzeros(EXACT[name], N))


@pytest.mark.parametrize("f", [broyden, by_elements, lambda x: broyden(by_elements(x)[1:])])
def test_long_arrays(f, general):
    x = np.abs(point(0, 70))
    np.testing.assert_array_equal(sparsity(f, 0 * x).toarray(), jacrev(f)(x) != 0)


def test_a_long_filter_is_banded():
    found = sparsity(lambda x: np.convolve(x, np.zeros(5), "same"), np.zeros(3000))
    assert (found != sparse.diags_array([1.0] * 5, offsets=range(-2, 3), shape=(3000, 3000))).nnz == 0


def test_zero_coefficients_and_cancellation_hide_nothing():
    def f(x, c, matrix):
        return c * x[::-1] + (x - x) + matrix @ x

    stored = sparse.csr_array(([0.0], ([0], [1])), (4, 4))
    expected = np.eye(4) + np.eye(4)[::-1]
    expected[0, 1] = 1
    np.testing.assert_array_equal(sparsity(f, np.zeros(4), 0.0, stored).toarray(), expected)
    assert sparsity(f, np.zeros(4), 0.0, np.zeros((4, 4))).nnz == 16


def test_containers_and_several_arguments():
    def f(p, y):
        return {"a": p["u"] * y, "b": p["v"], "count": 3}

    found = sparsity(f, {"u": np.ones(2), "v": 1.0}, 2, argnums=(0, 1))
    np.testing.assert_array_equal(found.toarray(), [[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 0]])


def energy(x):
    return np.sum((x[1:] - x[:-1] ** 2) ** 2) + np.sum(x) + max(0, x[0] * x[5]) ** 2


def test_hessians():
    expected = sum(np.eye(N, k=k) for k in (-1, 0, 1))
    expected[0, 5] = expected[5, 0] = 1
    np.testing.assert_array_equal(sparsity(energy, np.zeros(N), order=2).toarray(), expected)
    assert sparsity(np.sum, np.ones(3), order=2).nnz == 0
    x = np.abs(point(1))
    np.testing.assert_allclose(hessian(energy, sparsity="auto")(x).toarray(), hessian(energy)(x))


@adjoint.custom_vjp
def clipped(x):
    return x


clipped.defvjp(lambda x: (x, None), lambda saved, d: (np.clip(d, -9, 9),))


@adjoint.custom_jvp
def mirrored(x):
    return x[::-1]


mirrored.defjvp(lambda x, t: (x[0][::-1], t[0][::-1]))


def test_rules_and_solvers_are_dense_in_what_they_touch():
    def f(x):
        root = optimize.brentq(lambda r: r**3 - x[4], 0, 9)
        return np.concatenate([mirrored(x[:2]), clipped(x[2:4]), [root], mirrored(x[5:])])

    blocks = sparse.block_diag([np.ones((n, n)) for n in (2, 2, 1, 1)])
    np.testing.assert_array_equal(sparsity(f, np.ones(6)).toarray(), blocks.toarray())


def switching(x, index):
    if x[0] > 0:
        return x[index] ** 2
    return 1e-9 * x[index - 1] * x[0] + x[index]


@pytest.mark.parametrize(("operator", "analyses"), [(jacfwd, "1"), (jacrev, "1"), (jacobian, "0")])
def test_later_calls_with_other_branches_indices_and_sizes(operator, analyses, monkeypatch):
    monkeypatch.setenv("ADJOINT_ANALYSES", analyses)
    found, dense = operator(switching, sparsity="auto"), operator(switching)
    for seed, (n, m, sign) in enumerate([(40, 30, 1), (40, 30, -1), (40, 30, 1), (40, 35, -1), (20, 35, 1)]):
        x, index = sign * np.abs(point(seed, n)), np.random.default_rng(seed // 2).integers(0, n, m)
        np.testing.assert_allclose(found(x, index).toarray(), dense(x, index), 1e-12)


def test_an_infinite_entry_on_another_branch():
    def f(x, is_mixed):
        return np.sqrt(x[::-1]) if is_mixed else x * 2

    found, x = jacfwd(f, sparsity="auto"), np.zeros(20)
    found(x, False)
    np.testing.assert_array_equal(found(x, True).toarray(), np.diag(np.full(20, np.inf))[::-1])


def test_a_tie_gets_the_entries_of_its_neighbours():
    def f(x):
        r = x * 2
        if x[0] != 0:
            r[2] += x[0] * x[1]
        return r

    found = jacobian(f, sparsity="auto")(np.array([0.0, 3.0, 1.0]))
    np.testing.assert_allclose(found.toarray(), [[2, 0, 0], [0, 2, 0], [3, 0, 2]], atol=1e-9)


@pytest.mark.parametrize("analyses", ["1", "0"])
def test_each_call_has_the_effects_of_one(analyses, monkeypatch, capsys):
    monkeypatch.setenv("ADJOINT_ANALYSES", analyses)

    def f(x, counts, rng):
        print("called")
        counts += 1
        x *= 2
        return np.roll(x, int(counts[0])) * rng.normal()

    found, counts, (rng, twin) = jacfwd(f, sparsity="auto"), np.zeros(1), map(np.random.default_rng, (0, 0))
    for k in (1, 2, 3):
        x = np.ones(20)
        np.testing.assert_allclose(
            found(x, counts, rng).toarray(), 2 * np.roll(np.eye(20), k, 0) * twin.normal()
        )
        assert (counts[0], x[0], capsys.readouterr().out) == (k, 2, "called\n")


def test_the_branches_that_are_not_taken_leave_no_trace(capsys, tmp_path):
    def f(x, log):
        log.append("called")
        if x[0] * x[1] > 9:
            print("large")
            (tmp_path / "large").write_text("large")
            log.append("large")
            return x[1] * x[2]
        return x[0] ** 2

    found = sparsity(f, np.ones(3), log := [], order=2)
    np.testing.assert_array_equal(found.toarray(), [[1, 0, 0], [0, 0, 1], [0, 1, 0]])
    assert (log, capsys.readouterr().out, [*tmp_path.iterdir()]) == (["called"], "", [])


def test_a_generator_with_no_seed():
    found = jacobian(lambda x: x[np.random.default_rng().permutation(len(x))], sparsity="auto")
    for _ in range(2):
        matrix = found(np.ones(20)).toarray()
        np.testing.assert_array_equal(matrix @ matrix.T, np.eye(20))


def test_an_iterator_is_read_once():
    def f(x, steps):
        for step in steps:
            return np.roll(x, step)

    found, steps = jacfwd(f, sparsity="auto"), itertools.count(1)
    for k in (1, 2):
        np.testing.assert_array_equal(found(np.ones(5), steps).toarray(), np.roll(np.eye(5), k, 0))


def test_inside_another_derivative():
    def loss(x):
        return np.sum(jacobian(broyden, sparsity="auto")(x) @ x) * sparsity(broyden, x).nnz

    x = point(0, 4)
    expected = adjoint.grad(lambda x: np.sum(jacobian(broyden)(x) @ x) * 10)(x)
    np.testing.assert_allclose(adjoint.grad(loss)(x), expected)


def test_it_pickles():
    found = jacobian(broyden, sparsity="auto")
    expected = found(point(0)).toarray()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(found))(point(0)).toarray(), expected)


def test_what_is_refused():
    with pytest.raises(adjoint.AdjointError, match="order must be 1 or 2"):
        sparsity(broyden, point(0), order=3)
    with pytest.raises(adjoint.AdjointError, match='or "auto"'):
        jacobian(broyden, sparsity="automatic")
    with pytest.raises(adjoint.AdjointError, match="complex"):
        sparsity(np.fft.fft, point(0))
    with pytest.raises(adjoint.AdjointError, match="too dense"):
        sparsity(lambda x: x - x.mean(), np.zeros(20_000))


def test_a_forced_branch_makes_no_call_with_unknown_effects():
    alarm = threading.Event()

    def f(x):
        if x[0] > 100:
            alarm.set()
        return x * x

    with pytest.raises(adjoint.AdjointError, match="`Event.set`, whose effects could not be undone"):
        adjoint.sparsity(f, np.ones(3))
    assert adjoint.jacobian(f, sparsity="auto")(np.ones(3)).nnz == 3 and not alarm.is_set()


def in_two_steps(x):
    a = x[0] if x[2] > 100 else 0.0
    return np.array([a if x[3] > 100 else x[1]])


def limited(x):
    back, ahead = x[1:-1] - x[:-2], x[2:] - x[1:-1]
    slope = np.zeros(len(back))
    for i in range(len(back)):
        slope[i] = back[i] if back[i] ** 2 < ahead[i] ** 2 else ahead[i]
    return np.array([slope[i] if x[i + 1] > 0 else slope[i + 1] for i in range(len(slope) - 1)])


def masked_twice(x):
    if np.any(x < -50):
        raise ValueError("too low")
    y = x.copy()
    y[x > 0.5] = x[::-1][x > 0.5]
    return y


def test_combinations_of_outcomes(general):
    np.testing.assert_array_equal(sparsity(in_two_steps, np.zeros(4)).toarray(), [[1, 1, 0, 0]])
    for f in limited, masked_twice:
        np.testing.assert_array_equal(sparsity(f, np.zeros(8)).toarray(), nonzeros(f, 8))


def last_positive(x):
    held, r = 0.0, np.zeros(len(x))
    for i in range(len(x)):
        if x[i] > 0:
            held = x[i]
        else:
            r[i] = held
    return r


def root_or_total(x):
    try:
        return math.sqrt(x[0] + 0.1)
    except ValueError:
        return x.sum()


CHOSEN = {
    "handler": lambda x: np.append(x[1:] * 2, root_or_total(x)),
    "key": lambda x: np.append(x[1:] * 2, max(x, key=abs)),
    "argmax": lambda x: np.append(x[1:] * 2, x[np.argmax(x)]),
    "table": lambda x: np.append(x[1:] * 2, np.interp(x[0], np.linspace(-2, 2, 7), x[1:])),
    "list": lambda x: np.append(x[1:] * 2, list(x)[int(np.floor(4 * x[0])) % 8]),
    "method": lambda x: np.append(x[1:] * 2, x[(4 * x).astype(int)[0] % 8]),
}


@pytest.mark.parametrize("name", CHOSEN)
def test_a_row_that_follows_a_computed_index_is_full(name):
    expected = np.vstack([np.eye(8)[1:], np.ones(8)])
    np.testing.assert_array_equal(sparsity(CHOSEN[name], np.zeros(8)).toarray(), expected)


def test_tests_that_differ_by_element(general):
    assert np.all(sparsity(last_positive, np.zeros(8)).toarray()[np.tril_indices(8, -1)])


def test_a_large_pattern_that_moves_is_refused():
    def f(x):
        return x[np.argsort(x)]

    x = point(0, 5000)
    with pytest.raises(adjoint.AdjointError, match='no one sparse pattern(.|\n)*sparsity="auto"'):
        sparsity(f, x)
    np.testing.assert_array_equal(jacobian(f, sparsity="auto")(x).indices, np.argsort(x))


def upwind_flux(x, speed):
    r = np.zeros(len(x))
    for i in range(1, len(x) - 1):
        if speed[i] > 0:
            r[i] = x[i] ** 2 - x[i - 1]
        else:
            r[i] = x[i + 1]
    return r


@pytest.fixture
def unchecked(monkeypatch):
    """Code with assertions differs from its text, and so cannot be followed."""
    monkeypatch.setenv("ADJOINT_STRICT", "0")


def test_a_long_loop_is_followed_as_array_operations(unchecked, monkeypatch):
    steps, apply = itertools.count(), Dependence.apply
    monkeypatch.setattr(Dependence, "apply", lambda *args, **kw: (next(steps), apply(*args, **kw))[1])
    found, x = jacobian(upwind_flux, sparsity="auto"), np.zeros(5000)
    for seed in (0, 1):
        speed = point(seed, 5000)
        expected = adjoint.jvp(lambda x: upwind_flux(x, speed), (x,), (point(2, 5000),))[1]  # noqa: B023
        np.testing.assert_allclose(found(x, speed=speed) @ point(2, 5000), expected)
    assert 0 < next(steps) < 500


def test_a_rule_beside_a_long_loop(unchecked):
    @adjoint.custom_jvp
    def passed(x):
        return x * 1

    passed.defjvp(lambda x, t: (x[0] * 1, t[0][::-1]))

    def f(x):
        return np.concatenate([passed(x[:3]), upwind_flux(x, np.zeros(len(x)))])

    found = jacfwd(f, sparsity="auto")(np.ones(5000))
    np.testing.assert_array_equal(found @ np.arange(5000.0), [2, 1, 0, 0, *range(2, 5000), 0])


@pytest.mark.parametrize("rounded", [np.floor, math.floor, lambda v: int(v) + 500])
def test_a_narrow_test_of_a_rounded_value(rounded):
    def f(x):
        return np.array([x[1] if rounded(x[0]) == 1000 else x[2], x[0]])

    np.testing.assert_array_equal(sparsity(f, np.ones(3)).toarray(), [[0, 1, 1], [1, 0, 0]])

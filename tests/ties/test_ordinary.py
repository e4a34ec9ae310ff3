"""Ties at which the plain derivative, or the convention for a kink, is the answer; and what they cost."""

import array
import ctypes
import hashlib
import itertools
import logging
import random
import warnings

import numpy as np
import pytest

import adjoint
from adjoint.ties.neighbours import Neighbours

ZEROS, ONES = np.zeros(3), np.ones(3)


@pytest.fixture
def probes(monkeypatch):
    """The unseen runs that have been made."""
    made, attempt = [], Neighbours.attempt
    monkeypatch.setattr(Neighbours, "attempt", lambda self, work: made.append(work) or attempt(self, work))
    return made


def dead_zone(x):
    return 0.0 if abs(x) < 1e-5 else x - np.sign(x) * 1e-5


def counts_down(n):
    total = 0.0
    while n != 0:
        total, n = total + n, n - 1
    return total


def on_the_simplex(w):
    assert abs(w.sum() - 1) < 1e-12
    return np.sum(w[w > 0] ** 2)


KINKS = {
    "builtin max": (lambda x: max(x, 0.0), 0.0, 1),
    "branch": (lambda x: 2 * x if x > 0 else 3 * x, 0.0, 3),
    "three largest": (lambda x: np.max(x) + np.sum(np.abs(x)), ONES, ONES * 4 / 3),
    "bounds": (lambda x: np.sum(np.clip(x, 0, 1)), np.array([0.0, 1.0, 2.0]), [1, 1, 0]),
    "sorted": (lambda x: np.sort(x) @ np.arange(3.0), ONES, [0, 1, 2]),
    "three in max": (lambda x: max(x[0], x[1], x[2]), ONES, [1, 0, 0]),
    "level ground": (lambda h: np.sum(np.where(np.diff(h) > 0, np.diff(h), 0)), np.ones(5), np.zeros(5)),
    "neither side": (lambda x: 2 * x if x > 0 else 3 * x if x < 0 else 0.0, 0.0, 0),
    "median": (np.median, ONES, [0, 1, 0]),
    "minmod": (lambda s: (np.sign(s[0]) + np.sign(s[1])) * np.min(np.abs(s)), np.zeros(2), [0, 0]),
    "cone": (lambda x: np.sqrt(x @ x), ZEROS, ZEROS),
    "infinite slope": (lambda x: np.sum(np.sqrt(x)), np.array([0.0, 4.0]), [np.inf, 0.25]),
    "step": (lambda x: 0.0 if x == 0 else x + 5, 0.0, 0),
    "dead zone": (dead_zone, 0.0, 0),
    "small units": (lambda c: 2 * c if c < 1e-12 else 3 * c, 1e-13, 2),
    "flat": (lambda x: x**3 if x > 0 else 2 * x**3, 0.0, 0),
    "no neighbour ends": (counts_down, 3.0, 3),
    "no neighbour is allowed": (on_the_simplex, np.array([0.0, 0.5, 0.5]), [0, 1, 1]),
}


@pytest.mark.parametrize("name", KINKS)
def test_the_convention_stands(name, analyses, monkeypatch):
    monkeypatch.setattr("adjoint.ties.neighbours.MOST_ITERATIONS", 100)
    f, x, want = KINKS[name]
    np.testing.assert_allclose(adjoint.grad(f)(x), want, rtol=1e-14)


def newton(a):
    x = 1.0
    while abs(x * x - a) > 1e-13:
        x -= (x * x - a) / (2 * x)
    return x


def checked(x):
    if np.any(x == 0):
        warnings.warn("zeros", stacklevel=1)
    return np.sum(np.abs(x))


@pytest.mark.filterwarnings("ignore:zeros")
@pytest.mark.parametrize(("f", "x"), [(newton, 2.3), (checked, ZEROS), (lambda x: x if x > 0 else -x, 0.3)])
def test_most_runs_need_no_second_look(f, x, probes):
    adjoint.grad(f)(x)
    assert not probes


@pytest.mark.parametrize("operator", [adjoint.grad, adjoint.hessian])
def test_a_kink_that_is_only_compared_is_no_tie(operator, probes, analyses):
    operator(lambda x: np.sum(np.where(np.abs(x) < 0.5, x * x, x)))(ZEROS)
    assert not probes


def test_a_kink_that_is_compared_and_used_is_a_tie(analyses):
    def f(x):
        return size * size if (size := abs(x)) < 1 else size

    assert adjoint.hessian(f)(0.0) == pytest.approx(2)


def test_the_tests_in_a_rule_are_no_ties(probes):
    def power(x, exponent, depth):
        return power(x, exponent, depth - 1) if depth else np.sum(x**exponent)

    hessian = adjoint.hessian(lambda x, exponent: power(x, exponent, int(x[0] + 1.5)))(ZEROS, 2.0)
    assert np.array_equal(hessian, 2 * np.eye(3)) and not probes


def test_a_tie_that_does_not_move_costs_one_more_run(probes, analyses):
    adjoint.grad(lambda x: np.sum(x[x == x.max()]))(np.arange(1.0, 4))
    assert len(probes) == 1


def test_code_without_a_test_has_no_note():
    text = adjoint.source(adjoint.grad(lambda x: np.sum(np.maximum(x, 0) / (1 + np.exp(x)))), ONES)
    assert "note_" not in text


def skipped(w):
    return np.sum(w[w != 0])


def test_effects_happen_once(analyses, capsys, caplog):
    rng, twin, history, calls = np.random.default_rng(0), np.random.default_rng(0), [], 0

    def f(w, state):
        nonlocal calls
        calls += 1
        print("step")
        logging.warning("logged")
        history.append(calls)
        state += 1
        return skipped(w) * rng.uniform() * np.random.rand() * random.random() * state[0] * calls

    state = np.ones(2)
    np.random.seed(0), random.seed(0)
    gradient = adjoint.grad(f)(ZEROS, state)
    after = rng.uniform(), np.random.rand(), random.random()
    np.random.seed(0), random.seed(0)
    np.testing.assert_allclose(gradient, 2 * twin.uniform() * np.random.rand() * random.random())
    assert after == (twin.uniform(), np.random.rand(), random.random())
    assert (calls, history, state[0], capsys.readouterr().out, len(caplog.records)) == (
        1,
        [1],
        2,
        "step\n",
        1,
    )


def test_files_and_iterators_are_used_once(tmp_path):
    batches, numbers = (float(k) for k in range(2, 9)), itertools.count(3)

    def f(w, log):
        with open(tmp_path / "appended", "a") as file:
            file.write("line\n")
        log.write("line\n")
        np.save(tmp_path / "saved.npy", adjoint.stop_gradient(w))
        return skipped(w) * next(batches) * sum(itertools.islice(numbers, 2))

    with open(tmp_path / "log", "w") as log:
        np.testing.assert_allclose(adjoint.grad(f)(ZEROS, log), 14)
    assert (next(batches), next(numbers)) == (3, 5)
    assert (tmp_path / "appended").read_text() == (tmp_path / "log").read_text() == "line\n"
    np.testing.assert_array_equal(np.load(tmp_path / "saved.npy"), ZEROS)


def test_a_generator_with_no_seed(analyses):
    value, gradient = adjoint.value_and_grad(lambda w: (1 + skipped(w)) * np.random.default_rng().uniform())(
        ZEROS
    )
    np.testing.assert_allclose(gradient, value)


def test_a_pullback_remembers_its_point(analyses):
    w, scale = ZEROS.copy(), np.full(3, 2.0)
    _, pullback = adjoint.vjp(lambda w: skipped(w * scale), w)
    w[:], scale[:] = 1, 5
    np.testing.assert_allclose(pullback(1.0)[0], 2)
    assert w[0] == 1 and scale[0] == 5


def test_a_table_from_outside_is_left_as_one_call_leaves_it():
    table = pytest.importorskip("pandas").DataFrame({"w": ONES})

    def f(w):
        table["w"] = adjoint.stop_gradient(w)
        return skipped(w)

    np.testing.assert_allclose(adjoint.grad(f)(ZEROS), 1)
    assert list(table["w"]) == [0, 0, 0]


def test_a_dam_breaks_onto_a_dry_bed():
    def moment(depth):
        h, q = depth.copy(), np.zeros(len(depth))
        for _ in range(30):
            u = np.where(h > 1e-8, q / np.maximum(h, 1e-8), 0)
            speed, flux = np.abs(u) + np.sqrt(9.81 * h), q * u + 4.9 * h * h
            fastest = np.maximum(speed[1:], speed[:-1])
            mass, momentum = (
                q[1:] + q[:-1] - fastest * np.diff(h),
                flux[1:] + flux[:-1] - fastest * np.diff(q),
            )
            h[1:-1] -= 0.025 * np.diff(mass)
            q[1:-1] -= 0.025 * np.diff(momentum)
        return h @ np.arange(len(h))

    depth = np.repeat([1.0, 0.0], 20)
    slope = (moment(depth * (1 + 1e-7)) - moment(depth * (1 - 1e-7))) / 2e-7
    assert adjoint.grad(moment)(depth) @ depth == pytest.approx(slope, rel=1e-6)


def test_state_in_unusual_places_changes_once():
    log, count, digest = array.array("i"), ctypes.c_int(0), hashlib.md5()

    def f(w):
        f.calls += 1
        log.append(1)
        count.value += 1
        digest.update(b"a")
        return skipped(w)

    f.calls = 0
    np.testing.assert_allclose(adjoint.grad(f)(ZEROS), 1)
    assert (f.calls, len(log), count.value, digest.digest()) == (1, 1, 1, hashlib.md5(b"a").digest())


@pytest.mark.parametrize(("other", "dtype"), [(-100, np.float32), (-100, float), (-1e8, float)])
def test_a_zero_beside_an_entry_of_other_units(other, dtype):
    def sinc(x):
        is_small = np.abs(x) < 0.37
        return np.sum(np.where(is_small, 1 - x**2 / 6, np.sin(x) / x))

    with np.errstate(invalid="ignore", divide="ignore"):
        assert adjoint.hessian(sinc)(np.array([0, other], dtype))[0, 0] == pytest.approx(-1 / 3)


def test_a_neighbour_has_the_layout_of_the_argument():
    def f(a):
        b = 2 * a
        b.T.ravel()[0] *= 3  # a view only in Fortran's order
        return b[0, 0] + (0.0 if a[0, 1] == 0 else a[0, 1] ** 2)

    assert adjoint.grad(f)(np.asfortranarray(np.eye(2))).tolist() == [[6, 0], [0, 0]]


def test_a_jump_at_a_single_point():
    assert adjoint.grad(lambda x: np.floor(3 * np.cos(x[0])) * x[1])(np.array([0.0, 0.5])).tolist() == [0, 3]

"""`check_grads` passes what is right, and names what is wrong."""

import collections
import io
import sys

import numpy as np
import pytest

from adjoint import AdjointError, check_grads
from adjoint.diagnostics import progress

Pair = collections.namedtuple("Pair", "left right")


def frozen(x):
    """Equals x, to all that finite differences can tell, but has no derivative."""
    return np.round(x, 15)


def test_containers_complex_numbers_and_several_results():
    def f(params, count, z):
        pair = params["pair"]
        return {
            "a": np.sin(pair.left) * pair.right * count,
            "b": (np.exp(z) * np.conj(z) * pair.right, "text"),
        }

    report = check_grads(f, ({"pair": Pair(np.array([0.5, 2.0]), 3.0), "n": 1}, 2, np.array([1 + 2j])))
    assert report.entries == 5 and "agree" in str(report) and not report.kinks and not report.unconfirmed


@pytest.mark.parametrize("mode", ["fwd", "rev"])
def test_the_worst_entry_is_named(mode):
    def f(x, params):
        w = params["w"].left
        return x * np.sum(w**2) + frozen(w[0, 0]) + 3 * frozen(w[1, 2])

    with pytest.raises(
        AssertionError, match=r"params\['w'\]\.left\[1, 2\] = 1\n.*gives 4\n.* give 7\n.*2 of 8"
    ):
        check_grads(f, (2.0, {"w": Pair(np.ones((2, 3)), 1.0)}), modes=mode)


def test_an_imaginary_part_and_an_entry_of_the_result():
    with pytest.raises(AssertionError, match=r"z\[0\]\.imag = 2\n  for result\[1\],\n  forward"):
        check_grads(lambda z: np.array([z[0].real, frozen(z[0].imag)]), (np.array([1 + 2j]),), modes="fwd")


def test_one_wrong_entry_among_many_takes_few_calls():
    calls = []

    def f(x):
        calls.append(None)
        return np.sum(np.sin(x)) + 0.01 * frozen(x[4321])

    with pytest.raises(AssertionError, match=r"x\[4321\]"):
        check_grads(f, (np.linspace(0, 1, 20_000),), modes="rev")
    assert len(calls) < 1000


def test_a_small_entry_among_large_ones():
    weights = np.tile([1.0, 1e-4], 500)
    with pytest.raises(AssertionError, match=r"x\[7\]"):
        check_grads(lambda x: weights @ (x * x) + 1e-6 * frozen(x[7]), (np.ones(1000),))


def test_second_order():
    def f(x):  # the right slope, and no curvature
        at = frozen(x)
        return np.sin(at) + np.cos(at) * (x - at)

    check_grads(f, (1.0,))
    with pytest.raises(AssertionError, match="order 2.*\n  (forward|reverse) over forward mode"):
        check_grads(f, (1.0,), order=2)
    check_grads(lambda x, y: np.sum(np.tanh(x * y)), (np.array([0.1, 0.7]), 2.0), order=2)


@pytest.mark.parametrize("narrow", [lambda x: x, lambda x: x.astype(np.float32)])
def test_float32(narrow):
    x = np.linspace(0.5, 2, 6, dtype=np.float32)
    assert not check_grads(lambda x: np.sum(np.exp(narrow(x)) * x[::-1].astype(np.float32)), (x,)).unconfirmed
    with pytest.raises(AssertionError, match=r"x\[2\]"):
        check_grads(lambda x: np.sum(np.exp(narrow(x))) + np.round(narrow(x)[2], 6), (x,))


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (np.log, 1e-9),
        (np.sin, 1e6),
        (lambda x: np.sin(1e5 * x), 0.3),
        (lambda x: 1e8 + x * x, 0.3),
        (lambda x: 1e-20 * x * x, 0.3),
        (lambda x: np.abs(x), 1e-7),
    ],
)
def test_awkward_scales(f, x):
    report = check_grads(f, (x,))
    assert not report.kinks and not report.unconfirmed
    with pytest.raises(AssertionError, match="disagrees"):
        check_grads(lambda x: f(x + 0.5 * (np.round(x, 20) - x)), (x,))


@pytest.mark.parametrize("power", [2, 3, 4])
def test_a_stationary_point(power):
    report = check_grads(lambda x: np.sum((x - [0, 0.3]) ** power), (np.array([0, 0.3]),), order=2)
    assert not report.kinks and not report.unconfirmed


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_infinite_result_does_not_hide_the_others():
    with pytest.raises(AssertionError, match=r"disagrees .* x\[1\]"):
        check_grads(lambda x: np.log(x) + frozen(x), (np.array([0.0, 1.0]),), modes="rev")


def test_a_kink_is_no_error_but_hides_none():
    x = np.array([1.0, 0.0])
    for f in (
        np.abs,
        lambda x: np.maximum(x, 0),
        lambda x: max(x[1], 0.0),
        lambda x: x + np.floor(x + [0.5, 0]),
    ):
        has_name = f is not np.abs or hasattr(f, "__signature__")  # a ufunc has none in older NumPy
        assert list(check_grads(f, (x,)).kinks) == ["x[1]" if has_name else "arg_0[1]"]
    with pytest.raises(AssertionError, match="gives 0\n.* 2 on the left and 4 on the right"):
        check_grads(lambda x: np.abs(x) + 3 * frozen(x), (0.0,))


def test_a_check_that_confirms_nothing_fails():
    with pytest.raises(AssertionError, match="the result is not finite"):
        check_grads(lambda x: x * np.nan, (1.0,))


def test_arguments_and_random_state_are_left_as_they_were():
    def f(x, scratch, rng, *, log):
        x *= x
        scratch += 1
        log.append(1)
        return np.sum(x * scratch) * rng.normal() * np.random.rand() * len(log)

    x, scratch, rng, log = np.array([1.0, 2.0]), np.ones(2), np.random.default_rng(0), []
    np.random.seed(0)
    check_grads(f, (x, scratch, rng), argnums=0, kwargs={"log": log})
    assert (list(x), list(scratch), log) == ([1, 2], [1, 1], [])
    assert (rng.normal(), np.random.rand()) == (
        np.random.default_rng(0).normal(),
        np.random.RandomState(0).rand(),
    )


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_for_terminals(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "SECONDS_BEFORE_PROGRESS", 0)
    check_grads(np.sin, (np.ones(3),))
    assert "0 of 3 entries" in stream.getvalue() if is_terminal else not stream.getvalue()


@pytest.mark.parametrize(
    ("f", "args", "options", "message"),
    [
        (np.sin, np.ones(2), {}, "must be a tuple"),
        (np.sin, (1.0,), {"order": 0}, "positive integer"),
        (np.sin, (1.0,), {"modes": "sideways"}, "modes must be"),
        (np.sin, (1.0,), {"eps": -1}, "eps must be"),
        (frozen, (1.0, 2.0), {}, "does not fit"),
        (frozen, (1.0,), {"argnums": 1}, "out of range"),
        (lambda x: None, (1.0,), {}, "holds no floats"),
        (lambda x, rng=np.random.default_rng(0): x * rng.normal(), (1.0,), {}, "different results"),  # noqa: B008
    ],
)
def test_bad_usage(f, args, options, message):
    with pytest.raises(AdjointError, match=message):
        check_grads(f, args, **options)

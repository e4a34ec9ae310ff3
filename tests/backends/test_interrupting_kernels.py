"""A kernel that would run for ever answers a signal, and leaves the caller's arrays as they were."""

import math
import signal

import numpy as np
import pytest

from adjoint import jvp
from adjoint.backends.numba.launching import outcome

pytestmark = [
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal"),
    pytest.mark.filterwarnings("error::adjoint.errors.SlowLoopWarning"),
]


def runaway(x, limit):
    while x[0] < limit:
        x[0] = math.sin(x[0]) + 1
    return x[0]


def simulation(x, limit):
    for _ in range(limit):
        x[1:] = np.sin(x[1:]) * 0.5 + x[0]
    return np.sum(x)


def one_member_runs_away(x, limit):
    """The caller's own chunks end, but not before a worker has claimed the last."""
    total = 0.0
    for i in range(len(x)):
        y = x[i]
        for _ in range(limit if i == len(x) - 1 else min(limit, 100_000)):
            y = math.sin(y) + 1
        x[i] = y
        total += y
    return total


@pytest.mark.parametrize(
    "f, parallel, error",
    [
        (runaway, None, KeyboardInterrupt),
        (runaway, None, TypeError),  # a kernel that gives up raises such errors too
        (simulation, None, ValueError),
        (one_member_runs_away, True, OverflowError),
    ],
)
def test_a_handler_can_stop_a_kernel(f, parallel, error, monkeypatch):
    def call(limit):
        return jvp(lambda x: f(x, limit), (x,), (np.ones(16),), backend="numba", parallel=parallel)

    def press(*_):
        presses.append(1)
        # The kernel must go on after the first press. More may come while its threads are stopping.
        if len(presses) == 2:
            raise error(2)
        if len(presses) > 100:
            pytest.fail("the handler's error was lost")

    monkeypatch.setenv("ADJOINT_NUM_THREADS", "2")
    x, presses = np.full(16, 0.5), []
    expected = call(1)
    x[:], before = 0.5, signal.signal(signal.SIGVTALRM, press)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1, 0.1)
        with pytest.raises(error, match="^2$"):
            call(2**60)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert np.all(x == 0.5)  # in Python it would have been written to
    assert call(1) == expected


def forgets_its_arguments(number, frame):
    del number, frame
    raise ValueError("too slow")


def removes_itself(number, frame):
    signal.signal(number, signal.SIG_IGN)
    raise ValueError("too slow")


@pytest.mark.parametrize("handler", [forgets_its_arguments, removes_itself])
def test_a_handlers_error_is_not_kept_as_a_failure_to_compile(handler):
    before = signal.signal(signal.SIGVTALRM, handler)
    try:
        with pytest.raises(ValueError, match="too slow"):
            outcome(lambda: signal.raise_signal(signal.SIGVTALRM))
    finally:
        signal.signal(signal.SIGVTALRM, before)

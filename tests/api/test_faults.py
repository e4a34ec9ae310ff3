"""Whatever stops a call, the user's data is as f would have left it, and the next call is right."""

import itertools
import os
import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest
import stopping
from interrupting import Keyboard, is_generated, moments, process_state
from numpy.testing import assert_allclose

from adjoint import grad, jvp, vjp
from adjoint.backends.numba import cache
from adjoint.runtime.interrupts import interrupts_held

pytestmark = [
    pytest.mark.filterwarnings("ignore::adjoint.errors.SlowLoopWarning"),
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),  # in a closing generator
]
posix = pytest.mark.skipif(os.name != "posix", reason="it sends signals")


def forward(f):
    return lambda x, *rest: jvp(f, (x, *rest), (np.ones(len(x)), *[None] * len(rest)))[1]


OPERATORS = {
    "grad": grad,
    "jvp": forward,
    "second": lambda f: forward(grad(f)),
    "numba": lambda f: grad(f, backend="numba"),
}


# f raises


def outcome(f, bad, capsys):
    args, error = stopping.arguments(bad), None
    try:
        f(*args)
    except Exception as raised:
        error = type(raised)
    return error, capsys.readouterr().out, stopping.contents(*args)


@pytest.mark.parametrize("operator", ["grad", "jvp"])
@pytest.mark.parametrize("f", stopping.PROGRAMS, ids=lambda f: f.__name__)
def test_an_exception_leaves_what_f_leaves(f, operator, analyses, capsys):
    df = OPERATORS[operator](f)
    assert outcome(f, 1, capsys)[0] is not None
    for bad in (1, 0):
        assert outcome(df, bad, capsys) == outcome(f, bad, capsys)


@pytest.mark.parametrize("operator", ["second", "numba"])
@pytest.mark.parametrize("f", [stopping.accumulates_in_one_element, stopping.swaps_buffers_in_a_nest])
def test_so_it_does_in_second_derivatives_and_native_code(f, operator, capsys):
    assert outcome(OPERATORS[operator](f), 1, capsys) == outcome(f, 1, capsys)


@pytest.mark.parametrize("call", [lambda f, x: grad(f)(x), vjp, lambda f, x: forward(f)(x)])
def test_so_it_does_in_an_array_of_integers(call):
    def f(x):
        x[0] = 2 * x[1]
        return x[2]

    with pytest.raises(IndexError):
        call(f, x := np.array([1, 5]))
    assert x.tolist() == [10, 5]


def test_a_nest_that_prints_and_fills_a_list_of_its_own_is_still_specialised(capsys):
    def f(x):
        terms = []
        terms.append(stopping.obstacle())
        for v in x:
            print(v)
            terms.append(v * v)
        return terms[-1]

    assert_allclose(grad(f)(np.ones(3)), [0, 0, 2])
    assert moments(lambda: grad(f)(np.ones(3)), 1, lambda frame: "f_line" in frame.f_code.co_name)


# Ctrl-C

PROGRAM = """
import numpy as np
import adjoint

def writes(x, u):
    for i in range(1, len(x)):
        for k in range(i):
            u[i] += x[k] * u[k]
    return np.sum(np.sin(u) * x)

def has_a_nest(x, u):
    print(end="")  # after which no call can be dynamic
    bytes(1)
    for i in range(1, len(x)):
        x[i] = u[i - 1] * x[i]
    return writes(x, u)

def has_a_dynamic_call(x, u):
    x[0] *= len(bytes(2))
    return writes(x, u)

def has_checkpoints(x, u):
    for _ in adjoint.checkpointed(range(5), snapshots=2):
        u[:] = np.sin(u * x)
    return u.sum()

def is_unwritten_by_its_pullback(x, u):
    for i in range(1, len(x)):
        u[i] = np.sin(u[:i] @ x[:i])
    return u.sum()
"""


def point():
    return np.linspace(0.5, 1, 4), np.linspace(1, 2, 4)


def states_of(f, args, look):
    """What `look` sees before each line that f runs, and at its end."""
    seen, before = [], sys.gettrace()

    def trace(frame, *_):
        if frame.f_code.co_filename == f.__code__.co_filename:
            seen.append(look(*args))
            return trace

    sys.settrace(trace)
    try:
        f(*args)
    finally:
        sys.settrace(before)
    return seen


def check_interrupted(df, moment, states, right):
    args, before = point(), process_state()
    Keyboard(moment).run(lambda: df(*args))
    assert process_state() == before
    assert stopping.rounded([*args]) in states
    assert_allclose(df(*point()), right, rtol=1e-12)


def array_states(f):
    return states_of(f, point(), lambda *args: stopping.rounded([*args]))


@pytest.mark.parametrize("operator", ["grad", "jvp", "second"])
@pytest.mark.parametrize("name", ["writes", "has_a_nest", "has_a_dynamic_call", "has_checkpoints"])
def test_ctrl_c_in_a_call(module_from, analyses, name, operator):
    df = OPERATORS[operator](f := getattr(module_from(PROGRAM), name))
    right, states = df(*point()), array_states(f)
    df(*point())  # which may be compiled again, with a profile
    for moment in moments(lambda: df(*point()), 5 if operator == "second" else 15):
        check_interrupted(df, moment, states, right)


@pytest.mark.parametrize("operator", ["grad", "numba"])
def test_ctrl_c_at_every_moment_of_a_compiled_call(module_from, operator):
    df = OPERATORS[operator](f := module_from(PROGRAM).writes)
    right, states = df(*point()), array_states(f)
    for moment in moments(lambda: df(*point()), 500):
        check_interrupted(df, moment, states, right)


def test_a_second_ctrl_c_in_a_compile(module_from, analyses):
    functions = (module_from(PROGRAM, f"program_{k}").has_a_nest for k in itertools.count())
    right, states = grad(f := next(functions))(*point()), array_states(f)
    first = grad(next(functions))
    for moment in moments(lambda: first(*point()), 4):
        check_interrupted(grad(next(functions)), moment, states, right)


@pytest.mark.parametrize("name", ["is_unwritten_by_its_pullback", "has_a_nest", "has_checkpoints"])
def test_ctrl_c_in_a_pullback_that_is_kept(module_from, analyses, name):
    _, pullback = vjp(getattr(module_from(PROGRAM), name), *(args := point()))
    right, after, before = pullback(1.0), np.array(args), process_state()
    for moment in moments(lambda: pullback(1.0), 30):
        Keyboard(moment).run(lambda: pullback(1.0))
        assert process_state() == before and np.array_equal(args, after)
        assert np.array_equal(pullback(1.0), right)


@pytest.mark.parametrize("f", [stopping.keeps_books_in_a_nest, stopping.draws_in_a_nest])
def test_ctrl_c_in_a_nest_leaves_objects_in_step_with_arrays_and_generators(f):
    def is_in_the_nest(frame):
        return is_generated(frame) and f"{f.__name__}_line" in frame.f_code.co_name

    (df := grad(f))(*stopping.arguments(0))
    states = states_of(f, stopping.arguments(0), stopping.contents)
    for moment in moments(lambda: df(*stopping.arguments(0)), 10, is_in_the_nest):
        args = stopping.arguments(0)
        assert Keyboard(moment, is_in_the_nest).run(lambda: df(*args))  # noqa: B023
        assert stopping.contents(*args) in states


@pytest.mark.parametrize("presses, done", [(1, ["pressed", "ended"]), (2, [])])
def test_ctrl_c_waits_for_the_end_of_a_load_unless_it_is_pressed_twice(presses, done):
    steps, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), interrupts_held():
            with interrupts_held():
                for _ in range(presses):
                    signal.raise_signal(signal.SIGINT)
                steps.append("pressed")
            steps.append("ended")
        assert steps == done and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


def run_script(folder, text):
    (script := folder / "script.py").write_text(text)
    return subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=folder)


FIRST_USE = """
import sys
import numpy as np
import adjoint

class Keyboard:
    waiting = ["adjoint.driver.compiler", "adjoint.ops.numpy.arithmetic", "adjoint.ops.numpy.reductions"]

    def find_spec(self, name, *_):
        if name in self.waiting:
            self.waiting.remove(name)
            raise KeyboardInterrupt

def f(x):
    return np.sum(x * x)

sys.meta_path.insert(0, Keyboard())
for _ in range(4):
    try:
        print(adjoint.grad(f)(np.ones(1)))
    except KeyboardInterrupt:
        print("stopped")
"""


def test_an_interrupted_import_carries_on(tmp_path):
    done = run_script(tmp_path, FIRST_USE)
    assert (done.stdout.split(), done.stderr) == (["stopped"] * 3 + ["[2.]"], "")


# A process is killed

KILLED = """
import os, signal, sys

def kill(event, args):
    if event == "os.rename":  # the draft is written: leave half of it
        os.truncate(args[0], os.path.getsize(args[0]) // 2)
        os.kill(os.getpid(), signal.SIGKILL)

{}
sys.addaudithook(kill)
{}
"""


@posix
def test_a_kill_leaves_no_entry_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ADJOINT_CACHE_DIR", str(tmp_path / "cache"))
    script = KILLED.format("from adjoint.backends.numba import cache", "cache.write('key', bytes(1000))")
    assert run_script(tmp_path, script).returncode == -signal.SIGKILL
    (draft,) = cache.folder().iterdir()
    assert cache.read("key") is None and cache.read(draft.stem) is None
    cache.write("key", b"whole")
    assert cache.read("key") == b"whole"


@posix
def test_a_kill_leaves_the_earlier_export(tmp_path, command):
    (tmp_path / "model.py").write_text("def f(x):\n    return x * x\n")
    words = ["export", "model.py:f", "-o", "d.py", "--example", "1.0"]
    assert command(*words)[0] == 0
    earlier = (tmp_path / "d.py").read_text()
    (tmp_path / "model.py").write_text("def f(x):\n    return x * x * x\n")
    start = "from adjoint.cli import main\nsys.dont_write_bytecode = True"
    assert run_script(tmp_path, KILLED.format(start, f"main({words})")).returncode == -signal.SIGKILL
    assert (tmp_path / "d.py").read_text() == earlier
    assert command(*words, "--check")[0] == 1
    assert command(*words)[0] == command(*words, "--check")[0] == 0


# An index is out of range in native code


def indexes(x, rows, at):
    u, total = np.zeros((len(x), 2)), 0.0
    for k in range(2):
        total += x[at[0] + k * at[0]]
        u[at[1], k] = total
        u[k, at[2]] += total
        total += np.sum(np.exp(x[rows[0]]) * 2)
        u[rows[1], k] += total
    return np.sum(u**2)


def gathers(x, rows):
    return np.sum(np.exp(x[rows]) * x)


@pytest.mark.parametrize("wrong", [10, -11, 2**62, -(2**63)])
@pytest.mark.parametrize("place", range(5), ids=["read", "write", "column", "gather", "scatter"])
def test_an_index_out_of_range_in_a_kernel(place, wrong):
    df, x, rows, at = grad(indexes, backend="numba"), np.ones(10), np.array([[0, -1], [-10, 9]]), [4, -10, -2]
    with warnings.catch_warnings(action="error"):  # so the loop is native
        assert_allclose(df(x, rows, np.array(at)), grad(indexes)(x, rows, np.array(at)))
    if place < 3:
        at[place] = wrong
    else:
        rows[place - 3, 1] = wrong
    with pytest.raises(IndexError), np.errstate(over="ignore"):
        df(x, rows, np.array(at))


@pytest.mark.parametrize("parallel", [False, True])
def test_an_index_out_of_range_in_fused_code(parallel):
    df, x, rows = grad(gathers, backend="numba", parallel=parallel), np.ones(10**5), np.arange(10**5)
    assert_allclose(df(x, rows), 2 * np.e)
    for wrong in (len(x), -len(x) - 1):
        rows[-3] = wrong
        with pytest.raises(IndexError):
            df(x, rows)


def test_the_same_error_state_twice():
    def f(x):
        with np.errstate(divide="ignore"):
            y = 1 / x
        with np.errstate(divide="ignore"):
            return y / x

    assert grad(f)(1.0) == -2

"""Loops run in threads only if they are independent, and give the same bits however many threads there are."""

import functools
import importlib
import inspect
import math
import os
import re
import signal
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_programs.chunking import chunking_short_loops, last_chunk_first

from adjoint import grad, jvp, source, value_and_grad, vjp
from adjoint.backends.kernel.loop_ir.builder import Builder
from adjoint.backends.kernel.loop_ir.nodes import Name, Program, Role
from adjoint.backends.kernel.loop_ir.operations import INT
from adjoint.backends.kernel.passes.parallel import loops
from adjoint.backends.numba.threads import cores
from adjoint.backends.numba.threads.pool import POOL
from adjoint.ir.polynomials import poly

pytestmark = pytest.mark.filterwarnings("error::adjoint.errors.SlowLoopWarning")
R = np.random.default_rng(0).random
wide = pytest.mark.skipif(not os.environ.get("ADJOINT_ALL_TESTS"), reason="a wider sweep")


def flat(x):
    return np.concatenate([*map(flat, x)]) if isinstance(x, tuple) else np.ravel(x)


@pytest.fixture
def eager():
    with chunking_short_loops():
        yield


def for_any_threads(call, monkeypatch):
    with last_chunk_first():
        results = [flat(call())]
    for threads in (1, 2, 7):
        monkeypatch.setenv("ADJOINT_NUM_THREADS", str(threads))
        results.append(flat(call()))
    assert len({result.tobytes() for result in results}) == 1
    return results[0]


def lines_in_threads(df):
    """The first line of each of the user's loops that is cut into chunks."""
    found = [re.search(r"# line \d+: (for .*)", task) for task in source(df).split("loop_of(job)")[1:]]
    return [match[1] for match in found if match]


def paths(p, z):
    total = 0.0
    for i in range(len(z)):
        s = p[0]
        for t in range(z.shape[1]):
            s *= math.exp(p[1] * 0.01 + p[2] * 0.1 * (z[i, t] - 0.5))
            total -= s / 7
        total += max(s - p[0], 0.0)
    return total


def halving(rate, starts):
    out = np.zeros(len(starts))
    for i in numba.prange(len(starts)):
        x = 1 + 50 * starts[i]
        while x > 1:
            x = x * rate if x < 9 else np.sqrt(x) * rate
        out[i] = x
    return out[0] + out[-1] * out[17]


def members(W, starts):
    ends, mean = [], np.zeros(starts.shape[1])
    for h in starts:
        for _ in range(5):
            h = h * 0.9 + W @ h * 0.1
            mean += h
        ends.append(h[0])
    return ends[3] * ends[-1] + mean[1]


def columns(k, starts):
    history = np.zeros((6, len(starts)))
    for i in range(len(starts)):
        history[0, i] = starts[i]
        for t in range(5):
            history[t + 1, i] = history[t, i] * (k - history[t, i])
    return history[5, 3] * history[2, -1]


def pairs(x, w):
    energy = 0.0
    for i in range(len(x)):
        for j in range(i):
            energy += w / math.sqrt((x[i] - x[j]) ** 2 + 1)
    return energy


def cells(u, c):
    for _ in range(2):
        new = u.copy()
        for i in range(2, len(u) - 2):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = u[i + 2, j] * u[i - 2, j] + c * u[i, j + 1] * u[i - 1, j - 1]
        u = new
    return u[5, 2] + u[20, 3] * u[21, 3]


def ring(u, c):
    n = len(u)
    for _ in range(2):
        new = np.zeros(n)
        for i in range(len(u)):
            new[i] = u[i] + c * u[(i + 1) % n] * (u[i - 1] - u[i - 2])
        u = new
    return u[0] * u[-1] + u[8] * u[n // 2]


def slices(u, c):
    u = u.copy()
    for _ in range(2):
        u[1:-1, 1:-1] += c * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return np.sum(u**2) + np.max(u)


def cube(u, c):
    u = u.copy()
    for _ in range(2):
        u[1:-1, 1:-1, 1:-1] = u[2:, 1:-1, 1:-1] * u[1:-1, :-2, 1:-1] + c * u[:-2, 1:-1, 2:]
    return np.sum(np.sum(u, axis=0) ** 2)


def phases(x, c):
    total = 0j
    for i in range(len(x)):
        total += np.exp(1j * c * x[i])
    return (total * np.sum(x * 1j)).real


@pytest.mark.parametrize(
    "f, args, shared",
    [
        (paths, (1 + R(3), R((70, 9))), 2),
        (halving, (0.7, R(40)), 2),
        (members, (R((3, 3)), R((30, 3))), 2),
        (cells, (R((40, 6)), 0.3), 2),
        (ring, (R(91), 0.3), 2),
        pytest.param(ring, (R(11), 0.3), 2, marks=wide),
        pytest.param(columns, (1.5, R(33)), 2, marks=wide),
        pytest.param(pairs, (R(37), 0.4), 2, marks=wide),
    ],
)
def test_independent_loops_keep_the_value_to_the_bit(f, args, shared, eager, monkeypatch):
    df = value_and_grad(f, (0, 1), backend="numba", parallel=True)
    found = for_any_threads(lambda: df(*args), monkeypatch)
    expected = flat(value_and_grad(f, (0, 1), backend="numpy")(*args))
    assert len(lines_in_threads(df)) == shared
    assert found[0] == (pytest.approx(f(*args), 1e-14) if f is members else f(*args))
    assert_allclose(found, expected, 1e-12)


@pytest.mark.parametrize(
    "f, args",
    [
        (slices, (R((41, 7)), 0.3)),
        pytest.param(cube, (R((23, 5, 6)), 0.3), marks=wide),
        pytest.param(phases, (R(50), 0.3), marks=wide),
    ],
)
def test_array_operations(f, args, eager, monkeypatch):
    df = value_and_grad(f, (0, 1), backend="numba", parallel=True)
    found = for_any_threads(lambda: df(*args), monkeypatch)
    assert "in_threads" in source(df)
    assert_allclose(found, flat(value_and_grad(f, (0, 1), backend="numpy")(*args)), 1e-12)


@wide
@pytest.mark.parametrize("f, args", [(paths, (1 + R(3), R((70, 9)))), (halving, (0.7, R(40)))])
def test_the_other_modes(f, args, eager, monkeypatch):
    def both(**options):
        value, pull = vjp(f, *args, **options)
        return value, pull(1.5), jvp(f, args, args, **options)

    found = for_any_threads(lambda: both(backend="numba", parallel=True), monkeypatch)
    assert_allclose(found, flat(both(backend="numpy")), 1e-12)


def dependent(x):
    y, last, count, weight, a, b = x * 1, 0.0, 0, 0, 0.0, 0.0
    for i in range(1, len(x)):
        y[i] = y[i - 1] * 0.5 + x[i]
    for i in range(len(x)):
        last = y[i]
    for _ in range(len(x)):
        count += 1
        weight += count
    for i in range(len(x)):
        a = b = a + b + x[i] * 1e-9
    for i in range(len(x)):
        y[i // 2] = x[i] * y[i]
    return y[3] * last + weight * a + b * count


def test_a_loop_that_needs_earlier_iterations_stays_whole(eager):
    df, x = value_and_grad(dependent, backend="numba", parallel=True), R(30)
    assert_allclose(flat(df(x)), flat(value_and_grad(dependent, backend="numpy")(x)), 1e-12)
    assert not lines_in_threads(df)


def test_additions_to_the_same_items_of_a_list(eager):
    def f(x):
        items, total = [], 0.0
        for value in x:
            items.append(value * value)
        for i in range(len(x)):
            total += items[i * i % len(x)] * x[i]
        return total

    x = R(20)
    assert_allclose(grad(f, backend="numba", parallel=True)(x), grad(f, backend="numpy")(x), 1e-12)


def test_iterations_that_meet_only_for_some_arguments(eager, monkeypatch):
    def rows(x, width):
        y = np.zeros(x.size)
        for i in range(len(x)):
            for j in range(x.shape[1]):
                y[i * width + j] = y[i * width + j] * 0.5 + x[i, j]
        return y[2] * y[20] * y[21]

    monkeypatch.setattr(loops, "USUAL_LENGTH", 50)
    df, x = value_and_grad(rows, backend="numba", parallel=True), R((40, 3))
    for width in (3, 1):
        found = for_any_threads(functools.partial(df, x, width), monkeypatch)
        assert_allclose(found, flat(value_and_grad(rows, backend="numpy")(x, width)), 1e-12)
    assert lines_in_threads(df)[0] == "for i in range(len(x)):"


@pytest.mark.parametrize("offset, stride, is_parallel", [(1, 2, True), (1, 1, False), (2, 2, False)])
def test_a_loop_runs_in_threads_only_if_its_stores_never_meet(offset, stride, is_parallel):
    b = Builder(guesses=False)
    n = Name(INT, b.top)
    out = b.empty([poly(n) * 2 + 2], INT)
    with b.loops_over([poly(n)]) as (i,):
        b.store(out, [i * stride], i)
        b.store(out, [i * stride + offset], i)
    program = loops.forced(Program([n], [], b.top.stmts, [out.pointer], (), ()))
    assert program.body[-1].role is (Role.PARALLEL if is_parallel else Role.AXIS)


def logs(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        out[i] = math.log(x[i])
    return np.sum(out)


@pytest.fixture(scope="module")
def d_logs():
    return grad(logs, backend="numba")


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setenv("ADJOINT_NUM_THREADS", "3")
    return 1 + R(100_000)


def test_threads_start_only_when_the_work_pays(d_logs, large):
    POOL.stop()
    assert_allclose(d_logs(large[:100]), 1 / large[:100])
    assert POOL.threads == 1
    assert_allclose(d_logs(large), 1 / large)
    assert POOL.threads == 3
    POOL.stop()
    assert_allclose(grad(logs, backend="numba", parallel=False)(large), 1 / large)
    assert POOL.threads == 1


@pytest.mark.parametrize("place", [0, -1])
def test_an_exception_in_any_chunk_is_that_of_f(place, d_logs, large):
    large[place] = -1.0
    with pytest.raises(ValueError, match="domain|positive"):
        d_logs(large)
    assert_allclose(d_logs(abs(large)), 1 / abs(large))


def test_several_callers_at_once(d_logs, large):
    expected, found = d_logs(large), []
    callers = [
        threading.Thread(target=lambda: found.extend(d_logs(large) for _ in range(10))) for _ in range(3)
    ]
    for step in ("start", "join"):
        for caller in callers:
            getattr(caller, step)()
    assert len(found) == 30 and all(np.array_equal(x, expected) for x in found)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_both_sides_of_a_fork_have_threads(d_logs, large):
    expected = d_logs(large)
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os._exit(not (np.array_equal(d_logs(large), expected) and POOL.threads == 3))
        finally:
            os._exit(1)
    assert np.array_equal(d_logs(large), expected) and POOL.threads == 3
    assert os.waitpid(child, 0)[1] == 0


@wide
def test_an_exported_module_has_its_own_threads(command, large):
    header = "import math\nimport adjoint\nimport numpy as np\n"
    Path("model.py").write_text(f"{header}{inspect.getsource(logs)}df = adjoint.grad(logs, parallel=True)\n")
    assert command("export", "model.py:df", "--example=np.ones(3)", "-o", "out.py")[0] == 0
    out = importlib.import_module("out")
    assert_allclose(out.logs_grad(large), 1 / large)
    assert out.POOL is not POOL and out.POOL.threads == 3
    out.POOL.stop()


def test_the_first_variable_with_a_count_decides(monkeypatch):
    monkeypatch.setattr(cores, "_own_quotas", lambda: [6])
    for name in cores.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    assert (cores.thread_count(4), cores.thread_count(16)) == (4, 6)
    for name, text, count in [("OMP", "7,2", 7), ("NUMBA", "1", 1), ("ADJOINT", "0", 1), ("ADJOINT", "9", 9)]:
        monkeypatch.setenv(f"{name}_NUM_THREADS", text)
        assert cores.thread_count(4) == count


def test_quotas_of_both_versions_of_cgroups(tmp_path):
    files = {
        "proc/self/cgroup": "3:cpu,cpuacct:/job\n2:memory:/other\n0::/a/b\n",
        "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us": "400000\n",
        "sys/fs/cgroup/cpu/job/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/a/b/cpu.max": "max 100000\n",
        "sys/fs/cgroup/a/cpu.max": "150000 100000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [*cores.cpu_quotas(tmp_path)] == [4, 2]

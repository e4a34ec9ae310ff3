"""The default back end: NumPy first, and native code once the work has paid for compiling."""

import random
import subprocess
import sys
import textwrap
import warnings

import numpy as np
import pytest
from scipy import special

import adjoint
from adjoint import grad, value_and_grad
from adjoint.backends.numba import jit
from adjoint.driver import slow_loops, tiers, versions
from adjoint.errors import SlowLoopWarning

pytestmark = pytest.mark.filterwarnings("error")
PRICE = 10**6


@pytest.fixture(autouse=True)
def cheap_compiling(monkeypatch):
    """A thousandth of a second, which is about 5,000 iterations of the loops below."""
    monkeypatch.setattr(tiers, "LEAST_PRICE", PRICE)
    monkeypatch.setattr(tiers, "PRICE_OF_AN_OPERATION", 0)
    monkeypatch.setattr(slow_loops, "_faults", set())
    versions.forget()


def is_native(df):
    return "_native(" in adjoint.source(df)


def decay(rate, steps):
    x = 1.0
    for _ in range(steps):
        x = x * rate
    return x


def slope(rate, steps):
    return pytest.approx(steps * rate ** (steps - 1), rel=1e-9)


def decay_until(rate, end):
    x, t = 1.0, 0.0
    while t < end:
        x, t = x * rate, t + 1.0
    return x


def test_repeated_calls_go_native_at_the_same_call_each_time():
    def first_native_call():
        versions.forget()
        df = grad(decay)
        for k in range(1000):
            assert df(0.99, 100) == slope(0.99, 100)
            if df.latest.kernels:
                return k

    first = first_native_call()
    assert 10 < first < 200 and first_native_call() == first


def test_one_large_call_goes_native_at_once():
    df = grad(decay)
    assert df(0.99, 10) == slope(0.99, 10) and not is_native(df)
    assert df(0.99999, 10**5) == slope(0.99999, 10**5) and is_native(df)


def test_numpy_can_be_forced():
    df = grad(decay, backend="numpy")
    assert df(0.99999, 10**5) == slope(0.99999, 10**5) and not is_native(df)


def test_the_text_shows_no_counter():
    assert adjoint.source(grad(decay_until), 0.5, 3.0) == adjoint.source(
        grad(decay_until, backend="numpy"), 0.5, 3.0
    )


OPERATORS = {
    "grad": lambda f, *args: grad(f)(*args),
    "keywords": lambda f, rate, end: grad(f)(rate, end=end),
    "vjp": lambda f, *args: adjoint.vjp(f, *args, argnums=0)[1](1.0)[0],
    "jvp": lambda f, *args: adjoint.jvp(f, args, (1.0, None))[1],
    "jacfwd": lambda f, *args: adjoint.jacfwd(f)(*args),
    "jacrev": lambda f, *args: adjoint.jacrev(f)(*args),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_a_loop_of_unknown_length_goes_native_in_the_middle_of_a_call(name, monkeypatch):
    compiled, compile_kernel = [], jit.compiled
    monkeypatch.setattr(jit, "compiled", lambda *args: compiled.append(1) or compile_kernel(*args))
    assert OPERATORS[name](decay_until, 0.99, 10.0) == slope(0.99, 10) and not compiled
    assert OPERATORS[name](decay_until, 0.99999, 1e5) == slope(0.99999, 10**5) and compiled


def noisy_decay(rate, end):
    return random.gauss(0, 1) * random.randint(1, 99) * decay_until(rate, end)


def noisy_tie(rate, end):
    noise = random.uniform(1, 2)
    return noise * end if rate == end else noise * rate


@pytest.mark.parametrize(
    ("f", "end", "options"),
    [(noisy_decay, 1e5, {}), (noisy_decay, 1e3, {"memory": 4000, "backend": "numpy"}), (noisy_tie, 1.0, {})],
)
def test_a_call_that_runs_again_draws_the_same_numbers(f, end, options):
    """In the `random` module these are methods written in Python, unlike `random.random`."""
    random.seed(0)
    value, after = f(1.0, end), random.getstate()
    random.seed(0)
    assert value_and_grad(f, **options)(1.0, end) == pytest.approx((value, end * value))
    assert random.getstate() == after


def test_a_loop_that_breaks_early_is_not_judged_by_its_range():
    def f(rate):
        x = 1.0
        for k in range(10**9):
            x = x * rate
            if k == 9:
                break
        return x

    assert (df := grad(f))(0.5) == slope(0.5, 10) and not is_native(df)


def test_arrays_whose_length_is_computed_are_measured_as_the_loop_runs():
    def f(rate, dx):
        u = np.ones(int(1 / dx))
        for _ in range(10):
            u = u * rate
        return u[0]

    df = grad(f)
    assert df(0.5, 0.1) == slope(0.5, 10) and not is_native(df)
    assert df(0.5, 1e-5) == slope(0.5, 10) and is_native(df)


def test_starting_again_repeats_no_effect(capsys):
    def f(rate, end, counts, rng, log):
        log.append(rng.random())
        counts[0] += 1
        x = decay_until(rate, end)
        print("done")
        return x

    counts, rng, log, df = np.zeros(1), np.random.default_rng(0), [], grad(f)
    assert df(0.99999, 1e5, counts, rng, log) == slope(0.99999, 10**5) and is_native(df)
    assert [*log, rng.random()] == np.random.default_rng(0).random(2).tolist()
    assert counts[0] == 1 and capsys.readouterr().out == "done\n"


def test_after_output_it_waits_for_the_next_call(capsys):
    def f(rate, end):
        print("starting")
        return decay_until(rate, end)

    df = grad(f)
    assert df(0.9999, 2e4) == slope(0.9999, 20_000) and not is_native(df)
    assert df(0.9999, 2e4) == slope(0.9999, 20_000) and is_native(df)
    assert capsys.readouterr().out == "starting\n" * 2


def test_a_callee_of_general_code_goes_native(monkeypatch):
    def f(rate, end):
        yield decay_until(rate, end)

    compiled, compile_kernel = [], jit.compiled
    monkeypatch.setattr(jit, "compiled", lambda *args: compiled.append(1) or compile_kernel(*args))
    df = grad(lambda rate, end: eval("next", {})(f(rate, end)))
    assert df(0.99999, 1e5) == slope(0.99999, 10**5) and compiled


def test_a_pullback_outlives_the_switch():
    _, pullback = adjoint.vjp(decay, 0.5, 3, argnums=0)
    adjoint.vjp(decay, 0.5, 10**5, argnums=0)
    assert pullback(1.0) == (0.75,)


def test_a_loop_with_no_native_form_stays_on_numpy_without_a_word():
    def f(rows):
        total = 0.0
        for row in rows:
            total += np.fft.rfft(row)[0].real
        return total

    df = grad(f)
    assert np.allclose(df(np.ones((2000, 4))), 1) and not is_native(df) and not df.latest.meters


def test_short_kernels_in_a_python_loop_are_not_worth_their_calls():
    def f(rate, ends):
        total = 0.0
        for end in ends:
            total += decay_until(rate, end) * special.j0(end)
        return total

    df, short, long = grad(f), np.full(20, 2.0), np.full(20, 2000.0)
    for _ in range(100):
        assert df(0.5, short) == pytest.approx(20 * special.j0(2.0))
    assert not is_native(df) and not df.latest.settings.may_go_native
    versions.forget()
    assert df(1.0, long) == pytest.approx(40_000 * special.j0(2000.0)) and is_native(df)


def test_a_search_for_none_among_numbers_does_not_keep_a_loop_in_python():
    def f(rate, steps, unset=None):
        x = 1.0
        for _ in range(steps):
            if None not in (x, rate) and None in [x, unset]:
                x = x * rate
        return x

    assert (df := grad(f))(0.99999, 10**5) == slope(0.99999, 10**5) and is_native(df)


def test_a_fault_in_numba_gives_one_warning(monkeypatch):
    def broken(*args):
        raise AttributeError("a private name has gone")

    monkeypatch.setattr(jit, "compiled", broken)
    monkeypatch.delenv("ADJOINT_STRICT")
    df = grad(decay)
    with pytest.warns(RuntimeWarning, match="private name has gone") as said:
        found = [df(0.9999, 20_000) for _ in range(3)]
    assert found == [slope(0.9999, 20_000)] * 3 and len(said) == 1 and not is_native(df)


def test_a_kernel_that_gives_up_goes_back_to_numpy_for_a_while():
    def f(rate, steps, start):
        x, k = 1.0, start
        for _ in range(steps):
            x, k = x * rate, k + start
        return x, k

    df = grad(f, has_aux=True)
    assert df(0.9999, 5000, 2**58) == (slope(0.9999, 5000), 2**58 * 5001) and is_native(df)
    assert df(0.5, 3, 0) == (0.75, 0) and not is_native(df)
    assert df(0.99999, 10**5, 0) == (slope(0.99999, 10**5), 0) and is_native(df)


def from_an_argument(rate, steps, k):
    x = 1.0
    for _ in range(steps):
        k += 1
        x = x * rate if k > 0 else x
    return x


def from_a_sentinel(rate, steps, k):
    x, best = 1.0, sys.maxsize
    for i in range(steps):
        x = x * rate if (best + 1) * rate > 0 else x
        best = min(best, k) if i > 5 else best
    return x


@pytest.mark.parametrize(("f", "k"), [(from_an_argument, sys.maxsize - 3), (from_a_sentinel, 7)])
def test_an_integer_at_the_edge_of_64_bits_does_not_wrap(f, k):
    assert (df := grad(f))(0.9999, 5000, k) == slope(0.9999, 5000) and df.latest.kernels


def test_trapped_errors_are_still_raised():
    df = value_and_grad(decay)
    df(np.float64(0.5), 10**5)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        df(np.float64(2.0), 10**5)


def test_without_numba_only_a_long_run_says_what_it_would_gain(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.setattr(tiers, "LONG_RUN", 4 * PRICE)
    df = grad(decay_until)
    assert df(0.9999, 5e3) == slope(0.9999, 5000)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        found = [df(0.9999, 2e4) for _ in range(2)]
    assert found == [slope(0.9999, 20_000)] * 2
    assert [(x.category, "pip install numba" in str(x.message)) for x in said] == [(SlowLoopWarning, True)]


def test_a_small_call_does_not_import_numba(tmp_path):
    script = """
        import sys, numpy as np, adjoint

        def f(x):
            for _ in range(50):
                x = np.sin(x) * 0.9
            return x.sum()

        df = adjoint.grad(f)
        for _ in range(20):
            df(np.ones(10))
        sys.exit("numba" in sys.modules)
    """
    (path := tmp_path / "small.py").write_text(textwrap.dedent(script))
    assert subprocess.run([sys.executable, path]).returncode == 0

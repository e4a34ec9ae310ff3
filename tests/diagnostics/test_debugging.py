"""`debug_nans`, tracebacks, and what Python's own tools see of a derivative."""

import cProfile
import doctest
import inspect
import io
import pdb
import pstats
import sys
import threading
import traceback
import typing

import numpy as np
import pytest

from adjoint import AdjointError, debug_nans, grad, jvp, source, vjp
from adjoint.errors import PACKAGE_FOLDER

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def roots(x):
    y = np.cos(x) + np.sqrt(x)
    return 2 * y


def repeated(x, steps: int = 2) -> float:
    """Sums roots."""
    total = 0.0
    for _ in range(steps):
        total += np.sum(roots(x))
    return total


AT_ZERO = np.array([1.0, 0.0])
CULPRIT = f'{__file__}", line {roots.__code__.co_firstlineno + 1}, in roots\n    y = np.cos(x) + np.sqrt(x)\n'


@pytest.mark.parametrize(
    "call",
    [
        lambda: grad(repeated)(AT_ZERO),
        lambda: vjp(repeated, AT_ZERO)[1](1.0),
        lambda: jvp(repeated, (AT_ZERO,), (np.ones(2),)),
        lambda: jvp(grad(repeated), (AT_ZERO,), (np.ones(2),)),
    ],
)
def test_the_call_that_makes_an_infinity_is_marked(call, analyses):
    call()
    with debug_nans(), pytest.raises(FloatingPointError, match=r"`sqrt` gives inf at \[1\]") as caught:
        call()
    assert isinstance(caught.value, AdjointError)
    assert "total += np.sum(roots(x))" in str(caught.value)
    assert str(caught.value).endswith(CULPRIT + " " * 20 + "^" * len("np.sqrt(x)"))
    call()


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_derivative_that_was_compiled_before(backend):
    def f(x):
        for _ in range(2):
            x = x**0.5
        return x

    df = grad(f, backend=backend)
    assert df(1.0) == 0.25
    with debug_nans():
        assert df(1.0) == 0.25
        with pytest.raises(FloatingPointError, match=r"x = x\*\*0.5"):
            df(0.0)
        with debug_nans(False):
            assert df(0.0) == np.inf


def test_a_healthy_call_keeps_its_fast_code_and_effects_happen_once(capsys):
    def noisy(x):
        print("once")
        return np.sqrt(x)

    df = grad(repeated)
    with debug_nans():
        assert np.array_equal(df(np.ones(2)), [4 * (0.5 - np.sin(1))] * 2)
        with pytest.raises(FloatingPointError):
            grad(noisy)(0.0)
    assert "general translation" not in source(df) and capsys.readouterr().out == "once\n"


@pytest.mark.parametrize("x", [0.0, np.zeros(2)])
def test_an_infinity_that_a_zero_would_hide(x):
    with debug_nans(), pytest.raises(FloatingPointError, match="`sqrt` gives inf"):
        grad(lambda x: np.sqrt(np.sum(np.where(x > 0, x, 0.0))))(x)


def test_what_counts_is_where_the_pullback_is_called(analyses):
    early = vjp(repeated, AT_ZERO)[1]
    with debug_nans():
        late = vjp(repeated, AT_ZERO)[1]
        with pytest.raises(FloatingPointError) as caught:
            early(1.0)
    assert CULPRIT in str(caught.value)
    assert early(1.0)[0][1] == late(1.0)[0][1] == np.inf


def test_a_nan_of_the_function_itself_is_traced_to_its_start():
    def f(x):
        y = np.log(x)
        z = y + 1
        return z * z

    with debug_nans(), pytest.raises(FloatingPointError, match=r"(?s)z \* z.*itself made nan.*np\.log\(x\)"):
        grad(f)(-1.0)


def test_what_is_not_selected_raises_nothing():
    def f(x):
        return np.sum(np.where(x > 0, np.sqrt(x), 0.0))

    x = np.array([-1.0, 0.0, 4.0])
    with debug_nans():
        assert list(grad(f)(x)) == [0, 0, 0.25]
        assert jvp(f, (x,), (np.ones(3),)) == (2, 0.25)


def test_a_line_inside_try():
    def f(x):
        try:
            return np.sqrt(x)
        finally:
            pass

    with debug_nans(), pytest.raises(FloatingPointError, match=r"return np\.sqrt"):
        grad(f)(0.0)


def test_other_threads_are_left_alone():
    found = []
    with debug_nans():
        thread = threading.Thread(target=lambda: found.append(grad(repeated)(AT_ZERO)))
        thread.start()
        thread.join()
    assert found[0][1] == np.inf


def product(a, b):
    return a @ b


def outer(a, b):
    return 2 * product(a, b)


@pytest.mark.parametrize(
    "call",
    [lambda *args: grad(outer)(*args), lambda *args: vjp(outer, *args), lambda *args: jvp(outer, args, args)],
)
def test_a_traceback_ends_at_the_users_line(call, analyses, monkeypatch):
    monkeypatch.delenv("ADJOINT_STRICT")
    with pytest.raises(ValueError, match="mismatch") as caught:
        call(np.ones(2), np.ones(3))
    frames = traceback.extract_tb(caught.tb)
    assert [(frame.name, frame.line) for frame in frames[-2:]] == [
        ("outer", "return 2 * product(a, b)"),
        ("product", "return a @ b"),
    ]
    assert not any(frame.filename.startswith(PACKAGE_FOLDER) for frame in frames)
    assert type(caught.value) is ValueError and not hasattr(caught.value, "__notes__")
    assert caught.traceback[-1].locals["b"].shape == (3,)


def test_a_traceback_from_a_pullback(analyses, monkeypatch):
    def f(x):
        y = np.sin(x)
        return np.sum(y)

    def broken(x):
        raise MemoryError

    monkeypatch.delenv("ADJOINT_STRICT")
    pullback = vjp(f, np.ones(2))[1]
    monkeypatch.setattr(np, "cos", broken)
    with pytest.raises(MemoryError) as caught:
        pullback(1.0)
    frames = traceback.extract_tb(caught.tb)
    assert ("pullback of f", "y = np.sin(x)") in [(frame.name, frame.line) for frame in frames]


def test_a_primal_is_not_taken_for_a_pullback_by_its_name():
    def my_pullback(x, k):
        return x[k]

    with pytest.raises(IndexError) as caught:
        grad(my_pullback)(np.ones(2), 5)
    assert traceback.extract_tb(caught.tb)[-1].name == "my_pullback"


def test_a_refusal_has_none_of_our_frames_and_marks_the_very_call():
    def f(x):
        return np.spacing(1.0) + sum(
            ["é", np.spacing(2.0), memoryview(x)[0]][1:],
        )

    with pytest.raises(AdjointError) as caught:
        grad(f)(np.ones(2))
    assert [frame.filename for frame in traceback.extract_tb(caught.tb)] == [__file__]
    text, marks = str(caught.value).splitlines()[2:4]
    assert text[marks.index("^") : len(marks)] == "memoryview(x)"


def test_a_call_that_does_not_fit_has_none_of_our_frames(monkeypatch):
    monkeypatch.delenv("ADJOINT_STRICT")
    with pytest.raises(TypeError, match="step") as caught:
        grad(repeated)(1.0, step=3)
    assert len(caught.traceback) == 1


def test_a_deep_chain_is_cut_short():
    def f(x, n):
        return f(x, n - 1) if n else memoryview(x)[0]

    with pytest.raises(AdjointError, match=r"\[39 more calls\]"):
        grad(f)(np.ones(2), 50)


def test_a_derivative_looks_like_its_function_but_has_its_own_source():
    df = grad(repeated)
    assert (df.__name__, df.__doc__, df.__module__) == ("repeated", "Sums roots.", __name__)
    assert inspect.signature(df) == inspect.signature(repeated)
    assert typing.get_type_hints(df)["steps"] is int
    assert df.__wrapped__(1.0) == repeated(1.0)
    assert inspect.getsource(df) == source(df)
    df(1.0)
    assert inspect.getsource(df) == source(df)


def test_doctest_finds_the_examples_of_a_decorated_function(module_from):
    program = module_from(
        'import adjoint\n@adjoint.grad\ndef f(x):\n    """\n    >>> float(f(3.0))\n    6.0\n    """\n    return x * x\n'
    )
    assert doctest.testmod(program) == (0, 1)


def test_profilers_see_the_generated_code():
    df = grad(repeated)
    df(np.ones(2))
    with cProfile.Profile() as profile:
        df(np.ones(2))
    _, line, _ = next(key for key in pstats.Stats(profile).stats if key[2] == "repeated_pullback")
    assert source(df).splitlines()[line - 1].startswith("def repeated_pullback(")


def test_breakpoint_stops_in_the_generated_code(analyses, monkeypatch):
    def f(x):
        y = np.sin(x)
        breakpoint()
        return y * y

    commands, shown = io.StringIO("longlist\np y + 5\ncontinue\n"), io.StringIO()
    debugger = pdb.Pdb(stdin=commands, stdout=shown, readrc=False, nosigint=True)
    monkeypatch.setattr(sys, "breakpointhook", lambda: debugger.set_trace(sys._getframe(1)))
    assert grad(f)(0.0) == 0
    assert "def f_primal(" in shown.getvalue() and "np.float64(5.0)" in shown.getvalue()


def test_debug_nans_hides_no_fault(analyses):
    def bumps(points):
        return np.sum(np.exp(-(np.sqrt((points[:, None] - points) ** 2) ** 2)))

    x = np.array([0.0, 1.0])
    with debug_nans():
        watched = grad(bumps)(x)
    for gradient in (watched, grad(bumps)(x)):
        np.testing.assert_allclose(gradient, [4 / np.e, -4 / np.e])

"""When the callees of a general function are compiled."""

import numpy as np
import pytest

import adjoint
from adjoint.analysis import profile
from adjoint.driver import versions
from adjoint.dynamic import calls


@pytest.fixture
def compiled(monkeypatch):
    names, compile_call = [], versions.compile_call
    monkeypatch.setattr(
        versions, "compile_call", lambda f, *args: names.append(f.__name__) or compile_call(f, *args)
    )
    return names


PROGRAM = """
import numpy as np

OFFSET = 1.0

def squares(x):
    return np.sum(x**2)

def cubes(x):
    return np.sum(x**3)

def f(x):
    return squares(x) + cubes(x) + globals()["OFFSET"]
"""


@pytest.mark.parametrize("is_long", [False, True])
def test_callees_wait_until_short_runs_have_paid_for_them(is_long, compiled, module_from, monkeypatch):
    f = module_from(PROGRAM, f"waiting_{is_long}").f
    monkeypatch.setattr(profile, "FREE_STEPS", 0)
    monkeypatch.setattr(profile, "WORK_OF_A_STEP", 1)
    if is_long:
        monkeypatch.setattr(profile, "WORK_WORTH_COMPILING", 1)
    df, seen = adjoint.grad(f), []
    for _ in range(12):
        assert df(np.array([1.0, 2.0])).tolist() == [5, 16]
        seen.append({"squares", "cubes"} & {*compiled})
    assert ({"squares"} not in seen) == is_long and seen[-1] == {"squares", "cubes"}


def test_jitted_code_is_compiled_early_in_a_first_call(compiled, monkeypatch):
    numba = pytest.importorskip("numba")
    monkeypatch.setattr(calls, "WORK_WORTH_COMPILING", 500)

    @numba.njit
    def dot(x):
        return x[0] * x[0] + x[1] * x[1]

    def f(x):
        total = 0.0 * len(globals())
        for _ in range(8):
            total += globals().get("no such name", dot)(x)
        return total

    assert adjoint.grad(f)(np.array([1.0, 2.0])).tolist() == [16, 32]
    assert "dot" in compiled

"""What `explain` says about each line."""

import re

import numpy as np
import pytest
from scipy.optimize import brentq

from adjoint import (
    AdjointError,
    checkpointed,
    debug_nans,
    explain,
    grad,
    hessian,
    hvp,
    jacfwd,
    jacobian,
    jacrev,
    source,
    vjp,
    vmap,
)


def squash(h):
    return np.tanh(h) * h


def model(w, x, steps):
    x *= 2
    unused = w * 3  # noqa: F841
    h = w * x
    for _ in range(steps):
        h = squash(h)
    return np.sum(h)


def row(table, source):
    """What stands to the right of a line."""
    return " ".join(
        next(line for line in str(table).splitlines() if source in line).partition(source)[2].split()
    )


def total(table):
    return int(re.search(r"([\d,]+) bytes\.", str(table))[1].replace(",", ""))


def test_lines_with_their_roles_and_bytes():
    x = np.ones(1000)
    table = explain(grad(model), 0.5, x, 10)
    assert row(table, "x *= 2") == "no: constant"
    assert row(table, "F841") == "no: unused"
    assert row(table, "h = w * x") == "yes x"  # it is the caller's, so it costs nothing
    assert row(table, "h = squash(h)") == "yes"
    assert re.fullmatch(
        r"yes each iteration: .*np\.tanh\(h\).* 160\.0 kB", row(table, "return np.tanh(h) * h")
    )
    assert 160_000 <= total(table) <= 168_100
    assert (x == 1).all()


def test_without_an_example_nothing_is_run(capsys):
    def f(x):
        print("run")
        return np.sin(x)

    table = explain(f)
    assert row(table, "return np.sin(x)") == "yes x" and "bytes" not in str(table)
    assert not capsys.readouterr().out
    explain(f, 1.0)
    assert capsys.readouterr().out == "run\n"


def test_the_general_translation_reports_on_a_run(monkeypatch):
    monkeypatch.setenv("ADJOINT_ANALYSES", "0")
    table = explain(grad(model), 0.5, np.ones(1000), 10)
    assert row(table, "x *= 2") == "no: constant"
    assert row(table, "return np.tanh(h) * h").startswith("yes operands and results")
    assert "the analyses are switched off" in " ".join(str(table).split()) and total(table) > 160_000


def test_the_line_that_prevents_specialising_is_marked():
    def f(x):
        with np.errstate(all="raise"):  # it holds a token, which must not lead to what `explain` collects
            print(end="")
            return x * brentq(lambda y: y - x, 0, 9)

    assert re.search(r"print.*\n +\^ general: ", str(explain(f, 5.0)))


def test_methods_and_pullbacks():
    class Model:
        def loss(self, w):
            return np.exp(w)

        slope = grad(loss, 1)

    for table in (
        explain(Model().slope, 1.0),
        explain(Model().loss, 1.0),
        explain(vjp(Model().loss, 1.0)[1]),
    ):
        assert row(table, "return np.exp(w)").startswith("yes np.exp(w)")


def test_bad_usage():
    with pytest.raises(AdjointError, match="takes a derivative"):
        explain(3.0)
    with pytest.raises(AdjointError, match="does not fit"):
        explain(grad(model), 1.0)


def curved(x):
    scale = np.arange(3.0)
    y = np.sqrt(x) * scale
    return np.sum(y * x + y)


@pytest.mark.parametrize("operator", [jacfwd, jacrev, jacobian, hessian, hvp, lambda f: vmap(grad(f))])
def test_every_operator_can_be_looked_into(operator, analyses):
    df, x = operator(curved), np.array([1.0, 0.0, 1.0])
    args = (x, np.ones(3)) if operator is hvp else (x,) if hasattr(df, "selection") else (x[None],)
    table = explain(df, *args)
    assert row(table, "scale = np.arange(3.0)") == "no: constant"
    assert row(table, "y = np.sqrt(x) * scale").startswith("yes")
    assert "def curved" in source(df) and "curved" in df._repr_html_()
    with debug_nans(), pytest.raises(FloatingPointError, match=r"np\.sqrt\(x\)"):
        df(*args)


def test_a_remark_stands_under_its_line():
    def f(x):
        if x > 0:
            return x
        return -x

    assert re.search(r"if x > 0:\n +\^ batch: vmap loops", str(explain(vmap(f), np.ones(2))))


def test_a_checkpoint_shows_in_the_bytes():
    def f(u, steps):
        for _ in steps():
            u = np.sin(u)
        return np.sum(u)

    plain = explain(f, np.ones(100), lambda: range(50))
    assert total(plain) == 49 * 800  # the first state is the caller's

    def lean(u):
        for _ in checkpointed(range(50), snapshots=5):
            u = np.sin(u)
        return np.sum(u)

    assert 0 < total(explain(lean, np.ones(100))) < 6 * 800


def test_native_loops_and_their_bytes():
    table = explain(grad(model, backend="numba"), 0.5, np.ones(1000), 10)
    assert re.search(r"for _ in range\(steps\):.*\n +\^ native: ", str(table))
    assert 80_000 <= total(table) <= 170_000


def test_at_a_tie_it_describes_the_call_itself_and_not_its_neighbours(monkeypatch):
    def f(w):
        if w == 0:
            return 0.0
        return np.sin(w) * np.exp(w)

    monkeypatch.setenv("ADJOINT_ANALYSES", "0")
    assert total(explain(f, 0.0)) == 0 < total(explain(f, 1.0))

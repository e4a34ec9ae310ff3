"""Exported modules at ties: right or refused, with f's effects once."""

import inspect
import logging
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_export import CUBES, VECTOR, exported, model  # noqa: F401

import adjoint
from adjoint.export.settling import Question, Snapshot, Unchanged

pytestmark = pytest.mark.filterwarnings("ignore:overflow")
# ruff: noqa: F811

SKIPS_ZEROS = """
def f(w):
    total = 0.0
    for i in range(len(w)):
        if w[i] != 0:
            total += (i + 1) * w[i] + w[i] ** 2
    return total
"""
LOGISTIC = "def f(x):\n    return np.sum(1 / (1 + np.exp(-x)))\n"
SCALAR = "--example", "1.0"
W = np.array([0.0, 1.0, 0.0])


def gradient_by(out, mode, x):
    if mode == "jvp":
        return [out.f_jvp(x, d)[1] for d in np.eye(len(x))]
    return out.f_vjp(x)[1](1.0)[0] if mode == "vjp" else getattr(out, f"f_{mode}")(x)


@pytest.mark.parametrize("mode", ["grad", "vjp", "jvp", "jacobian"])
@pytest.mark.parametrize(
    "text, x, want", [(SKIPS_ZEROS, W, [1, 4, 3]), (LOGISTIC, np.array([-1e3, 0, 1e3]), [0, 0.25, 0])]
)
def test_the_limit_is_given_in_every_mode(exported, mode, text, x, want):
    assert_allclose(gradient_by(exported(text, "--mode", mode, *VECTOR), mode, x), want)


def test_a_hessian(exported):
    assert_allclose(exported(SKIPS_ZEROS, "--mode=hessian", *VECTOR).f_hessian(W), 2 * np.eye(3))


def test_kernels_count_their_ties(exported):
    pytest.importorskip("numba")
    assert_allclose(exported(SKIPS_ZEROS, "--backend=numba", *VECTOR).f_grad(W), [1, 4, 3])


def test_true_kinks_keep_their_conventions(exported):
    text = "def f(x):\n    return np.sum(np.where(x > 0, x, 0.0)) + np.max(np.abs(x)) + np.sqrt(x[2])\n"
    out = exported(text, *VECTOR)
    for x in np.array([0.0, 1.0, 1.0]), np.zeros(3):
        assert_allclose(out.f_grad(x), adjoint.grad(model().f)(x))


@pytest.mark.parametrize("mode", ["grad", "jacobian"])
def test_a_jump_keeps_the_derivative_of_the_branch_that_is_taken(exported, mode):
    out = exported("def f(x):\n    return np.sum(np.where(x == 0, 0.0, x + 1))\n", "--mode", mode, *VECTOR)
    assert_allclose(gradient_by(out, mode, W), [0, 1, 0])


def test_what_only_series_can_settle_is_refused_with_its_line(exported):
    text = "def f(r):\n    if r == 1:\n        return 10.0\n    return (1 - r**10) / (1 - r)\n"
    out = exported(text, "--example", "0.5")
    with pytest.raises(out.Unsupported, match='(?s)equality holds exactly.*File "model.py", line 3, in f'):
        out.f_grad(1.0)


BISECTION = """
def f(a):
    low, high = 0.0, 4.0
    for _ in range(50):
        x = (low + high) / 2
        if x**3 < a:
            low = x
        else:
            high = x
    return x
"""


@pytest.mark.parametrize("mode", ["grad", "hessian"])
def test_a_search_is_refused(exported, mode):
    out = exported(BISECTION, "--mode", mode, *SCALAR)
    with pytest.raises(out.Unsupported, match='(?s)bisection.*File "model.py", line 7'):
        getattr(out, f"f_{mode}")(2.0)


def test_a_search_is_harmless_before_a_newton_step(exported):
    out = exported(BISECTION.replace("return x", "return x - (x**3 - a) / (3 * x**2)"), *SCALAR)
    assert_allclose(out.f_grad(8.1), 8.1 ** (-2 / 3) / 3)


EFFECTS = """
import logging
RNG, CALLS, HISTORY = np.random.default_rng(0), 0, []

def f(w, work):
    global CALLS
    CALLS += 1
    HISTORY.append(CALLS)
    print("ran")
    logging.warning("ran")
    work += 1
    z = RNG.normal() + np.random.normal() + work[0] + CALLS
    return {}
"""


@pytest.mark.parametrize("result, w", [("w * z if w != 0 else 0.0", 0), ("w * z + np.tanh(np.exp(w))", 800)])
@pytest.mark.parametrize("mode", ["grad", "jacobian"])
def test_effects_happen_once(exported, capsys, caplog, mode, result, w):
    out = exported(EFFECTS.format(result), "--mode", mode, "--example", "1.0, np.ones(1)")
    np.random.seed(0)
    ours, theirs = np.random.default_rng(0), np.random.RandomState(0)
    with caplog.at_level(logging.WARNING):
        found = getattr(out, f"f_{mode}")(float(w), work := np.ones(1))
    assert_allclose(found, ours.normal() + theirs.normal() + 3)
    assert (capsys.readouterr().out, len(caplog.records)) == ("ran\n", 1)
    assert (work[0], model().CALLS, model().HISTORY) == (2, 1, [1])
    assert (model().RNG.normal(), np.random.normal()) == (ours.normal(), theirs.normal())


def test_a_draw_from_the_random_module_happens_once(exported):
    source = "import random\n\ndef f(w):\n    z = random.gauss(0, 1)\n    return w * z if w != 0 else 0.0\n"
    out, theirs = exported(source, *SCALAR), random.Random(0)
    random.seed(0)
    assert_allclose([out.f_grad(0.0), random.random()], [theirs.gauss(0, 1), theirs.random()])


def test_a_pullback_settles_the_point_that_it_was_made_at(exported):
    _, pullback = exported(SKIPS_ZEROS, "--mode=vjp", *VECTOR).f_vjp(x := W.copy())
    x[:] = 7
    assert_allclose([pullback(1.0)[0], pullback(2.0)[0], x], [[1, 4, 3], [2, 8, 6], [7, 7, 7]])


def test_containers_aux_and_globals(exported):
    text = """
    import adjoint
    SCALE = 3.0

    def loss(p):
        return (SCALE * p["a"] if p["a"] != 0 else 0.0) + np.sum(p["b"]), {"a": p["a"]}

    f = adjoint.grad(loss, has_aux=True)
    """
    out = exported(text, "--example", "dict(a=1.0, b=np.ones(2))")
    gradient, aux = out.loss_grad({"a": 0.0, "b": np.ones(2)})
    assert (gradient["a"], gradient["b"].tolist(), aux) == (3, [1, 1], {"a": 0})


def test_the_check_is_only_as_long_as_it_needs_to_be(exported):
    assert not hasattr(exported(CUBES, *VECTOR), "f_forms")
    out = exported("def f(x):\n    return np.sum(np.tanh(np.exp(x)))\n", *VECTOR)
    assert not hasattr(out, "Neighbours") and out.f_grad(np.array([800.0])) == 0


def test_the_stand_ins_have_all_that_the_carried_code_reads(exported):
    """Few of its paths are taken by the tests above."""
    out = exported(
        BISECTION.replace("return x", "return np.linalg.eigh(x * a * np.eye(2))[1][0, 0]"), *SCALAR
    )
    text = inspect.getsource(out)
    for name, classes in ("replay", (Unchanged, Snapshot)), ("question", (Question,)):
        read = set(re.findall(rf"\b{name}\.(\w+)", text))
        assert read and all(hasattr(cls, attribute) for cls in classes for attribute in read)


def test_a_ratio_of_zeros_that_only_series_could_settle_is_refused(exported):
    text = "def f(p):\n    return (0.0 if p[0] == 0 else (1 - np.cos(p[0])) / p[0]) + 1e7 * p[1]\n"
    out = exported(text, *VECTOR)
    with pytest.raises(out.Unsupported, match="limit could not be found"):
        out.f_grad(np.array([0, 1e-7]))


def test_a_jump_beside_an_inner_derivative_keeps_its_value(exported):
    text = "import adjoint\ndef f(x):\n    return (1.0 if x == 0 else x * x + 3) + adjoint.grad(np.sin)(x)\n"
    assert exported(text, *SCALAR).f_value_and_grad(0.0)[0] == 2

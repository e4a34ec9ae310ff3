"""Programs and arguments of unusual size work, or are refused clearly."""

import sys
from functools import partial

import numpy as np
import pytest

from adjoint import AdjointError, grad, jvp, vjp
from adjoint.dynamic.reverse import Reverse
from adjoint.specialize.core import budget


def test_a_long_elif(module_from):
    arms = "".join(f"    elif x < {k}:\n        y = {k} * x\n" for k in range(1, 500))
    f = module_from(f"def f(x):\n    if x < 0:\n        y = x\n{arms}    return y\n").f
    assert grad(f)(321.5) == 322


def test_a_long_expression(module_from):
    f = module_from("def f(x):\n    return " + " + ".join(f"{k} * x" for k in range(1000))).f
    assert grad(f)(1.0) == sum(range(1000))


def test_an_expression_that_python_can_only_just_compile_is_refused(module_from, request):
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(1000)  # some libraries raise it on import
    f = module_from("def f(x):\n    return " + " + ".join(["x"] * 2700)).f
    with pytest.raises(AdjointError, match="too long"):
        grad(f)(1.0)


def test_a_long_chain_of_helpers(module_from):
    helpers = "".join(f"def h{k}(x):\n    return h{k - 1}(x) + x\n" for k in range(1, 300))
    assert grad(module_from(f"def h0(x):\n    return x\n{helpers}").h299)(1.0) == 300


def test_deep_recursion():
    def power(x, n):
        return x * power(x, n - 1) if n else 1.0

    assert grad(power)(1.0, 400) == 400


def test_a_cyclic_argument():
    ring = {"x": 3.0}
    ring["next"] = ring
    gradient = grad(lambda ring: ring["next"]["next"]["x"] ** 2)(ring)
    assert gradient["x"] == 6 and gradient["next"] is gradient


@pytest.mark.parametrize("wrap", [lambda x: [np.ones(1), x], lambda x: (x,)])
def test_a_very_deep_argument_is_refused(wrap):
    deep = 1.0
    for _ in range(3000):
        deep = wrap(deep)
    with pytest.raises(AdjointError, match="nested more than 300 deep"):
        grad(lambda x: 1.0)(deep)


def test_a_long_chain_of_conditional_expressions(module_from, analyses):
    arms = "".join(f"{k} * x if x < {k} else " for k in range(110))
    df = grad(module_from(f"def f(x):\n    return {arms}-x\n").f)
    assert [df(30.5), df(200.0)] == [31, -1]


@pytest.fixture
def small_budget(monkeypatch):
    """Gives the number of steps that the specialiser has taken so far."""
    budgets, start = [], budget.Budget.__init__
    monkeypatch.setattr(budget.Budget, "__init__", lambda self: budgets.append(self) or start(self))
    for name, value in {"SPARE_STEPS": 2000, "LARGE": 250, "STEPS_PER_STATEMENT": 0}.items():
        monkeypatch.setattr(budget, name, value)
    return lambda: sum(spent.steps for spent in budgets)


def test_helpers_that_each_call_the_next_twice_overrun_only_once(module_from, small_budget):
    step = "def h{0}(x):\n    return h{1}(x) if x > 0 else h{1}(-x)\n"
    helpers = "".join(step.format(k, k - 1) for k in range(1, 31))
    assert grad(module_from(f"def h0(x):\n    return x * x\n{helpers}").h30)(-2.0) == -4
    assert 2000 < small_budget() < 4000


def test_so_do_loops_that_are_nested_deeply(module_from, small_budget):
    loops = "".join(" " * k + "while x < 3:\n" for k in range(1, 19))
    assert grad(module_from(f"def f(x):\n{loops}{' ' * 19}x = x * x\n return x\n").f)(2.0) == 4
    assert 2000 < small_budget() < 4000


def test_an_overrun_does_not_change_how_another_derivative_is_compiled(
    module_from, small_budget, monkeypatch
):
    """`h5` has a large share in the overrun of `h12`, but fits the budget on its own."""
    step = "def h{0}(x):\n    return h{1}(x) if x > 0 else h{1}(-x)\n"
    helpers = "".join(step.format(k, k - 1) for k in range(1, 13))
    other = (
        "def other(x):\n    yield h5(x)\ndef f(x):\n    print(end='')\n    return next(other(x)) * len({x})\n"
    )
    module = module_from(f"def h0(x):\n    return x * x\n{helpers}{other}")
    assert grad(module.h12)(-2.0) == -4
    assert grad(module.f)(-2.0) == -4  # a first call specialises no callee
    followed, run = [], Reverse.run_general
    monkeypatch.setattr(Reverse, "run_general", lambda calls, f, xs: followed.append(f) or run(calls, f, xs))
    assert grad(module.f)(-2.0) == -4
    assert module.f in followed and module.h5 not in followed


def test_recursion_without_end_under_a_raised_limit_does_not_crash():
    def endless(x):
        return x * endless(x)

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)
    try:
        with pytest.raises(RecursionError):
            grad(endless)(1.0)
        assert sys.getrecursionlimit() == 10_000
    finally:
        sys.setrecursionlimit(limit)


def test_cyclic_tangents_and_cotangents():
    ring = [3.0]
    ring.append(ring)
    assert jvp(lambda ring: ring[1][0] ** 2, (ring,), (ring,)) == (9, 18)
    (gradient,) = vjp(lambda ring: ring, ring)[1](ring)
    assert gradient[0] == 3 and gradient[1] is gradient


def test_a_graph_with_too_many_paths_is_refused():
    nodes = [{"x": 1.0} for _ in range(14)]
    for node in nodes:
        node["neighbours"] = nodes[:]
    with pytest.raises(AdjointError, match="more than 100,000 paths"):
        grad(lambda node: node["x"])(nodes[0])

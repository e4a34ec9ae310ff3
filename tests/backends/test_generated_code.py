"""What the generated code holds, and what it does not."""

import ast
import importlib.util
import os
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from heat import heat

import adjoint

ROOT = Path(__file__).parents[2]
A, B = np.random.default_rng(0).normal(size=(2, 3, 3))


def matrix_products(text):
    names = {"matmul", "dot", "matrix_times", "stack_times", "tensordot", "einsum"}
    return sum(
        isinstance(node, ast.MatMult)
        or (isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in names)
        for node in ast.walk(ast.parse(text))
    )


def test_heat_is_the_golden_file():
    text = adjoint.source(adjoint.grad(heat, wrt="kappa"), 0.1, np.ones(9), 10)
    assert text == (ROOT / "tests/backends/golden/heat.py").read_text()


def test_the_module_runs_by_itself():
    scope = {}
    exec(adjoint.source(adjoint.grad(heat), 0.1, np.ones(9), 10), scope)
    u0 = np.arange(9.0) ** 2
    value, saved = scope["heat_primal"](0.1, u0, 5)
    assert value == heat(0.1, u0, 5)
    slope = (heat(0.1 + 1e-6, u0, 5) - heat(0.1 - 1e-6, u0, 5)) / 2e-6
    assert scope["heat_pullback"](saved, 1.0) == pytest.approx(slope)


def twice_in_a_tuple(a, b):
    p = a @ b
    t = (p, p)
    return np.sum(t[0] * t[1])


def projected_many_times(a, b):
    t = (a @ b, 2.0)
    return np.sum(t[0] * t[0] + t[0] * t[1] + np.sin(t[0]))


def nested(a, b):
    t = ((a @ b, 1.0), (2.0,))
    (first, _), _ = t
    return np.sum(t[0][0] * first + t[0][0])


def product_and_square(a, b):
    p = a @ b
    return p, p * p


def from_a_helper(a, b):
    t = product_and_square(a, b)
    return np.sum(t[0] * t[1] + t[0])


def written_twice(a, b):
    t = (a @ b, a @ b)
    return np.sum(t[0] * t[1])


@pytest.mark.parametrize("f", [twice_in_a_tuple, projected_many_times, nested, from_a_helper, written_twice])
@pytest.mark.parametrize("argnums", [(0,), (1,), (0, 1)])
def test_one_forward_product_and_one_per_active_operand(f, argnums):
    assert matrix_products(adjoint.source(adjoint.grad(f, argnums), A, B)) == 1 + len(argnums)


def test_the_encoder_repeats_no_product():
    spec = importlib.util.spec_from_file_location("workloads", ROOT / "benchmarks/workloads.py")
    spec.loader.exec_module(workloads := importlib.util.module_from_spec(spec))
    encoder = next(w for w in workloads.WORKLOADS if w.name == "encoder")
    text = adjoint.source(adjoint.grad(encoder.f, encoder.argnums), *encoder.args(0.05))
    # Eight products. Three have the constant input as an operand, and five have two active operands.
    assert matrix_products(text) == 8 + 3 * 1 + 5 * 2


def test_chained_tuples_give_code_of_linear_size(module_from):
    def size(count):
        steps = "    t = (t[0] * t[1], t[0] + t[1])\n" * count
        f = module_from(f"def f(x, y):\n    t = (x, y)\n{steps}    return t[0] + t[1]\n", f"chain{count}").f
        df = adjoint.grad(f, (0, 1))
        h = 1e-6
        assert df(0.1, 0.2)[0] == pytest.approx((f(0.1 + h, 0.2) - f(0.1 - h, 0.2)) / (2 * h))
        assert df.latest.reason is None
        return sum(1 for _ in ast.walk(ast.parse(adjoint.source(df))))

    assert size(60) < 2.1 * size(30)


def weighted(w, X, y):
    return np.sum((X @ w - y) ** 2)


def test_nothing_is_computed_for_fixed_arguments():
    text = adjoint.source(adjoint.grad(weighted), np.ones(3), A, np.ones(3))
    assert "d_X" not in text and "d_y" not in text
    assert matrix_products(text) == 2


def test_a_fixed_array_that_cannot_change_is_not_copied():
    X, df = np.ones((2000, 500)), adjoint.grad(weighted)
    df(np.ones(500), X, np.ones(2000))
    tracemalloc.start()
    df(np.ones(500), X, np.ones(2000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 20


class Tripwire(list):
    def __iter__(self):
        raise AssertionError("walked")

    __getitem__ = __len__ = __iter__


def test_a_deep_fixed_argument_is_never_walked(analyses):
    deep = [Tripwire()]
    for _ in range(100_000):
        deep = [deep]

    def f(x, table):
        return x * x * len(table) * len(table[0])

    assert adjoint.grad(f)(3.0, deep) == 6.0
    assert adjoint.jvp(f, (3.0, deep), (1.0, None)) == (9.0, 6.0)
    while type(deep) is list:  # so that freeing it needs no stack
        deep = deep.pop()


def long_function(count):
    body = "".join(f"    x = x + 1e-4 * np.sin(x + {k % 7})\n" for k in range(count))
    return f"import numpy as np\ndef f(x):\n{body}    return x\n"


def test_thousands_of_statements_compile_under_the_default_recursion_limit(module_from):
    assert sys.getrecursionlimit() <= 1000
    f = module_from(long_function(10_000 if os.environ.get("ADJOINT_ALL_TESTS") else 2_000)).f
    df = adjoint.grad(f)
    assert df(0.3) == pytest.approx((f(0.3 + 1e-5) - f(0.3 - 1e-5)) / 2e-5, rel=1e-6)
    assert df.latest.reason is None


def test_the_work_of_compiling_is_linear(module_from, analyses):
    """Counts function calls, which unlike time do not depend on the machine."""

    def work(count):
        f, calls = module_from(long_function(count), f"long{count}").f, [0]
        sys.setprofile(lambda *_: calls.__setitem__(0, calls[0] + 1))
        try:
            adjoint.source(adjoint.grad(f), 0.3)
        finally:
            sys.setprofile(None)
        return calls[0]

    work(10)
    assert work(400) < 4.2 * work(100)


def test_a_long_elif_chain_and_a_long_sum(module_from, analyses):
    arms = "".join(f"    elif k == {k}:\n        y = {k}.0 * x\n" for k in range(1, 120))
    terms = " + ".join(["y * x"] * 150)
    f = module_from(f"def f(x, k):\n    if k == 0:\n        y = x\n{arms}    return {terms}\n").f
    assert adjoint.grad(f)(2.0, 117) == 150 * 117 * 4.0


def test_a_long_chain_of_conditions(module_from, analyses):
    chain = " and ".join(f"x > -{k}" for k in range(150))
    assert adjoint.grad(module_from(f"def f(x):\n    return x * x if {chain} else x\n").f)(1.5) == 3.0


def decay(x, steps):
    for _ in range(steps):
        x = x - 1e-6 * x * x
    return x


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_loop_of_a_million_steps(backend):
    assert adjoint.grad(decay, backend=backend)(1.0, 1_000_000) == pytest.approx(0.25, rel=1e-5)


def test_a_new_length_does_not_recompile():
    df = adjoint.grad(heat)
    df(0.1, np.ones(5), 3)
    first = df.latest
    df(0.2, np.ones(50), 7)
    assert df.latest is first


def test_the_third_derivative_of_a_formula_is_short():
    def f(x):
        return np.exp(np.sin(x)) / (1 + x * x)

    third = adjoint.grad(adjoint.grad(adjoint.grad(f)))
    # The series of f at 0 is 1 + x - x**2 / 2 - x**3 + ...
    assert third(0.0) == pytest.approx(-6.0)
    text = adjoint.source(third)
    assert "_tape" not in text and len(text.splitlines()) < 200


def test_users_text_stays_text(module_from):
    f = module_from("def f(x):\n    return x * x  # <b>\x0c\u2028 import os \\\n").f
    text = adjoint.source(adjoint.grad(f), 1.0)
    assert not any(
        isinstance(node, ast.Import) and node.names[0].name == "os" for node in ast.walk(ast.parse(text))
    )
    assert "\u2028" not in text and "<b>" not in text._repr_html_()

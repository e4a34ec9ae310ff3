"""Programs and arguments of unusual size work, or are refused clearly."""

import numpy as np
import pytest

from adjoint import AdjointError, grad


def test_a_long_elif(module_from):
    arms = "".join(f"    elif x < {k}:\n        y = {k} * x\n" for k in range(1, 500))
    f = module_from(f"def f(x):\n    if x < 0:\n        y = x\n{arms}    return y\n").f
    assert grad(f)(321.5) == 322


def test_a_long_expression(module_from):
    f = module_from("def f(x):\n    return " + " + ".join(f"{k} * x" for k in range(1000))).f
    assert grad(f)(1.0) == sum(range(1000))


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

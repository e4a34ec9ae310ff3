"""`locals`, `vars`, `globals`, `eval` and `exec`, as packages use them."""

import numpy as np
import pytest

import adjoint

X = np.array([0.7, 1.3])


def power(base, exponent, **others):
    return base**exponent


def forwards_its_variables(x, exponent=3):
    base = x[0] * x[1]
    if exponent > 5:
        never = 1.0  # noqa: F841
    names = locals()
    return power(**names) * len(names)


def reads_cells_and_forgets_deleted_names(x):
    a, gone = x[0] ** 3, 1.0
    late = (lambda: a * x[1] ** 3)()  # noqa: F841
    del gone
    return vars()["late"] * (3 + (vars()["a"] is a) + ("gone" in vars()) - 1)


def dispatches_by_name(x):
    return 3 * globals()["power"](x[0] * x[1], 3)


def evaluates_a_formula(x):
    a, b = x  # noqa: F841
    return (
        eval(" np.prod([a, b]) ** 2 * abs(a)") * eval("k * y", {"k": 2, "y": 0}, {"y": b, "k": 3}) / eval("1")
    )


def assigns_to_a_field_by_name(x):
    case, key = {"bus": x * 1, "old": {}}, "['bus']"
    exec(f"case['old']{key} = case{key}.copy(); case{key} *= case{key}")
    return 3 * np.prod(case["bus"] * case["old"]["bus"])


def runs_formulas_in_a_namespace(x):
    names, k = {"x": x, "y": 3}, 3
    exec("a, b = x\ny *= (a * b) ** 3", names, found := {})
    exec("k = 5")  # it cannot rebind a variable
    del names["__builtins__"]
    return found["y"] * names["y"] / k


def shadows_the_built_in(x, locals=lambda: 3):
    return locals() * (x[0] * x[1]) ** 3


@pytest.mark.parametrize(
    "f",
    [
        forwards_its_variables,
        reads_cells_and_forgets_deleted_names,
        dispatches_by_name,
        evaluates_a_formula,
        assigns_to_a_field_by_name,
        runs_formulas_in_a_namespace,
        shadows_the_built_in,
    ],
)
def test_variables_keep_their_derivatives(f):
    value, df = 3 * X.prod() ** 3, adjoint.value_and_grad(f)
    assert f(X) == pytest.approx(value)
    for found, gradient in (df(X), df(X)):
        assert found == f(X) and gradient == pytest.approx(3 * value / X)
    assert adjoint.jvp(f, (X,), (X,))[1] == pytest.approx(6 * value)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: eval(f"{x[0]} * 2"),
        lambda x: eval("(lambda: x[0])()", {"x": x}),
        lambda x: eval("eval('x')")[0],
        lambda x: exec("for y in x: total += y", names := {"x": x, "total": 0}) or names["total"],
        lambda x: exec(f"y = {x[0]}", names := {}) or names["y"],
    ],
)
def test_what_eval_would_lose_is_refused(f):
    with pytest.raises(adjoint.AdjointError, match="`(eval|exec)`"):
        adjoint.grad(f)(X)

"""What is refused, and how the error reads."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
import scipy.stats

import adjoint
from adjoint import AdjointError, grad, jvp, source, vjp

pytestmark = pytest.mark.usefixtures("analyses")


def bessel_like(x):
    return scipy.special.struve(1.0, x)


def through_a_helper(x):
    if x > 0:
        return 2 * bessel_like(x)
    return x * x


@pytest.mark.parametrize("differentiate", [lambda f: grad(f)(1.0), lambda f: jvp(f, (1.0,), (1.0,))])
def test_a_refusal_shows_the_chain_the_cause_and_a_way_out(differentiate):
    with pytest.raises(AdjointError) as caught:
        differentiate(through_a_helper)
    first, call, call_text, call_marks, inner, inner_text, inner_marks, last = str(caught.value).splitlines()
    assert "`struve`" in first and last.startswith("Way out:")
    assert (
        call
        == f'  File "{__file__}", line {through_a_helper.__code__.co_firstlineno + 2}, in through_a_helper'
    )
    assert inner.endswith(f"line {bessel_like.__code__.co_firstlineno + 1}, in bessel_like")
    assert (call_text.strip(), inner_text.strip()) == (
        "return 2 * bessel_like(x)",
        "return scipy.special.struve(1.0, x)",
    )
    assert call_marks == "               ^^^^^^^^^^^^^^"
    assert inner_marks == "           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^"
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_unsupported_code_that_does_not_matter_is_no_obstacle(capsys):
    def only_printed(x):
        print(round(bessel_like(x), 2))
        return x * bessel_like(1.0)

    assert grad(through_a_helper)(-3.0) == -6.0
    assert grad(only_printed)(1.0) == bessel_like(1.0)
    assert capsys.readouterr().out == "0.2\n"


def test_f_cannot_swallow_a_refusal():
    def f(x):
        try:
            return pickle.loads(pickle.dumps(x))
        except Exception:
            return x

    with pytest.raises(AdjointError, match="dumps"):
        grad(f)(1.0)


def test_a_refusal_inside_a_library_names_what_the_user_called():
    with pytest.raises(AdjointError, match="^`schur` has no derivative rule"):
        grad(lambda a: scipy.linalg.schur(a * np.eye(2))[0][0, 0])(1.0)


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda a: scipy.stats.vonmises.cdf(1.0, a), "vonmises.cdf"),
        (lambda a: scipy.stats.vonmises(a).cdf(1.0), "vonmises.cdf"),
        (lambda a: scipy.stats.gamma.rvs(a, random_state=0), "gamma.rvs"),
        (lambda a: scipy.linalg.ldl([[a]])[1][0, 0], "ldl"),
    ],
)
def test_a_refusal_names_a_distribution_or_a_decorated_function(f, name):
    with pytest.raises(AdjointError, match=f"^`{name}` has no derivative rule") as caught:
        grad(f)(1.0)
    assert "exec" not in caught.value.cause + caught.value.way_out


def test_a_draw_that_is_shifted_and_scaled():
    def draw(a):
        return scipy.stats.norm.rvs(a, 2 * a, random_state=0)

    assert grad(draw)(1.0) == pytest.approx(draw(1.0))


def test_a_search_for_indices_is_told_of_stop_gradient():
    def largest(x, hold):
        return x[scipy.linalg.blas.idamax(hold(x))]

    x = np.array([0.0, 2.0, 1.0])
    with pytest.raises(AdjointError, match="adjoint.stop_gradient"):
        grad(largest)(x, lambda x: x)
    np.testing.assert_array_equal(grad(largest)(x, adjoint.stop_gradient), [0, 1, 0])


def test_numbers_read_back_from_a_file_are_refused(tmp_path):
    def f(x):
        with open(tmp_path / "x.txt", "w") as file:
            print(x, file=file)
        return x * np.loadtxt(tmp_path / "x.txt")

    with pytest.raises(AdjointError, match="written out as text"):
        grad(f)(1.0)


def test_values_that_decide_whether_a_result_is_complex():
    def through_roots(x):
        return np.sum(np.abs(x * np.roots([1.0, 0.0, 4.0]) + 1))

    assert grad(through_roots)(0.5) == pytest.approx(2 * np.sqrt(2))
    try:
        assert grad(lambda x: abs(x**0.5 + 1))(-1.0) == pytest.approx(-0.5 / np.sqrt(2))
    except AdjointError as refusal:
        assert "fractional power" in str(refusal)


class Shared:
    k = 1.0


def test_a_value_that_travels_through_a_class_is_not_lost():
    def f(x):
        Shared.k = x
        return np.sum(np.apply_along_axis(lambda v: v * Shared.k, 0, np.ones(2)))

    assert grad(f)(3.0) == 2.0


def test_an_array_written_under_two_names_is_refused():
    def f(x, y):
        x[0] = y[1] ** 2
        return np.sum(x * y)

    x = np.ones(2)
    with pytest.raises(AdjointError, match="second name"):
        grad(f, (0, 1))(x, x)


def product(x, y):
    return x * y


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grad(product)(np.ones(2), 1.0), r"real scalar.*shape \(2,\)"),
        (lambda: grad(product)(np.ones(1), 1.0), r"real scalar.*shape \(1,\)"),
        (lambda: grad(product)(1.0, 1j), "real scalar.*complex"),
        (lambda: grad(lambda x: None)(1.0), "real scalar.*None"),
        (lambda: grad(lambda x: (x, x))(1.0), "real scalar.*tuple"),
        (lambda: grad(product, has_aux=True)(1.0, 1.0), "must return a pair"),
        (lambda: grad(product, 2), "argnums 2 is out of range"),
        (lambda: grad(lambda *xs: xs[0], 1)(1.0), "argnums 1 is out of range"),
        (lambda: grad(product, (0, 0)), "repeated"),
        (lambda: grad(product, (1, -1))(1.0, 1.0), "repeated"),
        (lambda: grad(product, "x"), "use wrt"),
        (lambda: grad(product, wrt="z"), "wrt='z' is not a parameter of product, which has: x, y"),
        (lambda: grad(product, 1, wrt="x"), "not both"),
        (lambda: grad(product)("text", 2), "a str, which has no derivative"),
        (lambda: grad(product, backend="cuda"), "backend must be"),
        (lambda: grad(3.0), "expected a function"),
        (lambda: vjp(product, np.ones(2), 1.0)[1](np.ones(3)), r"shape \(3,\), but must have shape \(2,\)"),
        (lambda: vjp(product, np.ones(2), 1.0)[1](1.0), r"shape \(\), but must have shape \(2,\)"),
        (lambda: vjp(product, 1.0, 1.0)[1](1j), "must be real"),
        (lambda: vjp(lambda x: (x, x), 1.0)[1]((1.0,)), "must match a tuple"),
        (lambda: vjp(product, 1.0, 1.0, argnums=(0, 2)), "out of range"),
        (lambda: jvp(product, (1.0, 1.0), (1.0,)), "same length"),
        (lambda: jvp(product, (np.ones(2), 1.0), (1.0, None)), "tangent 0 has shape"),
        (lambda: source(product), "takes a derivative"),
    ],
)
def test_bad_usage(call, message):
    with pytest.raises(AdjointError, match=message):
        call()


def test_a_function_with_no_source():
    df = grad(eval("lambda x: x * x if x > 0 else -x"))
    for call in (lambda: df(1.0), lambda: source(df)):
        with pytest.raises(AdjointError, match="source cannot be found"):
            call()


def test_numba_is_asked_for_but_not_installed():
    script = "import sys; sys.modules['numba'] = None; import adjoint; adjoint.grad(abs, backend='numba')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'backend="numba" needs Numba, which is not installed' in done.stderr

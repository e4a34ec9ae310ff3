"""`implicit`: the derivative of a solution from any solver."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from checking import check
from numpy.testing import assert_allclose
from scipy import optimize

import adjoint
from adjoint import grad, hessian, implicit, jacfwd, jacrev, stop_gradient

UNITS = [1e-12, 1.0, 1e12]


def square(x, a):
    return x * x - a


def bisection(a):
    low, high = 0.0, a + 1
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (low, middle) if middle * middle > a else (middle, high)
    return middle


def refused(f, x, cause):
    for operator in (jacrev, jacfwd):
        with pytest.raises(adjoint.AdjointError, match=cause) as caught:
            operator(f)(x)
        assert __file__ in str(caught.value)


@pytest.mark.parametrize(
    "solve",
    [bisection, lambda a: optimize.ridder(square, 0, 9, (stop_gradient(a),)), lambda a: 2, lambda a: a / 2],
    ids=["bisection", "compiled", "integer", "wrong derivative"],
)
def test_every_mode_and_order(solve, analyses):
    def root(a):
        return implicit(square, solve(a), a)

    assert root(4.0) == solve(4.0) == adjoint.value_and_grad(root)(4.0)[0]
    assert_allclose([grad(root)(4.0), jacfwd(root)(4.0)], 1 / 4)
    for second in (grad(grad(root)), hessian(root), grad(jacfwd(root)), jacfwd(jacfwd(root))):
        assert_allclose(second(4.0), -1 / 32)
    assert_allclose(grad(hessian(root))(4.0), 3 / 256)


@dataclasses.dataclass
class State:
    level: float
    flows: np.ndarray
    name: str = "tank"


def test_containers_closures_and_complex_numbers():
    def tank(p):
        def balance(state):
            state.flows[:] -= p[:2] * state.level
            return {"flows": state.flows, "level": [state.level**2 - p[2]]}

        q = stop_gradient(p)
        state = implicit(balance, State(float(q[2] ** 0.5), q[:2] * q[2] ** 0.5))
        assert state.name == "tank" and type(state.level) is float
        return state.flows * state.level

    def phase(p):
        return np.angle(implicit(square, np.sqrt(stop_gradient(p[0] + 1j * p[1])), p[0] + 1j * p[1]))

    def minimum(p):
        return implicit(grad(lambda x, p: np.sum(np.exp(x) - p * x)), np.log(stop_gradient(p)), p)

    for f in (tank, phase, minimum):
        check(f, [0.7, 1.3, 2.0])


def test_many_independent_equations_in_single_precision():
    a = np.linspace(1, 2, 100_000, dtype=np.float32)
    value, slope = adjoint.jvp(lambda a: implicit(square, np.sqrt(stop_gradient(a)), a), (a,), (a,))
    assert value.dtype == slope.dtype == np.float32
    assert_allclose(slope, value / 2, 1e-5)
    assert_allclose(
        adjoint.vmap(grad(lambda a: implicit(square, bisection(a), a)))(np.array([1.0, 4])), [0.5, 0.25]
    )


@pytest.mark.parametrize("rows", UNITS)
@pytest.mark.parametrize("unit", UNITS)
def test_units_do_not_matter(unit, rows):
    units = np.array([unit, 1 / unit])

    def f(p, error=1e-9):
        def residual(x):
            u, v = x / units
            return [rows * (u * u + v - p), (u - 2 * v) / rows]

        return implicit(residual, units * [2, 1 + error]) / units

    assert_allclose(jacrev(f)(5.0), [2 / 9, 1 / 9], 1e-7)
    refused(lambda p: f(p, 0.01), 5.0, "no root")
    refused(lambda p: implicit(lambda x: rows * (x / unit - p), 1.01 * unit), 1.0, "no root")
    for x in (1, 1 + 1e-14, 1 + 1e-9, 1 + 1e-6):
        refused(lambda p: implicit(lambda x: rows * ((x / unit - 1) ** 2 - p), x * unit), 0.0, "isolated")  # noqa: B023


@pytest.mark.parametrize("x", [0.0, 1e-17, -3e-11])
def test_a_root_at_zero(x):
    assert grad(lambda p: implicit(lambda x: np.tanh(x) + x - p, x))(0.0) == pytest.approx(0.5)
    assert grad(lambda p: implicit(lambda x: np.exp(x) - p, x))(1.0) == pytest.approx(1)
    assert grad(lambda p: implicit(lambda x: np.sin(x + np.pi) + p, x * x))(0.0) == pytest.approx(1)
    chained = jacfwd(lambda p: implicit(lambda x: [x[0] + x[0] ** 2 - p, x[1] - x[0] ** 2], np.array([x, 0])))
    assert_allclose(chained(0.0), [1, 0], atol=1e-9)


def test_a_small_feature_far_from_zero():
    slope = grad(lambda p: implicit(lambda t: np.sin(t - 1.7e9) - p, 1.7e9 + np.pi / 6))(0.5)
    assert slope == pytest.approx(2 / 3**0.5, 1e-5)


def test_the_tails_of_an_iterative_solution():
    n, noise = 40, 1e-11 * np.cos(np.arange(40))
    exact = 0.1 ** np.arange(n)
    slope = jacfwd(lambda p: implicit(lambda x: x - np.append(p, 0.1 * x[:-1]), exact + noise))(1.0)
    assert_allclose(slope, exact, 1e-9)


def test_a_large_sparse_system():
    n = 1200
    exact = np.sin(np.arange(n) / 50) + 2

    def operator(u):
        return 1e12 * (2 * u - np.roll(u, 1) - np.roll(u, -1) + 1e-3 * np.diff(u, append=u[0]))

    def f(p, damping):
        return implicit(lambda u: operator(u - p * exact) + damping * (u - p * exact) * u, exact)

    assert_allclose(jacfwd(f)(1.0, 1e9), exact)
    assert grad(lambda p: f(p, 1e9)[7])(1.0) == pytest.approx(exact[7])
    refused(lambda p: f(p, 0.0)[7], 1.0, "isolated")


def test_what_is_no_isolated_root():
    refused(lambda p: implicit(lambda x: x * x - 2 * x + 1 - p, 1 + 1e-9), 0.0, "isolated")
    circle = np.array([0.6, 0.8 + 1e-10])
    refused(lambda p: implicit(lambda x: x * (x @ x - p), circle), 1.0, "isolated")
    refused(lambda p: implicit(lambda x: x @ x - p, circle), 1.0, "more equations than unknowns, or fewer")
    refused(lambda p: implicit(square, np.nan, p), 1.0, "no root")
    with pytest.raises(adjoint.AdjointError, match="takes floats"):
        grad(lambda p: implicit(square, None, p))(1.0)


def test_it_needs_no_scipy(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import sys\nsys.modules['scipy'] = None\nimport adjoint\n"
        "assert adjoint.grad(lambda a: adjoint.implicit(lambda x: x * x - a, 2.0))(4.0) == 0.25\n"
        "assert isinstance(adjoint.__version__, str)\n"
    )
    subprocess.run([sys.executable, script], check=True)

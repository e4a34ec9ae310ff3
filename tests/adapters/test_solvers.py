"""Derivatives through SciPy's solvers."""

import functools
import types

import numpy as np
import pytest
from checking import check
from scipy import integrate, optimize
from scipy.integrate import odeint, quad, solve_ivp

import adjoint
from adjoint.adapters.solvers import sensitivities
from adjoint.driver import versions
from adjoint.dynamic import reachable_state

X = [1.1, 0.4, 0.8, 0.3]
TIGHT = {"rtol": 1e-9, "atol": 1e-10}
TIMES = np.array([0.0, 0.4, 1.0])
STATE = types.SimpleNamespace(rates=None)


def predators(t, y, a, b):
    return [a * y[0] - b * y[0] * y[1], y[0] * y[1] - np.cos(t) * y[1]]


class Model:
    def __init__(self, x):
        self.rates, self.first, self.count, self.work = x, x[:1], 0, np.empty(2)

    def rate(self, t, y):
        self.count += 1
        self.work[:] = -self.rates[:2] * y + self.first * y[::-1]
        return self.work.copy()

    def residual(self, z):
        self.work[:] = z**3 + z[::-1] * self.rates[:2] - self.rates[2]
        return self.work.copy()


def reads_a_global(t, y):
    return -STATE.rates[0] * y**2


def through_a_global(x):
    STATE.rates = x * x
    return solve_ivp(reads_a_global, (0, 1), [1.0], **TIGHT).y[:, -1]


def in_stages(x):
    """By the time of the pullback, the loop has changed what the closure reads."""
    y, dose = np.ones(1), np.zeros(1)
    for k in range(2):
        rate = x[k]
        dose[:] = x[k + 2]
        y = solve_ivp(lambda t, y: dose - rate * y * (k + 1), (0, 1), y, **TIGHT).y[:, -1]  # noqa: B023
    return y


def moving_times(x):
    result = solve_ivp(
        predators, (x[3], x[0]), x[1:3], t_eval=np.linspace(x[3], x[0], 3), args=(1, x[1]), **TIGHT
    )
    return result.y * result.t


def dense(x):
    sol = solve_ivp(predators, (0, 2), [1, x[2]], dense_output=True, args=x[:2], **TIGHT).sol
    return sol(TIMES) * sol(x[0])[0] * optimize.brentq(lambda t: sol(t)[0] - 1.2, 0, 1)


def schroedinger(x):
    hamiltonian = np.array([[x[0], x[1] + 1j * x[2]], [x[1] - 1j * x[2], 0]])
    psi = solve_ivp(lambda t, psi: -1j * hamiltonian @ psi, (0, 1), [1, 1j * x[3]], **TIGHT).y[:, -1]
    return psi.real * np.abs(psi)


def many_parameters(x, method):
    weights = np.sin(np.outer(x, np.arange(5.0))).reshape(2, 10)
    rate = lambda t, y: weights @ np.tanh(y @ weights + t) / 5  # noqa: E731
    return solve_ivp(rate, (0, 1), x[:2], method, TIMES, rtol=1e-8, atol=1e-9).y


ODES = {
    "args": lambda x: solve_ivp(predators, (0, 1), x[2:], t_eval=TIMES, args=(x[0], x[1]), **TIGHT).y,
    "attributes": lambda x: solve_ivp(Model(x).rate, (0, 1), [1, 2], "DOP853", TIMES, **TIGHT).y,
    "global": through_a_global,
    "stages": in_stages,
    "times": moving_times,
    "end": lambda x: solve_ivp(functools.partial(predators, a=x[2], b=1), (x[3], x[0]), [1, 1], **TIGHT).y[
        :, -1
    ],
    "backwards": lambda x: solve_ivp(predators, (1, 0), x[2:], t_eval=TIMES[::-1], args=x[:2], **TIGHT).y,
    "vectorized": lambda x: solve_ivp(
        lambda t, y: -x[:2, None] * y[::-1], (0, 1), x[2:], vectorized=True, **TIGHT
    ).y[:, -1],
    "dense": dense,
    "complex": schroedinger,
    "odeint": lambda x: odeint(
        lambda y, t, a: a * np.sin(y) + x[1] * t, x[2], [0, 1, 1, 2], (x[0],), **TIGHT
    ),
    "tfirst": lambda x: odeint(predators, x[2:], x[0] * TIMES + x[1], (1.0, x[1]), tfirst=True, **TIGHT),
    **{f"adjoint {m}": functools.partial(many_parameters, method=m) for m in ("RK45", "Radau", "LSODA")},
}


@pytest.mark.parametrize("name", ODES)
def test_ode(name, monkeypatch):
    if name.startswith("adjoint"):
        monkeypatch.setattr(sensitivities, "ELEMENTS_PER_CALL", 1)
    check(ODES[name], X, order=1, tolerance=2e-5)


def test_an_array_of_arguments_for_a_rate_that_is_not_compiled(monkeypatch):
    monkeypatch.setenv("ADJOINT_ANALYSES", "0")

    def f(x):
        return solve_ivp(lambda t, y, a, b: a * t + b, (0, 1), [0.0], args=x).y[0, -1]

    np.testing.assert_allclose(adjoint.grad(f)(np.array([1.0, 2.0])), [0.5, 1.0], 1e-4)


def test_an_ode_without_the_analyses(monkeypatch):
    monkeypatch.setenv("ADJOINT_ANALYSES", "0")
    check(in_stages, X, order=1, tolerance=2e-5)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_a_stiff_ode(method):
    def f(k):
        return solve_ivp(lambda t, y: -k * (y - t), (0, 1), [0.0], method, rtol=1e-8, atol=1e-10).y[0, -1]

    assert adjoint.grad(f)(1e4) == pytest.approx(1e-8, rel=1e-4)


def test_kinks_and_fixed_jumps_are_no_obstacle():
    def f(a):
        area = quad(lambda t: t - a if t > a else 0.0, 0, 1)[0]
        return area + solve_ivp(lambda t, y: [a if t < 0.5 else 0], (0, 1), [0.0], **TIGHT).y[0, -1]

    assert adjoint.grad(f)(0.3) == pytest.approx(-0.7 + 0.5, 1e-5)


@pytest.mark.parametrize(
    ("f", "want"),
    [
        (lambda a: quad(lambda t: t if t < a else 0.0, 0, 2)[0], 1.5),
        (lambda a: quad(lambda t: np.heaviside(t - a, 0) * np.exp(-t), 0, np.inf)[0], -np.exp(-1.5)),
        (lambda a: solve_ivp(lambda t, y: (t < a) - y, (0, 2), [1.0]).y[0, -1], np.exp(-0.5)),
        (lambda a: odeint(lambda y, t: 1 + np.sign(y - 2) / 2, a, [0, 2])[-1, 0], 3),
    ],
)
def test_jumps_that_move(f, want):
    assert adjoint.grad(f)(1.5) == pytest.approx(want, 1e-3)
    assert adjoint.jvp(f, (1.5,), (1.0,))[1] == pytest.approx(want, 1e-3)


def test_sensitivities_have_their_own_error_control():
    """The solution is constant, so its own steps would be far too long."""
    f = lambda a: solve_ivp(lambda t, y: a * np.cos(20 * t), (0, 3), [0.0], **TIGHT).y[0, -1]  # noqa: E731
    assert adjoint.grad(f)(0.0) == pytest.approx(np.sin(60) / 20)


@pytest.mark.parametrize("solver", ["solve_ivp", "odeint"])
def test_second_derivatives_of_an_ode(solver):
    def f(x):
        if solver == "odeint":
            return odeint(lambda y, t: -x[0] * y, x[1], [0, x[2]])[-1, 0]
        return solve_ivp(lambda t, y: -x[0] * y, (0, x[2]), x[1:2], rtol=1e-7, atol=1e-8).y[0, -1]

    x, v, exact = np.array(X[:3]), np.array([1, -2, 0.5]), lambda x: x[1] * np.exp(-x[0] * x[2])
    want = adjoint.jvp(adjoint.grad(exact), (x,), (v,))[1]
    np.testing.assert_allclose(adjoint.jvp(adjoint.grad(f), (x,), (v,))[1], want, 1e-5)
    np.testing.assert_allclose(adjoint.vjp(adjoint.grad(f), x)[1](v)[0], want, 1e-5)


@pytest.mark.parametrize("as_list", [False, True])
def test_reverse_over_reverse_with_many_parameters(as_list, monkeypatch):
    monkeypatch.setattr(sensitivities, "ELEMENTS_PER_CALL", 1)

    def f(k):
        first, rest = k[0], k[1:]

        def rate(t, y):
            return [-(first**2) * y[0] ** 2, 1.0] if as_list else -np.mean(rest * first) * y**2

        return solve_ivp(rate, (0, 1), k[:2], rtol=1e-7, atol=1e-9).y[0, -1]

    def exact(k):
        return 1 / (1 / k[0] + (k[0] ** 2 if as_list else np.mean(k[1:]) * k[0]))

    k, v = np.linspace(0.5, 1, 18), np.cos(np.arange(18))
    np.testing.assert_allclose(adjoint.vjp(adjoint.grad(f), k)[1](v)[0], adjoint.hvp(exact)(k, v), 1e-4, 1e-7)


@adjoint.custom_jvp
def steep(x):
    return x


steep.defjvp(lambda primals, tangents: (primals[0], 3 * tangents[0]))


@adjoint.custom_vjp
def steeper(x):
    return x


steeper.defvjp(lambda x: (x, None), lambda _, d: (5 * d,))


def test_operators_inside_a_callback(analyses):
    def f(a):
        def rate(t, y):
            return [steep(a) + steeper(a) + adjoint.stop_gradient(a) + adjoint.grad(lambda b: b * b * t)(a)]

        return solve_ivp(rate, (0, 1), [0.0]).y[0, -1]

    assert adjoint.grad(f)(2.0) == adjoint.jvp(f, (2.0,), (1.0,))[1] == pytest.approx(3 + 5 + 1)


class Lazy:
    def __init__(self, x):
        self.x, self.table = x, {}

    @functools.cached_property
    def rate(self):
        return self.x[0] ** 2

    def __call__(self, *inputs):
        if not self.table:
            self.table["offset"] = self.x[1] ** 2
        return self.table["offset"] - self.rate * inputs[-1]


@pytest.mark.parametrize(
    ("solve", "order"),
    [
        (lambda f: solve_ivp(f, (0, 1), [1.0], **TIGHT).y[:, -1], 1),
        (lambda f: quad(f, 0, 1)[0], 2),
        (lambda f: optimize.brentq(f, 0, 1), 2),
    ],
)
def test_a_callback_that_caches(solve, order):
    check(lambda x: solve(Lazy(x)), X, order)


def test_the_compilers_own_state_is_not_among_a_callbacks_surroundings():
    found = reachable_state.reachable(lambda t: adjoint.jvp(np.sin, (t,), (t,)))
    assert not any(x is versions._versions for x in found)


def test_a_parameter_in_a_module_of_a_package(analyses):
    package = types.ModuleType("model")
    package.settings = types.ModuleType("model.settings")

    def f(a):
        package.settings.rate = a * a
        return quad(lambda t: package.settings.rate * t, 0, 1)[0]

    assert adjoint.grad(f)(3.0) == pytest.approx(3)


class Counting:
    def __init__(self, rate):
        self.rate, self.latest, self.count = rate, 0.0, 0

    def integrand(self, t):
        self.latest, self.count = self.rate * t, self.count + 1
        return self.latest**2


def test_a_callback_that_changes_its_object():
    def f(a):
        return quad(Counting(a).integrand, 0, 1)[0]

    assert (adjoint.grad(f)(3.0), adjoint.hessian(f)(3.0)) == pytest.approx((2, 2 / 3))


def test_a_callback_has_the_effects_of_one_solve():
    def f(x):
        model = Model(x)
        result = solve_ivp(model.rate, (0, 1), [1, 2])
        assert model.count == result.nfev
        return result.y[0, -1], model

    model = adjoint.grad(f, has_aux=True)(np.array(X))[1]
    assert model.count == f(np.array(X))[1].count


def cubic(z, a, b):
    return z**3 + a * z - b


def with_jacobian(z, x):
    return z**3 + x[:2] * z - x[2:], np.diag(3 * z**2 + x[:2])


OTHERS = {
    "quad": lambda x: quad(lambda t, a: np.exp(-a * t * t) * x[1], x[3], x[2] ** 2, x[0])[0],
    "infinite": lambda x: quad(lambda t: np.exp(-x[0] * t * t), x[1], np.inf, full_output=1)[0],
    "singular": lambda x: quad(lambda t: t ** -x[1], 0, 1)[0],
    "weight": lambda x: quad(lambda t: np.exp(x[0] * t), 0, 1, weight="cos", wvar=9)[0],
    "complex": lambda x: abs(quad(lambda t: np.exp(1j * x[0] * t), 0, x[1], complex_func=True)[0]),
    "brentq": lambda x: optimize.brentq(cubic, -x[3], 3, (x[0], x[1])),
    "toms748": lambda x: optimize.toms748(lambda z: cubic(z, *x[:2]), 0, 3, full_output=True)[1].root,
    "newton": lambda x: optimize.newton(cubic, x[2], lambda z, a, b: 3 * z * z + a, (x[0], x[1]), tol=1e-13),
    "newton on arrays": lambda x: optimize.newton(lambda z: cubic(z, x[:2], x[2:]), np.ones(2), tol=1e-13),
    "root_scalar": lambda x: optimize.root_scalar(cubic, (x[0], x[1]), bracket=(0, 3)).root,
    "fsolve": lambda x: optimize.fsolve(Model(x).residual, [1, 1], xtol=1e-12),
    "root": lambda x: optimize.root(with_jacobian, x[:2], x, jac=True, tol=1e-12).x,
    "lm": lambda x: (
        optimize.root(lambda z: [z[0] - x[0] * z[1], cubic(z[1], x[1], 1)], [1, 1], method="lm").x
    ),
    "minimize_scalar": lambda x: optimize.minimize_scalar(lambda z: np.exp(x[0] * z) - x[1] * z).fun,
    "fixed_point": lambda x: optimize.fixed_point(lambda z: np.cos(x[:2] * z), np.ones(2), xtol=1e-13),
    "root of an integral": lambda x: optimize.brentq(
        lambda z: quad(lambda t: np.exp(x[0] * t), 0, z)[0] - x[1], 0, 2
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_integrals_and_roots(name):
    check(OTHERS[name], X, order=1 if name == "singular" else 2, tolerance=1e-5)


@pytest.mark.parametrize("method", ["BFGS", "Nelder-Mead", "L-BFGS-B"])
def test_a_minimum(method):
    def f(x):
        return np.sum(optimize.minimize(lambda z: np.sum(np.exp(z) - x * z), [0, 0], method=method).x)

    np.testing.assert_allclose(adjoint.grad(f)(np.array([2.0, 4.0])), [0.5, 0.25], 1e-3)


def test_an_integrand_with_many_parameters():
    gradient = adjoint.grad(lambda c: quad(lambda t: np.polyval(c, t), 0, 1)[0])(np.ones(20))
    np.testing.assert_allclose(gradient, 1 / np.arange(20, 0, -1))


def test_a_double_integral():
    area = lambda a: integrate.dblquad(lambda y, x: a * y, 0, 1, 0, lambda x: a * x)[0]  # noqa: E731
    assert adjoint.grad(area)(2.0) == pytest.approx(2)


def keeps_a_history(a):
    seen = []

    def residual(z):
        seen.append(z * a)
        return z * z - a

    optimize.brentq(residual, 0, 3)
    return seen[2]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: solve_ivp(lambda t, y: a * y * y, (0, 2), [1.0]).y[0, -1], "`solve_ivp` did not converge"),
        (
            lambda a: odeint(lambda y, t: a * np.sin(y), 1, [0, 99], mxstep=2)[-1, 0],
            "`odeint` did not converge",
        ),
        (lambda a: quad(lambda t: a / t, 0, 1, limit=3)[0], "`quad` did not converge"),
        (lambda a: optimize.fsolve(lambda z: z * z + a, 1)[0], "`fsolve` did not converge"),
        (lambda a: optimize.root(lambda z: z * z + a, 1, method="lm").x[0], "no root"),
        (lambda a: optimize.brentq(lambda z: z + np.sign(z - a) * 9, 0, 3), "no root"),
        (lambda a: optimize.newton(lambda z: z * z - a, 9.0, maxiter=1, disp=False), "did not converge"),
        (
            lambda a: solve_ivp(lambda t, y: -a * y, (0, 1), [1], dense_output=True).sol(2)[0],
            "outside the span",
        ),
        (lambda a: solve_ivp(lambda t, y: -a * y, (0, 5), [1]).y[0, 3], "t_eval"),
        (lambda a: solve_ivp(lambda t, y: -a * y, (0, 5), [1]).t[3], "t_eval"),
        (lambda a: quad(np.sin, 0, a)[1], "error estimate"),
        (lambda a: quad(np.sin, 0, 1, weight="cos", wvar=a)[0], "`weight`"),
        (lambda a: optimize.root(lambda z: z * z - a, 1).r[0], "`r` in the result"),
        (keeps_a_history, "has stored"),
    ],
)
def test_refusals(f, message):
    for derivative in (adjoint.grad(f), lambda a: adjoint.jvp(f, (a,), (1.0,))):
        with pytest.raises(adjoint.AdjointError, match=message) as caught:
            derivative(1.5)
        assert __file__ in str(caught.value)


def test_a_failure_that_the_program_handles_is_no_error():
    def f(a):
        result = solve_ivp(lambda t, y: a * y * y, (0, 2), [1.0])
        return result.y[0, -1] if result.success else 100 * a

    assert adjoint.grad(f)(1.5) == 100

"""Custom rules and surgery. The rules here are not the true derivatives, so that it shows when one is ignored."""

import ctypes
import ctypes.util
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint
from adjoint import custom_jvp, custom_vjp, grad, hessian, hook, jacfwd, jacrev, jvp, stop_gradient, vjp, vmap
from adjoint.ops.user_rules import REGISTERED

X = np.array([0.3, -0.7, 1.1])
BATCH = np.arange(12.0).reshape(4, 3) / 5
libm = ctypes.CDLL(ctypes.util.find_library("m"))
for compiled in (libm.sin, libm.cos):
    compiled.restype, compiled.argtypes = ctypes.c_double, [ctypes.c_double]


@pytest.fixture(autouse=True)
def no_registered_rules():
    yield
    if REGISTERED:
        REGISTERED.clear()
        adjoint.driver.versions.forget()


@custom_vjp
def by_vjp(x, y):
    return x * y


by_vjp.defvjp(lambda x, y: (by_vjp(x, y), (x, y)), lambda s, g: (g * np.sin(s[0]), g * s[0] * s[1]))


@custom_jvp
def by_jvp(x, y):
    return x * y


@by_jvp.defjvp
def _(primals, tangents):
    (x, y), (dx, dy) = primals, tangents
    return by_jvp(x, y), np.sin(x) * dx + x * y * dy


either = pytest.mark.parametrize("f", [by_vjp, by_jvp])


@either
def test_one_rule_serves_every_mode(f, analyses):
    assert_allclose(f(X, 2.0), 2 * X)
    gradient = grad(lambda x, y: np.sum(f(x, y)), (0, 1))
    d_x, d_y = gradient(X, 2.0)
    assert_allclose([*d_x, d_y], [*np.sin(X), 2 * X.sum()])
    assert (gradient.latest.reason is None) == analyses
    assert_allclose(jvp(f, (X, 2.0), (X, 3.0))[1], X * np.sin(X) + 6 * X)
    for operator in (jacfwd, jacrev):
        derivative = operator(f)
        assert_allclose(derivative(X, 2.0), np.diag(np.sin(X)))
        assert (derivative.latest.reason is None) == analyses


@either
def test_higher_orders_come_from_the_rule(f, analyses):
    expected = np.diag(2 * np.sin(X) ** 2 + 4 * X * np.cos(X))
    for outer in (jacfwd, jacrev):
        for inner in (jacfwd, jacrev):
            assert_allclose(outer(inner(lambda x: np.sum(f(x, 2.0) ** 2)))(X), expected)
    assert_allclose(grad(grad(grad(f)))(0.4, 2.0), -np.sin(0.4))
    assert_allclose(grad(lambda x: grad(lambda z: z * f(x, 2.0))(1.0))(0.4), np.sin(0.4))


@either
def test_under_vmap(f, analyses):
    gradient = grad(lambda x, y: np.sum(vmap(f, (0, None))(x, y)), (0, 1))
    d_x, d_y = gradient(BATCH, X[:1])
    assert_allclose(d_x, np.sin(BATCH))
    assert_allclose(d_y, [X[0] * BATCH.sum()])
    assert (gradient.latest.reason is None and not gradient.latest.remarks) == analyses
    assert_allclose(grad(lambda y: np.sum(vmap(f)(BATCH, y)))(np.arange(4.0)), np.arange(4) * BATCH.sum(1))
    assert_allclose(vmap(grad(lambda x, y: f(x, y).sum(), 1), (0, None))(BATCH, 2.0), 2 * BATCH.sum(1))
    assert_allclose(jvp(vmap(f, (None, 0)), (X, BATCH), (X, None))[1], np.tile(X * np.sin(X), (4, 1)))


@either
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_in_a_loop_with_writes(f, backend):
    def total(x):
        u, s = x.copy(), 0.0
        for i in range(len(x)):
            s += f(u[i], 2.0)
            u[i] = 0.0
        v = f(x, 2.0)
        v[0] = 0.0
        return s + v.sum()

    assert_allclose(grad(total, backend=backend)(X), np.sin(X) * [1, 2, 2])


def test_containers_defaults_keywords_and_methods(analyses):
    @custom_vjp
    def f(p, n, scale=3.0):
        return {"y": p["w"] * scale, "n": n}

    f.defvjp(
        lambda p, n, scale: (f(p, n, scale), scale), lambda s, g: ({"w": -s * g["y"], "b": None}, None, 7.0)
    )
    found = grad(lambda p, s: f(p, 2)["y"].sum() + f(p, scale=s, n=1)["y"].sum(), (0, 1))(
        {"w": X, "b": 1.0}, 5.0
    )
    assert_allclose([*found[0]["w"], found[0]["b"], found[1]], [-8, -8, -8, 0, 7])

    class Model:
        @custom_jvp
        def act(self, x):
            return np.round(x)

        @act.defjvp
        def _(primals, tangents):
            return np.round(primals[1]), tangents[1]

    assert grad(lambda x: 2 * Model().act(x))(0.3) == 2


def test_complex_cotangents_are_as_gradients_are(analyses):
    @custom_vjp
    def f(z):
        return z * z

    f.defvjp(lambda z: (z * z, z), lambda z, g: (g * np.conj(2 * z),))
    z = X + 1j * X[::-1]
    assert_allclose(grad(lambda z: np.sum((f(z) * (1 + 2j)).real))(z), np.conj(2 * z * (1 + 2j)))
    assert_allclose(jvp(f, (z,), (z,))[1], 2 * z * z)


def test_guards_on_a_seed_and_rules_that_call_themselves(analyses):
    @custom_jvp
    def f(x):
        return 2 * x

    f.defjvp(lambda p, t: (f(p[0]), np.where(t[0] == 0, 0.0, 3 * t[0])))
    assert grad(f)(1.0) == jvp(f, (1.0,), (1.0,))[1] == 3
    f.defjvp(lambda p, t: (f(p[0]), 2 * f(t[0])))
    assert grad(f)(1.0) == jvp(f, (1.0,), (1.0,))[1] == 4


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda g: (g,), "1 entries, but the call has 2"),
        (lambda g: g, "returns an ndarray"),
        (lambda g: (g[:2], None), r"argument 0 has shape \(2,\)"),
        (lambda g: (1.0, None), r"argument 0 has shape \(\)"),
        (lambda g: (g, {"b": g}), "argument 1 is a dict with the entries"),
        (lambda g: ("g", None), "argument 0 is not a number"),
    ],
)
def test_a_pullback_that_does_not_fit(result, message, analyses):
    @custom_vjp
    def misfit(x, p):
        return x * p["a"]

    misfit.defvjp(lambda x, p: (misfit(x, p), None), lambda _, g: result(g))
    with pytest.raises(adjoint.AdjointError, match=message) as caught:
        grad(lambda x: misfit(x, {"a": 2.0}).sum())(X)
    assert "`misfit`" in str(caught.value) and "test_custom_rules.py" in str(caught.value)


def test_a_tangent_is_not_reduced(analyses):
    f = custom_jvp(lambda x: x)
    f.defjvp(lambda p, t: (p[0], t[0] * np.ones((2, 1))))
    with pytest.raises(adjoint.AdjointError, match=r"tangent .* has shape \(2, 3\)"):
        jvp(f, (X,), (X,))


def test_what_a_rule_cannot_cover_is_refused(analyses):
    def closes_over(x):
        f = custom_vjp(lambda y: y * x)
        f.defvjp(lambda y: (y * x, None), lambda _, g: (g * x,))
        return f(2 * x)

    @custom_vjp
    def writes(x):
        x *= 2
        return x.sum()

    with pytest.raises(adjoint.AdjointError, match="no rule"):
        grad(writes)(X.copy())
    writes.defvjp(lambda x: (writes(x), None), lambda _, g: (np.ones(3),))
    with pytest.raises(adjoint.AdjointError, match="writes to a differentiated"):
        grad(lambda x: writes(x) + x.sum())(X.copy())
    with pytest.raises(adjoint.AdjointError, match="does not cover"):
        grad(closes_over)(1.0)


def test_compiled_code(analyses):
    def f(x):
        return libm.sin(x) * 2

    derivative = grad(f)
    with pytest.raises(adjoint.AdjointError, match="no derivative rule"):
        derivative(0.5)
    adjoint.register_vjp(libm.sin, lambda x: (libm.sin(x), x), lambda x, g: (g * libm.cos(x),))
    assert_allclose([derivative(0.5), jvp(f, (0.5,), (1.0,))[1]], 2 * np.cos(0.5))
    assert_allclose(vmap(derivative)(X), 2 * np.cos(X))
    assert_allclose(grad(lambda x: vmap(f)(x).sum())(X), 2 * np.cos(X))
    with pytest.raises(adjoint.AdjointError, match="cos"):
        grad(derivative)(0.5)
    adjoint.register_jvp(libm.cos, lambda p, t: (libm.cos(p[0]), -libm.sin(p[0]) * t[0]))
    assert_allclose(grad(grad(derivative))(0.5), -2 * np.cos(0.5))


def test_a_pullback_that_is_compiled_has_no_forward_mode(analyses):
    f = custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, g: (libm.sin(g),))
    assert grad(f)(1.0) == adjoint.jacobian(f)(1.0) == np.sin(1.0)
    with pytest.raises(adjoint.AdjointError, match="must be differentiated for this mode"):
        jvp(f, (1.0,), (1.0,))


def test_a_rule_that_is_not_linear_serves_only_its_own_mode(analyses):
    f = custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))
    assert_allclose(adjoint.jacobian(lambda x: 5 * f(x))(X), np.eye(3))
    assert_allclose(adjoint.jacobian(lambda x: np.ones(9) * hook(x, np.negative))(1.0), -1)
    with pytest.raises(adjoint.AdjointError, match="not linear"):
        jacfwd(f)(X)


def helper(x):
    return x * x


@pytest.mark.parametrize("function", [helper, np.cbrt])
def test_rules_reach_what_is_already_compiled(function, analyses):
    derivative = grad(lambda x: function(x))
    assert derivative(1.0) == pytest.approx(2 if function is helper else 1 / 3)
    for slope in (5.0, 7.0):
        adjoint.register_vjp(function, lambda x: (function(x), None), lambda _, g, slope=slope: (slope * g,))
        assert derivative(1.0) == slope
    adjoint.register_jvp(function, lambda p, t: (function(p[0]), 9 * t[0]))
    assert derivative(1.0) == 9
    assert adjoint.nondifferentiable(function) is function and derivative(1.0) == 0


def test_nondifferentiable_takes_differentiated_values(analyses):
    log = []

    @adjoint.nondifferentiable
    def scale(x, log):
        log.append(len(x))
        return libm.cos(x[0])

    assert_allclose(hessian(lambda x: scale(x, log) * (x @ x))(X), 2 * np.cos(X[0]) * np.eye(3))
    assert log == [3]


def test_stop_gradient(analyses):
    assert stop_gradient(X) is X
    assert grad(lambda x: x * stop_gradient(x))(3.0) == 3
    assert grad(grad(lambda x: x**2 * stop_gradient(x)))(3.0) == 6
    assert_allclose(vmap(grad(lambda x: x * stop_gradient({"a": [x]})["a"][0]))(X), X)
    assert_allclose(jvp(lambda x: x * libm.cos(stop_gradient(x)[0]), (X,), (X,))[1], X * np.cos(X[0]))


def test_a_write_through_a_second_name_is_not_lost(analyses):
    def harmless(x):
        y = stop_gradient(2 * x)
        y += 1
        return x @ y

    def aliased(x):
        z = 2 * x
        y = stop_gradient(z)
        y += 1
        return z @ z

    assert_allclose(grad(harmless)(X), 2 * X + 1)
    with pytest.raises(adjoint.AdjointError, match="second name"):
        grad(aliased)(X)


def test_a_specialised_callee_that_returns_its_argument():
    def clipped(x):
        return hook(x, lambda g: 0 * g)

    def f(x):
        try:
            return np.sum(clipped(x)) + np.sum(x) + stop_gradient(x[0])
        finally:
            pass

    assert_allclose(grad(f)(X), 1)


def test_hook(analyses, capsys):
    def f(x):
        y = hook(x * 2, lambda g: np.clip(g, -1, 1))
        return np.sum(hook(y, print) ** 2) + np.sum(x)

    assert hook(X, print) is X
    assert_allclose(grad(f)(X), 2 * np.clip(4 * X, -1, 1) + 1)
    assert capsys.readouterr().out == f"{4 * X}\n"
    assert_allclose(jvp(f, (X,), (X,))[1], 8 * X @ X + X.sum())
    assert not capsys.readouterr().out
    for outer in (jacfwd, jacrev):
        assert outer(grad(lambda x: hook(x, lambda g: 2 * g) ** 3))(1.0) == 12
    seen = []
    assert grad(lambda x: 3 * hook((x, x), seen.append)[1])(1.0) == 3 and seen == [(0, 3)]
    assert_allclose(grad(lambda x: vmap(lambda v: hook(v, lambda g: g / g.sum()))(x).sum())(BATCH), 1 / 3)


def test_unneeded_results_are_not_computed():
    @custom_vjp
    def f(x, y):
        return x * y

    f.defvjp(lambda x, y: (x * y, (x, y)), lambda s, g: (g * s[1], g * np.arctan(s[0])))
    assert "arctan(" not in "".join(
        line for line in adjoint.source(grad(lambda x: f(x, X).sum()), X).splitlines() if "#" not in line
    )


class Token:
    pass


def test_everything_goes_after_its_last_use(analyses):
    references, alive = [], []

    @custom_vjp
    def f(x, y):
        return x * y

    def fwd(x, y):
        references.append(weakref.ref(token := Token()))
        return x * y, (token, y)

    def bwd(saved, g):
        unneeded = np.ones(3)
        references.extend(map(weakref.ref, (unneeded, g)))
        return g * saved[1], unneeded

    f.defvjp(fwd, bwd)
    derivative = grad(
        lambda x: f(hook(x * 2, lambda g: alive.extend(r() is not None for r in references)), X).sum()
    )
    gc.disable()
    try:
        assert_allclose(derivative(X), 2 * X)
        assert alive == [False] * 3
        references.clear()
        _, pullback = vjp(f, X, X)
        assert_allclose([pullback(X)[0], pullback(X)[0]], [X * X] * 2)
        del pullback
        assert not any(r() is not None for r in references)
    finally:
        gc.enable()


def test_calls_make_no_reference_cycles(analyses):
    def f(x):
        return np.sum(by_vjp(x, 2.0) * by_jvp(hook(x, np.negative), x))

    calls = [grad(f), hessian(f), vmap(grad(f)), lambda x: vjp(f, x)[1](1.0), lambda x: jvp(f, (x,), (x,))]
    for call in calls:
        call(X)
    while gc.collect():  # finalisers may leave more
        pass
    gc.disable()
    try:
        for call in calls:
            call(X)
            assert gc.collect() == 0
    finally:
        gc.enable()


def test_they_pickle():
    assert pickle.loads(pickle.dumps(grad(by_vjp)))(0.4, 2.0) == np.sin(0.4)

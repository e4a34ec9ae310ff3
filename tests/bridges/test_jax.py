import numpy as np
import pytest
from bridged import Spring, U, checked, counted, heat, nested, noisy, opaque, runs, spiral

import adjoint

jax = pytest.importorskip("jax")
test_util = pytest.importorskip("jax.test_util")
jnp = jax.numpy


@pytest.fixture
def doubles():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


def native_heat(rate, u, steps):
    for _ in range(steps):
        u = u.at[1:-1].add(rate * jnp.diff(u, 2) * u[1:-1])
    return jnp.sin(u)


def test_check_grads_to_second_order(doubles):
    f = adjoint.to_jax(heat)
    test_util.check_grads(lambda rate, u: f(jnp.asarray(rate), jnp.asarray(u), 2), (0.1, U), 2)


def test_complex(doubles):
    test_util.check_grads(jax.jit(adjoint.to_jax(spiral)), (np.array([0.3 + 1j, 1 - 0.5j]), 0.7), 1)


def scanned(f):
    return lambda rate, u: jax.lax.scan(lambda u, _: (f(rate, u), None), u, length=3)[0]


def total(f):
    return lambda *args: jnp.sum(f(*args) ** 2)


def over_states(f):
    return lambda rate, u: jax.vmap(f, (None, 1))(rate, jnp.outer(u, jnp.arange(1.0, 4)))


def transposed_twice(f):
    def run(rate, u):
        return jax.linear_transpose(jax.vjp(f, rate, u)[1], u)((rate, u))

    return run


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jax.jit(over_states(jax.grad(total(f)))),
        lambda f: jax.grad(jax.jit(total(over_states(f))), (0, 1)),
        lambda f: jax.jit(jax.hessian(total(f), 1)),
        lambda f: jax.jit(jax.jacrev(jax.jacfwd(over_states(f)))),
        lambda f: jax.grad(total(scanned(f))),
        lambda f: jax.jit(jax.grad(total(jax.checkpoint(f)))),
        lambda f: jax.jit(transposed_twice(f)),
    ],
    ids=["vmap-grad", "grad-vmap", "hessian", "rev-fwd-vmap", "scan", "checkpoint", "transpose"],
)
def test_transformations_agree_with_jax_own(transform, doubles):
    found, expected = (
        transform(lambda rate, u, f=f: f(rate, u, 2))(jnp.array(0.1), jnp.array(U))
        for f in (adjoint.to_jax(heat), native_heat)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-10, 1e-14), found, expected)


def test_nested_arguments_and_traced_integers_in_single_precision():
    def energy(stiffness, x, chosen):
        result = adjoint.to_jax(nested)(Spring(stiffness, np.float64(0.5)), {"x": x}, chosen=chosen)
        assert result["name"] == "spring"
        return result["energy"], result["parts"][1]

    found, largest = jax.jit(jax.grad(energy, (0, 1), has_aux=True))(2.0, U, np.array([0, 1]))
    np.testing.assert_allclose(np.hstack(found), [0.4, -0.8, 2.4, 0, 0], 1e-5)
    assert largest == 1 and found[1].dtype == np.float32
    np.testing.assert_allclose(jax.jit(adjoint.to_jax(heat))(0.1, U, 5), heat(0.1, U.copy(), 5), 1e-5)


def test_a_gradient_runs_f_once():
    gradient, x = jax.value_and_grad(total(adjoint.to_jax(counted))), jnp.array(U)
    compiled = jax.jit(gradient).lower(x).compile()
    for f in (gradient, compiled, jax.jacrev(adjoint.to_jax(counted))):
        runs.clear()
        jax.block_until_ready(f(x))
        assert len(runs) == 1
    value, slope = jax.jit(jax.value_and_grad(adjoint.to_jax(noisy)))(2.0)
    assert slope == pytest.approx(value)


def test_errors():
    x = jnp.array(U)
    with pytest.raises(KeyError, match="too small"):
        jax.grad(total(adjoint.to_jax(checked)))(x)
    with pytest.raises(adjoint.AdjointError, match="result_shape"):
        jax.jit(adjoint.to_jax(checked))(x)
    f = jax.jit(adjoint.to_jax(checked, result_shape=jax.ShapeDtypeStruct((4,), np.float32)))
    np.testing.assert_allclose(f(x + 1), (U + 1) ** 2, 1e-6)
    with pytest.raises(adjoint.AdjointError, match="not known to be linear"):
        jax.linear_transpose(adjoint.to_jax(counted), x)(x)
    with pytest.raises(Exception, match=r"(?s)pickle\.dumps\(x\).*Way out"):
        jax.block_until_ready(jax.jit(jax.grad(adjoint.to_jax(opaque)))(2.0, 3.0))
    assert jax.jit(jax.grad(adjoint.to_jax(opaque), 1))(2.0, 3.0) == 2

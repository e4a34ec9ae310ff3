import pickle

import numpy as np
import pytest
from bridged import Spring, U, checked, counted, heat, nested, opaque, runs

import adjoint

pytensor = pytest.importorskip("pytensor")
pt = pytest.importorskip("pytensor.tensor")
gradient = pytensor.gradient


@pytest.fixture(autouse=True)
def no_compiler():
    with pytensor.config.change_flags(cxx="", mode=pytensor.compile.Mode("py", "fast_run")):
        yield


def test_verify_grad_to_second_order():
    def f(rate, u):
        return adjoint.to_pytensor(heat)(rate, u, 2)

    for g in (f, lambda rate, u: pytensor.grad(pt.sum(f(rate, u) ** 2), u)):
        gradient.verify_grad(g, [0.1, U], rng=np.random.default_rng(0))


def test_forward_mode_and_batches_with_unknown_lengths():
    u, v, states = pt.dvector(), pt.dvector(), pt.dmatrix()
    y = adjoint.to_pytensor(heat)(0.1, u, 2)
    jacobian = adjoint.jacobian(heat, 1)(0.1, U.copy(), 2)
    for by_rule in (False, True):
        tangent = gradient.Rop(y, u, v, use_op_rop_implementation=by_rule)
        np.testing.assert_allclose(tangent.eval({u: U, v: U + 1}), jacobian @ (U + 1))
    batched = pytensor.graph.vectorize_graph(y, {u: states})
    np.testing.assert_allclose(
        pytensor.grad(batched.sum(), states).eval({states: [U, U]})[1], jacobian.sum(0)
    )


def test_nested_arguments_in_single_precision():
    stiffness, x, chosen = pt.fscalar(), pt.fvector(), pt.lvector()
    result = adjoint.to_pytensor(nested)(Spring(stiffness, np.float64(0.5)), {"x": x}, chosen=chosen)
    f = pytensor.function([stiffness, x, chosen], pytensor.grad(result["energy"], [stiffness, x]))
    np.testing.assert_allclose(np.hstack(f(2, U.astype(np.float32), [0, 1])), [0.4, -0.8, 2.4, 0, 0], 1e-5)
    assert result["energy"].dtype == "float32"


def test_a_gradient_runs_f_once_even_after_pickling():
    x = pt.dvector()
    cost = pt.sum(adjoint.to_pytensor(counted)(x) ** 2)
    f = pytensor.function([x], [cost, pytensor.grad(cost, x)])
    expected = f(U)
    f = pickle.loads(pickle.dumps(f))
    runs.clear()
    np.testing.assert_array_equal(f(U)[1], expected[1])
    assert len(runs) == 1


def test_only_what_is_wanted_is_differentiated():
    x, y = pt.dscalars("x", "y")
    cost = adjoint.to_pytensor(opaque)(x, y)
    assert pytensor.grad(cost, y).eval({x: 2, y: 3}) == 2
    with pytest.raises(adjoint.AdjointError, match=r"(?s)pickle\.dumps\(x\).*Way out"):
        pytensor.grad(cost, x).eval({x: 2, y: 3})


def test_shapes():
    x = pt.dvector()
    assert adjoint.to_pytensor(counted)(pt.tensor(shape=(5,))).type.shape == (5,)
    assert adjoint.to_pytensor(checked)(pytensor.shared(U + 1)).type.shape == (None,)
    with pytest.raises(adjoint.AdjointError, match="result_shape"):
        adjoint.to_pytensor(checked)(x)
    for like in (pt.dvector, lambda x: x.type):
        y = adjoint.to_pytensor(checked, result_shape=like)(x)
        np.testing.assert_allclose(y.eval({x: U + 1}), (U + 1) ** 2)
    with pytest.raises(KeyError, match="too small"):
        y.eval({x: U})

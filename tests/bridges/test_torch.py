import pickle

import numpy as np
import pytest
from bridged import Spring, U, checked, counted, heat, nested, opaque, runs, spiral

import adjoint

torch = pytest.importorskip("torch")
func = torch.func


def leaf(x, dtype=None):
    return torch.tensor(np.asarray(x), dtype=dtype, requires_grad=True)


def native_heat(rate, u, steps):
    for _ in range(steps):
        u = torch.cat([u[:1], u[1:-1] + rate * (u[2:] - 2 * u[1:-1] + u[:-2]) * u[1:-1], u[-1:]])
    return torch.sin(u)


@pytest.mark.parametrize(
    "f, args",
    [(heat, (leaf(0.1), leaf(U), 2)), (spiral, (leaf([0.3 + 1j, 1 - 0.5j]), leaf(0.7)))],
    ids=["real", "complex"],
)
def test_gradcheck(f, args):
    assert torch.autograd.gradcheck(adjoint.to_torch(f), args, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(adjoint.to_torch(f), args, check_fwd_over_rev=True)


def total(f):
    return lambda *args: torch.sum(f(*args) ** 2)


def over_states(f):
    return lambda rate, u: func.vmap(f, (None, 1))(rate, torch.outer(u, torch.arange(1.0, 4)))


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: over_states(func.grad(total(f))),
        lambda f: func.grad(total(over_states(f)), (0, 1)),
        lambda f: func.hessian(total(f), 1),
        lambda f: func.jacrev(func.jacfwd(over_states(f))),
        lambda f: func.jacfwd(func.jacfwd(f, 1)),
    ],
    ids=["vmap-grad", "grad-vmap", "hessian", "rev-fwd-vmap", "fwd-fwd"],
)
def test_transformations_agree_with_torch_own(transform):
    found, expected = (
        transform(lambda rate, u, f=f: f(rate, u, 2))(leaf(0.1).detach(), torch.tensor(U))
        for f in (adjoint.to_torch(heat), native_heat)
    )
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nested_arguments_in_low_precision(dtype):
    stiffness, x = leaf(2.0, dtype), leaf(U, dtype)
    spring = Spring(stiffness, np.float64(0.5))
    result = adjoint.to_torch(nested)(spring, {"x": x}, chosen=torch.tensor([0, 1]))
    assert (result["name"], result["parts"][1], result["energy"].dtype) == ("spring", 1, torch.float32)
    result["energy"].backward()
    np.testing.assert_allclose([stiffness.grad.item(), *x.grad.tolist()], [0.4, -0.8, 2.4, 0, 0], 0.02)


def test_buffers_are_not_shared():
    rate, u, start = leaf(0.1), torch.tensor(U), U.copy()
    expected = torch.autograd.grad(native_heat(rate, u, 2).sum(), rate)
    for state in (u, start):
        result = adjoint.to_torch(heat)(rate, state, 2)
        np.testing.assert_array_equal(state.tolist(), U)
        start[:] = U if state is u else 0
        torch.testing.assert_close(torch.autograd.grad(result.add_(1).sum(), rate), expected)


def test_f_runs_once_and_its_pullback_goes_with_the_graph():
    runs.clear()
    result = adjoint.to_torch(counted)(leaf(U))
    result[0].backward(retain_graph=True)
    result[1].backward()
    call = result.grad_fn.routine.call
    assert len(runs) == 1 and not call.waiting and not call.last_pulled


def test_errors():
    with pytest.raises(KeyError, match="too small"):
        adjoint.to_torch(checked)(leaf(U))
    with pytest.raises(adjoint.AdjointError, match=r"(?s)pickle\.dumps\(x\).*Way out"):
        adjoint.to_torch(opaque)(leaf(2.0), leaf(3.0))
    assert func.grad(adjoint.to_torch(opaque), 1)(torch.tensor(2.0), torch.tensor(3.0)) == 2


def test_a_parameter_that_is_no_argument_is_not_taken_for_a_constant():
    weight = leaf(U)
    with pytest.raises(RuntimeError, match="requires grad"):
        adjoint.to_torch(lambda x: np.dot(x, weight))(leaf(U))


def test_it_pickles():
    f = pickle.loads(pickle.dumps(adjoint.to_torch(heat, backend="numpy")))
    np.testing.assert_array_equal(f(0.1, torch.tensor(U), 2).tolist(), heat(0.1, U.copy(), 2))

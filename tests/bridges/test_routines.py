"""What the bridges share, driven as a framework would drive it."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from bridged import Spring, U, checked, counted, heat, nested, noisy, runs

import adjoint
from adjoint.bridges.forms import Spec
from adjoint.bridges.routines import MOST_WAITING, Call, Options, Product, Value, evaluate, operands_of


def traced(f, *args, result_shape=None, **kwargs):
    """NumPy's arrays stand for the framework's."""
    options = Options(result_shape=result_shape)
    return Call.of(f, options, (args, kwargs), np.ndarray, lambda x: (x, Spec(x.shape, x.dtype)))


def product(routine, inputs, outputs, moving, seeds, is_reverse, depth=0):
    made = Product(routine, moving, is_reverse)
    operands = operands_of(routine, inputs, outputs, seeds)
    return made, operands, evaluate(made, depth, *operands)


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("second", [False, True])
def test_second_order_in_each_mix_of_modes(first, second):
    call, inputs = traced(lambda x: np.multiply(x, x * x, out=x), U.copy())
    outputs = evaluate(Value(call), 0, *inputs)
    inner = product(Value(call), inputs, outputs, (0,), [U + 1], first)
    np.testing.assert_allclose(inner[2][0], 3 * U**2 * (U + 1))
    np.testing.assert_allclose(product(*inner, (0,), [U - 2], second)[2][0], 6 * U * (U + 1) * (U - 2))
    np.testing.assert_array_equal(inputs[0], U)


def test_nested_arguments_and_results_in_single_precision():
    x = U.astype(np.float32)
    spring = Spring(np.array(2, np.float32), np.float64(0.5))
    call, inputs = traced(nested, spring, {"x": x}, chosen=np.array([0, 1]))
    outputs = evaluate(Value(call, (0, 1)), 0, *inputs)
    result = call.expected().build(outputs)
    assert (result["name"], result["none"], result["parts"][1]) == ("spring", None, 1)
    found = product(Value(call), inputs, outputs, (0, 1), [np.float32(1), np.ones(2, np.float32)], True)[2]
    np.testing.assert_allclose(np.hstack(found), [0.4, 0.2, 3.4, 0, 0], 1e-5)
    assert {y.dtype for y in [*found, result["energy"]]} == {np.dtype(np.float32)}


def test_a_batch_broadcasts():
    call, _ = traced(heat, np.array(0.1), U, 2)
    rates = np.array([0.1, 0.2])
    expected = [heat(rate, U.copy(), 2) for rate in rates]
    np.testing.assert_array_equal(evaluate(Value(call), 1, rates, U[None])[0], expected)
    assert evaluate(Value(call), 1, rates[:0], U[None])[0].shape == (0, 4)


def test_a_ticket_saves_a_run_until_it_is_too_old():
    call, inputs = traced(counted, U)
    tickets = [evaluate(Value(call, (0,)), 0, U) for _ in range(MOST_WAITING + 2)]
    for outputs, more in [(tickets[-1], 0), (tickets[-1], 0), (tickets[0], 1)]:
        runs.clear()
        (found,) = product(Value(call), inputs, outputs, (0,), [np.eye(4)[0]], True)[2]
        assert found[0] == pytest.approx(np.exp(0.3) * 1.3) and len(runs) == more
    assert not pickle.loads(pickle.dumps(call)).waiting


def test_random_draws_are_those_of_the_value_or_it_is_refused():
    call, inputs = traced(noisy, U)
    outputs = evaluate(Value(call, (0,)), 0, U)
    np.testing.assert_allclose(product(Value(call), inputs, outputs, (0,), [U], True)[2][0], 2 * outputs[0])
    with pytest.raises(adjoint.AdjointError, match="each run gives another result"):
        product(Value(call), inputs, outputs, (0,), [U], False)


def test_shapes_are_found_or_given():
    assert Value(traced(np.linalg.cholesky, np.zeros((3, 3)))[0]).outputs[0] == ((3, 3), float)
    with pytest.raises(adjoint.AdjointError, match=r"(?s)KeyError\('too small'\).*result_shape"):
        traced(checked, U)[0].expected()
    call, _ = traced(checked, U, result_shape=lambda x: x.shape)
    np.testing.assert_array_equal(evaluate(Value(call), 0, U + 1)[0], (U + 1) ** 2)
    with pytest.raises(adjoint.AdjointError, match=r"is float64\[2\], where float64\[4\] was expected"):
        evaluate(Value(call), 0, np.ones(2))


def test_a_result_that_would_hide_a_derivative_is_refused():
    with pytest.raises(adjoint.AdjointError, match=r"result\[1\] of .* is a function"):
        evaluate(Value(traced(lambda x: (x, lambda: x), U)[0]), 0, U)


def test_a_framework_is_imported_only_on_use():
    text = """if 1:
        import sys
        sys.modules.update(torch=None, jax=None, pytensor=None)
        import adjoint
        try: adjoint.to_jax(abs)
        except adjoint.AdjointError as error: print(isinstance(error, ImportError), error)
    """
    done = subprocess.run([sys.executable, "-c", text], capture_output=True, text=True)
    assert done.stdout == "True to_jax needs jax: run `pip install jax`\n", done.stderr

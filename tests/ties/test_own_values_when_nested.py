"""A function that takes derivatives keeps its own value at a jump, although a limit may mend those derivatives."""

import numpy as np
import pytest

from adjoint import AdjointError, grad, jvp, value_and_grad, vjp, vmap


def notched(x):
    return 1.0 if x == 0 else x * x + 3


def annuity(ratio):
    return 10.0 if ratio == 1 else (1 - ratio**10) / (1 - ratio)


def test_the_value_of_each_example(analyses):
    values, _ = vmap(value_and_grad(lambda a: np.sum(np.unique(a) ** 2)))(np.array([[1.5, 2, 2, 0.5]]))
    assert values.tolist() == [6.5]


def test_the_value_of_an_inner_function(analyses):
    assert jvp(value_and_grad(notched), (0.0,), (1.0,))[0][0] == 1


def test_a_jump_beside_a_derivative(analyses):
    def f(x):
        return notched(x) + grad(np.sin)(x)

    assert value_and_grad(f)(0.0)[0] == vjp(f, 0.0)[0] == 2


def test_a_value_that_follows_from_a_limit(analyses):
    def descended(x):
        return annuity(x - 0.01 * grad(annuity)(x))

    np.testing.assert_allclose(value_and_grad(descended)(1.0)[0], annuity(0.55))


def test_a_value_that_has_a_jump_and_needs_a_limit_is_refused():
    with pytest.raises(AdjointError, match="value jumps here"):
        value_and_grad(lambda x: notched(x - 1) + grad(annuity)(x))(1.0)

"""Habits of statistical packages, restated without them."""

from fractions import Fraction

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import linalg

import adjoint


def choose(rewards, best, policy):
    for state in range(len(rewards)):
        policy[state] = np.argmax(rewards[state])
        best[state] = rewards[state, policy[state]]


def test_a_specialised_callee_fills_floats_and_integers():
    def value(rewards):
        best, policy = np.empty(2), np.empty(2, int)
        choose(rewards.view(np.recarray).view(np.ndarray), best, policy)
        return best @ (1 + policy)

    rewards = np.array([[1.0, 2.0], [4.0, 3.0]])
    for _ in range(2):
        assert_allclose(adjoint.jvp(value, (rewards,), (rewards**2,))[1], 2 * 4 + 16)


def test_a_generated_wrapper_keeps_its_own_text():
    text = "def f(x):\n    return x * x if x > 0 else -x\n"
    exec(compile(text, "<decorator-gen-1>", "single"), scope := {})
    scope["f"].__source__ = text
    assert adjoint.grad(scope["f"])(3.0) == 6


def test_an_array_answers_an_operator_that_the_left_operand_declines():
    assert adjoint.grad(lambda x: x * float(Fraction(1, 2) - np.array(0.25)))(1.0) == 0.25


def test_a_table_is_checked_for_constant_columns():
    def f(x):
        column = pd.Series(x)
        return column.sum() * column.nunique() * column.is_monotonic_increasing

    assert_allclose(adjoint.grad(f)(np.array([1.0, 2.0])), [2, 2])


def test_least_squares_by_another_driver():
    def mean(y):
        return linalg.lstsq(np.ones((2, 1)), y, lapack_driver="gelsy")[0][0]

    assert_allclose(adjoint.grad(mean)(np.array([1.0, 2.0])), [0.5, 0.5])

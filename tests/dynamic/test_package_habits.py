"""Habits of statistical packages, restated without them."""

import numpy as np
from numpy.testing import assert_allclose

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

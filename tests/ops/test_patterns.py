"""The pattern that is found from each function's record covers its Jacobian."""

import os

import numpy as np
import pytest
from ops.table import SAMPLES
from ops.test_rules import floats

import adjoint
from adjoint.runtime import trees

EVERY = 1 if os.environ.get("ADJOINT_ALL_TESTS") else 25


@pytest.mark.parametrize("sample", SAMPLES[::EVERY], ids=lambda sample: sample.name)
def test_pattern_covers_jacobian(sample, monkeypatch):
    monkeypatch.setenv("ADJOINT_ANALYSES", "0")

    def f(*args):
        parts = [np.ravel(y) for y in trees.leaves(sample.f(*args)) if np.result_type(y).kind in "fc"]
        joined = np.concatenate(parts)
        return np.concatenate([joined.real, joined.imag])

    argnums = tuple(range(len(sample.inputs)))
    blocks = floats(adjoint.jacrev(f, argnums)(*sample.arguments(np.float64)))
    sizes = np.abs(np.hstack([block.reshape(len(block), -1) for block in blocks]))
    pattern = adjoint.sparsity(f, *sample.arguments(np.float64), argnums=argnums).toarray()
    assert np.all(sizes[~pattern] <= 1e-13 * sizes.max(initial=0))

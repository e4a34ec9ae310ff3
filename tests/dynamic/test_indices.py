"""Compiled code that has no adapter, and gives indices. SciPy's tree stands in for that of a package."""

import copy

import numpy as np
import pytest
from checking import check
from scipy.spatial import cKDTree

import adjoint
from adjoint.dynamic import indices
from adjoint.ops import hooks
from adjoint.runtime import trees

X = np.random.default_rng(0).random(8)
PROBES = np.array([[0.1, 0.2], [0.9, 0.4]])


@pytest.fixture(autouse=True)
def unknown_package(monkeypatch):
    monkeypatch.delitem(hooks.ADAPTERS, "scipy.spatial._ckdtree")
    monkeypatch.setattr(trees, "OPAQUE_LIBRARIES", trees.OPAQUE_LIBRARIES - {"scipy"})
    caches = hooks.adapter_for, indices.may_be_sealed
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


def searched(x):
    tree = cKDTree(x.reshape(2, 4).T)
    tree.query(PROBES)
    return tree


def first_corner(tree):
    return sum(tree.maxes[k] for k in range(2))


def test_indices_are_constants():
    def f(x):
        points = x.reshape(4, 2)
        return points[cKDTree(points).query(PROBES, 2)[1]] ** 2 * PROBES[cKDTree(PROBES).query(points[:2])[1]]

    check(f, X)


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: searched(x).query(PROBES)[0].sum(), "gives a float"),
        (lambda x: first_corner(searched(x)), "`maxes` gives a float"),
        (lambda x: copy.copy(searched(x)).maxes[0], "compiled code copies"),
        (lambda x: cKDTree(x.reshape(4, 2)).n * x[0], "`cKDTree` is given a differentiated value"),
    ],
)
def test_any_other_use_is_refused(f, cause):
    gradient = adjoint.grad(f)
    for derivative in (gradient, gradient, lambda x: adjoint.jvp(f, (x,), (x,))):
        with pytest.raises(adjoint.AdjointError, match=cause):
            derivative(X)

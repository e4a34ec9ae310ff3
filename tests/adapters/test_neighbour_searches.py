"""Compiled code that gives indices."""

import copy

import numpy as np
import pytest
from checking import check
from scipy import signal, spatial

from adjoint import AdjointError, grad, jvp

X = np.random.default_rng(0).random(12)
PROBES = np.array([[0.1, 0.2], [0.9, 0.4], [0.5, 0.95]])


def pairs(points):
    i, j = spatial.cKDTree(points).query_pairs(0.6, output_type="ndarray").T
    return (points[i] - points[j]) ** 2


def near_enough(points):
    distances, _ = spatial.KDTree(points, boxsize=1.1).query(PROBES, 3, p=3, distance_upper_bound=0.3)
    return distances[np.isfinite(distances)]


def ball(points):
    tree = spatial.cKDTree(points.tolist())
    return np.array([np.sum(tree.data[found] ** 2) for found in tree.query_ball_point(points[:2], 0.5)])


SEARCHES = {
    "pairs": pairs,
    "periodic": near_enough,
    "ball": ball,
    "own neighbours": lambda p: spatial.KDTree(p).query(p, k=2)[0][:, 1],
    "one point": lambda p: spatial.cKDTree(PROBES).query(p[0])[0],
    "triangles": lambda p: (mesh := spatial.Delaunay(p.T.copy().T)).points[mesh.simplices] ** 2,
    "hull": lambda p: (hull := spatial.ConvexHull(p.reshape(4, 3))).volume * hull.area,
    "peaks": lambda p: signal.find_peaks(p.ravel() ** 2, height=0.1, prominence=0.1)[1]["peak_heights"],
    "widths": lambda p: signal.find_peaks(p.ravel() ** 2, width=0.1)[1]["widths"],
}


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_takes_differentiated_points(name):
    check(lambda x: SEARCHES[name](x.reshape(-1, 2)), X, order=1 + (name == "one point"))


@pytest.mark.parametrize(
    "f",
    [
        lambda p: spatial.cKDTree(p).maxes[0],
        lambda p: spatial.cKDTree(p, 1).tree.split,
        lambda p: spatial.KDTree(p, 1).tree.split,
        lambda p: spatial.cKDTree(p).sparse_distance_matrix(spatial.cKDTree(PROBES), 1.0).sum(),
        lambda p: copy.copy(spatial.cKDTree(p)).query(PROBES[0])[0],
        lambda p: spatial.ConvexHull(p).equations.sum(),
        lambda p: spatial.Delaunay(p).transform.sum(),
        lambda p: spatial.Voronoi(p).vertices.sum(),
    ],
)
def test_its_other_floats_are_refused(f):
    points = X.reshape(-1, 2)
    for differentiate in (grad(f), lambda p: jvp(f, (p,), (p,))):
        with pytest.raises(AdjointError):
            differentiate(points)

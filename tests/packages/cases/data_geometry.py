"""Distances between data sets, and their decompositions."""

import numpy as np


def _clouds():
    rng = np.random.default_rng(0)
    return rng.normal(size=(12, 2)), rng.normal(1, 0.7, (15, 2))


def pot_sinkhorn():
    """POT: the Sinkhorn cost by the points' positions."""
    import ot

    source, target = _clouds()

    def cost(points):
        distances = ot.dist(points, target)
        return ot.sinkhorn2(ot.unif(12), ot.unif(15), distances / distances.max(), 0.1)

    return cost, source


def pot_sliced():
    """POT: the sliced Wasserstein distance by the points' positions."""
    import ot

    source, target = _clouds()
    return lambda points: ot.sliced_wasserstein_distance(points, target, n_projections=10, seed=0), source


def pot_barycentre():
    """POT: an entropic barycentre by its weights and regularisation."""
    import ot

    histograms = np.column_stack([ot.datasets.make_1D_gauss(30, m, s) for m, s in [(8, 2), (20, 3)]])
    distances = ot.utils.dist0(30) / 29**2

    def spread(x):
        centre = ot.bregman.barycenter(histograms, distances, x[1], weights=np.array([1 - x[0], x[0]]))
        return centre @ np.arange(30) ** 2

    return spread, [0.3, 0.01]

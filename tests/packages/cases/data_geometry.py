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


def _tensor():
    return np.random.default_rng(0).uniform(0.1, 1, (4, 5, 3))


def tensorly_parafac():
    """tensorly: a CP decomposition's error by the tensor."""
    import tensorly as tl
    from tensorly.decomposition import parafac

    return lambda x: tl.norm(x - tl.cp_to_tensor(parafac(x, rank=2, n_iter_max=10))), _tensor()


def tensorly_tucker():
    """tensorly: a Tucker core's norm by the tensor."""
    import tensorly as tl
    from tensorly.decomposition import tucker

    return lambda x: tl.norm(tucker(x, rank=[2, 2, 2], n_iter_max=5).core), _tensor()


def tensorly_train():
    """tensorly: a tensor train's error by the tensor."""
    import tensorly as tl
    from tensorly.decomposition import tensor_train

    return lambda x: tl.norm(x - tl.tt_to_tensor(tensor_train(x, rank=[1, 2, 2, 1]))), _tensor()


def _abundances():
    return np.random.default_rng(0).gamma(2, 10, (6, 5))


def skbio_composition():
    """scikit-bio: log-ratio coordinates and diversity by the abundances."""
    from skbio.diversity import alpha_diversity
    from skbio.stats.composition import closure, ilr

    def spread(table):
        return np.sum(ilr(closure(table)) ** 2) + alpha_diversity("shannon", table).mean()

    return spread, _abundances()


def skbio_correspondence():
    """scikit-bio: canonical correspondence by the environment."""
    import pandas as pd
    from skbio.stats.ordination import cca

    species = pd.DataFrame(_abundances())

    def inertia(environment):
        return cca(species, pd.DataFrame(environment)).eigvals.iloc[0]

    return inertia, np.random.default_rng(1).normal(size=(6, 2))

import numpy as np
from ops.table import sample


def sorted_in_place(x):
    y, z = x.copy(), x.copy()
    y.sort(axis=0)
    z.partition(1)
    return y, z


sample(
    np.sort, lambda x: (np.sort(x), np.sort(x, axis=None), np.sort(x, 0, kind="stable")), (3, 4), complex=True
)
sample(np.sort_complex, lambda x: np.sort_complex(x), (4,), complex=True)
sample(np.partition, lambda x: (np.partition(x, 2), np.partition(x, (1, 5), axis=None)), (2, 5), complex=True)
sample([".sort", ".partition"], sorted_in_place, (3, 4))
sample(np.unique, lambda x: (np.unique([x, x]), np.unique([2 * x, x, x], axis=0)), (4,), complex=True)
sample(np.unique, lambda x: np.unique(x, return_inverse=True, return_counts=True), (2, 3))
sample(np.unique_values, lambda x: np.sort(np.unique_values([x, x])), (4,), complex=True)
sample(
    [np.union1d, np.setdiff1d, np.intersect1d],
    lambda x: [np.union1d(x, [0.5]), np.setdiff1d(x, x[:1]), np.intersect1d(x, x[1:])],
    (4,),
    thorough=True,
)

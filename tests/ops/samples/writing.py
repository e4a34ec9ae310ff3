import numpy as np
from ops.table import sample

MASK = np.array([[True, False, True], [False, True, True]])
REPEATS = np.array([2, 0, 2, 2, -2, 1])


def after(write):
    """A function that returns what `write` leaves in a copy of its first argument."""

    def f(a, v):
        a = a.copy()
        write(a, v)
        return a

    return f


sample(".fill", after(lambda a, v: a[0].fill(v)), (2, 3), float, complex=True)
sample(np.copyto, after(lambda a, v: np.copyto(a[:1], v)), (2, 3), float, complex=True)
sample(np.copyto, after(lambda a, v: np.copyto(a, v, where=MASK)), (2, 3), (3,))
sample(np.put, after(lambda a, v: np.put(a.T, [0, -1, 3, 0], v)), (2, 3), (3,), complex=True)
sample(".put", after(lambda a, v: a.put([7, -8], v, mode="wrap")), (2, 3), float)
sample(np.put, after(lambda a, v: np.put(a, 9, [v, 1], "clip")), (3,), float)
sample(
    np.put_along_axis,
    after(lambda a, v: np.put_along_axis(a, np.array([[0, 2]]), v, 1)),
    (2, 3),
    (2, 1),
    complex=True,
)
sample(np.putmask, after(lambda a, v: np.putmask(a, MASK, v)), (2, 3), (4,), complex=True)
sample(np.place, after(lambda a, v: np.place(a, MASK, v)), (2, 3), (3,), complex=True)
sample(np.fill_diagonal, after(lambda a, v: np.fill_diagonal(a, v)), (3, 4), (2,), complex=True)
sample(np.fill_diagonal, after(lambda a, v: np.fill_diagonal(a, v, wrap=True)), (5, 2), float)
sample(np.fill_diagonal, after(lambda a, v: np.fill_diagonal(a, v)), (2, 2, 2), float)
sample(np.add.at, after(lambda a, v: np.add.at(a, REPEATS, v)), (4,), (6,), complex=True)
sample(np.add.at, after(lambda a, v: np.add.at(a, ([0, 0], [1, 1]), [v, 1])), (2, 3), float)
sample(np.subtract.at, after(lambda a, v: np.subtract.at(a, REPEATS, v)), (4, 2), (2,), complex=True)
sample(np.multiply.at, after(lambda a, v: np.multiply.at(a, REPEATS, v)), (4,), (6,), complex=True)
sample(np.multiply.at, after(lambda a, v: np.multiply.at(a, 1, v)), (4, 2), float)
sample(np.maximum.at, after(lambda a, v: np.maximum.at(a, REPEATS, v)), (4, 2), (6, 2))
sample(np.minimum.at, after(lambda a, v: np.minimum.at(a, REPEATS, v)), (4,), (6,))

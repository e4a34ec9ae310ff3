import numpy as np
from ops.table import sample

vectorized = np.vectorize.__call__


def kinked(x, y=2.0):
    return x * y if x > 0.5 else np.sin(x)


def decorated(x):
    @np.vectorize(otypes=[float])
    def scaled(k):
        return k * x * x

    return scaled([1, 2])


sample(np.apply_along_axis, lambda x: np.apply_along_axis(lambda v: v @ v, 0, x), (2, 3), complex=True)
sample(
    np.apply_along_axis,
    lambda x, c: np.apply_along_axis(lambda v, k: v[:, None] * v * k * c, -2, x, k=2),
    (2, 3, 2),
    float,
)
sample(np.apply_over_axes, lambda x: np.apply_over_axes(np.sum, x, [0, -1]), (2, 3, 4), complex=True)
sample(
    np.piecewise, lambda x, c: np.piecewise(x, [x < 0.4, x > 0.7], [np.sin, c, lambda v: v * c]), (6,), float
)
sample(np.piecewise, lambda x: np.piecewise(x, x > 0, [lambda v, k: v**k], 3), float)
sample(vectorized, lambda x, y: np.vectorize(kinked)(x, y=y), (3,), (2, 1))
sample(
    vectorized,
    lambda x: np.vectorize(lambda v, c: (v * c[0], c[1]), excluded=[1], cache=True)(x, x),
    (3,),
    complex=True,
)
sample(
    vectorized,
    lambda a, x: np.vectorize(np.matmul, signature="(m,n),(n)->(m)")(a, x),
    (2, 3),
    (4, 3),
    complex=True,
)
sample(vectorized, decorated, float)

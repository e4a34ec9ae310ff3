import numpy as np
from ops.table import sample
from scipy import ndimage

from adjoint.ops.scipy.ndimage import slid
from adjoint.ops.scipy.ranks import picked
from adjoint.ops.scipy.resampling import prefiltered

MODES = "reflect constant nearest mirror wrap grid-mirror grid-constant grid-wrap".split()


def weighted(f):
    sample(f, lambda x, w, c: [f(x, w, 0, mode=mode, cval=c) for mode in MODES], (3, 2), (9,), float)
    sample(f, lambda x, w: [f(x, w), f(x, w, origin=1), f(x, w[1:], origin=-1)], (2, 5), (4,), complex=True)


def into(x):
    output = np.zeros((3, 4))
    ndimage.gaussian_filter(x, 0.7, output=output)
    return [output, ndimage.uniform_filter1d(x, 2, output=np.float64)]


weighted(ndimage.correlate1d)
weighted(ndimage.convolve1d)
sample(
    ndimage.uniform_filter1d,
    lambda x: [ndimage.uniform_filter1d(x, 3), ndimage.uniform_filter1d(x, 4, 0, None, "constant", 2.0, 1)],
    (3, 4),
    complex=True,
)
sample(
    ndimage.gaussian_filter1d,
    lambda x, s: [ndimage.gaussian_filter1d(x, s, order=order, mode="nearest") for order in range(4)],
    (6,),
    float,
)
sample(
    ndimage.gaussian_filter,
    lambda x, s: [
        ndimage.gaussian_filter(x, s[0]),
        ndimage.gaussian_filter(x, s, (0, 1), mode=["wrap", "mirror"], radius=[1, 2]),
        ndimage.gaussian_filter(x, (0, s[1]), truncate=2.0),
        ndimage.gaussian_filter(x, 1.0, axes=-2),
    ],
    (3, 4),
    (2,),
)
sample(ndimage.gaussian_filter, into, (3, 4))
sample(
    [ndimage.convolve, slid],
    lambda x, w: ndimage.convolve(x, w, origin=(0, -1)),
    (3, 4),
    (3, 2),
    single=False,
)
sample(
    ndimage.correlate,
    lambda x, w, c: ndimage.correlate(x, w, mode="constant", cval=np.real(c)),
    (3, 2),
    (4, 3),
    float,
    complex=True,
    thorough=True,
)
sample(
    [ndimage.map_coordinates, prefiltered],
    lambda x, at: ndimage.map_coordinates(x, 9 * at - 3),
    (4, 5),
    (2, 6),
    thorough=True,
)
sample(ndimage.spline_filter1d, lambda x: ndimage.spline_filter1d(x, 4, 0), (33, 2), thorough=True)
sample(ndimage.shift, lambda x, by: ndimage.shift(x, by, order=1), (3, 4), (2,), thorough=True)
sample(ndimage.zoom, lambda x: ndimage.zoom(x, 1.5, order=2), (3, 4), complex=True, thorough=True)
sample(
    ndimage.affine_transform,
    lambda x, m: (
        ndimage.affine_transform(x, m),
        ndimage.affine_transform(x, m[:, 0], m[0, 1], (2, 3), order=1),
    ),
    (3, 4),
    (2, 3),
    thorough=True,
)


def picking(f, *args, **options):
    sample([f, picked], lambda x, c: f(x, *args, cval=c, **options), (3, 4), float, thorough=True)


picking(ndimage.median_filter, 3, mode="constant")
picking(ndimage.rank_filter, 1, (2, 3), None, None, "wrap")
picking(ndimage.percentile_filter, 30, 3, axes=1)
picking(ndimage.minimum_filter, 2, mode=["nearest", "constant"])
picking(ndimage.maximum_filter, footprint=np.eye(3), origin=1)
picking(ndimage.minimum_filter1d, 2, 0)
picking(ndimage.maximum_filter1d, 3)
picking(ndimage.grey_erosion, (2, 2))
picking(ndimage.grey_dilation, footprint=np.tri(2))

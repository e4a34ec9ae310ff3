import numpy as np
from ops.table import sample
from scipy import signal

from adjoint.ops.scipy.signal import convolved2d, filtered, filtered_from, resampled


def case(f, *shapes, **options):
    sample(f, lambda a, b: [f(a, b, mode=mode) for mode in ("full", "same", "valid")], *shapes, **options)


case(signal.convolve, (5,), (2,), complex=True)
case(signal.convolve, (2, 3), (4, 4))
case(signal.fftconvolve, (5,), (4,))
case(signal.fftconvolve, (5, 1), (2, 3))
case(signal.correlate, (5,), (2,), complex=True)
case(signal.correlate, (2, 3), (4, 4))
case(signal.convolve2d, (4, 5), (2, 3))
case(signal.convolve2d, (2, 3), (4, 4))
case(signal.correlate2d, (4, 5), (2, 3), complex=True)
case(signal.correlate2d, (2, 3), (4, 4))
sample([signal.lfilter, filtered], lambda b, a, x: signal.lfilter(b, a, x), (2,), (3,), (6,), complex=True)
sample(signal.lfilter, lambda b, a, x: signal.lfilter(b, a, x, axis=0), (5,), (), (3, 2))
sample(signal.lfilter, lambda pole, x: signal.lfilter([1 - pole], [1, -pole], x), float, (2, 5))
sample(
    filtered_from,
    lambda b, a, x, zi: signal.lfilter(b, a, x, zi=zi),
    (2,),
    (3,),
    (4,),
    (2,),
    complex=True,
    thorough=True,
)
sample(
    filtered_from, lambda b, a, x, zi: signal.lfilter(b, a, x, 0, zi), (4,), (), (2, 2), (3, 1), thorough=True
)
sample(
    signal.sosfilt, lambda c, x: signal.sosfilt(np.insert(c, 3, 1, 1), x), (2, 5), (4,), order=1, single=False
)
sample(
    signal.sosfilt,
    lambda c, x, zi: signal.sosfilt(np.insert(c, 3, 1, 1), x, 0, zi),
    (2, 5),
    (4, 3),
    (2, 2, 3),
    complex=True,
    thorough=True,
)
sample(
    signal.detrend,
    lambda x: (signal.detrend(x), signal.detrend(x, 0, "constant"), signal.detrend(x, bp=[3])),
    (2, 7),
    complex=True,
)
sample(
    filtered_from,
    lambda c, x: signal.filtfilt(c[:2], [1, c[2]], x, padlen=1),
    (3,),
    (4,),
    order=1,
    thorough=True,
)
sample(
    [signal.upfirdn, resampled],
    lambda h, x: signal.upfirdn(h, x, 2, 3, 0),
    (5,),
    (4, 2),
    complex=True,
    thorough=True,
)
sample(signal.upfirdn, lambda h, x: signal.upfirdn(h, x, 5, 2), (2,), (3,), thorough=True)
sample(signal.medfilt2d, lambda x: signal.medfilt2d(x), (3, 4), thorough=True)
sample(
    signal.fftconvolve,
    lambda a, b: [signal.fftconvolve(a, b, mode, -1) for mode in ("full", "same", "valid")],
    (1, 5),
    (3, 2),
    thorough=True,
)
sample(
    convolved2d,
    lambda a, b, c: [
        f(a, b, "same", edge, c)
        for f in (signal.convolve2d, signal.correlate2d)
        for edge in ("fill", "symm", "wrap")
    ],
    (3, 4),
    (2, 5),
    float,
    order=1,
    thorough=True,
)

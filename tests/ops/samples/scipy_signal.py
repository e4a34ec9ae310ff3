from ops.table import sample
from scipy import signal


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
sample(signal.lfilter, lambda b, a, x: signal.lfilter(b, a, x), (2,), (3,), (6,), complex=True)
sample(signal.lfilter, lambda b, a, x: signal.lfilter(b, a, x, axis=0), (5,), (), (3, 2))
sample(signal.lfilter, lambda pole, x: signal.lfilter([1 - pole], [1, -pole], x), float, (2, 5))
sample(
    signal.detrend,
    lambda x: (signal.detrend(x), signal.detrend(x, 0, "constant"), signal.detrend(x, bp=[3])),
    (2, 7),
    complex=True,
)

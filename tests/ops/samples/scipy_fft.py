from ops.table import sample
from scipy import fft


def along_one(f, complex):
    sample(f, lambda x: (f(x), f(x, 5, 0, "ortho", workers=2)), (3, 4), complex=complex)


def along_several(f2, fn, complex):
    sample([f2, fn], lambda x: (f2(x, workers=-1), fn(x, (2, 5)), fn(x, axes=0)), (2, 3, 4), complex=complex)


def trigonometric(f, fn):
    sample(f, lambda x: [f(x, kind) for kind in (1, 2, 3, 4)], (2, 4), complex=True)
    sample(f, lambda x: [f(x, k, 5, 0, "ortho", workers=2) for k in (1, 2, 3)], (3, 2), single=False, order=1)
    sample(
        f,
        lambda x: (
            f(x, 2, 3, norm="forward", orthogonalize=True),
            f(x, 3, norm="ortho", orthogonalize=False),
        ),
        (4,),
        single=False,
        order=1,
    )
    sample(fn, lambda x: (fn(x), fn(x, 3, (2,), norm="ortho")), (2, 3), single=False, order=1)


for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    along_one(getattr(fft, name), name not in ("rfft", "ihfft"))
for name in ("fft", "ifft", "rfft", "irfft"):
    along_several(getattr(fft, f"{name}2"), getattr(fft, f"{name}n"), name != "rfft")
for name in ("dct", "idct", "dst", "idst"):
    trigonometric(getattr(fft, name), getattr(fft, f"{name}n"))
sample([fft.fftshift, fft.ifftshift], lambda x: (fft.fftshift(x), fft.ifftshift(x, axes=1)), (3, 5))
sample([fft.fftfreq, fft.rfftfreq], lambda d: (fft.fftfreq(4, d), fft.rfftfreq(5, d)), float, single=False)

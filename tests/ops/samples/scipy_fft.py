from ops.table import sample
from scipy import fft, fftpack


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


def legacy(name, call, *inputs, **options):
    f = getattr(fftpack, name)
    sample(f, lambda x: call(f, x), *inputs, thorough=name != "rfft", **options)


for name in ("fft", "ifft", "rfft", "irfft"):
    legacy(name, lambda f, x: (f(x), f(x, 5, 0), f(x, 3)), (3, 4), complex="r" not in name)
for name in ("fft2", "ifft2", "fftn", "ifftn"):
    legacy(name, lambda f, x: (f(x), f(x, (2, 5)), f(x, axes=(1, 0))), (3, 4), complex=True)
for name in ("dct", "idct", "dst", "idst"):
    legacy(name, lambda f, x: (f(x), f(x, 1), f(x, 3, 5, 0, "ortho")), (3, 4), order=1)
    legacy(f"{name}n", lambda f, x: (f(x), f(x, 4, (2, 5), norm="ortho")), (3, 4), order=1)
for name in ("hilbert", "ihilbert"):
    legacy(name, lambda f, x: (f(x), f(x[1:])), (6,), single=False)
for name in ("diff", "tilbert", "itilbert", "shift"):
    legacy(name, lambda f, x: (f(x, 1), f(x[1:], 2, period=3.0)), (6,), single=False, complex=True)
for name in ("cs_diff", "sc_diff", "ss_diff", "cc_diff"):
    legacy(name, lambda f, x: f(x, 0.3, 0.5), (6,), single=False)

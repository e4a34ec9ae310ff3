import numpy as np
from numpy import polynomial
from ops.table import sample

from adjoint.ops.numpy.polynomials import significant
from adjoint.runtime.sequences import trimmed

sample(
    np.polyval, lambda p, x: (np.polyval(p, x), np.polyval([p[0], 2], x[0, 0])), (4,), (2, 3), complex=True
)
sample(np.polyval, lambda x: np.poly1d([1.0, 2.0, 3.0])(x), (3,))
sample([np.polyadd, np.polysub], lambda p, q: (np.polyadd(p, q), np.polysub(q, p)), (4,), (2,), complex=True)
sample(
    [np.polymul, trimmed], lambda p, q: (np.polymul(p, q), np.polymul([0, 2], p)), (4,), (2,), complex=True
)
sample([np.polydiv, significant], lambda u, v: np.polydiv(u, v) + np.polydiv(v, u), (5,), (3,), complex=True)
sample(np.polyder, lambda p: (np.polyder(p), np.polyder(p, 2)), (4,), complex=True)
sample(np.polyint, lambda p, k: (np.polyint(p), np.polyint(p, 2, k), np.polyint(p, 2, k[0])), (3,), (2,))
sample(np.poly, lambda zeros: np.poly(zeros), (3,), complex=True)
sample(np.poly, lambda a: np.poly(a), (3, 3))
sample(np.roots, lambda p: np.roots(p), (4,), complex=True)
sample(np.roots, lambda p: np.roots(p * np.array([1, 5, 1], p.dtype)), (3,))
sample(np.polyfit, lambda x, y: np.polyfit(x, y, 2), (6,), (6,))
sample(np.polyfit, lambda x, y, w: np.polyfit(x, y, 1, w=w), (5,), (5, 2), (5,))


def series(module, prefix):
    f, f2, f3, grid2, grid3 = [
        getattr(module, prefix + end) for end in "val val2d val3d grid2d grid3d".split()
    ]
    sample(f, lambda x, c: (f(x, c), f(x[0], [c[0], 2.0])), (3,), (4,), complex=True)
    sample([f2, grid2], lambda x, c: (f2(x, x * x, c), grid2(x, x[:1], c)), (2,), (2, 3))
    sample([f3, grid3], lambda x, c: (f3(x, -x, x * x, c), grid3(x, -x, x[0], c)), (2,), (2, 2, 2))


series(polynomial.polynomial, "poly")
series(polynomial.chebyshev, "cheb")
series(polynomial.legendre, "leg")
series(polynomial.hermite, "herm")
series(polynomial.hermite_e, "herme")
series(polynomial.laguerre, "lag")
sample(polynomial.Chebyshev, lambda x: polynomial.Chebyshev([1.0, 2.0, 3.0], domain=[0, 1])(x), (3,))


def fit_reports(x, y):
    fit, residuals, _, values, _ = np.polyfit(x, y, 1, full=True)
    return (
        fit,
        residuals,
        values,
        np.polyfit(x, y, 1, cov=True)[1],
        np.polyfit(x, y[:, 0], 1, cov="unscaled")[1],
    )


def with_objects(c):
    p = np.poly1d(c)
    results = np.polyder(p), np.polyint(p), np.polyadd(p, c), np.polymul(c, p), np.polydiv(p, c[:2])[0]
    return [np.polyval(q, 0.7) + q(0.2) for q in results]


sample(np.polyfit, fit_reports, (5,), (5, 2), single=False, thorough=True)
sample(np.polyder, with_objects, (3,), single=False, thorough=True)

"""The smaller families of scipy.special."""

import mpmath as mp
import numpy as np
from ops.references.scipy_special import log_ndtr
from ops.references.table import FEW, SMALL, numbers, signed
from ops.references.table import reference as any_reference
from scipy import special


def reference(name, exact, /, *axes, **options):
    any_reference(getattr(special, name), exact, *axes, thorough=True, **options)


def inv_boxcox(y, p):
    return mp.exp(mp.log1p(p * y) / p if p else y)


def owens_t(h, a):
    return mp.quad(lambda t: mp.exp(-h * h * (1 + t * t) / 2) / (1 + t * t), [0, a]) / (2 * mp.pi)


def ndtri_exp(y):
    return mp.findroot(lambda x: log_ndtr(x) - y, special.ndtri_exp(float(y)), verify=False)


SOME, INSIDE, DEGREES = numbers("1e-3 0.7 2.5 40"), [0.0, 0.25, -0.875, 1.0, 3.0], [0, 1, 5]
reference("inv_boxcox", inv_boxcox, [SMALL[3], 0.75], [0.0, SMALL[3], -0.75, 2.5])
reference("inv_boxcox1p", lambda y, p: inv_boxcox(y, p) - 1, [SMALL[3], 0.75], [0.0, -0.75, 2.5])
reference("poch", mp.rf, [-1.5, *SOME, 1e5], [0.25, 3.0])
reference("expn", lambda n, x: mp.expint(int(n), x), DEGREES, SOME, fixed=1)
reference("spence", lambda z: mp.polylog(2, 1 - z).real, [0.25, 0.9375, 1 + 2.0**-20, 1.5, 40.0])
reference("wrightomega", lambda x: mp.lambertw(mp.exp(x)), signed(SOME))
reference("ndtri_exp", ndtri_exp, [-x for x in FEW[2:6]])
reference("owens_t", owens_t, [0.25, -3.0], [0.5, -2.0])
reference("hyperu", mp.hyperu, [0.5, 2.0], [1.25], SOME, fixed=2)
reference("hyp0f1", mp.hyp0f1, [0.5, -2.25], [0.0, 2.5, -2.5, -900.0, 900.0], name="hyp0f1-all")
CORNERS = [(1.0, 1.0, 1.0), (0.5, 2.0, 2.0), (2.0**-20, 1.0, 2.0**10)]
reference("elliprf", mp.elliprf, points=CORNERS)
reference("elliprg", mp.elliprg, points=CORNERS)
reference("ellipkm1", lambda p: mp.elliprf(0, 1, p), FEW[:6])
for name, exact in {
    "legendre": mp.legendre,
    "sh_legendre": lambda n, x: mp.legendre(n, 2 * x - 1),
    "chebyt": mp.chebyt,
    "chebyu": mp.chebyu,
    "laguerre": lambda n, x: mp.laguerre(n, 0, x, zeroprec=400),
    "hermite": mp.hermite,
    "hermitenorm": lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n,
}.items():
    function = getattr(special, f"eval_{name}")
    reference(
        f"eval_{name}",
        exact,
        DEGREES,
        INSIDE[1:],
        fixed=1,
        call=lambda n, x, f=function: f(np.asarray(n, int), x),
    )
reference("eval_gegenbauer", mp.gegenbauer, DEGREES, [1.5], INSIDE[1:], fixed=2)
reference("eval_genlaguerre", mp.laguerre, DEGREES, [1.5], INSIDE[1:], fixed=2)
reference("eval_jacobi", mp.jacobi, DEGREES, [1.5], [0.25], INSIDE[1:], fixed=3)

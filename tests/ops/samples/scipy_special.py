import numpy as np
from ops.matrices import signed
from ops.table import sample
from scipy import special

from adjoint.ops.scipy.special import log_sum_exp, signed_log_sum_exp


def case(f, *inputs, before=(), **options):
    sample(f, lambda *args: f(*before, *args), *inputs, **options)


for name in "erf erfc erfi erfcx dawsn wofz ndtr log_ndtr expm1 lambertw exp1 expi".split():
    case(getattr(special, name), (3,), complex=True)
for name in "erfinv erfcinv logit ndtri log1p entr gamma loggamma y0 y1 k0 k1".split():
    case(getattr(special, name), (3,))
for name in "expit log_expit gammaln digamma rgamma j0 j1 i0 i1 i0e i1e".split():
    case(getattr(special, name), lambda rng: np.array([-1.4, -0.5, 0.6, 2.5]))
for name in "xlogy xlog1py rel_entr kl_div huber beta betaln".split():
    case(getattr(special, name), (2, 1), (3,))
for name in "jv yv iv kv kve".split():
    case(getattr(special, name), (3,), before=(1.5,), complex=True)
for name in "ive jve yve hankel1 hankel2 hankel1e hankel2e".split():
    case(getattr(special, name), (2,), before=(1.5,), complex=True, thorough=name not in ("ive", "hankel1e"))
for name in "jve hankel2 hankel1e".split():
    case(getattr(special, name), float, (2,), thorough=True)
for name in "spherical_yn spherical_in spherical_kn".split():
    case(getattr(special, name), (2,), before=(np.array([[0], [2]]),), complex=True, thorough=True)
for name in "yn ive polygamma zeta".split():
    case(getattr(special, name), (3,), before=(np.array([[2], [3]]),))
for name in "pdtr pdtrc".split():
    case(getattr(special, name), (3,), before=(2,), thorough=True)
for name in "cosm1 sindg cosdg".split():
    case(getattr(special, name), (3,), thorough=True)
case(special.hyp0f1, (3,), before=(1.5,), thorough=True)
case(special.rgamma, lambda rng: np.array([-2.0, -1.0, 0.0]))
for name in "jv yv iv kv ive kve gammainc gammaincc gammaincinv gammainccinv stdtr stdtrit".split():
    case(getattr(special, name), (2, 1), (2,), thorough=name not in ("kv", "gammaincc"))
for name in "chdtr chdtrc chdtri boxcox boxcox1p ellipkinc ellipeinc".split():
    case(getattr(special, name), float, (2,), thorough=True)
for name in "betainc betaincc betaincinv betainccinv hyp1f1 gdtr gdtrc fdtr fdtrc fdtri".split():
    case(getattr(special, name), float, (), (2,), thorough=True)
sample(special.multigammaln, lambda a: special.multigammaln(a + 2, 3), (2,))
sample(special.softmax, lambda x: (special.softmax(x), special.softmax(x, axis=0)), (2, 3))
sample(special.log_softmax, lambda x: (special.log_softmax(x), special.log_softmax(x, -1)), (2, 3))
sample([special.logsumexp, log_sum_exp], lambda x: special.logsumexp([x[0], x[1]]), (2,), complex=True)
sample(
    special.logsumexp,
    lambda x: (special.logsumexp(x, 1), special.logsumexp(x, (0, 2), keepdims=True)),
    (2, 3, 2),
)
sample([special.logsumexp, signed_log_sum_exp], lambda a, b: special.logsumexp(a, b=b), (3,), (2, 1))
sample(special.logsumexp, lambda a, b: special.logsumexp(a, 1, b, return_sign=True), (2, 3), signed(3))
sample(
    special.voigt_profile, lambda x, sigma, gamma: special.voigt_profile(x, sigma, gamma), (2, 3), (3,), float
)
for name in "exprel ellipk ellipe".split():
    case(getattr(special, name), lambda rng: np.array([-30.0, -1.4, 0.0, 1e-9, 0.6, 0.95]))
case(special.hyp2f1, float, (), (2, 1), (2,), thorough=True)
sample(
    special.spherical_jn,
    lambda z: (
        special.spherical_jn(np.array([[0], [1], [3]]), z),
        special.spherical_jn(2, z, derivative=True),
    ),
    lambda rng: np.array([-1.4, 0.0, 0.6, 7.0]),
)

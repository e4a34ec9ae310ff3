from ops.table import sample
from scipy import special

sample(special.fresnel, lambda x: special.fresnel(x), (3,), complex=True)
sample(special.sici, lambda x: special.sici(x), (3,), complex=True, thorough=True)
sample(special.airy, lambda x: special.airy(x), (3,), complex=True, thorough=True)

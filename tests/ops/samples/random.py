import numpy as np
from ops.table import sample


def draws(make, name, count):
    def draw(a, b):
        rng = make(0)
        method = getattr(rng, name)
        first = (2.0 if name == "gamma" else a - 1,)[: count - 1]
        # The last draw shows that the stream has advanced as far as it should.
        return (
            method(*first, b),
            method(*first, b[0, 0], size=(2, 3)),
            method(*first, b[0, 0]),
            a * rng.random(),
        )

    sample(getattr(type(make(0)), name), draw, (3,), (2, 1))


for make in (np.random.default_rng, np.random.RandomState):
    for name in "normal laplace logistic gumbel uniform lognormal gamma".split():
        draws(make, name, 2)
    for name in ("exponential", "rayleigh"):
        draws(make, name, 1)


def global_stream(loc, scale):
    np.random.seed(0)
    return np.random.normal(loc, scale), np.random.uniform(high=scale, size=2), np.random.normal(loc=[loc, 1])


sample(np.random.normal, global_stream, float, float)

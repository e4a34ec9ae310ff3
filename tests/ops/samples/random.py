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


def rearrangements(make):
    def draw(x):
        rng, rows, items = make(0), x * 1, [*x[0]]
        rng.shuffle(rows)
        rng.shuffle(items)
        return rows, np.array(items), rng.permutation(x), rng.choice(x[0], 4), rng.choice(x[1]) * rng.random()

    def correlated(mean, root):
        rng = make(0)
        cov = root @ root.T + np.eye(2)
        return rng.multivariate_normal(mean, cov, 3), rng.multivariate_normal(mean, cov) * rng.random()

    cls = type(make(0))
    sample([cls.shuffle, cls.permutation, cls.choice], draw, (4, 3), thorough=cls is np.random.RandomState)
    sample(cls.multivariate_normal, correlated, (2,), (2, 2), single=False, thorough=True)


rearrangements(np.random.default_rng)
rearrangements(np.random.RandomState)

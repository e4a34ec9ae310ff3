from ops.table import sample
from scipy.spatial.distance import cdist, pdist, squareform


def case(metric, **options):
    sample(
        [cdist, pdist],
        lambda a, b: [cdist(a, b, metric, **options), pdist(a, metric, **options)],
        (4, 3),
        (2, 3),
    )


case("euclidean")
case("sqeuclidean")
case("cityblock")
case("cosine")
case("minkowski")
case("minkowski", p=3)
sample(cdist, lambda a: cdist(a, a), (3, 2))
sample(
    squareform,
    lambda v, m: [squareform(v), squareform(m, checks=False), squareform(squareform(v))],
    (6,),
    (3, 3),
)
sample(
    [cdist, pdist],
    lambda a, b: [cdist(a, b, "chebyshev"), pdist(a, "correlation"), pdist(a, "braycurtis")],
    (4, 3),
    (2, 3),
    thorough=True,
)


def weighted(a, b, w):
    metrics = "euclidean sqeuclidean cityblock cosine correlation braycurtis canberra".split()
    return [cdist(a, b, "minkowski", p=3, w=w), *[pdist(a, metric, w=w) for metric in metrics]]


def standardised(a, b, m):
    given = cdist(a, a, "mahalanobis", VI=m @ m.T + m), pdist(a, "seuclidean", V=m[0])
    return [*given, cdist(a, b, "mahalanobis"), cdist(a, b, "seuclidean"), pdist(a, "canberra")]


sample([cdist, pdist], weighted, (4, 3), (2, 3), (3,), thorough=True)
sample([cdist, pdist], standardised, (4, 2), (2, 2), (2, 2), thorough=True)

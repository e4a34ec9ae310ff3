import numpy as np
from ops.table import sample

from adjoint.runtime import arrays, lanes, products, ranges, sequences, special, surgery

sample(arrays.unbroadcast, lambda x: arrays.unbroadcast(x, (1, 3)), (2, 4, 3), complex=True)
sample(arrays.expand, lambda x: arrays.expand(x, (2, 4, 3)) * 2, (1, 3), complex=True)
sample(arrays.unreduce, lambda x: arrays.unreduce(x, (2, 4, 3), 1) * 2, (2, 3), complex=True)
sample(arrays.scatter, lambda x: arrays.scatter(x, np.array([0, 2, 0]), (4,)), (3,), complex=True)
sample([arrays.cast, arrays.own], lambda x: (arrays.cast(x, np.float64), arrays.own(x)), (3,), complex=True)
sample(surgery.checked, lambda x: surgery.checked(x, (3,), "x", True) * 2, (2, 3))
sample(surgery.distinct, lambda x: surgery.distinct(x), (3,))
sample(arrays.add_lists, lambda x, y: arrays.add_lists([x, y], [y, x * y]), (3,), (3,))
sample(lanes.add_up, lambda start, terms: lanes.add_up(start, terms), float, (4,), complex=True)
sample(lanes.row_dots, lambda a, b: lanes.row_dots(a, b), (4, 3), (4, 3), complex=True)
sample(special.exp_share, lambda x, y: special.exp_share(x, y), (2, 3), (3,))
sample(special.sinc_derivative, lambda x: special.sinc_derivative(2 * x - 1, 2), (6,))
sample(special.bessel_i, lambda x: special.bessel_i(5 * x, 2), (3,))
sample(special.polygamma, lambda x: (special.polygamma(x, 1), special.polygamma(x - 2.2, 2)), float)
sample(sequences.shift, lambda x: (sequences.shift(x, 1, 0, 1), sequences.shift(x, -1, -1)), (2, 3))
sample(
    sequences.recur,
    lambda a, b: (sequences.recur(a, b, 1), sequences.recur(a, b, -1, True)),
    (2, 5),
    (2, 5),
    complex=True,
)
sample(products.over, lambda a, b: products.over(a, b), (2, 3), (3,), complex=True)
sample(special.quiet_gamma, lambda x: special.quiet_gamma(x * x + 0.5), ())
sample(special.quiet_lgamma, lambda x: special.quiet_lgamma(x * x + 0.5), ())
sample(special.sech_squared, lambda x: special.sech_squared(x), (3,), complex=True)
sample(special.log1p_square, lambda x: special.log1p_square(x), (3,))
sample(
    special.product_of_others,
    lambda product, x, whole: special.product_of_others(product, x, whole, np.array([[True], [False]])),
    (2, 3),
    (2, 3),
    (2, 1),
    complex=True,
)
sample(ranges.norm_divisor, lambda x: ranges.norm_divisor(np.linalg.norm(x, axis=1), x, 1), (2, 3))
sample(
    ranges.cumprod_derivative,
    lambda t, a: ranges.cumprod_derivative(t * a, t, a, np.cumprod(a, 1), 1, False),
    (2, 3),
    (2, 3),
)

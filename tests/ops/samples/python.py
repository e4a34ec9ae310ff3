import copy
import functools
import math
import operator
import statistics

import numpy as np
from ops.table import sample

sample(sum, lambda x, y: (sum(x), sum([y, y * y], y)), (3, 2), float, complex=True)
sample([math.fsum, math.prod], lambda x: (math.fsum(x * x), math.prod(x, start=2)), (3,))
sample(functools.reduce, lambda x: functools.reduce(operator.mul, x), (3, 2), complex=True)
sample(operator.call, lambda x: operator.call(np.sin, x), (3,))
sample(
    [np.ndarray.__copy__, ".__copy__", copy.deepcopy],
    lambda x: (x.__copy__(), copy.deepcopy({"x": [x]})["x"][0]),
    (3,),
)
if hasattr(math, "sumprod"):
    sample(math.sumprod, lambda x, y: math.sumprod(x, y), (3,), (3,))
if hasattr(math, "fma"):
    sample(math.fma, lambda x, y: math.fma(x, y, x), float, float)
sample(
    statistics.mean,
    lambda x: (statistics.mean(x), x[statistics.mean([0, 2])] * statistics.mean(x.tolist())),
    (3,),
)
sample(statistics.fmean, lambda x: statistics.fmean(v * v for v in x), (3,))
# The precision in which it weighs float32 depends on the version of Python.
sample(statistics.fmean, lambda x, w: statistics.fmean(x, w), (3,), (3,), single=False)

import numpy as np
from ops.table import sample


def on_both_sides(f):
    sample(f, lambda x: (f(x * 0.9), f(-2 - x)), (3,))


for name in "sqrt log log2 log10 arccos arcsin arctanh".split():
    on_both_sides(getattr(np.emath, name))
for function in (np.emath.power, np.emath.logn):
    sample(function, lambda x, y, f=function: (f(x, y), f(-x, y), f(x, -2)), (3,), (), thorough=True)

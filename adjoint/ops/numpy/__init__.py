"""The records of NumPy's functions, with the operators and the functions of `math` and `cmath` that mean the same.

`transcendental` has the simplest, and `shape` the linear ones. A new file goes into `registry.FAMILIES`.
"""

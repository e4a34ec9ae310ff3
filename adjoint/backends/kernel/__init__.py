"""The Numba back end: loops and chains of array operations become kernels, under a Python driver.

`outlining` chooses the statements. `lowering` and `regions` turn them into scalar loops, `fusion` and
`simplify` improve those, and `text` prints them. At run time `kernel` has `jit` compile that text.
"""

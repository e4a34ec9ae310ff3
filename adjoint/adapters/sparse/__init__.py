"""scipy.sparse. Begin with `entries`, which says how a differentiated matrix is held.

`adapter` sends each call to an operation of `moving` or `computing`, and `solves` adapts the solvers.
The iterative methods in `solves`, `least_squares`, `eigenpairs` and `exponentials` see a matrix through `operators`.
`specialising` compiles products with a matrix that exists before the call.
"""

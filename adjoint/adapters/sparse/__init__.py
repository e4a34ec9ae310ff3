"""scipy.sparse. Begin with `entries`, which says how a differentiated matrix is held.

`adapter` sends each call to an operation of `moving` or `arithmetic`, and `linalg` adapts the solvers.
`specialising` compiles products with a matrix that exists before the call.
"""

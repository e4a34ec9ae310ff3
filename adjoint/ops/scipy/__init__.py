"""The rules for SciPy. A file is loaded only once the user has imported its part of SciPy.

`special` has the simplest. Solvers that call back, sparse matrices and interpolators are no plain functions:
`dispatch/science` takes those apart, into the operations of `integrate` and `sparse` among others.
"""

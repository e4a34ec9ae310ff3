"""Adapters for what no rule can describe: SciPy's solvers, sparse matrices and interpolators, and pandas.

Each lets the library compute its result, and then attaches a derivative, by `calls.apply` on functions that
have rules. `ops/hooks` says which module's `adapt` is asked about which library. Begin with `common`,
and then `solvers/roots`, which shows the method at its simplest.
"""

"""Solvers that call back: the derivative is that of the exact solution, not of the iteration.

`optimization` adapts scipy.optimize, through `roots` and `fitting`. Those and `adjoint.implicit` rest on
`isolation` and `inverses`. `integration` adapts scipy.integrate: `quad` through `quadrature`, and the ODE solvers
through `odes`, `sensitivities`, `rates`, `tolerances`, `noise` and `pieces`. All differentiate the user's function
with `callbacks`. `jump_search` finds where it is not smooth, from the `piecewise` calls that `recording` notes, and
`jump_terms` judges whether that matters.
"""

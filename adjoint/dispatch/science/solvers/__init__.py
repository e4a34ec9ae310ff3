"""SciPy's solvers that call back: the derivative is that of the exact solution, not of the iteration.

`optimization` adapts scipy.optimize, through `roots` and `fitting`. `integration` adapts scipy.integrate,
through `odes` and `sensitivities`. All differentiate the user's function with `callbacks`, and `jumps` looks
for what would make an integral's derivative wrong.
"""

"""scipy.interpolate. `interpolators`, `grids` and `scattered` adapt its classes to the plain formulas in `splines`.

`specialising` compiles the calls that need no derivative.
"""

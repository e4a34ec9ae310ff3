"""scipy.interpolate. `interpolators` adapts its classes to the plain formulas in `splines`."""

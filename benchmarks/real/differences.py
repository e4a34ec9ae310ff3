"""Checks a gradient against central differences, in a few random directions."""

import math

import numpy as np

DIRECTIONS = 3
STEPS = (1e-6, 1e-5, 1e-7, 1e-4, 1e-8)  # relative; which is best depends on f's noise and its kinks
TOLERANCE = 1e-5


def disagreement(f, x, value, gradient):
    """How the derivative differs from f and its central differences, if it does."""
    if not math.isclose(value, expected := f(x.copy()), rel_tol=1e-9):
        return f"the value is {value}, and f's is {expected}"
    rng = np.random.default_rng(0)
    for _ in range(DIRECTIONS):
        direction = rng.normal(size=x.shape) * np.where(x == 0, 1, x)
        terms, slopes = gradient * direction, []
        for step in STEPS:
            slopes.append((f(x + step * direction) - f(x - step * direction)) / (2 * step))
            if abs(slopes[-1] - terms.sum()) <= TOLERANCE * np.linalg.norm(terms) < math.inf:
                break
        else:
            return f"a slope is {terms.sum():.8g}, and differences give {np.array(slopes)}"
    return None

"""Well-conditioned inputs for the samples of linear algebra."""

import numpy as np


def dominant(*shape):
    """Its diagonal dominates, so either triangle is positive definite and the eigenvalues are apart."""
    return lambda rng: (
        rng.uniform(-0.4, 0.4, shape) + np.eye(*shape[-2:]) * (2.0 + 1.5 * np.arange(shape[-1]))
    )


def signed(*shape):
    return lambda rng: rng.uniform(0.3, 1.5, shape) * rng.choice([-1.0, 1.0], shape)

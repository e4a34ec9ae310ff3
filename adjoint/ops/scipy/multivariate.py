"""scipy.stats: the distributions of several variables."""

from typing import Any

import numpy as np
from scipy import linalg, special, stats

from adjoint.errors import refuse
from adjoint.ops.registry import composite, constant
from adjoint.ops.scipy.stats import LOG_2PI, as_exponential
from adjoint.ops.scipy.systems import substituted
from adjoint.ops.traits import Trait
from adjoint.runtime.special import frozen


def is_singular(factor: Any) -> bool:
    """SciPy's test, of the covariance with this factor. An estimate of the condition spares most the eigenvalues."""
    size = np.abs(factor)
    if linalg.lapack.dpocon(factor, (size @ size.sum(0)).max(), "L")[0] > 1e-7:
        return False
    spread = linalg.svdvals(factor)
    return bool(spread[-1] ** 2 <= 1e6 * np.finfo(float).eps * spread[0] ** 2)


def is_singular_in_kernel(factor: Any) -> Any:
    """Of a covariance. One whose condition may be near SciPy's limit is left to the rule."""
    if np.sum(factor**2) * np.sum(substituted(factor, np.eye(len(factor)), False) ** 2) > 1e9:
        raise ValueError
    return False


constant(is_singular, tie=None, traits=Trait.STATIC_TYPE, kernel=is_singular_in_kernel)


def covariance_factor(mean: Any, cov: Any, allow_singular: Any = False) -> Any:
    """SciPy reads only the lower triangle too. A number or a vector stands for a diagonal matrix."""
    if isinstance(cov, stats.Covariance):
        refuse("the rule for `multivariate_normal` does not take a `Covariance`", "pass the matrix itself.")
    cov = np.asarray(cov, np.float64)
    n = np.size(mean) if mean is not None else np.shape(cov)[0] if cov.ndim == 2 else 1
    matrix = cov if cov.ndim == 2 else np.diag(cov) if cov.ndim == 1 else cov * np.eye(n)
    if np.ndim(mean) > 1 or matrix.shape != (n, n):
        raise ValueError(f"Dimension mismatch: 'cov' is of shape {cov.shape}, but 'mean' has length {n}.")
    if allow_singular:
        spread = np.linalg.eigvalsh(frozen(np.asarray_chkfinite(matrix)))
        if spread[0] <= 2e6 * np.finfo(float).eps * spread[-1]:
            refuse("`multivariate_normal` is given a singular covariance", "add a little to the diagonal.")
    return linalg.cholesky(matrix, True)


def log_normaliser(factor: Any) -> Any:
    return np.sum(np.log(np.diagonal(factor))) + 0.5 * len(factor) * LOG_2PI


@composite(stats.multivariate_normal.logpdf)
def multivariate_normal_logpdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    factor, x = covariance_factor(mean, cov, allow_singular), np.asarray(x, np.float64)
    if is_singular(factor):
        raise np.linalg.LinAlgError(
            "When `allow_singular is False`, the input matrix must be positive definite."
        )
    n = len(factor)
    points = x[..., None] if x.ndim == 0 or (x.ndim == 1 and n == 1) else x
    centred = points - (np.zeros(n) if mean is None else np.asarray(mean))
    z = linalg.solve_triangular(factor, np.reshape(centred, (-1, n)).T, lower=True, check_finite=False)
    return np.squeeze(np.reshape(-0.5 * np.sum(z * z, 0) - log_normaliser(factor), centred.shape[:-1]))[()]


@composite(stats.multivariate_normal.entropy)
def multivariate_normal_entropy(mean: Any = None, cov: Any = 1) -> Any:
    factor = covariance_factor(mean, cov)
    if is_singular(factor):
        refuse(
            "the rule for `entropy` does not take a covariance that SciPy finds singular",
            "rescale the variables.",
        )
    return log_normaliser(factor) + 0.5 * len(factor)


@composite(stats.dirichlet.logpdf)
def dirichlet_logpdf(x: Any, alpha: Any) -> Any:
    x, alpha = np.asarray(x), np.asarray(alpha)
    if alpha.ndim != 1 or np.any(alpha <= 0):
        raise ValueError("Parameter vector 'a' must be one dimensional, with entries greater than 0")
    if len(x) == len(alpha) - 1:
        x = np.concatenate([x, 1 - np.sum(x, 0, keepdims=True)])
    powers = np.reshape(alpha - 1, (-1,) + (1,) * (x.ndim - 1))
    if len(x) != len(alpha) or np.any((x < 0) | (x > 1)) or np.any(np.abs(np.sum(x, 0) - 1) > 1e-9):
        raise ValueError("The input vector 'x' must lie within the normal simplex.")
    if np.any((x == 0) & (powers < 0)):
        raise ValueError("Each entry in 'x' must be greater than zero if its alpha is less than one.")
    log_beta = np.sum(special.gammaln(alpha)) - special.gammaln(np.sum(alpha))
    return np.squeeze(np.sum(special.xlogy(powers, x), 0) - log_beta)[()]


for distribution in (stats.multivariate_normal, stats.dirichlet):
    as_exponential(distribution.pdf, distribution.logpdf)


# Kernel density estimates


def kernel_exponents(kde: Any, points: Any) -> Any:
    """The log density of each kernel, along the last axis, at each point."""
    points = np.atleast_2d(points)
    if points.shape == (1, kde.d):
        points = points.T
    if len(points) != kde.d:
        raise ValueError(f"points have dimension {len(points)}, dataset has dimension {kde.d}")
    factor = kde.cho_cov
    at, centres = (linalg.solve_triangular(factor, x, lower=True) for x in (points, kde.dataset))
    gaps = at[:, :, None] - centres[:, None]
    return -0.5 * (np.sum(gaps * gaps, 0) + kde.d * LOG_2PI) - np.sum(np.log(np.diagonal(factor)))


@composite(stats.gaussian_kde.evaluate)
def kde_evaluate(self: Any, points: Any) -> Any:
    return np.exp(kernel_exponents(self, points)) @ self.weights


@composite(stats.gaussian_kde.logpdf)
def kde_logpdf(self: Any, x: Any) -> Any:
    return special.logsumexp(kernel_exponents(self, x), axis=1, b=self.weights)

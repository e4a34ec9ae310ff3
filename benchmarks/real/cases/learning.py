"""Small neural networks and Gaussian processes."""

import copy

import numpy as np


def sklearn_perceptron():
    """scikit-learn: a perceptron's loss by its weights."""
    from sklearn.neural_network import MLPRegressor

    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(1000, 16))
    targets = np.sin(inputs[:, 0]) + inputs[:, 1] * inputs[:, 2]
    fitted = MLPRegressor(hidden_layer_sizes=(64, 64), activation="tanh", random_state=0).partial_fit(
        inputs, targets
    )

    def loss(x):
        network = copy.copy(fitted)
        network.coefs_ = [x[:16], x[16:80], x[80:].T]
        return np.mean((network._forward_pass_fast(inputs, check_input=False)[:, 0] - targets) ** 2)

    return loss, np.vstack([*fitted.coefs_[:2], fitted.coefs_[2].T])


def sklearn_gaussian_process():
    """scikit-learn: Gaussian process kernels by their parameters."""
    from scipy.linalg import cho_solve, cholesky
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    inputs = np.random.default_rng(0).normal(size=(200, 3))
    targets = np.sin(inputs).sum(axis=1)

    def deviance(x):
        kernel = ConstantKernel(x[0]) * Matern(x[2:], nu=2.5) + WhiteKernel(x[1])
        factor = cholesky(kernel(inputs), lower=True)
        return targets @ cho_solve((factor, True), targets) + 2 * np.log(np.diag(factor)).sum()

    return deviance, [1.3, 0.05, 1.1, 1.6, 0.9]

"""Samples a robust regression's posterior by Hamiltonian Monte Carlo, all of it inside `numba.njit`.

`python hmc.py posterior.png` also draws the samples.
"""

import sys

import numpy as np
from numba import njit

import adjoint

TRUTH = {"intercept": 1.0, "slope": 2.0, "log scale": -0.7}


@njit
def energy(q, x, y):
    """Minus the log of the posterior: Student-t noise with 4 degrees of freedom, and wide normal priors."""
    total = np.sum(q * q) / 200
    for i in range(len(x)):
        z = (y[i] - q[0] - q[1] * x[i]) * np.exp(-q[2])
        total += q[2] + 2.5 * np.log1p(z * z / 4)
    return total


gradient = adjoint.grad(energy)


@njit
def sample(x, y, count, step=0.03, leaps=10):
    np.random.seed(0)
    q, samples, accepted = np.zeros(3), np.empty((count, 3)), 0
    for k in range(count):
        kick = np.random.randn(3)
        position, momentum = q, kick - step / 2 * gradient(q, x, y)
        for leap in range(np.random.randint(1, leaps + 1), 0, -1):
            position = position + step * momentum
            momentum = momentum - (step if leap > 1 else step / 2) * gradient(position, x, y)
        gain = energy(q, x, y) - energy(position, x, y) + np.sum(kick**2 - momentum**2) / 2
        if np.log(np.random.random()) < gain:
            q, accepted = position, accepted + 1
        samples[k] = q
    return samples, accepted / count


def main(picture=None):
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    y = TRUTH["intercept"] + TRUTH["slope"] * x + np.exp(TRUTH["log scale"]) * rng.standard_t(4, len(x))
    samples, acceptance = sample(x, y, 5000)
    samples = samples[500:]
    print(f"{acceptance:.0%} of the proposals were accepted")
    for (name, truth), column in zip(TRUTH.items(), samples.T):
        print(f"{name:10}{column.mean():6.2f} +- {column.std():.2f}   (truth {truth})")
    if picture:
        plot(samples, picture)
    return samples, acceptance


def plot(samples, picture):
    from matplotlib.figure import Figure

    figure = Figure((8, 2.8), layout="constrained")
    for axes, (name, truth), column in zip(figure.subplots(1, 3, sharey=True), TRUTH.items(), samples.T):
        axes.hist(column, 40)
        axes.axvline(truth, color="black")
        axes.set_xlabel(name)
    figure.suptitle("Posterior samples, and the truth (line)")
    figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Fits the rates and the starting populations of a predator-prey model, through `solve_ivp`.

`python ode_fit.py fit.png` also draws the fit.
"""

import sys

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import adjoint

TRUTH = np.array([0.55, 0.028, 0.024, 0.8, 34.0, 6.0])
YEARS = np.arange(21.0)


def rates(t, populations, birth, predation, growth, death):
    prey, predators = populations
    return [(birth - predation * predators) * prey, (growth * prey - death) * predators]


def populations(parameters, times):
    return solve_ivp(rates, (0, times[-1]), parameters[4:], t_eval=times, args=parameters[:4], rtol=1e-6).y


def residuals(logs, counts):
    return np.log(populations(np.exp(logs), YEARS) / counts).ravel()


def main(picture=None):
    counts = populations(TRUTH, YEARS) * np.random.default_rng(0).lognormal(0, 0.1, (2, len(YEARS)))
    start = np.log([0.6, 0.03, 0.03, 0.7, 30, 5])
    fit = least_squares(residuals, start, adjoint.jacobian(residuals), args=(counts,))
    print(f"fitted {np.exp(fit.x).round(3).tolist()} with {fit.njev} Jacobians\ntruth  {TRUTH.tolist()}")
    if picture:
        plot(np.exp(fit.x), counts, picture)
    return np.exp(fit.x)


def plot(parameters, counts, picture):
    from matplotlib.figure import Figure

    axes, times = Figure((7, 3.5), layout="constrained").subplots(), np.linspace(0, 20, 300)
    for name, curve, points in zip(["prey", "predators"], populations(parameters, times), counts):
        (line,) = axes.plot(times, curve, label=name)
        axes.plot(YEARS, points, "o", color=line.get_color())
    axes.set(xlabel="year", ylabel="thousands", title="Counts (dots) and the fitted model (lines)")
    axes.figure.legend(loc="outside right upper")
    axes.figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])

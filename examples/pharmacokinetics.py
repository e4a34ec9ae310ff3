"""Fits a patient's absorption, lag time, clearance and volume to blood levels after repeated oral doses.

Levels below the assay's limit are censored. Standard errors come from the Hessian of the likelihood.
`python pharmacokinetics.py fit.png` also draws the fit.
"""

import sys

import numpy as np
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

import adjoint

TRUTH = {
    "release, h": 1.3,
    "lag, h": 0.7,
    "absorption, 1/h": 1.6,
    "clearance, l/h": 9.0,
    "volume, l": 30.0,
    "noise": 0.1,
}
DOSES = [(0.0, 200.0), (12.0, 100.0), (24.0, 100.0)]  # hours, mg
AFTER_A_DOSE = np.array([0.5, 1, 1.25, 1.5, 2.25, 3, 4, 6, 9, 11.5])
HOURS = np.concatenate([AFTER_A_DOSE, 12 + AFTER_A_DOSE, 24 + AFTER_A_DOSE, [38, 42]])
LIMIT = 0.15  # mg/l, the least that the assay can measure


def levels(parameters, hours):
    release, lag, absorption, clearance, volume = parameters[:5]

    def rates(t, amounts):
        gut, blood = amounts
        released = 0.0
        for given, dose in DOSES:
            if given + lag < t < given + lag + release:
                released += dose / release
        return [released - absorption * gut, absorption * gut - clearance / volume * blood]

    amounts = solve_ivp(rates, (0, hours[-1]), [0, 0], t_eval=hours, max_step=0.5, rtol=1e-7, atol=1e-8).y
    return amounts[1] / volume


def negative_log_likelihood(logs, measured):
    parameters = np.exp(logs)
    expected = levels(parameters, HOURS)
    spread = np.hypot(parameters[5] * expected, 0.03)
    is_censored = measured < LIMIT
    seen = stats.norm.logpdf(measured, expected, spread)
    unseen = stats.norm.logcdf(LIMIT, expected, spread)
    return -np.sum(np.where(is_censored, unseen, seen))


def main(picture=None):
    truth = np.array([*TRUTH.values()])
    expected = levels(truth, HOURS)
    measured = np.random.default_rng(0).normal(expected, np.hypot(truth[5] * expected, 0.03))
    measured[measured < LIMIT] = 0.0

    start = np.log([1.1, 0.6, 1.2, 7.0, 25.0, 0.2])
    objective = adjoint.value_and_grad(negative_log_likelihood)
    bounds = np.column_stack([start - 1, start + 1])
    fit = minimize(objective, start, (measured,), "L-BFGS-B", jac=True, bounds=bounds, options={"gtol": 0.3})
    covariance = np.linalg.inv(adjoint.hessian(negative_log_likelihood)(fit.x, measured))
    estimates = np.exp(fit.x)
    errors = estimates * np.sqrt(np.diag(covariance))

    print(
        f"{np.sum(measured < LIMIT)} of {len(HOURS)} levels are censored. The fit took {fit.nfev} gradients."
    )
    for name, estimate, error in zip(TRUTH, estimates, errors):
        print(f"{name:16}{estimate:8.3f} +- {error:.3f}   (truth {TRUTH[name]})")
    if picture:
        plot(estimates, measured, picture)
    return estimates, errors


def plot(parameters, measured, picture):
    from matplotlib.figure import Figure

    axes, hours = Figure((7, 3.5), layout="constrained").subplots(), np.linspace(0, HOURS[-1], 500)
    is_censored = measured < LIMIT
    axes.plot(hours, levels(parameters, hours), label="fit")
    axes.plot(HOURS[~is_censored], measured[~is_censored], "o", label="measured")
    axes.plot(HOURS[is_censored], np.full(is_censored.sum(), LIMIT), "v", label="below the limit")
    axes.set(xlabel="hours", ylabel="mg/l", title="Blood levels after three oral doses")
    axes.legend()
    axes.figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])

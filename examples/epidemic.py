"""Fits an SIR epidemic model to daily counts by gradient descent, and shows the gradient's source."""

import numpy as np

import adjoint

# Boys confined to bed on each day of an influenza outbreak at an English boarding school in 1978, as
# commonly read off the chart in the British Medical Journal's report of it.
IN_BED = np.array([3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4])
BOYS = 763


def misfit(log_rates, observed, substeps=10):
    beta, gamma = np.exp(log_rates)
    susceptible, infected = BOYS - 1.0, 1.0
    predicted = np.zeros(len(observed))
    for day in range(len(observed)):
        for _ in range(substeps):
            new_cases = beta * susceptible * infected / BOYS / substeps
            susceptible -= new_cases
            infected += new_cases - gamma * infected / substeps
        predicted[day] = infected
    return np.mean((predicted - observed) ** 2) / BOYS


if __name__ == "__main__":
    misfit_and_gradient = adjoint.value_and_grad(misfit)
    log_rates = np.log([1.0, 0.3])
    for step in range(101):
        value, gradient = misfit_and_gradient(log_rates, IN_BED)
        log_rates -= 0.002 * gradient
        if step % 20 == 0:
            print(f"step {step:3}: off by {np.sqrt(value * BOYS):5.1f} boys on a typical day")
    beta, gamma = np.exp(log_rates)
    print(f"beta = {beta:.2f} a day, gamma = {gamma:.2f} a day, R0 = {beta / gamma:.1f}\n")
    print(adjoint.source(misfit_and_gradient))

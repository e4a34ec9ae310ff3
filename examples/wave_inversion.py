"""Finds a slow layer in a rod from the echoes of one pulse, with native loops and a checkpointed time loop.

`python wave_inversion.py speeds.png` also draws the result.
"""

import sys

import numpy as np
from scipy.optimize import minimize

import adjoint

CELLS, STEPS, RECEIVERS = 100, 600, np.array([5, 95])
X = np.linspace(0, 1, CELLS)
TRUTH = 0.7 - 0.1 * np.exp(-(((X - 0.6) / 0.06) ** 2))
PULSE = np.diff(np.exp(-(((np.arange(STEPS + 1) - 40) / 10) ** 2)))


def record(speed):
    """The signals at the receivers. Speeds are in cells per step."""
    before, now, signals = np.zeros(CELLS), np.zeros(CELLS), np.zeros((STEPS, 2))
    for t in adjoint.checkpointed(range(STEPS), snapshots=20):  # the pullback keeps 20 states, not 600
        after = np.zeros(CELLS)
        for i in range(1, CELLS - 1):
            after[i] = 2 * now[i] - before[i] + speed[i] ** 2 * (now[i + 1] - 2 * now[i] + now[i - 1])
        after[10] += PULSE[t]
        for k in range(2):
            signals[t, k] = after[RECEIVERS[k]]
        before, now = now, after
    return signals


def misfit(speed, observed):
    return np.sum((record(speed) - observed) ** 2) + np.sum(np.diff(speed) ** 2)


def main(picture=None, iterations=150):
    observed, start = record(TRUTH), np.full(CELLS, 0.7)
    objective = adjoint.value_and_grad(misfit)
    stable, options = [(0.4, 0.9)] * CELLS, {"maxiter": iterations}
    fit = minimize(objective, start, (observed,), "L-BFGS-B", jac=True, bounds=stable, options=options)
    print(f"misfit {misfit(start, observed):.1f} -> {fit.fun:.3f} in {fit.nit} iterations")
    print(
        f"the speeds were off by up to {np.abs(start - TRUTH).max():.3f}, and now by {np.abs(fit.x - TRUTH).max():.3f}"
    )
    if picture:
        plot({"start": start, "truth": TRUTH, "found": fit.x}, picture)
    return fit.x


def plot(speeds, picture):
    from matplotlib.figure import Figure

    axes = Figure((7, 3.5), layout="constrained").subplots()
    for (name, speed), style in zip(speeds.items(), [":", "-", "--"]):
        axes.plot(X, speed, style, label=name)
    axes.set(xlabel="position along the rod", ylabel="cells per step", title="Wave speed")
    axes.legend()
    axes.figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])

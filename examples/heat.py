"""Recovers the diffusivity of a rod from the energy that is left in it."""

import numpy as np

import adjoint


def heat(kappa, u0, steps):
    u = u0.copy()
    for _ in range(steps):
        lap = u[2:] - 2 * u[1:-1] + u[:-2]
        u[1:-1] += kappa * lap
    return np.sum(u**2)


if __name__ == "__main__":
    u0 = np.sin(np.linspace(0, np.pi, 30))
    measured = heat(0.23, u0, 200)
    energy_and_slope = adjoint.value_and_grad(heat, wrt="kappa")
    kappa = 0.05
    for _ in range(6):
        energy, slope = energy_and_slope(kappa, u0, 200)
        kappa -= (energy - measured) / slope
    print(f"kappa = {kappa:.6f}")

"""Samples the rates of an SIR epidemic with PyMC's NUTS, through SciPy's `solve_ivp`."""

import numpy as np
import pymc as pm
from scipy.integrate import solve_ivp

import adjoint

TRUTH = {"infection": 1.7, "recovery": 0.45}
DAYS, PEOPLE = np.arange(1.0, 15.0), 763


def rates(t, state, infection, recovery):
    susceptible, ill = state
    caught = infection * susceptible * ill / PEOPLE
    return [-caught, caught - recovery * ill]


def ill_by_day(infection, recovery):
    start = [PEOPLE - 1.0, 1.0]
    return solve_ivp(rates, (0, DAYS[-1]), start, t_eval=DAYS, args=(infection, recovery), rtol=1e-6).y[1]


def main(draws=500, chains=2):
    counts = np.random.default_rng(0).poisson(ill_by_day(**TRUTH))
    with pm.Model():  # with no bounds, the first steps of tuning would try rates that make the system stiff
        infection = pm.Uniform("infection", 1, 3)
        recovery = pm.Uniform("recovery", 0.2, 0.8)
        pm.Poisson("counts", adjoint.to_pytensor(ill_by_day)(infection, recovery), observed=counts)
        trace = pm.sample(draws, tune=draws, chains=chains, random_seed=0, progressbar=False)
    for name, truth in TRUTH.items():
        samples = trace.posterior[name].values
        print(f"{name}: {samples.mean():.3f} ± {samples.std():.3f} (truth {truth})")
    return trace


if __name__ == "__main__":
    main()

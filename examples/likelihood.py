"""Fits a Weibull model to censored lifetimes by maximum likelihood, with standard errors from the Hessian."""

import numpy as np
import pandas as pd
from scipy import optimize

import adjoint

TRUTH = {"log_shape": 0.5, "intercept": 2.0, "effects": np.array([-0.8, 0.3])}


def log_scale(p, machines):
    return p["intercept"] + machines[["load", "serviced"]] @ p["effects"]


def negative_log_likelihood(p, machines):
    z = np.exp(p["log_shape"]) * (np.log(machines.years) - log_scale(p, machines))
    return (np.exp(z) - machines.failed * (p["log_shape"] + z)).sum()


def simulate(count, rng):
    machines = pd.DataFrame({"load": rng.normal(size=count), "serviced": rng.integers(2, size=count)})
    life = np.exp(log_scale(TRUTH, machines)) * rng.weibull(np.exp(TRUTH["log_shape"]), count)
    return machines.assign(years=np.minimum(life, 12), failed=life < 12)


def main():
    machines = simulate(500, np.random.default_rng(0))
    start, unflatten = adjoint.flatten({"log_shape": 0.0, "intercept": 0.0, "effects": np.zeros(2)})

    def objective(vector, machines):
        return negative_log_likelihood(unflatten(vector), machines)

    hessian = adjoint.hessian(objective)
    fit = optimize.minimize(
        adjoint.value_and_grad(objective), start, (machines,), "trust-exact", jac=True, hess=hessian
    )
    errors = np.sqrt(np.diag(np.linalg.inv(hessian(fit.x, machines))))
    table = pd.DataFrame(
        {"estimate": fit.x, "standard error": errors, "truth": adjoint.flatten(TRUTH)[0]},
        index=["log shape", "intercept", "load", "serviced"],
    )
    print(table.round(3))
    return table


if __name__ == "__main__":
    main()

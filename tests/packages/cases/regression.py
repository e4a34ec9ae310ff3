"""Regression, fitting and tests of significance."""

import numpy as np


def _design(n=60, k=3):
    return np.column_stack([np.ones(n), np.random.default_rng(0).normal(size=(n, k - 1))])


def statsmodels_poisson_regression():
    """statsmodels: a fitted Poisson GLM's coefficient by the exposures."""
    import statsmodels.api as sm

    design = _design()
    counts = np.random.default_rng(1).poisson(np.exp(design @ [1.0, 0.4, -0.3]))

    def coefficient(exposure):
        return sm.GLM(counts, design, family=sm.families.Poisson(), exposure=exposure).fit().params[1]

    return coefficient, np.linspace(0.8, 1.3, 60)


def statsmodels_impulse_response():
    """statsmodels: a fitted VAR's impulse response by the data."""
    from statsmodels.tsa.api import VAR

    shocks = np.random.default_rng(0).normal(size=(62, 2))

    def response(series):
        return VAR(series).fit(2).irf(5).orth_irfs[:, 1, 0].sum()

    return response, shocks[2:] + 0.6 * shocks[1:-1, ::-1] + 0.2 * shocks[:-2]


def statsmodels_mixed_model():
    """statsmodels: a mixed model's likelihood by its covariance."""
    import statsmodels.api as sm
    from statsmodels.regression.mixed_linear_model import MixedLMParams

    rng = np.random.default_rng(1)
    design, groups = _design(), np.repeat(np.arange(6), 10)
    response = design @ [1.0, 0.5, -0.2] + rng.normal(size=6)[groups] + rng.normal(size=60)
    model = sm.MixedLM(response, design, groups, exog_re=design[:, :2])
    model.fit()

    def likelihood(x):
        covariance = np.array([[x[0], x[1]], [x[1], x[2]]])
        return model.loglike(MixedLMParams.from_components(np.zeros(3), cov_re=covariance))

    return likelihood, [0.9, 0.1, 0.4]


def _peak():
    t = np.linspace(-4, 6, 50)
    return t, 3 * np.exp(-((t - 1) ** 2) / 1.5) + 0.4 + 0.05 * t + np.random.default_rng(0).normal(
        0, 0.05, 50
    )


def lmfit_composite_model():
    """lmfit: a Voigt peak's misfit by its parameters."""
    from lmfit.models import LinearModel, VoigtModel

    t, y = _peak()
    model = VoigtModel() + LinearModel()

    def misfit(x):
        params = model.make_params(amplitude=x[0], center=x[1], sigma=x[2], slope=x[3], intercept=x[4])
        return np.sum((model.eval(params, x=t) - y) ** 2)

    return misfit, [6.0, 0.8, 0.6, 0.03, 0.3]


def lmfit_bounded_decay():
    """lmfit: a decay time, fitted within bounds, by the data."""
    from lmfit import create_params, minimize

    t = np.linspace(0, 5, 40)

    def residual(params, data):
        values = params.valuesdict()
        return values["amplitude"] * np.exp(-t / values["tau"]) - data

    def lifetime(data):
        params = create_params(amplitude={"value": 1, "min": 0}, tau={"value": 1, "min": 0.1, "max": 10})
        return minimize(residual, params, args=(data,)).params["tau"].value

    return lifetime, 2.5 * np.exp(-t / 1.4) + np.random.default_rng(0).normal(0, 0.03, 40)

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


def pingouin_power():
    """pingouin: the power of t-tests and ANOVA by effect size."""
    import pingouin as pg

    def power(x):
        return pg.power_ttest(d=x[0], n=x[1]) + pg.power_anova(eta_squared=x[2], k=3, n=x[1])

    return power, [0.5, 20.0, 0.1]


def pingouin_anova():
    """pingouin: an ANOVA's p-value by the scores."""
    import pandas as pd
    import pingouin as pg

    groups = np.repeat(["control", "low", "high"], 8)

    def significance(scores):
        table = pd.DataFrame({"score": scores, "group": groups})
        return pg.anova(table, dv="score", between="group")["p_unc"].iloc[0]

    return significance, np.random.default_rng(0).normal(np.repeat([5.0, 5.4, 6.0], 8))


def pingouin_partial_correlation():
    """pingouin: a partial correlation by the measurements."""
    import pandas as pd
    import pingouin as pg

    def correlation(x):
        table = pd.DataFrame(x, columns=["dose", "response", "age"])
        return pg.partial_corr(table, x="dose", y="response", covar="age")["r"].iloc[0]

    return correlation, np.random.default_rng(0).normal(size=(20, 3)) @ np.triu(np.ones((3, 3)))


def reliability_weibull_life():
    """reliability: a Weibull mixture's survival by its parameters."""
    from reliability.Distributions import Lognormal_Distribution, Mixture_Model, Weibull_Distribution

    def survival(x):
        parts = [Weibull_Distribution(alpha=x[0], beta=x[1]), Lognormal_Distribution(mu=x[2], sigma=0.4)]
        return Mixture_Model(parts, proportions=[0.3, 0.7]).SF(xvals=40.0, show_plot=False)

    return survival, [50.0, 2.0, 3.8]


def reliability_stress_strength():
    """reliability: the chance that stress exceeds strength, by both."""
    from reliability.Distributions import Gamma_Distribution, Weibull_Distribution
    from reliability.Other_functions import stress_strength

    def failure(x):
        stress, strength = (
            Weibull_Distribution(alpha=x[0], beta=3),
            Gamma_Distribution(alpha=x[1], beta=x[2], gamma=1),
        )
        return stress_strength(stress, strength, show_plot=False, print_results=False)

    return failure, [2.0, 1.2, 3.0]


def reliability_replacement():
    """reliability: the cost of preventive maintenance by failure parameters."""
    from reliability.Repairable_systems import optimal_replacement_time

    def cost(x):
        return optimal_replacement_time(
            cost_PM=1,
            cost_CM=x[0],
            weibull_alpha=x[1],
            weibull_beta=x[2],
            q=1,
            show_time_plot=False,
            show_ratio_plot=False,
            print_results=False,
        ).min_cost

    return cost, [5.0, 1000.0, 2.5]


def _ishigami(points, a, b):
    return np.sin(points[:, 0]) * (1 + b * points[:, 2] ** 4) + a * np.sin(points[:, 1]) ** 2


def _problem():
    return {"num_vars": 3, "names": ["x1", "x2", "x3"], "bounds": [[-np.pi, np.pi]] * 3}


def salib_sobol():
    """SALib: Sobol indices by the model's coefficients."""
    from SALib.analyze import sobol
    from SALib.sample.sobol import sample

    points = sample(_problem(), 32, seed=1)

    def share(x):
        indices = sobol.analyze(_problem(), _ishigami(points, *x), num_resamples=10, seed=1)
        return indices["S1"][0] + indices["ST"][2]

    return share, [7.0, 0.1]


def salib_morris():
    """SALib: Morris's elementary effects by the model's coefficients."""
    from SALib.analyze import morris
    from SALib.sample.morris import sample

    points = sample(_problem(), 10, num_levels=6, seed=1)

    def effect(x):
        found = morris.analyze(
            _problem(), points, _ishigami(points, *x), num_levels=6, num_resamples=10, seed=1
        )
        return found["mu_star"][1] + found["sigma"][0]

    return effect, [7.0, 0.1]


def salib_fourier():
    """SALib: FAST indices by the model's coefficients."""
    from SALib.analyze import fast
    from SALib.sample import fast_sampler

    points = fast_sampler.sample(_problem(), 129, seed=1)

    def share(x):
        return fast.analyze(_problem(), _ishigami(points, *x), num_resamples=5, seed=1)["S1"][1]

    return share, [7.0, 0.1]


def linearmodels_instruments():
    """linearmodels: a two-stage estimate and its error by the outcomes."""
    from linearmodels.iv import IV2SLS

    rng = np.random.default_rng(0)
    instruments, shock = rng.normal(size=(40, 2)), rng.normal(size=40)
    treatment = instruments @ [1.0, 0.5] + shock

    def bound(outcome):
        fit = IV2SLS(outcome, np.ones(40), treatment, instruments).fit(cov_type="robust")
        return fit.params.iloc[1] - 2 * fit.std_errors.iloc[1]

    return bound, 1 + 0.7 * treatment + shock + rng.normal(size=40)


def linearmodels_panel():
    """linearmodels: a fixed-effects coefficient by the regressor."""
    import pandas as pd
    from linearmodels.panel import PanelOLS

    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([list("abcde"), range(2000, 2006)], names=["firm", "year"])
    capital = rng.normal(size=30)
    output = pd.Series(0.4 * capital + np.repeat(rng.normal(size=5), 6) + rng.normal(0, 0.3, 30), index)

    def coefficient(x):
        return (
            PanelOLS(output, pd.DataFrame({"capital": x}, index), entity_effects=True).fit().params["capital"]
        )

    return coefficient, capital


def linearmodels_factor_premium():
    """linearmodels: a factor's risk premium by the portfolios' returns."""
    from linearmodels.asset_pricing import LinearFactorModel

    rng = np.random.default_rng(0)
    factors = rng.normal(0.5, 1, (40, 2))

    def premium(returns):
        return LinearFactorModel(returns, factors).fit().risk_premia.iloc[0]

    return premium, factors @ rng.uniform(0, 1.5, (2, 5)) + rng.normal(0, 0.5, (40, 5))

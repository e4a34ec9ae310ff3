"""Economics and finance."""

import numpy as np


def quantecon_permanent_income():
    """quantecon: an LQ problem's value by interest and discount."""
    from quantecon import LQ

    def value(x):
        rate, discount, income = x
        a = [[1 + rate, -2 + income], [0, 1]]
        problem = LQ(1.0, [[0.01, 0], [0, 0]], a, [[-1], [0]], [[0.25], [0]], beta=discount)
        p, policy, d = problem.stationary_values()
        return p[0, 0] + policy[0, 1] + d

    return value, [0.05, 0.94, 1.0]


def quantecon_tauchen():
    """quantecon: a discretised AR(1)'s stationary mean by its parameters."""
    import quantecon as qe

    def income(x):
        chain = qe.tauchen(7, x[0], x[1])
        return chain.stationary_distributions[0] @ np.exp(chain.state_values)

    return income, [0.9, 0.1]


def quantecon_dynamic_program():
    """quantecon: a dynamic program's value by utility and discount."""
    from quantecon.markov import DiscreteDP

    stock, stored = np.arange(9)[:, None], np.arange(4)
    moves = np.zeros((9, 4, 9))
    for a in stored:
        moves[:, a, a : a + 6] = 1 / 6

    def value(x):
        rewards = np.where(stored <= stock, (np.maximum(stock - stored, 0) + 0.1) ** x[0], -np.inf)
        return DiscreteDP(rewards, moves, x[1]).solve(method="policy_iteration").v.mean()

    return value, [0.5, 0.9]


def _prices():
    import pandas as pd

    rng = np.random.default_rng(0)
    returns = rng.normal(5e-4, 0.01, (80, 4)) * [1, 1.5, 0.7, 2] + rng.normal(0, 0.008, (80, 1))
    return pd.DataFrame(
        100 * np.cumprod(1 + returns, axis=0), pd.bdate_range("2020-01-01", periods=80), list("ABCD")
    )


def pyportfolioopt_black_litterman():
    """pyportfolioopt: Black-Litterman weights by the views."""
    from pypfopt import BlackLittermanModel, black_litterman, risk_models

    covariance = risk_models.sample_cov(_prices())
    caps = {"A": 5.0, "B": 2.0, "C": 3.0, "D": 1.0}

    def weight(x):
        prior = black_litterman.market_implied_prior_returns(caps, x[2], covariance)
        model = BlackLittermanModel(covariance, pi=prior, absolute_views={"A": x[0], "D": x[1]})
        return model.bl_weights()["A"]

    return weight, [0.12, 0.05, 2.5]


def pyportfolioopt_shrinkage():
    """pyportfolioopt: a Sharpe ratio with shrunk covariance by prices."""
    import pandas as pd
    from pypfopt import expected_returns, objective_functions, risk_models

    known = _prices()

    def sharpe(x):
        prices = pd.DataFrame(x, known.index, known.columns)
        mean = expected_returns.mean_historical_return(prices)
        covariance = risk_models.CovarianceShrinkage(prices).ledoit_wolf()
        return objective_functions.sharpe_ratio(np.full(4, 0.25), mean, covariance, negative=False)

    return sharpe, known.to_numpy()


def pyportfolioopt_risk_parity():
    """pyportfolioopt: a hierarchical risk parity weight by the returns."""
    import pandas as pd
    from pypfopt import HRPOpt

    known = _prices().pct_change().dropna()

    def weight(x):
        return HRPOpt(pd.DataFrame(x, known.index, known.columns)).optimize()["B"]

    return weight, known.to_numpy()

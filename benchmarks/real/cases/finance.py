"""Loans, investments and options."""

import numpy as np


def numpy_financial_mortgages():
    """numpy-financial: interest payments by rate."""
    import numpy_financial as npf

    months = np.arange(1, 361)[:, None]
    principals = np.linspace(1e5, 5e5, 40)

    def discounted_interest(x):
        return np.sum(npf.ipmt(x / 12, months, 360, principals) / 1.003**months)

    return discounted_interest, np.linspace(0.03, 0.07, 40)


def numpy_financial_returns():
    """numpy-financial: internal rate of return by cash flows."""
    import numpy_financial as npf

    def mean_return(x):
        return np.mean([npf.irr(np.append(-cost, x)) for cost in np.linspace(80.0, 140.0, 30)])

    return mean_return, np.linspace(8.0, 15.0, 20)


def vollib_smile():
    """vollib: Black-Scholes prices by smile and rate."""
    from vollib.black_scholes import black_scholes

    def misfit(x):
        total = 0.0
        for years in (0.25, 0.5, 1.0, 2.0):
            for strike in np.linspace(71.0, 131.0, 40):
                moneyness = np.log(strike / 100)
                volatility = x[0] + x[1] * moneyness + x[2] * moneyness**2
                total += (black_scholes("c", 100.0, strike, years, x[3], volatility) - 10.0) ** 2
        return total

    return misfit, [0.2, -0.1, 0.3, 0.03]

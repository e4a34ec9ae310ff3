"""The Greeks of options by Monte Carlo: one pass gives the price and its derivative by every input."""

import numpy as np
from scipy.stats import norm

import adjoint

MARKET = {"spot": 100.0, "volatility": 0.2, "rate": 0.03, "years": 1.0}
GREEKS = {"delta": "spot", "vega": "volatility", "rho": "rate", "-theta": "years"}


def monte_carlo(market, strike, is_asian, paths, steps=12):
    rng = np.random.default_rng(0)
    dt, volatility = market["years"] / steps, market["volatility"]
    price, average = np.full(paths, market["spot"]), 0.0
    for _ in range(steps):
        shocks = rng.standard_normal(paths)
        price = price * np.exp((market["rate"] - volatility**2 / 2) * dt + volatility * np.sqrt(dt) * shocks)
        average = average + price / steps
    payoff = np.maximum((average if is_asian else price) - strike, 0)
    return np.exp(-market["rate"] * market["years"]) * payoff.mean()


def black_scholes(market, strike):
    spread = market["volatility"] * np.sqrt(market["years"])
    discounted = strike * np.exp(-market["rate"] * market["years"])
    d = np.log(market["spot"] / discounted) / spread + spread / 2
    return market["spot"] * norm.cdf(d) - discounted * norm.cdf(d - spread)


def main(paths=200_000):
    # The payoff has a kink, so paths give its first derivatives but not gamma, which would come out as zero.
    results = {
        "European, exact": adjoint.value_and_grad(black_scholes)(MARKET, 105.0),
        "European": adjoint.value_and_grad(monte_carlo)(MARKET, 105.0, False, paths),
        "Asian": adjoint.value_and_grad(monte_carlo)(MARKET, 105.0, True, paths),
    }
    print(" " * 16 + "".join(f"{name:>9}" for name in ["price", *GREEKS]))
    for name, (price, gradient) in results.items():
        print(f"{name:16}{price:9.3f}" + "".join(f"{gradient[key]:9.3f}" for key in GREEKS.values()))
    return results


if __name__ == "__main__":
    main()

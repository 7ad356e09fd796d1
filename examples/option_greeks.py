"""The Greeks of a call option, from the Black-Scholes formula and from a Monte Carlo pricer.

One gradient gives them all, as the fields of a dataclass. Run with --plot to see delta and gamma.
"""

import math
import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import norm

from adtransform import derivative, gradient


@dataclass
class Market:
    spot: float
    volatility: float
    rate: float
    years: float


def normal_cdf(x):
    return 0.5 * math.erfc(-x / math.sqrt(2.0))


def black_scholes(market, strike):
    spread = market.volatility * math.sqrt(market.years)
    discounted = strike * math.exp(-market.rate * market.years)
    d1 = math.log(market.spot / discounted) / spread + 0.5 * spread
    return market.spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)


def monte_carlo(market, strike, rng, paths=200_000, steps=4):
    dt = market.years / steps
    drift = (market.rate - 0.5 * market.volatility**2) * dt
    prices = np.full(paths, market.spot)
    for _ in range(steps):
        prices *= np.exp(drift + market.volatility * math.sqrt(dt) * rng.standard_normal(paths))
    return math.exp(-market.rate * market.years) * np.mean(np.maximum(prices - strike, 0.0))


delta = derivative(black_scholes, wrt="market.spot")
gamma = derivative(black_scholes, wrt="market.spot", order=2)


def plot(market, strike):
    import matplotlib.pyplot as plt

    spots = np.linspace(50.0, 150.0, 101)
    for axes, name, greek in zip(plt.subplots(2)[1], ["delta", "gamma"], [delta, gamma]):
        axes.plot(spots, [greek(replace(market, spot=spot), strike) for spot in spots])
        axes.set(xlabel="spot", ylabel=name)
    plt.show()


if __name__ == "__main__":
    market, strike = Market(spot=100.0, volatility=0.2, rate=0.03, years=1.0), 95.0
    exact = gradient(black_scholes)(market, strike)
    sampled = gradient(monte_carlo)(market, strike, np.random.default_rng(0))
    for name, field in dict(delta="spot", vega="volatility", rho="rate", time="years").items():
        formula, estimate = getattr(exact, field), getattr(sampled, field)
        print(f"{name:6}{formula:9.4f} by formula,{estimate:9.4f} by Monte Carlo")
        assert math.isclose(formula, estimate, rel_tol=0.02)

    spread = market.volatility * math.sqrt(market.years)
    d1 = (math.log(market.spot / strike) + market.rate * market.years) / spread + 0.5 * spread
    assert math.isclose(delta(market, strike), norm.cdf(d1))
    assert math.isclose(gamma(market, strike), norm.pdf(d1) / (market.spot * spread))
    if "--plot" in sys.argv:
        plot(market, strike)

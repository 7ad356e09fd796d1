"""Derivatives pricing: a binomial tree with early exercise."""

import numpy as np


def american(market, strike, expiry, kind="put", steps=25):
    spot, rate, sigma = market
    if kind.lower() not in {"call", "put"}:
        raise ValueError(f"unknown option type {kind!r}")
    sign = {"call": 1, "put": -1}[kind.lower()]
    dt = expiry / steps
    up = np.exp(sigma * np.sqrt(dt))
    p = (np.exp(rate * dt) - 1 / up) / (up - 1 / up)
    assert 0 < p < 1, "the step is too long"
    prices = spot * up ** np.arange(-steps, steps + 1, 2)
    values = np.maximum(sign * (prices - strike), 0)
    for _ in reversed(range(steps)):
        prices = prices[:-1] * up
        values = np.exp(-rate * dt) * (p * values[1:] + (1 - p) * values[:-1])
        np.maximum(values, sign * (prices - strike), out=values)
    return values.item()


CASE = american, (100.0, 0.05, 0.3), 103.0, 0.75, "Put"

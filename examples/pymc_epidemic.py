"""Bayesian inference through a loop: PyMC's NUTS samples the rates of an SIR epidemic.

Needs pymc. Run with --plot to see the posterior.
"""

import sys

import numpy as np
import pymc as pm

from adtransform import for_pytensor


def infected(infection, recovery, days):
    susceptible, ill = 0.99, 0.01
    history = np.empty(days)
    for day in range(days):
        for _ in range(10):
            new_cases = 0.1 * infection * susceptible * ill
            susceptible -= new_cases
            ill += new_cases - 0.1 * recovery * ill
        history[day] = ill
    return history


def plot(observed, draws):
    import matplotlib.pyplot as plt

    _, (rates, curves) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
    rates.plot(*draws.T, ".", alpha=0.3)
    rates.set(xlabel="infection rate", ylabel="recovery rate", title="posterior")
    for draw in draws[::20]:
        curves.plot(infected(*draw, len(observed)), "C0", alpha=0.2)
    curves.plot(observed, "k.")
    curves.set(xlabel="day", ylabel="fraction infected", title="draws and observations")
    plt.show()


if __name__ == "__main__":
    true_rates, days, noise = np.array([0.5, 0.1]), 60, 0.03
    observed = infected(*true_rates, days) + np.random.default_rng(0).normal(0, noise, days)

    with pm.Model():
        infection, recovery = pm.Beta("infection", 2, 2), pm.Beta("recovery", 2, 8)
        expected = for_pytensor(infected)(infection, recovery, days)
        pm.Normal("observed", expected, noise, observed=observed)
        trace = pm.sample(500, tune=500, chains=2, cores=1, random_seed=0, progressbar=False)

    draws = np.column_stack([np.ravel(trace.posterior[name]) for name in ("infection", "recovery")])
    for name, rate in zip(["infection", "recovery"], draws.T):
        print(f"{name} rate {rate.mean():.4f} +/- {rate.std():.4f}")
    assert np.all(np.abs(draws.mean(axis=0) - true_rates) < 3 * draws.std(axis=0))
    assert np.all(draws.std(axis=0) < 0.05 * true_rates)
    if "--plot" in sys.argv:
        plot(observed, draws)

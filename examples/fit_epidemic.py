"""An ODE fit: recover the rates of an SIR epidemic by differentiating through its time steps.

Run with --plot to see the fit.
"""

import sys

import numpy as np
from scipy.optimize import minimize

from adtransform import jacobian, value_and_gradient


def infected(rates, days):
    infection, recovery = rates
    susceptible, ill = 0.99, 0.01
    history = np.empty(days)
    for day in range(days):
        for _ in range(10):
            new_cases = 0.1 * infection * susceptible * ill
            susceptible -= new_cases
            ill += new_cases - 0.1 * recovery * ill
        history[day] = ill
    return history


def misfit(rates, observed):
    return np.sum((infected(rates, len(observed)) - observed) ** 2)


def plot(observed, rates):
    import matplotlib.pyplot as plt

    plt.plot(observed, ".", label="observed")
    plt.plot(infected(rates, len(observed)), label="fitted")
    plt.gca().set(xlabel="day", ylabel="fraction infected")
    plt.legend()
    plt.show()


if __name__ == "__main__":
    true_rates, days, noise = np.array([0.5, 0.1]), 60, 0.01
    observed = infected(true_rates, days) + np.random.default_rng(0).normal(0, noise, days)
    rates = minimize(
        value_and_gradient(misfit), [0.3, 0.2], args=(observed,), jac=True, bounds=[(0, 1)] * 2
    ).x

    sensitivity = jacobian(infected)(rates, days)
    errors = noise * np.sqrt(np.diag(np.linalg.inv(sensitivity.T @ sensitivity)))
    for name, rate, error in zip(["infection", "recovery"], rates, errors):
        print(f"{name} rate {rate:.4f} +/- {error:.4f}")
    assert np.all(np.abs(rates - true_rates) < 3 * errors)
    assert np.all(errors < 0.01 * true_rates)
    if "--plot" in sys.argv:
        plot(observed, rates)

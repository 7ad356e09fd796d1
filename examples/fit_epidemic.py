"""Recover the rates of an SIR epidemic by differentiating through its time steps."""

import numpy as np
from scipy.optimize import minimize

from adtransform import value_and_gradient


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


if __name__ == "__main__":
    observed = infected([0.5, 0.1], 60)
    fit = minimize(
        value_and_gradient(misfit), [0.3, 0.2], args=(observed,), jac=True, bounds=[(0, 1)] * 2
    )
    print("infection {:.3f}, recovery {:.3f}".format(*fit.x))

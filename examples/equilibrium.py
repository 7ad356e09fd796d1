"""An equilibrium model: the tolls that minimise travel time once drivers have reacted to them.

Traffic is the limit of an iteration. `fixed_point` differentiates at that limit, so the steps that
led there are not recorded.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from adtransform import check_derivative, fixed_point, value_and_gradient

FREE_MINUTES = np.array([10.0, 14.0, 18.0])
CAPACITY = np.array([0.4, 0.5, 0.7])


def minutes(shares):
    return FREE_MINUTES * (1.0 + 0.5 * (shares / CAPACITY) ** 2)


def react(shares, tolls):
    """Each day, a fifth of the drivers think again about which of the roads to take."""
    return 0.8 * shares + 0.2 * softmax(-0.3 * (minutes(shares) + tolls))


def traffic(tolls):
    return fixed_point(react, np.full(3, 1 / 3), tolls)


def mean_minutes(tolls):
    shares = traffic(tolls)
    return shares @ minutes(shares)


if __name__ == "__main__":
    free = np.zeros(3)
    check_derivative(mean_minutes, free)
    best = minimize(value_and_gradient(mean_minutes), free, jac=True, tol=1e-8)
    print("tolls, in minutes:", (best.x - best.x.min()).round(2))
    print(f"the mean trip falls from {mean_minutes(free):.2f} to {best.fun:.2f} minutes")

    # At the optimum, one more driver would add the same total time on every road.
    marginal = FREE_MINUTES * (1.0 + 1.5 * (traffic(best.x) / CAPACITY) ** 2)
    np.testing.assert_allclose(marginal, marginal[0], rtol=1e-6)

"""A saddle point by nested gradient descent: the least over x of the greatest over y.

The outer descent differentiates a function that itself takes gradients in a loop.
"""

import numpy as np

from adtransform import gradient

COUPLING = np.array([[1.0, 0.5], [-0.3, 0.8]])
TARGET = np.array([1.0, -2.0])


def payoff(x, y):
    return np.sum((x - TARGET) ** 2) + x @ COUPLING @ y - np.sum(y**2)


def descend(cost, point, rate=0.3, steps=30):
    slope = gradient(cost)
    for _ in range(steps):
        point = point - rate * slope(point)
    return point


def best_reply(x):
    return descend(lambda y: -payoff(x, y), np.zeros(2))


def worst_case(x):
    return payoff(x, best_reply(x))


if __name__ == "__main__":
    x = descend(worst_case, np.zeros(2))
    y = best_reply(x)
    print("saddle point at x =", x.round(6), "and y =", y.round(6))

    # Both gradients vanish there, which for this payoff is a linear system.
    exact = np.linalg.solve(np.eye(2) + COUPLING @ COUPLING.T / 4, TARGET)
    np.testing.assert_allclose(x, exact, rtol=1e-9)
    np.testing.assert_allclose(y, COUPLING.T @ exact / 2, rtol=1e-9)

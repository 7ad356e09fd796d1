"""Loop code whose whole Jacobian or Hessian is wanted.

`inputs()` maps a function's name to its transform and its arguments at 10 and at 300 inputs.
"""

import math

import numpy as np


def lorenz96(start, steps):
    x, slope, n = start.copy(), np.empty(len(start)), len(start)
    for _ in range(steps):
        for i in range(n):
            slope[i] = (x[(i + 1) % n] - x[i - 2]) * x[i - 1] - x[i] + 8.0
        for i in range(n):
            x[i] += 0.005 * slope[i]
    return x


def lorenz96_misfit(start, observed, steps):
    return np.sum((lorenz96(start, steps) - observed) ** 2)


def pendulum(torques, substeps):
    angles = np.empty(len(torques))
    angle, speed = 0.1, 0.0
    for k in range(len(torques)):
        for _ in range(substeps):
            speed += 0.01 * (torques[k] - math.sin(angle) - 0.1 * speed)
            angle += 0.01 * speed
        angles[k] = angle
    return angles


def pendulum_cost(torques, substeps):
    return np.sum((pendulum(torques, substeps) - 1.0) ** 2) + 0.1 * np.sum(torques**2)


normal = np.random.default_rng(0).standard_normal
COUNTS = 10, 300


def inputs():
    return {
        "lorenz96": ("jacobian", [(normal(n), 50) for n in COUNTS]),
        "pendulum": ("jacobian", [(normal(n), 10) for n in COUNTS]),
        "lorenz96_misfit": ("hessian", [(normal(n), normal(n), 50) for n in COUNTS]),
        "pendulum_cost": ("hessian", [(normal(n), 10) for n in COUNTS]),
    }

"""Functions whose generated source is kept in tests/golden, with example arguments."""

import math
from functools import partial

import numpy as np
from golden_models import MODELS

from adtransform import derivative, gradient, hvp, jvp, value_and_gradient

V, M = np.linspace(0.5, 1.5, 5), np.ones((5, 5))


def energy(x, k):
    total = 0.0
    for i in range(len(x) - 1):
        stretch = x[i + 1] - x[i]
        total += 0.5 * k * stretch**2
    return total


def line(x, c, y):
    return math.sin(c) * x + y


def gaussian(x, mean, width):
    z = (x - mean) / width
    return math.exp(-0.5 * z * z) / width


def huber(residual, delta):
    if abs(residual) <= delta:
        return 0.5 * residual**2
    return delta * (abs(residual) - 0.5 * delta)


def newton_root(a):
    root = a
    while abs(root * root - a) > 1e-12:
        root = 0.5 * (root + a / root)
    return root


def horner(coefficients, x):
    value = 0.0
    for c in coefficients:
        value = value * x + c
    return value


def logistic_map(rate, x, steps):
    for _ in range(steps):
        x = rate * x * (1.0 - x)
    return x


def running_product(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] *= y[i - 1]
    return np.sum(y)


def least_squares(w, a, b):
    residual = a @ w - b
    return 0.5 * np.sum(residual**2)


def rosenbrock(x):
    return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)


def diffuse(kappa, start, steps):
    u = start.copy()
    for _ in range(steps):
        u[1:-1] += kappa * (u[2:] - 2.0 * u[1:-1] + u[:-2])
    return np.sum(u**2)


def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


def cubes(x):
    return np.sum(x**3)


CASES = {
    "energy": lambda: gradient(energy).source(V, 2.0),
    "line": lambda: derivative(line).source(1.0, 2.0, 3.0),
    "line_unfolded": lambda: derivative(line, fold=False).source(1.0, 2.0, 3.0),
    "gaussian": lambda: gradient(gaussian, wrt=("mean", "width")).source(1.0, 0.0, 2.0),
    "huber": lambda: derivative(huber).source(1.0, 2.0),
    "newton_root": lambda: derivative(newton_root, mode="forward").source(2.0),
    "horner": lambda: derivative(horner, wrt="x", order=2, mode="forward").source(V, 2.0),
    "logistic_map": lambda: gradient(logistic_map, mode="reverse").source(3.2, 0.5, 10),
    "running_product": lambda: gradient(running_product).source(V),
    "least_squares": lambda: value_and_gradient(least_squares).source(V, M, V),
    "rosenbrock": lambda: jvp(rosenbrock).source(V, V),
    "diffuse": lambda: gradient(diffuse, mode="reverse").source(0.1, V, 10),
    "power": lambda: derivative(power, mode="forward").source(2.0, 5),
    "cubes": lambda: hvp(cubes).source(V, V),
    **{name: partial(made.source, *args) for name, (made, args) in MODELS.items()},
}

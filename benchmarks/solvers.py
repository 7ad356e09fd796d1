"""What a gradient through a solver costs, in solves. The pairs are as in integrations.py."""

import functools
import math

import numpy as np
from scipy import integrate, optimize

from adtransform import gradient
from benchmarks.integrations import warm
from benchmarks.measuring import warm_up

TIGHT = {"rtol": 1e-6, "atol": 1e-9}
rng = np.random.default_rng(0)


def final_state(rate, end, start, method):
    if method == "odeint":
        return integrate.odeint(rate, start, [0, end], tfirst=True)[-1]
    return integrate.solve_ivp(rate, (0, end), start, method, **TIGHT).y[:, -1]


def competition(p, method="RK45"):
    """Ten species, with a parameter for each pair."""
    matrix = p.reshape(10, 10)
    return final_state(lambda t, y: y * (1 - matrix @ y), 10, np.full(10, 0.1), method)[0]


def ring(p, method="RK45"):
    """A hundred states, each with its own forcing."""

    def rate(t, y):
        return (np.roll(y, -1) - np.roll(y, 2)) * np.roll(y, 1) - y + 8 * p

    return np.sum(final_state(rate, 1, np.sin(np.arange(100.0)), method) ** 2)


def looped(p, method="RK45"):
    """The same, written as a loop."""

    def rate(t, y):
        slope = np.empty(100)
        for i in range(100):
            slope[i] = (y[(i + 1) % 100] - y[i - 2]) * y[i - 1] - y[i] + 8 * p[i]
        return slope

    return np.sum(final_state(rate, 1, np.sin(np.arange(100.0)), method) ** 2)


def rod(p, method="BDF"):
    """Stiff diffusion, with a conductance for each face."""

    def rate(t, y):
        return np.diff(2500 * p * np.diff(np.concatenate([[1.0], y, [0.0]])))

    return final_state(rate, 1, np.zeros(99), method)[50]


def area(p):
    return integrate.quad(lambda t: p[0] * math.exp(-p[1] * t * t) * math.cos(p[2] * t), 0, 3)[0]


def spectrum(p):
    orders = np.arange(len(p))
    return integrate.quad(lambda t: np.exp(np.sum(p * np.cos(orders * t)) / 20), 0, 1)[0]


def anomaly(p):
    return optimize.brentq(lambda e: e - p[0] * math.sin(e) - p[1], 0, math.pi) * p[2]


def through(function, p):
    def pair():
        slope = gradient(function)
        for _ in range(8):  # each slope that the solver calls is compiled after the one before
            warm_up(lambda: slope(p))
        return warm(lambda: slope(p), lambda: function(p))

    return "The function", "scipy", pair


THREE, HUNDRED = np.array([0.7, 1.2, 1.5]), rng.uniform(0.5, 1.0, 100)
PAIRS = {
    "RK45, 10 states, 100 parameters": through(competition, HUNDRED),
    "RK45, 100 states, 100 parameters": through(ring, HUNDRED),
    "The same, as a loop": through(looped, HUNDRED),
    "`odeint`, 100 states, 100 parameters": through(
        functools.partial(ring, method="odeint"), HUNDRED
    ),
    "BDF, 99 states, 100 parameters": through(rod, HUNDRED),
    "`quad`, 3 parameters": through(area, THREE),
    "`quad`, 100 parameters": through(spectrum, HUNDRED),
    "`brentq`, 3 parameters": through(anomaly, THREE),
}

"""Costs that are paid once, to be timed in a new process, and functions that cost nothing."""

import importlib
import math

import numpy as np

from benchmarks.measuring import timed


def square(x):
    return x * x


def squared_length(x):
    return np.sum(x * x)


def river_misfit(p, rain, flow):
    """Thirty lines of ordinary code: a catchment model with snow, soil and two reservoirs."""
    capacity, shape, melt_rate, split, quick_rate, slow_rate = p
    snow = 0.0
    soil = 0.5 * capacity
    quick = 0.0
    slow = 1.0
    predicted = np.empty(len(rain))
    for day in range(len(rain)):
        temperature = 4.0 - 9.0 * math.cos(2.0 * math.pi * day / len(rain))
        if temperature < 0.0:
            snow += rain[day]
            water = 0.0
        else:
            melt = min(snow, melt_rate * temperature)
            snow -= melt
            water = rain[day] + melt
        wetness = soil / capacity
        runoff = water * wetness**shape
        evaporation = 0.1 * max(temperature, 0.0) * math.tanh(2.0 * wetness)
        soil += water - runoff - evaporation
        quick += split * runoff
        slow += (1.0 - split) * runoff
        predicted[day] = quick_rate * quick + slow_rate * slow
        quick -= quick_rate * quick
        slow -= slow_rate * slow
    residuals = np.log(predicted) - np.log(flow)
    bias = np.mean(residuals)
    spread = np.sum((residuals - bias) ** 2)
    return spread + 10.0 * bias**2


def importing(module):
    return timed(lambda: importlib.import_module(module))[0]


def first_call(backend):
    """From the bare function to its first gradient. Imports are timed apart."""
    import adtransform

    if backend == "numba":
        importlib.import_module("numba")
    rng = np.random.default_rng(0)
    args = np.array([80.0, 2.0, 1.5, 0.6, 0.4, 0.05]), 4 * rng.random(50), 1 + rng.random(50)
    return timed(lambda: adtransform.gradient(river_misfit, backend=backend)(*args))[0]

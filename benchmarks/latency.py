"""Costs that are paid once, to be timed in a new process, and functions that cost nothing."""

import importlib
import math

import numpy as np

from benchmarks.measuring import timed

LEAST_CALLS = 5_000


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


def river(days):
    rng = np.random.default_rng(0)
    return np.array([80.0, 2.0, 1.5, 0.6, 0.4, 0.05]), 4 * rng.random(days), 1 + rng.random(days)


def first_call(backend):
    """From the bare function to its first gradient, with whatever that has to import."""
    from adtransform import gradient

    args = river(days=50)
    return timed(lambda: gradient(river_misfit, backend=backend)(*args))[0]


def longest_call():
    """Of those after the first: before a compilation, during it, and as its code takes over."""
    from adtransform import gradient
    from adtransform.driver.background import Job

    slope, args = gradient(river_misfit), river(days=50)
    expected = slope(*args)
    longest, calls_during, calls_since = 0.0, 0, 0
    while calls_since < LEAST_CALLS:
        seconds, result = timed(lambda: slope(*args))
        longest = max(longest, seconds)
        if Job.under_way:
            calls_during, calls_since = calls_during + 1, 0
        else:
            calls_since += 1
    assert calls_during, "no call was answered during a compilation"
    assert "\nBack end: native" in slope.explain(*args), "native code did not take over"
    np.testing.assert_allclose(result, expected, rtol=1e-7)
    return longest

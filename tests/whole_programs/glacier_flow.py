"""Glaciology: shallow-ice flow with adaptive steps, written as a notebook script."""

import time
from contextlib import contextmanager

import numpy as np

rho, g, n = 910.0, 9.81, 3
nx, dx = 15, 400.0
x = np.arange(nx) * dx
bed = 2600 - 0.12 * x
timings = {}


@contextmanager
def timer(label):
    start = time.perf_counter()
    try:
        yield
    finally:
        timings[label] = timings.get(label, 0.0) + time.perf_counter() - start


def volume(params, years=30.0):
    softness, warming, lapse = params
    snowline = 2400 + warming
    gamma = 2 * softness * 1e-16 * (rho * g) ** n / (n + 2)
    ice = np.maximum(0, 80 - 0.02 * x)
    t = 0
    with timer("flow"), np.errstate(under="ignore"):
        while t < years:
            surface = bed + ice
            slope = np.diff(surface) / dx
            diffusivity = gamma * (0.5 * (ice[1:] + ice[:-1])) ** (n + 2) * abs(slope) ** (n - 1)
            dt = min(dx**2 / (8.1 * diffusivity.max()), 1.0, years - t)
            flux = np.r_[0, -diffusivity * slope, 0]
            balance = (lapse / 100 * (surface - snowline)).clip(max=2.0)
            ice = ice + dt * (balance - np.diff(flux) / dx)
            ice[ice < 0] = 0
            t += dt
    return np.trapezoid(ice, x) / 1e5


CASE = volume, np.array([0.8, 10.0, 0.7])

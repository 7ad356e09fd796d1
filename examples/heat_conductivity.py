"""A PDE inverse problem: find a rod's conductivity from the temperatures at a few sensors.

The solver updates its array in place. Run with --plot to see the recovered profile.
"""

import sys

import numpy as np
from scipy.optimize import minimize

from adtransform import value_and_gradient

CELLS, READINGS, STEPS_PER_READING = 33, 12, 10
SENSORS = np.arange(1, CELLS - 1, 2)


def readings(conductivity):
    """The rod starts with a temperature gradient and ripples, and its ends are insulated."""
    position = np.linspace(0.0, 1.0, CELLS)
    temperature = 4.0 * position + np.cos(3.0 * np.pi * position)
    recorded = np.empty((READINGS, len(SENSORS)))
    for reading in range(READINGS):
        for _ in range(STEPS_PER_READING):
            flux = conductivity * np.diff(temperature)
            temperature[:-1] += flux
            temperature[1:] -= flux
        recorded[reading] = temperature[SENSORS]
    return recorded


def misfit(conductivity, observed):
    roughness = np.sum(np.diff(conductivity, 2) ** 2)
    return np.sum((readings(conductivity) - observed) ** 2) + 0.1 * roughness


def plot(position, true, found):
    import matplotlib.pyplot as plt

    plt.plot(position, true, label="true")
    plt.plot(position, found, "o", label="recovered")
    plt.gca().set(xlabel="position", ylabel="conductivity")
    plt.legend()
    plt.show()


if __name__ == "__main__":
    position = (np.arange(CELLS - 1) + 0.5) / (CELLS - 1)
    true = 0.3 - 0.15 * np.exp(-(((position - 0.6) / 0.15) ** 2))
    found = minimize(
        value_and_gradient(misfit),
        np.full(CELLS - 1, 0.25),
        args=(readings(true),),
        jac=True,
        bounds=[(0.01, 0.5)] * (CELLS - 1),  # the scheme is stable up to 0.5
    ).x

    error = np.max(np.abs(found / true - 1))
    print(f"weakest at {position[np.argmin(found)]:.2f}, largest error {error:.1%}")
    assert np.argmin(found) == np.argmin(true)
    assert error < 0.02
    if "--plot" in sys.argv:
        plot(position, true, found)

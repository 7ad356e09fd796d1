"""Astronomy: radial velocities of a star with two planets, from a structured array."""

import numpy as np
from scipy import constants


def eccentric_anomaly(mean, e, tol=1e-13):
    anomaly = np.where(e < 0.8, mean, np.pi * np.ones_like(mean))
    todo = np.ones(mean.shape, bool)
    while todo.any():
        guess = anomaly[todo]
        delta = (guess - e * np.sin(guess) - mean[todo]) / (1 - e * np.cos(guess))
        anomaly[todo] -= delta
        todo[todo] = np.abs(delta) > tol
    return anomaly


def velocity(t, period, amplitude, e, omega):
    mean = np.mod(2 * np.pi * t / (period * constants.day), 2 * np.pi)
    anomaly = eccentric_anomaly(mean, e)
    true = 2 * np.arctan2(
        np.sqrt(1 + e) * np.sin(anomaly / 2), np.sqrt(1 - e) * np.cos(anomaly / 2)
    )
    return amplitude * (np.cos(true + omega) + e * np.cos(omega))


def chi_square(theta, data):
    planets = theta.reshape(-1, 4)
    model = np.sum([velocity(data["time"], *planet) for planet in planets], axis=0)
    residuals = data["rv"] - model
    for instrument in np.unique(data["instrument"]):
        rows = data["instrument"] == instrument
        residuals[rows] -= residuals[rows].mean()
    return np.sum((residuals / data["error"]) ** 2)


DATA = np.array(
    [(k * 2.3e5, 9 * np.sin(k), 1 + k % 3, "HARPS" if k % 2 else "HIRES") for k in range(1, 11)],
    dtype=[("time", float), ("rv", float), ("error", float), ("instrument", "U5")],
)
CASE = chi_square, np.array([11.0, 8.0, 0.2, 0.5, 37.0, 3.0, 0.4, 2.0]), DATA

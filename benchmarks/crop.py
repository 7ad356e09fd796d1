"""Sixty lines of ordinary code: a crop on layered soil, fitted to moisture probes and harvests."""

import math

import numpy as np


def potential_evaporation(temperature, radiation):
    """Priestley and Taylor's formula, in millimetres a day."""
    pressure = 0.6108 * math.exp(17.27 * temperature / (temperature + 237.3))
    slope = 4098.0 * pressure / (temperature + 237.3) ** 2
    return 1.26 * slope / (slope + 0.066) * 0.6 * radiation / 2.45


def infiltrate(water, rain, capacity, retention, drainage):
    """Runoff by the curve number, then drainage from each layer into the next."""
    storage = retention * max(1.2 - water[0] / capacity, 0.1)
    inflow = rain
    if rain > 0.2 * storage:
        inflow -= (rain - 0.2 * storage) ** 2 / (rain + 0.8 * storage)
    for layer in range(len(water)):
        water[layer] += inflow
        inflow = drainage * max(water[layer] - capacity, 0.0)
        water[layer] -= inflow


def transpire(water, demand, roots, wilting, uptake):
    """The share of the demand that the rooted layers meet."""
    supply = np.zeros(len(water))
    for layer in range(len(water)):
        rooted = min(max(roots - layer, 0.0), 1.0)
        if water[layer] > wilting:
            supply[layer] = uptake * rooted * (water[layer] - wilting)
    total = supply.sum()
    if total > demand:
        water -= supply * (demand / total)
        return 1.0
    water -= supply
    return total / demand


def misfit(
    p: "float64[:]",  # noqa: F821
    weather: "float64[:, :, :]",  # noqa: F821
    probes: "float64[:, :, :]",  # noqa: F821
    harvests: "float64[:]",  # noqa: F821
):
    capacity, wilting, retention, drainage, uptake, efficiency, extinction, leafiness = p
    seasons, days, layers = probes.shape
    error = 0.0
    for season in range(seasons):
        water = np.full(layers, 0.9 * capacity)
        degree_days, leaves, roots, grain = 0.0, 0.05, 0.5, 0.0
        for day in range(days):
            rain, temperature, radiation = weather[season, day]
            warmth = max(temperature - 5.0, 0.0)
            degree_days += warmth
            cover = 1.0 - math.exp(-extinction * leaves)
            demand = potential_evaporation(temperature, radiation)
            infiltrate(water, rain, capacity, retention, drainage)
            water[0] -= (1.0 - cover) * demand * min(water[0] / capacity, 1.0) ** 2
            comfort = transpire(water, cover * demand, roots, wilting, uptake)
            growth = efficiency * radiation * cover * comfort
            if degree_days < 900.0:
                leaves += leafiness * growth
                roots = min(roots + 0.006 * warmth, layers)
            else:
                grain += 0.7 * growth
                leaves *= 1.0 - 0.003 * warmth * (2.0 - comfort)
            error += np.mean((water - probes[season, day]) ** 2) / days
        error += (0.01 * grain - harvests[season]) ** 2
    return error


def inputs(seasons=10, days=150, layers=6):
    rng, shape = np.random.default_rng(0), (seasons, days)
    rain = rng.exponential(8.0, shape) * (rng.random(shape) < 0.25)
    weather = np.stack([rain, rng.normal(16.0, 4.0, shape), rng.uniform(8.0, 26.0, shape)], axis=2)
    p = np.array([60.0, 25.0, 70.0, 0.4, 0.07, 1.3, 0.55, 0.008])
    return p, weather, rng.uniform(30.0, 60.0, (*shape, layers)), rng.uniform(4.0, 9.0, seasons)

"""Hydrology: a bucket model with snow, scored by Nash-Sutcliffe efficiency."""

import logging
from dataclasses import dataclass

import numpy as np

log = logging.getLogger(__name__)


@dataclass
class Parameters:
    melt_rate: float = 2.5
    capacity: float = 40.0
    beta: float = 1.7
    recession: float = 0.12


@dataclass
class Stores:
    snow: float = 0
    soil: float = 10
    ground: float = 5


def step(p, s, rain, temperature):
    if temperature < 0:
        s.snow += rain
        water = 0
    else:
        melt = min(s.snow, p.melt_rate * temperature)
        s.snow -= melt
        water = rain + melt
    recharge = water * (s.soil / p.capacity) ** p.beta
    s.soil += water - recharge
    if s.soil > p.capacity:
        log.debug("soil saturated: %.1f mm", s.soil)
        recharge, s.soil = recharge + s.soil - p.capacity, p.capacity
    s.ground += recharge
    flow = p.recession * s.ground
    s.ground -= flow
    return flow


def efficiency(p, weather, observed, warmup=3):
    stores = Stores()
    flows = np.fromiter((step(p, stores, *day) for day in weather), float, len(weather))
    routed = np.convolve(flows, [0.6, 0.3, 0.1])[: len(flows)]
    valid = ~np.isnan(observed)
    valid[:warmup] = False
    return 1 - ((routed - observed)[valid] ** 2).sum() / observed[valid].var() / valid.sum()


_rng = np.random.default_rng(1)
WEATHER = np.column_stack([_rng.gamma(1, 5, 20), np.linspace(-4, 9, 20)])
FLOWS = np.where(np.arange(20) == 7, np.nan, _rng.uniform(0.5, 4, 20))
CASE = efficiency, Parameters(), WEATHER, FLOWS

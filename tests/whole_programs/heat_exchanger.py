"""Thermal engineering: a design sum with a small class for physical units."""

import math
import numbers
from functools import total_ordering


@total_ordering
class Quantity:
    def __init__(self, value, **dimensions):
        self.value = value
        self.dimensions = {name: power for name, power in dimensions.items() if power}

    def _check(self, other):
        if self.dimensions != other.dimensions:
            raise TypeError(f"{self.dimensions} is not {other.dimensions}")

    def __sub__(self, other):
        self._check(other)
        return type(self)(self.value - other.value, **self.dimensions)

    def __mul__(self, other):
        if isinstance(other, numbers.Real):
            other = Quantity(other)
        names = self.dimensions.keys() | other.dimensions.keys()
        powers = {n: self.dimensions.get(n, 0) + other.dimensions.get(n, 0) for n in names}
        return Quantity(self.value * other.value, **powers)

    __rmul__ = __mul__

    def __pow__(self, k):
        return Quantity(self.value**k, **{n: p * k for n, p in self.dimensions.items()})

    def __truediv__(self, other):
        return self * other**-1

    def __eq__(self, other):
        return self.value == other.value

    def __lt__(self, other):
        self._check(other)
        return self.value < other.value

    def __float__(self):
        self._check(Quantity(1))
        return float(self.value)


WATT, KELVIN, METRE = Quantity(1, W=1), Quantity(1, K=1), Quantity(1, m=1)


def duty(design):
    area, hot, cold = design[0] * METRE**2, design[1] * WATT / KELVIN, design[2] * WATT / KELVIN
    least, most = (hot, cold) if hot <= cold else (cold, hot)
    units, ratio = float(450 * WATT / METRE**2 / KELVIN * area / least), float(least / most)
    decay = math.exp(-units * (1 - ratio))
    return float((1 - decay) / (1 - ratio * decay) * least * (360 * KELVIN - 290 * KELVIN) / WATT)


CASE = duty, (6.0, 2100.0, 3400.0)

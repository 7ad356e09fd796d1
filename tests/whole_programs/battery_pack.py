"""Energy storage: cells in parallel, with lookup tables and a controller that has modes."""

from enum import Enum

import numpy as np
from scipy.interpolate import interp1d

SOC_POINTS = [0.0, 0.1, 0.3, 0.6, 0.9, 1.0]
open_circuit = interp1d(SOC_POINTS, [3.0, 3.45, 3.6, 3.8, 4.05, 4.2], fill_value="extrapolate")


class Phase(Enum):
    CURRENT = "constant current"
    VOLTAGE = "constant voltage"
    DONE = "done"


class Cell:
    def __init__(self, resistance, soc=0.55, capacity=2.0):
        self.resistance, self.soc, self.capacity = resistance, soc, capacity
        self.heat = 0.0

    @property
    def voltage(self):
        return float(open_circuit(self.soc))

    def charge(self, terminal, hours):
        current = (terminal - self.voltage) / self.resistance
        self.soc += current * hours / self.capacity
        self.heat += current**2 * self.resistance * hours
        return current


def heat_while_charging(resistances, current=3.0, limit=4.1, hours=0.05):
    cells = [Cell(r) for r in resistances]
    phase = Phase.CURRENT
    while phase is not Phase.DONE:
        conductance = sum(1 / c.resistance for c in cells)
        terminal = (current + sum(c.voltage / c.resistance for c in cells)) / conductance
        if phase is Phase.VOLTAGE or terminal >= limit:
            phase, terminal = Phase.VOLTAGE, limit
        if sum(c.charge(terminal, hours) for c in cells) < 0.5:
            phase = Phase.DONE
    return max(c.heat for c in cells)


CASE = heat_while_charging, np.array([0.08, 0.11, 0.095])

"""Electronics: nodal analysis of a diode clipper, solved by Newton's method."""

import math

import numpy as np


class Element:
    def __init__(self, a, b):
        self.nodes = a, b

    def stamp(self, v, jacobian, residual):
        a, b = self.nodes
        current, conductance = self.response(v[a] - v[b])
        for node, sign in ((a, 1), (b, -1)):
            residual[node] += sign * current
            jacobian[node, a] += sign * conductance
            jacobian[node, b] -= sign * conductance


class Resistor(Element):
    def __init__(self, a, b, ohms):
        super().__init__(a, b)
        self.ohms = ohms

    def response(self, drop):
        return drop / self.ohms, 1 / self.ohms


class Diode(Element):
    SATURATION, THERMAL = 1e-9, 0.05

    def response(self, drop):
        growth = self.SATURATION * math.exp(min(drop / self.THERMAL, 40))
        return growth - self.SATURATION, growth / self.THERMAL


def output_voltage(ohms, source=0.004):
    r1, r2, r3 = ohms
    netlist = [Resistor(1, 0, r1), Resistor(1, 2, r2), Resistor(2, 0, r3), Diode(2, 0)]
    v = np.zeros(3)
    for _ in range(200):
        jacobian, residual = np.zeros((3, 3)), np.zeros(3)
        residual[1] -= source
        for element in netlist:
            element.stamp(v, jacobian, residual)
        step = np.linalg.solve(jacobian[1:, 1:], -residual[1:])
        v[1:] += np.clip(step, -0.2, 0.2)
        if np.abs(step).max() < 1e-13:
            break
    else:
        raise RuntimeError("no convergence")
    return v[2]


CASE = output_voltage, [1000.0, 470.0, 2200.0]

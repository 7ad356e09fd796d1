"""Optics: the reflectance of a coating, by transfer matrices."""

import cmath
import math
from functools import reduce

import numpy as np


def layer_matrix(n, thickness, wavelength, sin_incident, polarisation):
    cos = cmath.sqrt(1 - (sin_incident / n) ** 2)
    admittance = n * cos if polarisation == "s" else n / cos
    phase = 2 * math.pi * n * thickness * cos / wavelength
    return np.array(
        [
            [cmath.cos(phase), 1j * cmath.sin(phase) / admittance],
            [1j * admittance * cmath.sin(phase), cmath.cos(phase)],
        ]
    )


def mean_reflectance(thicknesses, indices, substrate=1.52, angle=10.0):
    sin = math.sin(math.radians(angle))
    total = []
    for wavelength in range(450, 651, 50):
        for polarisation in "sp":
            layers = (
                layer_matrix(n, d, wavelength, sin, polarisation)
                for n, d in zip(indices, thicknesses)
            )
            b, c = reduce(np.matmul, layers, np.eye(2)) @ [1, substrate]
            total.append(abs((b - c) / (b + c)) ** 2)
    return sum(total) / len(total)


CASE = mean_reflectance, [95.0, 120.0, 70.0], [1.38, 2.1 - 0.01j, 1.63]

"""Robotics: forward kinematics with a quaternion class."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Quaternion:
    w: float
    v: np.ndarray

    @classmethod
    def about(cls, axis: str, angle: float) -> Quaternion:
        unit = np.eye(3)["xyz".index(axis)]
        return cls(math.cos(angle / 2), math.sin(angle / 2) * unit)

    def __mul__(self, other):
        if not isinstance(other, Quaternion):
            return NotImplemented
        w = self.w * other.w - self.v.dot(other.v)
        return Quaternion(w, self.w * other.v + other.w * self.v + np.cross(self.v, other.v))

    def __invert__(self):
        return Quaternion(self.w, -self.v)

    def rotate(self, point):
        return (self * Quaternion(0, np.asarray(point, dtype=float)) * ~self).v


ARM = [
    {"axis": "z", "offset": [0, 0, 0.3], "limits": (-3, 3)},
    {"axis": "y", "offset": [0.4, 0, 0], "limits": (-1, 1)},
    {"axis": "y", "offset": [0.3, 0, 0]},
    {"axis": "x", "offset": [0.05, 0.02, 0]},
]


def tool_position(angles):
    orientation, position = Quaternion(1, np.zeros(3)), np.zeros(3)
    for joint, angle in zip(ARM, angles, strict=True):
        low, high = joint.get("limits", (-math.inf, math.inf))
        orientation *= Quaternion.about(joint["axis"], min(max(angle, low), high))
        position += orientation.rotate(joint["offset"])
    return position


CASE = tool_position, np.array([0.4, 1.3, -0.7, 0.2])

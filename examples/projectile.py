"""How the range of a throw depends on each field of a dataclass, through a while loop."""

import math
from dataclasses import dataclass

from adtransform import check_derivative, gradient


@dataclass
class Throw:
    speed: float
    angle: float
    drag: float


def distance(throw: Throw, dt: float = 0.01) -> float:
    x = y = 0.0
    vx, vy = throw.speed * math.cos(throw.angle), throw.speed * math.sin(throw.angle)
    while y + vy * dt >= 0:
        x, y = x + vx * dt, y + vy * dt
        slowing = throw.drag * math.hypot(vx, vy) * dt
        vx, vy = vx - slowing * vx, vy - slowing * vy - 9.81 * dt
    return x - y * vx / vy


if __name__ == "__main__":
    throw = Throw(speed=20.0, angle=0.6, drag=0.02)
    check_derivative(distance, throw)
    slopes = gradient(distance)(throw)
    print(f"metres per m/s {slopes.speed:.2f}, per radian {slopes.angle:.2f}")

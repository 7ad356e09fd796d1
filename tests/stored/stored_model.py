"""What the stored pickles and built modules were made from. They name it, so it must not change."""

import dataclasses

import numpy as np

import adtransform as ad

SCALE = 3.0


def energy(x, k=2.0):
    total = 0.0
    for i in range(len(x) - 1):
        total += 0.5 * k * (x[i + 1] - x[i]) ** 2
    return total


def halved_slope(x):
    return x


@ad.custom_jvp(halved_slope)
def _rule(x, d_x):
    return x, 0.5 * d_x


@dataclasses.dataclass(repr=False)
class Model:
    weight: float

    def __call__(self, x):
        return self.weight * SCALE * halved_slope(x)


def cube(x):
    return x**3


@ad.gradient
def decorated(x):
    return np.sum(x**2)


@ad.derivative(of=energy, wrt="k")
def declared(x: np.ndarray, k: float) -> float: ...


def derivatives():
    return {
        "gradient": ad.gradient(energy, wrt=("x", "k"), mode="forward", backend="numpy"),
        "hessian": ad.hessian(energy, diagonal=True),
        "second": ad.derivative(cube, order=2, fold=False),
        "vjp": ad.vjp(cube),
        "object": ad.derivative(Model(2.0)),
        "decorated": decorated,
        "declared": declared,
        "batch": ad.batch(ad.gradient(energy), axes=(0, None)),
    }

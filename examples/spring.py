"""Forces on a chain of springs, and the code that computes them."""

import numpy as np

from adtransform import derivative


def energy(x, k):
    total = 0.0
    for i in range(len(x) - 1):
        stretch = x[i + 1] - x[i]
        total += 0.5 * k * stretch**2
    return total


@derivative(of=energy, wrt="x")
def energy_dx(x: np.ndarray, k: float) -> np.ndarray: ...


if __name__ == "__main__":
    print(energy_dx.source())
    forces = -energy_dx(np.array([0.0, 1.0, 3.0]), 2.0)
    print("forces:", forces)
    assert forces.tolist() == [2.0, 2.0, -4.0]

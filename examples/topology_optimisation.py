"""Topology optimisation: place a fixed amount of material so that a beam is as stiff as it can be.

The stiffness matrix is assembled and solved with scipy.sparse. Its gradient takes one more solve
with the same factors. This is the right half of the beam. Run with --plot to see the whole design.
"""

import sys

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from adtransform import value_and_gradient

WIDTH, HEIGHT, FILLED, POISSON = 48, 16, 0.5, 0.3


def element_stiffness():
    """Of a unit square in plane stress, by Gauss's rule."""
    elasticity = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]])
    across, up = np.array([-1, 1, 1, -1]), np.array([-1, -1, 1, 1])
    total = np.zeros((8, 8))
    for x, y in zip(across / np.sqrt(3), up / np.sqrt(3)):
        strain = np.zeros((3, 8))
        strain[0, 0::2] = strain[2, 1::2] = across * (1 + up * y) / 2
        strain[1, 1::2] = strain[2, 0::2] = up * (1 + across * x) / 2
        total += strain.T @ elasticity @ strain / 4
    return total / (1 - POISSON**2)


ELEMENT = element_stiffness()


def beam(width, height):
    """Each element's unknowns, the unknowns that are free, the load, and a blur of the design."""
    nodes = np.arange((width + 1) * (height + 1)).reshape(width + 1, height + 1)
    corners = np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], axis=-1)
    unknowns = (2 * corners[..., None] + [0, 1]).reshape(-1, 8)
    free = np.setdiff1d(np.arange(2 * nodes.size), [*2 * nodes[0], 2 * nodes[-1, 0] + 1])
    force = np.zeros(2 * nodes.size)
    force[2 * nodes[0, -1] + 1] = -1.0
    bands = (sparse.diags([0.25, 1.0, 0.25], [-1, 0, 1], shape=(n, n)) for n in (width, height))
    blur = sparse.kron(*bands, format="csr")
    return unknowns, free, force, sparse.diags(1 / (blur @ np.ones(width * height))) @ blur


def compliance(design, unknowns, free, force, blur):
    modulus = 1e-9 + (blur @ design) ** 3  # the cube makes half-filled elements a poor bargain
    rows, columns = np.repeat(unknowns, 8, axis=1).ravel(), np.tile(unknowns, 8).ravel()
    values = (modulus[:, None] * ELEMENT.ravel()).ravel()
    stiffness = sparse.coo_matrix((values, (rows, columns))).tocsc()
    displacement = np.zeros(len(force))
    displacement[free] = spsolve(stiffness[free, :][:, free], force[free])
    return force @ displacement


def improved(design, slope):
    """The optimality criterion's step, with the price of material found by bisection."""
    low, high = 0.0, 1e9
    while high - low > 1e-4 * high:
        price = (low + high) / 2
        wanted = design * np.sqrt(np.maximum(-slope, 0.0) / price)
        moved = np.clip(wanted, np.maximum(design - 0.2, 0.0), np.minimum(design + 0.2, 1.0))
        low, high = (price, high) if moved.mean() > FILLED else (low, price)
    return moved


def plot(half):
    import matplotlib.pyplot as plt

    plt.imshow(np.hstack([half[:, ::-1], half]), cmap="gray_r", origin="lower")
    plt.show()


if __name__ == "__main__":
    problem, design = beam(WIDTH, HEIGHT), np.full(WIDTH * HEIGHT, FILLED)
    first, evaluate = compliance(design, *problem), value_and_gradient(compliance, backend="numpy")
    for _ in range(40):
        value, slope = evaluate(design, *problem)
        design = improved(design, slope)

    print(f"compliance {first:.0f} when uniform, and {value:.0f} when optimised")
    assert value < first / 4
    assert abs(design.mean() - FILLED) < 1e-3
    if "--plot" in sys.argv:
        plot(design.reshape(WIDTH, HEIGHT).T)

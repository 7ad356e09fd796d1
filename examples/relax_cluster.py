"""A molecular relaxation: 13 Lennard-Jones atoms settle into an icosahedron.

Newton's method takes the gradient and Hessian-vector products of a plain double loop, and the full
Hessian gives the vibrations. Run with --plot to see the cluster.
"""

import itertools
import sys

import numpy as np
from scipy.optimize import minimize

from adtransform import gradient, hessian, hvp


def energy(coordinates):
    atoms = coordinates.reshape(-1, 3)
    total = 0.0
    for i in range(len(atoms)):
        for j in range(i):
            inverse6 = np.sum((atoms[i] - atoms[j]) ** 2) ** -3
            total += 4.0 * (inverse6**2 - inverse6)
    return total


def plot(atoms):
    import matplotlib.pyplot as plt

    axes = plt.figure().add_subplot(projection="3d")
    axes.scatter(*atoms.T, s=200)
    for a, b in itertools.combinations(atoms, 2):
        if np.linalg.norm(a - b) < 1.3:
            axes.plot(*zip(a, b), color="grey")
    axes.set_aspect("equal")
    plt.show()


if __name__ == "__main__":
    # An atom and its twelve neighbours in a face-centred cubic crystal, shaken a little.
    sites = [p for p in itertools.product([-1, 0, 1], repeat=3) if np.abs(p).sum() in (0, 2)]
    start = 0.8 * np.ravel(sites) + np.random.default_rng(0).normal(0, 0.03, 39)
    relaxed = minimize(
        energy, start, jac=gradient(energy), hessp=hvp(energy), method="trust-ncg", tol=1e-6
    )

    stiffness = np.linalg.eigvalsh(hessian(energy)(relaxed.x))
    print(f"energy {energy(start):.4f} -> {relaxed.fun:.6f} in {relaxed.nit} steps")
    print(f"lowest vibration {np.sqrt(stiffness[6]):.3f}")
    assert abs(relaxed.fun + 44.326801) < 1e-6  # the known global minimum
    assert np.all(np.abs(stiffness[:6]) < 1e-4)  # three translations and three rotations
    assert stiffness[6] > 1
    if "--plot" in sys.argv:
        plot(relaxed.x.reshape(-1, 3))

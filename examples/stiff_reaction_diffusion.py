"""A stiff reaction-diffusion system, solved by BDF with a sparse Jacobian of its unchanged loops.

This is the Brusselator on a square with wrapped edges. Run with --plot to see the spots form.
"""

import sys

import numpy as np
from scipy.integrate import solve_ivp

from adtransform import compiled, jacobian

SIDE = 20


def rate(t, y, n):
    u, v = y.reshape(2, n, n)
    change = np.empty((2, n, n))
    for i in range(n):
        for j in range(n):
            below, right = (i + 1) % n, (j + 1) % n
            spread_u = u[i - 1, j] + u[below, j] + u[i, j - 1] + u[i, right] - 4 * u[i, j]
            spread_v = v[i - 1, j] + v[below, j] + v[i, j - 1] + v[i, right] - 4 * v[i, j]
            reaction = u[i, j] ** 2 * v[i, j]
            change[0, i, j] = 2 * spread_u + 3 + reaction - 10 * u[i, j]
            change[1, i, j] = 20 * spread_v + 9 * u[i, j] - reaction
    return change.ravel()


def plot(field):
    import matplotlib.pyplot as plt

    plt.imshow(field)
    plt.colorbar(label="activator")
    plt.show()


if __name__ == "__main__":
    start = 3 + 0.1 * np.random.default_rng(0).normal(size=2 * SIDE**2)
    slopes = jacobian(rate, wrt="y", sparse=True)
    solution = solve_ivp(compiled(rate), (0, 4), start, "BDF", jac=slopes, args=(SIDE,))
    activator = solution.y[: SIDE**2, -1].reshape(SIDE, SIDE)

    print(slopes.explain())
    print(f"after {len(solution.t)} steps, the activator has a range of {np.ptp(activator):.2f}")
    assert solution.success
    assert np.ptp(activator) > 2
    assert slopes(0.0, start, SIDE).nnz == 6 * len(start)
    if "--plot" in sys.argv:
        plot(activator)

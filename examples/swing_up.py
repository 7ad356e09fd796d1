"""Swing a pendulum upright with the least effort, by collocation with sparse derivatives.

SciPy's trust-constr solves it, and so does IPOPT if cyipopt is installed. Run with --plot to see
the trajectory.
"""

import importlib.util
import sys
import types

import numpy as np
from scipy.optimize import Bounds, NonlinearConstraint, minimize

from adtransform import gradient, hessian, jacobian

KNOTS, PRICE_OF_TIME, MOST_TORQUE = 25, 0.5, 2.0


def motion(knot):
    angle, speed, torque = knot
    return speed, torque - np.sin(angle) - 0.1 * speed


def effort(z):
    """The variables are the angle, speed and torque at each knot, and then the duration."""
    return z[-1] * (np.mean(z[2:-1:3] ** 2) + PRICE_OF_TIME)


def defects(z):
    """Zero if it starts hanging, obeys the trapezoidal rule, and ends upright."""
    knots = z[:-1].reshape(-1, 3)
    step = z[-1] / (len(knots) - 1)
    found = [knots[0, 0], knots[0, 1], knots[-1, 0] - np.pi, knots[-1, 1]]
    for k in range(len(knots) - 1):
        before, after = motion(knots[k]), motion(knots[k + 1])
        for i in range(2):
            found.append(knots[k + 1, i] - knots[k, i] - step * (before[i] + after[i]) / 2)
    return np.array(found)


def lagrangian(z, multipliers, weight):
    return weight * effort(z) + multipliers @ defects(z)


slope = gradient(effort)
constraint_slopes = jacobian(defects, sparse=True)
curvature = hessian(lagrangian, sparse=True)


def with_scipy(start, bounds):
    none = np.zeros(len(defects(start)))
    rules = NonlinearConstraint(defects, 0, 0, constraint_slopes, lambda z, v: curvature(z, v, 0.0))
    return minimize(
        effort,
        start,
        method="trust-constr",
        jac=slope,
        hess=lambda z: curvature(z, none, 1.0),
        constraints=rules,
        bounds=bounds,
        options={"gtol": 1e-5},
    ).x


def with_ipopt(start, bounds):
    """IPOPT asks once where the entries are, and after that only for their values."""
    import cyipopt

    none = np.zeros(len(defects(start)))
    slope_places = constraint_slopes.sparsity(start).tocoo().coords
    rows, columns = curvature.sparsity(start, none, 1.0).tocoo().coords
    is_lower = rows >= columns
    callbacks = types.SimpleNamespace(
        objective=effort,
        gradient=slope,
        constraints=defects,
        jacobian=lambda z: constraint_slopes(z).data,
        jacobianstructure=lambda: slope_places,
        hessian=lambda z, multipliers, weight: curvature(z, multipliers, weight).data[is_lower],
        hessianstructure=lambda: (rows[is_lower], columns[is_lower]),
    )
    problem = cyipopt.Problem(len(start), len(none), callbacks, bounds.lb, bounds.ub, none, none)
    problem.add_option("print_level", 0)
    return problem.solve(start)[0]


def plot(z):
    import matplotlib.pyplot as plt

    times = np.linspace(0, z[-1], KNOTS)
    plt.plot(times, z[:-1].reshape(-1, 3), label=["angle", "speed", "torque"])
    plt.xlabel("time")
    plt.legend()
    plt.show()


if __name__ == "__main__":
    guess = np.append(np.linspace([0, 1, 0], [np.pi, 1, 0], KNOTS), 4.0)
    limits = np.append(np.tile([np.inf, np.inf, MOST_TORQUE], KNOTS), 5.0)
    allowed = Bounds(np.append(-limits[:-1], 1.0), limits)
    solvers = [with_scipy] + [with_ipopt] * bool(importlib.util.find_spec("cyipopt"))
    for solver in solvers:
        best = solver(guess, allowed)
        print(f"{solver.__name__}: upright after {best[-1]:.2f}, at a cost of {effort(best):.3f}")
        assert np.abs(defects(best)).max() < 1e-5
    print(constraint_slopes.explain())
    if "--plot" in sys.argv:
        plot(best)

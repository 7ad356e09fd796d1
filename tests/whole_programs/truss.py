"""Structural engineering: the compliance of a plane truss, by the direct stiffness method."""

import numpy as np

NODES = {"A": (0, 0), "B": (4, 0), "C": (8, 0), "D": (4, 3)}
MEMBERS = ["AB", "BC", "AD", "BD", "CD"]
SUPPORTS = {"A": "xy", "C": "y"}
LOADS = {"B": (0.0, -10.0), "D": (2.0, 0.0)}


def compliance(areas, modulus=200.0):
    index = {name: i for i, name in enumerate(NODES)}
    ndof = 2 * len(NODES)
    stiffness, force = np.zeros((ndof, ndof)), np.zeros(ndof)
    for (start, end), area in zip(MEMBERS, areas):
        delta = np.subtract(NODES[end], NODES[start])
        length = np.hypot(*delta)
        c, s = delta / length
        direction = np.array([-c, -s, c, s])
        dofs = [2 * index[node] + k for node in (start, end) for k in (0, 1)]
        stiffness[np.ix_(dofs, dofs)] += modulus * area / length * np.outer(direction, direction)
    for node, load in LOADS.items():
        force[2 * index[node] : 2 * index[node] + 2] = load
    fixed = {2 * index[node] + "xy".index(a) for node, axes in SUPPORTS.items() for a in axes}
    free = sorted(set(range(ndof)) - fixed)
    displacement = np.zeros(ndof)
    displacement[free] = np.linalg.solve(stiffness[free][:, free], force[free])
    return force @ displacement


CASE = compliance, np.array([1.0, 1.2, 0.8, 0.5, 0.9])

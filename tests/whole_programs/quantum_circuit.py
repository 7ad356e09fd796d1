"""Quantum computing: the energy of a variational circuit on a state vector."""

import functools

import numpy as np

PAULI = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}
CNOT = np.eye(4)[[0, 1, 3, 2]].reshape(2, 2, 2, 2)
HAMILTONIAN = [(0.5, "ZZI"), (-0.3, "XIX"), (0.8, "IYZ")]


def apply(state, gate, *wires):
    n = len(wires)
    state = np.tensordot(gate, state, axes=(list(range(n, 2 * n)), wires))
    return np.moveaxis(state, range(n), wires)


def rotation(axis, angle):
    return np.cos(angle / 2) * PAULI["I"] - 1j * np.sin(angle / 2) * PAULI[axis]


def energy(angles):
    _, qubits, _ = angles.shape
    state = np.zeros((2,) * qubits, dtype=complex)
    state[(0,) * qubits] = 1
    for layer in angles:
        for wire, (theta, phi) in enumerate(layer):
            state = apply(state, rotation("Z", phi) @ rotation("Y", theta), wire)
        for wire in range(qubits - 1):
            state = apply(state, CNOT, wire, wire + 1)
    psi = state.flatten()
    h = sum(c * functools.reduce(np.kron, map(PAULI.get, word)) for c, word in HAMILTONIAN)
    return np.vdot(psi, h @ psi).real


CASE = energy, np.linspace(0.1, 2.3, 12).reshape(2, 3, 2)

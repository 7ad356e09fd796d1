"""Functions that every framework is given, each with a twin that the framework can trace."""

import numpy as np


def simulate(state, rate, steps, *, drive=0.0, kind="sine"):
    """It writes to its argument, and returns floats and an integer."""
    energy = 0.0
    for _ in range(steps):
        for i in range(len(state)):
            state[i] += rate * (np.sin(state[i]) if kind == "sine" else state[i]) + drive
        energy += np.sum(state**2)
    return state, energy, np.argmax(state)


def traceable(xp):
    def twin(state, rate, steps, *, drive=0.0):
        energy = 0.0
        for _ in range(steps):
            state = state + rate * xp.sin(state) + drive
            energy = energy + xp.sum(state**2)
        return state, energy, xp.argmax(state)

    return twin


def loss_of(simulator):
    def loss(state, rate):
        final, energy, _ = simulator(state, rate, 2, drive=rate**2)
        return (final**3).sum() * energy

    return loss


def noisy(x):
    return x * np.random.normal(size=x.shape)


def positives(x):
    return x[x > 0] ** 2


STATE, RATE = np.array([0.3, -0.2, 0.9]), 0.25

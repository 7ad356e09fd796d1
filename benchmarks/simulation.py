"""A long reaction-diffusion simulation, with checkpoints and without."""

import numpy as np

from adtransform import checkpointed


def recorded(start, steps):
    u = start.copy()
    for _ in range(steps):
        inner = u[1:-1]
        inner += 0.1 * (u[2:] - 2.0 * inner + u[:-2]) + 1e-5 * inner * (1.0 - inner * inner)
    return np.sum(u * u)


def with_checkpoints(start, steps, snapshots):
    u = start.copy()
    for _ in checkpointed(range(steps), snapshots=snapshots):
        inner = u[1:-1]
        inner += 0.1 * (u[2:] - 2.0 * inner + u[:-2]) + 1e-5 * inner * (1.0 - inner * inner)
    return np.sum(u * u)

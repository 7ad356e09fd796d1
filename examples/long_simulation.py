"""A long simulation with checkpoints: how a string's final shape depends on its first one.

Recording every step of this nonlinear wave would take hundreds of megabytes. `checkpointed` holds
20 states instead, and runs steps again as the reverse sweep needs them.
"""

import numpy as np

from adtransform import checkpointed, gradient, jvp


def final_spread(start, steps):
    height, speed = start.copy(), np.zeros(len(start) - 2)
    for _ in checkpointed(range(steps), snapshots=20):
        stretch = height[1:] - height[:-1]
        tension = stretch + stretch**3
        speed += 0.1 * (tension[1:] - tension[:-1])
        height[1:-1] += 0.1 * speed
    return np.sum(height**2)


if __name__ == "__main__":
    position, steps = np.linspace(0.0, 1.0, 1_000), 50_000
    start = 5.0 * np.exp(-(((position - 0.3) / 0.05) ** 2))
    sensitivity = gradient(final_spread)(start, steps)
    most = 1 + np.argmax(np.abs(sensitivity[1:-1]))
    print(f"between its fixed ends, the string is most sensitive at {position[most]:.3f}")

    # Forward mode records nothing, so it is an independent check along one direction.
    direction = np.sin(np.pi * position) * position
    np.testing.assert_allclose(
        sensitivity @ direction, jvp(final_spread)(start, direction, steps)[1], rtol=1e-8
    )

"""A simulator as a layer: a PyTorch network learns how to throw a ball at a target, through drag.

Needs torch. Run with --plot to see its throws.
"""

import math
import sys

import numpy as np
import torch

from adtransform import for_torch


def flights(velocities, steps=50):
    """The path of each ball over one second."""
    paths = np.zeros((len(velocities), steps + 1, 2))
    for ball, (vx, vy) in enumerate(velocities):
        for step in range(steps):
            drag = 0.05 * math.hypot(vx, vy)
            vx -= drag * vx / steps
            vy -= (drag * vy + 9.81) / steps
            paths[ball, step + 1, 0] = paths[ball, step, 0] + vx / steps
            paths[ball, step + 1, 1] = paths[ball, step, 1] + vy / steps
    return paths


class Thrower(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.aim = torch.nn.Sequential(
            torch.nn.Linear(2, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2)
        )
        self.fly = for_torch(flights)

    def forward(self, targets):
        return self.fly(10 * self.aim(targets / 5 - 0.5))


def plot(misses, targets, paths):
    import matplotlib.pyplot as plt

    _, (training, throws) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
    training.semilogy(misses)
    training.set(xlabel="step", ylabel="miss (m)", title="training")
    throws.plot(*paths.T)
    throws.plot(*targets.T, "kx")
    throws.set(xlabel="distance (m)", ylabel="height (m)", title="throws at new targets")
    plt.show()


if __name__ == "__main__":
    torch.manual_seed(0)
    thrower, misses = Thrower(), []
    optimizer = torch.optim.Adam(thrower.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1500)
    for _ in range(1500):
        targets = 5 * torch.rand(16, 2)
        loss = ((thrower(targets)[:, -1] - targets) ** 2).sum(dim=1).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        misses.append(loss.item() ** 0.5)

    targets = 5 * torch.rand(8, 2)
    with torch.no_grad():
        paths = thrower(targets)
    worst = (paths[:, -1] - targets).norm(dim=1).max().item()
    print(f"it missed by {misses[0]:.1f} m at first, and now by at most {worst:.2f} m")
    assert worst < 0.2 < 2 < misses[0]
    if "--plot" in sys.argv:
        plot(misses, targets.numpy(), paths.numpy())

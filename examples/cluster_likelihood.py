"""A likelihood's gradient, summed over the partitions of a data set on a Dask cluster.

The derivative is sent to the workers once, and they need none of this file.
"""

import math

import numpy as np
from scipy.optimize import minimize

from adtransform import value_and_gradient

try:
    from dask.distributed import Client, LocalCluster
except ImportError:
    raise SystemExit("This example needs Dask: pip install '.[cluster]'") from None


def weibull_misfit(log_parameters, lifetimes):
    """Minus the log-likelihood. A negative lifetime is of a part that had not yet failed."""
    shape, scale = np.exp(log_parameters)
    total = 0.0
    for lifetime in lifetimes:
        scaled = abs(lifetime) / scale
        total += scaled**shape
        if lifetime > 0:
            total -= math.log(shape / scale) + (shape - 1) * math.log(scaled)
    return total


def apply(derivative, *args):
    return derivative(*args)


if __name__ == "__main__":
    lifetimes = 3.0 * np.random.default_rng(0).weibull(1.5, 8000)
    lifetimes[lifetimes > 5.0] = -5.0
    misfit = value_and_gradient(weibull_misfit)

    local = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with local, Client(local) as client:
        partitions = client.scatter(np.split(lifetimes, 4))
        (sent,) = client.scatter([misfit], broadcast=True)

        def summed(point):
            parts = client.gather([client.submit(apply, sent, point, p) for p in partitions])
            values, gradients = zip(*parts)
            return sum(values) / len(lifetimes), sum(gradients) / len(lifetimes)

        start = np.zeros(2)
        np.testing.assert_allclose(summed(start)[1] * len(lifetimes), misfit(start, lifetimes)[1])
        shape, scale = np.exp(minimize(summed, start, jac=True).x)

    print(f"shape {shape:.3f}, scale {scale:.3f}")
    assert abs(shape - 1.5) < 0.05 and abs(scale - 3.0) < 0.1

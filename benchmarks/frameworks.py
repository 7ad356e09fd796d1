"""A value and a gradient through each framework, beside the direct call. It needs all three."""

import functools
import timeit

import jax
import numpy as np
import pytensor
import torch

import adtransform as ad

POINT = np.array([1.0, 0.0, 2.0])


def pendulum(x, steps):
    angle, speed = x[0], x[1]
    for _ in range(steps):
        speed -= 0.001 * x[2] * np.sin(angle)
        angle += 0.001 * speed
    return angle**2 + speed**2


def direct(steps):
    return functools.partial(ad.value_and_gradient(pendulum, mode="reverse"), POINT, steps)


def in_torch(steps):
    wrapped, x = ad.for_torch(pendulum), torch.tensor(POINT, requires_grad=True)
    return lambda: torch.autograd.grad(wrapped(x, steps), x)


def in_jax(steps):
    wrapped, x = ad.for_jax(pendulum), jax.numpy.array(POINT)
    both = jax.jit(jax.value_and_grad(lambda x: wrapped(x, steps)))
    return lambda: both(x)[1].block_until_ready()


def in_pytensor(steps):
    x = pytensor.tensor.dvector()
    value = ad.for_pytensor(pendulum)(x, steps)
    return functools.partial(pytensor.function([x], [value, pytensor.grad(value, x)]), POINT)


def microseconds(call):
    for _ in range(3):
        timeit.Timer(call).autorange()
        ad.finish_compiling()
    return min(timeit.repeat(call, number=5, repeat=200)) / 5 * 1e6


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    for steps in (10, 10_000):
        times = (microseconds(make(steps)) for make in (direct, in_torch, in_jax, in_pytensor))
        print(f"| {steps:,} |", *(f"{time:.1f} µs |" for time in times))

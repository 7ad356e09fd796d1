"""The cost of a step with one choice, against the same step written by hand with `gradient`."""

import time
import timeit

import numpy as np

from adtransform import finish_compiling, gradient
from adtransform.choice import choose, gradient_descent, handle, loss

RATE = 0.01
SECONDS_TO_WARM_UP = 0.5  # of calls, after which both sides have started to compile


def line(params, x, y):
    w, b = params
    return (w * x + b - y) ** 2


def network(params, x, y):
    hidden, output = params
    return np.mean((np.tanh(x @ hidden) @ output - y) ** 2)


def models():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(784, 256)) / 28, rng.normal(size=(256, 10)) / 16
    batch = rng.normal(size=(128, 784)), rng.normal(size=(128, 10))
    yield "line, 2 parameters", line, ((0.0, 0.0), 2.0, 3.0)
    yield "network, 203,264 parameters", network, (weights, *batch)


def steps(model):
    """Each returns the new parameters and the loss there."""
    slope = gradient(model)

    def by_hand(params, x, y):
        d_first, d_second = slope(params, x, y)
        params = params[0] - RATE * d_first, params[1] - RATE * d_second
        return params, model(params, x, y)

    def program(params, x, y):
        params = choose(params)
        loss(model(params, x, y))
        return params

    return by_hand, handle(program, gradient_descent(RATE))


def warmed_up(step, args):
    """A timer for `step`, and how many calls take about 20 ms."""
    for _ in range(2):  # the second round counts calls of the final code
        calls, end = 0, time.perf_counter() + SECONDS_TO_WARM_UP
        while time.perf_counter() < end:
            step(*args)
            calls += 1
        finish_compiling()
    return timeit.Timer(lambda: step(*args)), max(1, calls // 25)


def main():
    print(f"{'model':<30}{'by hand':>14}{'handled':>14}{'ratio':>8}")
    for name, model, args in models():
        pair = steps(model)
        (expected, expected_loss), (found, found_loss) = (step(*args) for step in pair)
        assert all(map(np.allclose, (*expected, expected_loss), (*found, found_loss)))
        timers = [warmed_up(step, args) for step in pair]
        # Taking turns gives both sides the same share of whatever else the machine is doing.
        rounds = [[timer.timeit(calls) / calls for timer, calls in timers] for _ in range(40)]
        by_hand, handled = np.min(rounds, axis=0) * 1e6
        print(f"{name:<30}{by_hand:>11.2f} µs{handled:>11.2f} µs{handled / by_hand:>8.2f}")


if __name__ == "__main__":
    main()
